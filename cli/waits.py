"""`schedlog waits`."""

from operator import attrgetter
from typing import Annotated, Final

import typer

from .. import api
from ..common.wording import duration_s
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
from .views.reports import key_cells, print_csv, print_logs, print_losses

_WAIT_COUNTS: Final = ("asked", "placed", "waiting", "withdrawn")
_WAIT_TIMES: Final = ("mean_s", "p50_s", "p90_s", "p95_s", "p99_s", "max_s", "longest_waiting_s")


def waits(
    logs: LogsArgument,
    queue: QueueOption = None,
    start: WindowStartOption = None,
    end: WindowEndOption = None,
    tz: ReportZoneOption = "UTC",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Any of queue (the default), user, group, app, tag:NAME, day, month, log."),
    ] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Show how long asks waited, and how many still wait or gave up."""
    require_one_format(as_json, as_csv)
    with api.open_logs(*logs) as opened, progress_bar(LOADING) as progress:
        report = opened.analytics.waits(by or (), queue=queue, start=start, end=end, tz=tz, progress=progress)
    (print_json if as_json else _print_waits_csv if as_csv else _print_waits)(report)
    print_losses(report, not (as_json or as_csv))


def _print_waits_csv(report: "api.WaitReport") -> None:
    print_csv(report.by, ["placeholder", *_WAIT_COUNTS, *_WAIT_TIMES], report.rows)


def _print_waits(report: "api.WaitReport") -> None:
    print_line(f"Waits of asks made from {report.start} to {report.end}", "bold")
    print_logs(report)
    if not report.rows:
        print_line("Nothing was asked for.")
        return
    figures = [*_WAIT_COUNTS, *(name.removesuffix("_s").replace("_", " ") for name in _WAIT_TIMES)]
    rows = (
        [
            *key_cells(row, report.by),
            "placeholder" if row.placeholder else "real",
            *attrgetter(*_WAIT_COUNTS)(row),
            *map(duration_s, attrgetter(*_WAIT_TIMES)(row)),
        ]
        for row in [*report.rows, *report.totals]
    )
    print_table([*report.by, "kind", *figures], rows, right=figures)
    print_line()
    print_line("Mean, percentiles and max are of placed asks only.", "dim")
