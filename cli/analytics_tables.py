"""Usage by dimension and waits, as tables and as CSV."""

import csv
import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields
from decimal import Decimal
from operator import attrgetter
from typing import TYPE_CHECKING, Final

from .analytics_views import duration, print_logs, resource_time
from .output import print_line, print_table, safe

if TYPE_CHECKING:
    from ..api import Breakdown, UsageRow, WaitReport, WaitRow

_FORMULA_STARTS: Final = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_WAIT_COUNTS: Final = ("asked", "placed", "waiting", "withdrawn")
_WAIT_TIMES: Final = ("mean_s", "p50_s", "p90_s", "p95_s", "p99_s", "max_s", "longest_waiting_s")


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return _as_text(safe(value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:f}" if isinstance(value, Decimal | float) else value


def _as_text(name: str) -> str:
    """A spreadsheet shows what follows an apostrophe as text. Some start a new cell at a semicolon."""
    # A name's own apostrophe gets one too, so that two names never become one.
    starts = (*_FORMULA_STARTS, "'")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(starts) else part for part in name.split(";"))


def _print_csv(by: Sequence[str], columns: Sequence[str], rows: "Iterable[UsageRow | WaitRow]") -> None:
    writer, figures = csv.writer(sys.stdout, lineterminator="\n"), attrgetter(*columns)
    writer.writerow(map(_csv_cell, [*by, *columns]))
    writer.writerows(map(_csv_cell, [*row.key.values(), *figures(row)]) for row in rows)


def print_breakdown_csv(report: "Breakdown") -> None:
    from ..api import UsageRow

    columns = [field.name for field in fields(UsageRow)[1:]]
    priced = report.total_cost is not None
    _print_csv(report.by, [name for name in columns if priced or not name.endswith("cost")], report.rows)


def print_waits_csv(report: "WaitReport") -> None:
    _print_csv(report.by, ["placeholder", *_WAIT_COUNTS, *_WAIT_TIMES], report.rows)


def _key_cells(row: "UsageRow | WaitRow", by: Sequence[str]) -> list[str]:
    if not row.key:
        return ["(total)", *[""] * (len(by) - 1)]
    return ["(none)" if name is None else name for name in row.key.values()]


def _money(amount: int | Decimal | None) -> str:
    return f"{Decimal(amount or 0):,.2f}"


def print_breakdown(report: "Breakdown") -> None:
    print_line(f"Usage from {report.start} to {report.end} ({duration(report.seconds)})", "bold")
    print_logs(report)
    if not report.rows:
        print_line("Nothing was allocated.")
        return
    priced = report.total_cost is not None

    def cells(row: "UsageRow") -> list[str]:
        times = (row.resource_seconds, row.preempted_resource_seconds, row.placeholder_resource_seconds)
        costs = (row.cost, row.preempted_cost, row.placeholder_cost, row.total_cost) if priced else ()
        shown = [resource_time(row.unit, time, report.seconds) if time else "-" for time in times]
        return [*_key_cells(row, report.by), row.resource, *shown, *map(_money, costs)]

    figures = ["work", "of it preempted", "placeholders"]
    figures += ["work cost", "of it preempted", "placeholder cost", "total cost"] if priced else []
    print_table([*report.by, "resource", *figures], map(cells, [*report.rows, *report.totals]), right=figures)
    if priced:
        print_line()
        print_line(f"Total cost: {_money(report.total_cost)}", "bold")


def print_waits(report: "WaitReport") -> None:
    print_line(f"Waits of asks made from {report.start} to {report.end}", "bold")
    print_logs(report)
    if not report.rows:
        print_line("Nothing was asked for.")
        return
    figures = [*_WAIT_COUNTS, *(name.removesuffix("_s").replace("_", " ") for name in _WAIT_TIMES)]
    rows = (
        [
            *_key_cells(row, report.by),
            "placeholder" if row.placeholder else "real",
            *attrgetter(*_WAIT_COUNTS)(row),
            *map(duration, attrgetter(*_WAIT_TIMES)(row)),
        ]
        for row in [*report.rows, *report.totals]
    )
    print_table([*report.by, "kind", *figures], rows, right=figures)
    print_line()
    print_line("Mean, percentiles and max are of placed asks only.", "dim")
