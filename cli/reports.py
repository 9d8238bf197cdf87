"""Holds the commands that report on one log or several: `usage`, `waits` and `placeholders`."""

from collections.abc import Callable
from dataclasses import fields
from decimal import ROUND_HALF_UP, Decimal, localcontext
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Final, TypeAlias

import typer

from .. import api
from ..common.wording import duration_s, some
from .options import AppOption, ArchivesOption, CsvOption, JsonOption, LogsArgument, QueueOption, require_one_format
from .output import LOADING, print_json, print_line, print_note, print_paragraph, print_table, progress_bar
from .views.placeholders import print_outcomes, print_outcomes_csv, print_placeholders, print_placeholders_csv
from .views.reports import key_cells, number, print_csv, print_heading, print_losses, resource_time, scale

_IDLE_QUEUES_SHOWN: Final = 10
_BARS: Final = "·▁▂▃▄▅▆▇█"
_DIMENSIONS: Final = "queue, user, group, app, account, partition, qos, tag:NAME, day, month, log"
_WAIT_COUNTS: Final = ("asked", "placed", "waiting", "withdrawn")
_WAIT_TIMES: Final = ("mean_s", "p50_s", "p90_s", "p95_s", "p99_s", "max_s", "longest_waiting_s")

_Printer: TypeAlias = Callable[[Any], None]
WindowStartOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--from", metavar="WHEN", description="Start here: a date or time, #seq, or an offset such as -7d or +2h."
    ),
]
WindowEndOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--to", metavar="WHEN", description="Stop just before this: --to 2026-04-01 ends with March."),
]
ReportZoneOption: TypeAlias = Annotated[
    str,
    typer.Option(
        "--tz", metavar="ZONE", description="The zone of days, months, --from and --to, as in Europe/Stockholm."
    ),
]


def usage(
    logs: LogsArgument,
    queue: QueueOption = None,
    start: WindowStartOption = None,
    end: WindowEndOption = None,
    tz: ReportZoneOption = "UTC",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", description=f"Any of {_DIMENSIONS}, node, label:NAME."),
    ] = None,
    rates: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="A CSV file of hourly prices, with columns resource and rate."),
    ] = None,
    points: Annotated[int, typer.Option(metavar="N", description="The most steps in a timeline.")] = 30,
    archives: ArchivesOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Show each queue's use over time, or who used what and its cost.

    --by, --rates or --csv gives rows that add up, by leaf queue unless --by says otherwise. Several logs
    are added together; --by log keeps them apart.
    """
    require_one_format(as_json, as_csv)
    if by or rates or as_csv:
        with api.open_logs(*logs, archive=archives) as opened, progress_bar(LOADING) as progress:
            breakdown = opened.analytics.usage_by(
                by or (), queue=queue, start=start, end=end, tz=tz, rates=rates, progress=progress
            )
        _print_report(breakdown, as_json, as_csv, _print_breakdown_csv, _print_breakdown)
        _note_period(breakdown, as_csv, end)
        if lines := [f"line {line}" for line in breakdown.unmatched_rates]:
            print_note(f"No usage here matches {some(lines)} of {rates}. If some should, check the spelling.")
        return
    with api.open_logs(*logs, archive=archives) as opened, progress_bar(LOADING) as progress:
        report = opened.analytics.usage(queue=queue, start=start, end=end, tz=tz, points=points, progress=progress)
    (print_json if as_json else _print_usage)(report)
    print_losses(report, not as_json)


def _print_report(report: "api.Sources", as_json: bool, as_csv: bool, csv: _Printer, text: _Printer) -> None:
    (print_json if as_json else csv if as_csv else text)(report)
    print_losses(report, not (as_json or as_csv))


def _note_period(report: "api.Breakdown | api.WaitReport", as_csv: bool, end: str | None) -> None:
    """CSV has no heading, and a slice or an archive may end long before the window does."""
    if as_csv and end is not None:
        print_note(f"The rows cover {report.start} to {report.end}.")


def _print_usage(report: "api.Usage") -> None:
    print_heading(f"Usage from {report.start} to {report.end} ({duration_s(report.seconds)})", report)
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
        print_line(f"{'Not' if report.starts else 'Never'} used: {some(idle, most=_IDLE_QUEUES_SHOWN)}", "dim")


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


def _print_breakdown(report: "api.Breakdown") -> None:
    print_heading(f"Usage from {report.start} to {report.end} ({duration_s(report.seconds)})", report)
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
        print_paragraph(f"Total cost: {_money(report.total_cost)}", "bold")


def _money(amount: int | Decimal | None) -> str:
    with localcontext(rounding=ROUND_HALF_UP):
        return f"{Decimal(amount or 0):,.2f}"


def _print_breakdown_csv(report: "api.Breakdown") -> None:
    columns = [field.name for field in fields(api.UsageRow)[1:]]
    priced = report.total_cost is not None
    print_csv(report.by, [name for name in columns if priced or not name.endswith("cost")], report.rows)


def waits(
    logs: LogsArgument,
    queue: QueueOption = None,
    start: WindowStartOption = None,
    end: WindowEndOption = None,
    tz: ReportZoneOption = "UTC",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", description=f"Any of {_DIMENSIONS}. The default is queue."),
    ] = None,
    count: Annotated[
        str,
        typer.Option(metavar="WHAT", description="asks, or jobs to count each application once, whatever its size."),
    ] = "asks",
    archives: ArchivesOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Show how long asks or jobs waited, and how many still wait or gave up."""
    require_one_format(as_json, as_csv)
    with api.open_logs(*logs, archive=archives) as opened, progress_bar(LOADING) as progress:
        report = opened.analytics.waits(
            by or (), queue=queue, start=start, end=end, tz=tz, count=count, progress=progress
        )
    _print_report(report, as_json, as_csv, _print_waits_csv, _print_waits)
    _note_period(report, as_csv, end)


def _print_waits_csv(report: "api.WaitReport") -> None:
    print_csv(report.by, ["placeholder", *_WAIT_COUNTS, *_WAIT_TIMES], report.rows)


def _print_waits(report: "api.WaitReport") -> None:
    of_jobs = report.count == "jobs"
    print_heading(f"Waits of {'jobs' if of_jobs else 'asks made'} from {report.start} to {report.end}", report)
    if not report.rows:
        print_line("Nothing was asked for.")
        return
    figures = [*_WAIT_COUNTS, *(name.removesuffix("_s").replace("_", " ") for name in _WAIT_TIMES)]
    rows = (
        [
            *key_cells(row, report.by),
            "job" if of_jobs else "placeholder" if row.placeholder else "real",
            *attrgetter(*_WAIT_COUNTS)(row),
            *map(duration_s, attrgetter(*_WAIT_TIMES)(row)),
        ]
        for row in [*report.rows, *report.totals]
    )
    print_table([*report.by, "kind", *figures], rows, right=figures)
    print_paragraph(f"Mean, percentiles and max are of placed {report.count} only.", "dim")


def placeholders(
    logs: LogsArgument,
    app: AppOption = None,
    queue: QueueOption = None,
    every: Annotated[bool, typer.Option("--all", description="List every task group.")] = False,
    outcome: Annotated[
        str | None,
        typer.Option(
            "--list",
            metavar="OUTCOME",
            description="List the placeholders that are replaced, timed_out, lost or open, or the swaps that are "
            "confirmed, reversed or swapping.",
        ),
    ] = None,
    archives: ArchivesOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Audit placeholder replacement per application and task group."""
    require_one_format(as_json, as_csv)
    with api.open_logs(*logs, archive=archives) as opened, progress_bar(LOADING) as progress:
        report = opened.analytics.placeholders(app=app, queue=queue, outcome=outcome, progress=progress)
    if outcome is None:
        _print_report(report, as_json, as_csv, print_placeholders_csv, lambda each: print_placeholders(each, every))
    else:
        _print_report(report, as_json, as_csv, print_outcomes_csv, print_outcomes)
    for note in report.notes:
        print_note(note) if as_json or as_csv else print_paragraph(note, "yellow")
