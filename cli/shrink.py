"""Holds the command `schedlog shrink`."""

import shlex
from pathlib import Path
from typing import Annotated, Final

import typer

from .. import api
from ..common.wording import counted
from .options import ArchiveOption, AtOption, JsonOption, LogArgument
from .output import print_json, print_lines, print_note, progress_bar, safe

_PENDING_HELP: Final = "This ask, or this application's first pending one, is still pending for the same cause."
_EVICTED_HELP: Final = "This ask, or this application's last evicted one, is still evicted for the same cause."
_OUT_HELP: Final = "Write the scenario to this new file, not to stdout."
_LIMIT_HELP: Final = "Stop searching after this long, with the smallest scenario so far."


def shrink(
    log: LogArgument,
    pending: Annotated[str | None, typer.Option("--pending", metavar="KEY", description=_PENDING_HELP)] = None,
    evicted: Annotated[str | None, typer.Option("--evicted", metavar="KEY", description=_EVICTED_HELP)] = None,
    check: Annotated[
        str | None, typer.Option("--check", metavar="NAME", description="This audit check still fails.")
    ] = None,
    crash: Annotated[bool, typer.Option("--crash", description="The engine still raises the same exception.")] = False,
    at: AtOption = None,
    anonymise: Annotated[
        bool, typer.Option("--anonymise", description="Rename everything, the config included.")
    ] = False,
    out: Annotated[Path | None, typer.Option("--out", metavar="FILE", description=_OUT_HELP, dir_okay=False)] = None,
    time_limit_s: Annotated[
        float, typer.Option("--time-limit", metavar="SECONDS", ge=0, description=_LIMIT_HELP)
    ] = 300,
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cut a log down to a small scenario that shows the same symptom.

    Give one of --pending, --evicted, --check and --crash. `run` plays the scenario.
    """
    if out and (out.exists() or not out.parent.is_dir()):
        raise api.SchedlogError(f"{out} {'exists already' if out.exists() else 'is in no folder'}; name a new file.")
    with api.open_log(log, archive) as opened, progress_bar("Shrinking") as progress:
        shrunk = opened.shrink(
            pending=pending,
            evicted=evicted,
            check=check,
            crash=crash,
            at=at,
            anonymise=anonymise,
            time_limit_s=time_limit_s,
            progress=progress,
        )
    if out:
        api.write_file(out, shrunk.text().encode(), "scenario")
    if as_json:
        print_json(shrunk)
        return
    before = counted(shrunk.inputs_before, "input")
    outcome = f"Shrunk {before} to {shrunk.inputs:,}" if shrunk.inputs < shrunk.inputs_before else f"Kept all {before}"
    summary = [f"{outcome}, and {shrunk.symptom}"]
    if not shrunk.minimal:
        summary.append("The time limit came first; a higher --time-limit may give a smaller scenario.")
    if out:
        partition = f" --partition {shlex.quote(shrunk.partition)}" if shrunk.partition else ""
        print_lines([*summary, f"Play it with: schedlog run {shlex.quote(str(out))} --log NEW_LOG{partition}"])
    else:
        print_lines(shrunk.text().splitlines())
        print_note("\n".join(map(safe, summary)))
