"""Holds the command `schedlog why`."""

import textwrap
from typing import Annotated, Final

import typer

from .. import api
from ..common.liveness import STANDS_STILL
from ..common.wording import counted, some
from .options import ArchiveOption, AtOption, JsonOption, LogArgument
from .output import Style, print_json, print_line, print_paragraph, progress_bar, safe

_LABELS: Final = {"lost-room": "lost room", "holders": "held by", "remedy": "to unblock"}
_LABEL_WIDTH: Final = 14
_WIDTH: Final = 116
_SORTS_SHOWN: Final = 12
_ALIKE_SHOWN: Final = 3


def why(
    log: LogArgument,
    name: Annotated[
        str, typer.Argument(metavar="APP_OR_KEY", description="An application's id, an ask's key or NAMESPACE/POD.")
    ],
    at: AtOption = None,
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Explain why an application or an ask is pending, where it is, or gone.

    For a pending one it lists every obstacle, says why nothing was preempted, and ends with a remedy that it has tried
    on a copy of the cluster. Without --at it is now if a live writer serves the log, and else the log's end.
    """
    with api.open_log(log, archive) as opened, progress_bar("Folding") as progress:
        explanation = opened.why(name, at, progress=progress)
    if as_json:
        print_json(explanation)
        return
    print_line(f"At {explanation.time}, after #{explanation.seq}", "dim")
    if explanation.no_writer:
        print_line(STANDS_STILL, "yellow")
    for note in explanation.notes:
        _print_wrapped(note, style="yellow")
    if len(explanation.accounts) > 1:
        print_line(f"{name} is both an application and a key. Both follow.", "yellow")
    for account in explanation.accounts:
        _print_account(account)


def _print_wrapped(text: str, first: str = "", rest: str = "", style: Style | None = None) -> None:
    # A name stays on one line, so that it can be copied.
    wrapper = textwrap.TextWrapper(_WIDTH, first, rest, break_long_words=False, break_on_hyphens=False)
    for line in wrapper.wrap(safe(text)):
        print_line(line, style)


def _print_account(account: "api.Account") -> None:
    print_line()
    _print_wrapped(account.summary, style="bold")
    if alike := account.alike:
        print_line(f"  {'like it':{_LABEL_WIDTH - 2}}{some(alike, most=_ALIKE_SHOWN)}")
    _print_statements([each for each in account.statements if each.topic != "remedy"])
    for ask in account.asks[:_SORTS_SHOWN]:
        _print_account(ask)
    if hidden := sum(1 + len(ask.alike) for ask in account.asks[_SORTS_SHOWN:]):
        print_paragraph(f"And {counted(hidden, 'more ask')}, which --json lists.")
    if remedies := [each for each in account.statements if each.topic == "remedy"]:
        print_line()
        _print_statements(remedies)


def _print_statements(statements: "list[api.Statement]") -> None:
    margin = " " * _LABEL_WIDTH
    for statement in statements:
        label = f"  {_LABELS.get(statement.topic, statement.topic)}".ljust(_LABEL_WIDTH)
        _print_wrapped(statement.text, label, margin)
        for detail in statement.details:
            _print_wrapped(detail, f"{margin}  ", f"{margin}    ")
