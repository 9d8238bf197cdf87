"""`schedlog run`."""

from typing import Annotated

import typer

from .. import api
from ..common.wording import counted
from .options import ConfigOption, JsonOption, LogOption, PartitionOption
from .output import print_json, print_line, progress_bar
from .views.written import print_log, print_refusals


def run(
    file: Annotated[str, typer.Argument(metavar="FILE", help="JSON Lines, plain or gzip; - is standard input.")],
    log: LogOption,
    config: ConfigOption = None,
    partition: PartitionOption = None,
    from_line: Annotated[
        int, typer.Option("--from-line", metavar="N", ge=1, help="Skip the lines before this one.", show_default=False)
    ] = 1,
    as_json: JsonOption = False,
) -> None:
    """Play a scenario file in virtual time.

    On an existing log it carries on from the end. A bad line stops it, with everything before that line in the log.
    """
    with progress_bar("Playing") as progress:
        written = api.run_scenario(
            file, log, config=config, partition=partition, from_line=from_line, progress=progress
        )
    if as_json:
        print_json(written)
        return
    print_line(f"Played {counted(written.inputs, 'input')}, which led to {counted(written.allocations, 'allocation')}.")
    print_refusals(written, log)
    print_log(written)
