"""Holds the command `trim`."""

from typing import Annotated

import typer

from .. import api
from ..common.wording import counted
from .options import WHEN_HELP, JsonOption, KeyOption, LogArgument, StandInRegistryOption
from .output import print_json, print_line, progress_bar


def trim(
    log: LogArgument,
    before: Annotated[
        str,
        typer.Option(
            "--before", metavar="WHEN", description=f"Keep all that follows this: {WHEN_HELP}", show_default=False
        ),
    ],
    archive: Annotated[
        str | None,
        typer.Option("--archive", metavar="URL", description="Delete only what this archive is found to hold."),
    ] = None,
    discard: Annotated[
        bool, typer.Option("--discard", description="Erase history for good, with this machine's caches of the log.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", description="Make every check, and change nothing.")] = False,
    registry: StandInRegistryOption = None,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a log's events up to the last checkpoint at or before a moment.

    Give --archive or --discard. A writer may be running. If a trim is interrupted, run it again to finish it.
    """
    with progress_bar("Checking the archive") as progress:
        done = api.trim(
            log,
            before,
            archive=archive,
            discard=discard,
            dry_run=dry_run,
            registry=registry,
            key=key,
            progress=progress,
        )
    if as_json:
        print_json(done)
        return
    start = f"after the checkpoint at #{done.checkpoint_seq}, {done.checkpoint_time}"
    if not done.dropped:
        print_line(f"Nothing more to trim. {done.log} begins {start}.")
    else:
        verb, begins = ("Would delete", "would begin") if done.dry_run else ("Deleted", "now begins")
        fate = f"which {done.archive} holds" if done.archive else "for good"
        print_line(f"{verb} {counted(done.dropped, 'event')}, {fate}. {done.log} {begins} {start}.")
    if done.not_erased:
        print_line("A trim cannot erase:")
        for each in done.not_erased:
            print_line(f"- {each}")
