"""Holds the `checkpoint` command."""

from typing import Annotated

import typer

from .. import api
from ..common.wording import counted
from .options import JsonOption, KeyOption, LogArgument, StandInRegistryOption
from .output import print_fields, print_json, progress_bar


def checkpoint(
    log: LogArgument,
    every: Annotated[
        int | None,
        typer.Option("--every", metavar="EVENTS", description="With no live writer: the interval between checkpoints."),
    ] = None,
    registry: StandInRegistryOption = None,
    timeout: Annotated[
        int,
        typer.Option(
            "--timeout", metavar="SECONDS", ge=1, le=2**31, description="Give up after this long without progress."
        ),
    ] = 300,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Store the whole state beside the log, so that reading can start there.

    A live writer is asked to do it; with none, this command does. A long log also gets checkpoints at intervals since
    its last one. The command ends once they are journaled.
    """
    with progress_bar("Taking checkpoints") as progress:
        done = api.checkpoint(log, every=every, registry=registry, key=key, timeout_s=timeout, progress=progress)
    if as_json:
        print_json(done)
        return
    taken = counted(done.taken, "checkpoint") if done.taken else "none, since nothing is new"
    latest = f"after #{done.seq}, {done.time}"
    print_fields([("log", done.log), ("taken", taken), ("latest", latest), ("sha256", done.sha256)])
