"""Holds the command `schedlog diff`."""

import sys
from typing import Annotated, Any, Final

import typer

from .. import api
from ..common.wording import counted, duration_s
from .options import ArchivesOption, JsonOption
from .output import print_json, print_line, print_lines, print_paragraph, print_table, progress_bar
from .views.event_lines import event_line

_MOST_ROWS: Final = 20
_VERDICTS: Final = {
    "same": "The logs are the same.",
    "a-is-prefix": "A is a prefix of B: they agree until A ends.",
    "b-is-prefix": "B is a prefix of A: they agree until B ends.",
    "different": "The logs differ.",
}


def diff(
    log_a: Annotated[str, typer.Argument(metavar="LOG_A", description="A directory, or kafka://host:9092/name.")],
    log_b: Annotated[str, typer.Argument(metavar="LOG_B", description="The log to compare it with.")],
    first: Annotated[
        bool, typer.Option("--first", description="Stop at the first difference, without the outcomes.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", description="List every outcome that differs.")] = False,
    archives: ArchivesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show where two logs first differ, and which outcomes differ.

    Inputs and decisions are compared in order, with their times. It leaves out LogOpened, FormatChanged, TimePassed,
    CycleCommitted and the writer's own events, such as WriterStarted. It also leaves out seq, the fields that refer to
    a seq, a request's id, sender and comment, and the copy of a refused request. Exits 1 if the logs differ, also if
    one is a prefix of the other.
    """
    if len(archives := archives or []) > 2:
        raise api.SchedlogError("Give --archive at most once for each log.")
    with api.open_log(log_a, *archives[:1]) as a, api.open_log(log_b, *archives[1:]) as b:
        with progress_bar("Comparing") as progress:
            found = a.diff(b, outcomes=as_json and not first, progress=progress)
        if as_json:
            print_json(found.to_json())
        else:
            _print_diff(found, log_a, log_b)
            if found.parting and not first:
                sys.stdout.flush()  # The outcomes take a reading of both logs to their ends.
                with progress_bar("Reading outcomes") as progress:
                    changes = a.outcome_changes(b, progress=progress)
                _print_outcomes(changes, everything)
    if found.parting:
        raise typer.Exit(1)


def _print_diff(found: "api.Diff", log_a: str, log_b: str) -> None:
    print_line(_VERDICTS[found.relation], "red" if found.parting else "green")
    print_lines([f"A is {log_a}", f"B is {log_b}"])
    print_line(found.compared, "dim")
    if found.parting:
        _print_parting("Where they first differ", found.parting)
    if found.decision:
        _print_parting("The first decision about an application that differs", found.decision)


def _print_parting(title: str, parting: "api.FirstDifference") -> None:
    print_paragraph(f"{title} (in {', '.join(parting.fields)})" if parting.fields else title, "bold")
    for label, side in (("A", parting.a), ("B", parting.b)):
        print_lines(f"{label}   {event_line(event)}" for event in side.before)
        print_line(f"{label} > {event_line(side.event) if side.event else '(no more)'}", "yellow")
        print_lines(f"{label}   {event_line(event)}" for event in side.after)
        if label == "A":
            print_line()


def _change(name: str, a: Any, b: Any) -> str:
    texts = [f"{value:,}".removesuffix(".0") if isinstance(value, int | float) else value for value in (a, b)]
    if name.endswith("_s"):
        # Durations are rounded, so two that would read alike are given in seconds.
        alike = duration_s(a) == duration_s(b)
        texts = [f"{text} s" for text in texts] if alike else [duration_s(a), duration_s(b)]
    before, after = ("none" if value is None else text for value, text in zip((a, b), texts, strict=True))
    return f"{name.removesuffix('_s').replace('_', ' ')} {before} → {after}"


def _difference(change: "api.OutcomeChange") -> str:
    a, b = change.a, change.b
    if a is None or b is None:
        return f"only in {'A' if b is None else 'B'}"
    parts = [_change(name, a[name], b[name]) for name in a if a[name] != b[name] and name != "placements"]
    if a.get("last_loss") != b.get("last_loss") and a["user"] == b["user"]:
        parts.append(f"user {a['user']}")
    return ", ".join(parts) or "placed on other nodes or at other times"


def _print_outcomes(changes: "api.OutcomeChanges", everything: bool) -> None:
    total = counted(changes.apps_compared, "application")
    print_paragraph(f"The outcome differs for {len(changes.apps):,} of {total}.", "bold")
    for noun, entries in (("application", changes.apps), ("queue", changes.queues)):
        shown = entries if everything else entries[:_MOST_ROWS]
        if shown:
            print_line()
            print_table((noun, "A → B"), [(each.name, _difference(each)) for each in shown], right=())
        if more := len(entries) - len(shown):
            print_line(f"… {more:,} more; --all or --json lists everything.", "dim")
