"""`schedlog usage`."""

from dataclasses import fields
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path
from typing import Annotated, Final

import typer

from .. import api
from ..common.wording import duration_s, some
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
from .output import LOADING, print_json, print_line, print_table, progress_bar
from .views.reports import key_cells, number, print_csv, print_logs, print_losses, resource_time, scale

_IDLE_QUEUES_SHOWN: Final = 10
_BARS: Final = "·▁▂▃▄▅▆▇█"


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


def print_usage(report: "api.Usage") -> None:
    print_line(f"Usage from {report.start} to {report.end} ({duration_s(report.seconds)})", "bold")
    print_logs(report)
    rows = [
        [queue if index == 0 else "", *_usage_cells(resource, used, report)]
        for queue, resources in report.queues.items()
        for index, (resource, used) in enumerate(resources.items())
    ]
    if not rows:
        print_line("Nothing was allocated.")
        return
    headers = ["queue", "resource", "now", "peak", "mean", "work", "of it preempted", "placeholders", "timeline"]
    print_table(headers, rows, right=headers[2:-1])
    print_line()
    step = duration_s(report.step_seconds)
    print_line(f"A bar is the mean of {step}; a full one is the row's peak. Levels include placeholders.", "dim")
    if report.logs:
        print_line("Queues of one name are added, each log up to its last event. --by log keeps them apart.", "dim")
    if idle := [queue for queue, resources in report.queues.items() if not resources]:
        print_line(f"Never used: {some(idle, most=_IDLE_QUEUES_SHOWN)}", "dim")


def _usage_cells(resource: str, used: "api.ResourceUsage", report: "api.Usage") -> list[str]:
    unit, size = scale(used.unit, used.peak)
    label = resource if unit == "unit" else f"{resource} ({unit}{'s' if unit == used.unit else ''})"
    levels = [number(level / size) for level in (used.now, used.peak, used.mean)]
    top = len(_BARS) - 1
    heights = (max(point.mean > 0, round(top * point.mean / float(used.peak or 1))) for point in used.series)
    timeline = "".join(_BARS[min(top, height)] for height in heights)
    totals = (used.resource_seconds, used.preempted_resource_seconds, used.placeholder_resource_seconds)
    times = [resource_time(used.unit, total, report.seconds) if total else "-" for total in totals]
    return [label, *levels, *times, timeline]


def print_breakdown(report: "api.Breakdown") -> None:
    print_line(f"Usage from {report.start} to {report.end} ({duration_s(report.seconds)})", "bold")
    print_logs(report)
    if not report.rows:
        print_line("Nothing was allocated.")
        return
    priced = report.total_cost is not None

    def cells(row: "api.UsageRow") -> list[str]:
        times = (row.resource_seconds, row.preempted_resource_seconds, row.placeholder_resource_seconds)
        costs = (row.cost, row.preempted_cost, row.placeholder_cost, row.total_cost) if priced else ()
        shown = [resource_time(row.unit, time, report.seconds) if time else "-" for time in times]
        return [*key_cells(row, report.by), row.resource, *shown, *map(_money, costs)]

    figures = ["work", "of it preempted", "placeholders"]
    figures += ["work cost", "of it preempted", "placeholder cost", "total cost"] if priced else []
    print_table([*report.by, "resource", *figures], map(cells, [*report.rows, *report.totals]), right=figures)
    if priced:
        print_line()
        owed = ([*key_cells(charge, report.by), _money(charge.total_cost)] for charge in report.charges)
        print_table([*report.by, "total cost"], owed, right=["total cost"])
        print_line()
        print_line(f"Total cost: {_money(report.total_cost)}", "bold")


def _money(amount: int | Decimal | None) -> str:
    with localcontext(rounding=ROUND_HALF_UP):
        return f"{Decimal(amount or 0):,.2f}"


def print_breakdown_csv(report: "api.Breakdown") -> None:
    columns = [field.name for field in fields(api.UsageRow)[1:]]
    priced = report.total_cost is not None
    print_csv(report.by, [name for name in columns if priced or not name.endswith("cost")], report.rows)
