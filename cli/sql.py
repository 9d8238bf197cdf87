"""Holds the command `schedlog sql`."""

import sys
from contextlib import ExitStack
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Annotated, Any, Final, cast

import typer

from .. import api
from .options import ArchivesOption, CsvOption, JsonOption, LogsArgument, require_one_format
from .output import LOADING, print_json, print_json_lines, print_line, print_lines, print_table, progress_bar
from .views.reports import print_csv_rows, print_losses

_ROWS_PER_TABLE: Final = 10_000  # Columns are aligned in memory, so a longer answer repeats its header.


def sql(
    logs: LogsArgument,
    query: Annotated[
        str,
        typer.Argument(
            metavar="QUERY", description="One DuckDB query, or - to read it from standard input.", show_default=False
        ),
    ],
    archives: ArchivesOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Query one log or several with SQL.

    `SHOW TABLES` lists the views, and `DESCRIBE allocations` one view's columns. Times are in UTC, and vcore is in
    thousandths of a core. Over several logs each view has the column log_name, which every join needs.
    """
    require_one_format(as_json, as_csv)
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    with api.open_logs(*logs, archive=archives) as opened, ExitStack() as stack:
        with progress_bar(LOADING) as progress:
            answer = stack.enter_context(opened.analytics.stream(query, progress=progress))
        if as_json:
            _print_result_json(answer)
        elif as_csv:
            print_csv_rows(answer.columns, (map(_csv_value, row) for row in answer.rows))
        else:
            _print_result(answer)
    print_losses(answer, not (as_json or as_csv))


def _print_result(answer: "api.QueryResult") -> None:
    if answer.columns == ["explain_key", "explain_value"]:
        print_lines(line for _, plan in answer.rows for line in plan.split("\n"))
        return
    first = True
    while (rows := [[_sql_cell(value) for value in row] for row in islice(answer.rows, _ROWS_PER_TABLE)]) or first:
        print_table(answer.columns, rows)
        first = False


def _print_result_json(answer: "api.QueryResult") -> None:
    records = answer.records()
    first = list(islice(records, _ROWS_PER_TABLE))
    if len(first) < _ROWS_PER_TABLE:
        print_json(first)
        return
    for index, record in enumerate(chain(first, records)):  # The same list, streamed.
        sys.stdout.write("," if index else "[")
        print_json_lines([record])
    print_line("]")


def _csv_value(value: Any) -> object:
    """Numbers stay numbers, so that a minus sign is not taken for a formula. An interval is its seconds."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return Decimal(repr(value))  # With all its digits.
    return value if isinstance(value, int | Decimal) else _sql_cell(value)


def _sql_cell(value: Any, null: str = "") -> str:
    match value:
        case None:
            return null
        case bool():
            return str(value).lower()
        case datetime():
            fraction = f".{value.microsecond:06}".rstrip("0").rstrip(".")
            return f"{value:%Y-%m-%d %H:%M:%S}{fraction}"
        case dict():
            items = cast(dict[Any, Any], value).items()
            return "{" + ", ".join(f"{key}={_sql_cell(item)}" for key, item in items if item is not None) + "}"
        case list() | tuple():
            return "[" + ", ".join(_sql_cell(item, "NULL") for item in cast(list[Any], value)) + "]"
        case _:
            return str(value)
