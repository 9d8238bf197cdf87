"""`shrink`, and `events --as-scenario`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from .. import api
from .event_lines import event_line
from .options import AtOption, JsonOption, LogArgument
from .output import counted, print_json, print_json_lines, print_lines, print_note, progress_bar, safe

if TYPE_CHECKING:
    from ..api import ScenarioExport

_PENDING_HELP: Final = "This ask, or this application's first pending one, is still pending for the same cause."
_OUT_HELP: Final = "Write the scenario to this new file, not to stdout."
_LIMIT_HELP: Final = "Stop searching after this long, with the smallest scenario so far."


def shrink(
    log: LogArgument,
    pending: Annotated[str | None, typer.Option("--pending", metavar="KEY", help=_PENDING_HELP)] = None,
    check: Annotated[str | None, typer.Option("--check", metavar="NAME", help="This audit check still fails.")] = None,
    crash: Annotated[bool, typer.Option("--crash", help="The engine still raises the same exception.")] = False,
    at: AtOption = None,
    anonymise: Annotated[bool, typer.Option("--anonymise", help="Rename everything, the config included.")] = False,
    out: Annotated[Path | None, typer.Option("--out", metavar="FILE", help=_OUT_HELP, dir_okay=False)] = None,
    time_limit_s: Annotated[float, typer.Option("--time-limit", metavar="SECONDS", ge=0, help=_LIMIT_HELP)] = 300,
    as_json: JsonOption = False,
) -> None:
    """Cut a log down to a small scenario that shows the same symptom.

    Give one of --pending, --check and --crash. `run` plays the scenario.
    """
    if out and (out.exists() or not out.parent.is_dir()):
        raise api.SchedlogError(f"{out} {'exists already' if out.exists() else 'is in no folder'}; name a new file.")
    with api.open_log(log) as opened, progress_bar("Shrinking") as progress:
        shrunk = opened.shrink(
            pending=pending,
            check=check,
            crash=crash,
            at=at,
            anonymise=anonymise,
            time_limit_s=time_limit_s,
            progress=progress,
        )
    if out:
        out.write_text(shrunk.text(), encoding="utf-8")
    if as_json:
        print_json(shrunk)
        return
    summary = [f"Shrunk {counted(shrunk.inputs_before, 'input')} to {shrunk.inputs:,}, and {shrunk.symptom}"]
    if not shrunk.minimal:
        summary.append("The time limit came first; a higher --time-limit may give a smaller scenario.")
    if out:
        partition = f" --partition {shrunk.partition}" if shrunk.partition else ""
        print_lines([*summary, f"Play it with: schedlog run {out} --log NEW_LOG{partition}"])
    else:
        print_lines(shrunk.text().splitlines())
        print_note("\n".join(map(safe, summary)))


def export_scenario(log: str, as_json: bool) -> None:
    bar = progress_bar("Exporting") if sys.stdout.seekable() and not sys.stdout.isatty() else nullcontext()
    with api.open_log(log) as opened, bar as progress:
        export = opened.as_scenario(progress=progress)
        if as_json:
            print_json_lines(export)
        else:
            print_lines(export.text())
    print_note("\n".join(map(safe, _verdict(export))))


def _verdict(export: "ScenarioExport") -> list[str]:
    run = f"`run --partition {export.partition}`" if export.partition else "`run`"
    if export.crash:
        lines = [f"{run} will crash on this scenario ({export.crash})."]
    elif divergence := export.divergence:
        sides = {"recorded": divergence.recorded, "replayed": divergence.replayed}
        lines = [f"{run} decides otherwise. The first decision that differs:"]
        lines += [f"  {side}  {event_line(event) if event else 'nothing'}" for side, event in sides.items()]
    else:
        lines = [f"{run} makes the same decisions, and reaches {'the same' if export.same_head else 'another'} head."]
    if export.left_out:
        lines.append(f"Left out: {counted(export.left_out, 'refusal')} of bytes that are no request, or set aside.")
    return lines
