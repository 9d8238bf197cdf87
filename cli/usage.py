"""`schedlog usage`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from .options import (
    CsvOption,
    JsonOption,
    LogsArgument,
    QueueOption,
    ReportZoneOption,
    WindowEndOption,
    WindowStartOption,
    require_one_format,
)
from .output import LOADING, print_json, progress_bar
from .views.reports import print_losses
from .views.usage import print_breakdown, print_breakdown_csv, print_usage


def usage(
    logs: LogsArgument,
    queue: QueueOption = None,
    start: WindowStartOption = None,
    end: WindowEndOption = None,
    tz: ReportZoneOption = "UTC",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Any of queue,user,group,app,tag:NAME,node,label:NAME,day,month,log."),
    ] = None,
    rates: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file of hourly prices, with columns resource and rate.")
    ] = None,
    points: Annotated[int, typer.Option(metavar="N", help="The most steps in a timeline.")] = 30,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Show each queue's use over time, or who used what and its cost.

    --by, --rates or --csv gives rows that add up, by leaf queue unless --by says otherwise. Several logs
    are added together; --by log keeps them apart.
    """
    require_one_format(as_json, as_csv)
    if by or rates or as_csv:
        with api.open_logs(*logs) as opened, progress_bar(LOADING) as progress:
            breakdown = opened.analytics.usage_by(
                by or (), queue=queue, start=start, end=end, tz=tz, rates=rates, progress=progress
            )
        (print_json if as_json else print_breakdown_csv if as_csv else print_breakdown)(breakdown)
        print_losses(breakdown, not (as_json or as_csv))
        return
    with api.open_logs(*logs) as opened, progress_bar(LOADING) as progress:
        report = opened.analytics.usage(queue=queue, start=start, end=end, tz=tz, points=points, progress=progress)
    (print_json if as_json else print_usage)(report)
    print_losses(report, not as_json)
