"""`schedlog export`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..common.wording import counted
from .options import JsonOption, LogArgument
from .output import print_json, print_line, progress_bar


def export(
    log: LogArgument,
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new or empty directory, or this log's export.", show_default=False)
    ],
    as_json: JsonOption = False,
) -> None:
    """Write a log's events as Parquet files. Run it again to check those and add the new ones."""
    with api.open_log(log) as opened, progress_bar("Exporting events") as progress:
        done = opened.analytics.export(directory, progress=progress)
    if as_json:
        print_json(done)
        return
    added = f"Added {counted(done.new_events, 'event')} in {counted(len(done.new_files), 'file')}"
    print_line(f"{added if done.new_events else 'Nothing is new'}. {directory} holds events 1 to {done.seq:,}.")
