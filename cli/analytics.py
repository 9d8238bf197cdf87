"""`sql`, `usage`, `waits`, `placeholders` and `export`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Final, TypeAlias

import typer

from .. import api
from .analytics_tables import print_breakdown, print_breakdown_csv, print_waits, print_waits_csv
from .analytics_views import print_answer, print_answer_json, print_placeholders, print_usage
from .options import AppOption, JsonOption, LogArgument, QueueOption
from .output import counted, print_json, print_line, progress_bar

_LOADING: Final = "Loading events"

_LogsArgument: TypeAlias = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="One or more: a directory or kafka://host:9092/name.", show_default=False),
]
_FromOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--from", metavar="WHEN", help="Start here: a date or time, #seq, or an offset such as -7d or +2h."),
]
_ToOption: TypeAlias = Annotated[
    str | None, typer.Option("--to", metavar="WHEN", help="Stop just before this: --to 2026-04-01 ends with March.")
]
_ZoneOption: TypeAlias = Annotated[
    str, typer.Option("--tz", metavar="ZONE", help="The zone of days, months, --from and --to, as in Europe/Stockholm.")
]
_CsvOption: TypeAlias = Annotated[bool, typer.Option("--csv", help="Print only CSV on stdout.")]


def _one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise api.SchedlogError("Give --json or --csv, not both.")


def sql(
    logs: _LogsArgument,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One DuckDB query.", show_default=False)],
    as_json: JsonOption = False,
) -> None:
    """Query one log or several with SQL.

    `SHOW TABLES` lists the views, and `DESCRIBE allocations` one view's columns. Times are in UTC, and vcore is in
    thousandths of a core. Over several logs each view has the column log_name, which every join needs.
    """
    with api.open_logs(*logs) as opened, ExitStack() as stack:
        with progress_bar(_LOADING) as progress:
            answer = stack.enter_context(opened.analytics.stream(query, progress=progress))
        if as_json:
            print_answer_json(answer)
        else:
            print_answer(answer)


def usage(
    logs: _LogsArgument,
    queue: QueueOption = None,
    start: _FromOption = None,
    end: _ToOption = None,
    tz: _ZoneOption = "UTC",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Any of queue,user,group,app,node,label:NAME,day,month,log."),
    ] = None,
    rates: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file of hourly prices, with columns resource and rate.")
    ] = None,
    points: Annotated[int, typer.Option(metavar="N", help="The most steps in a timeline.")] = 30,
    as_json: JsonOption = False,
    as_csv: _CsvOption = False,
) -> None:
    """Show each queue's use over time, or who used what and its cost.

    --by, --rates or --csv gives rows that add up, by leaf queue unless --by says otherwise. Several logs
    are added together; --by log keeps them apart.
    """
    _one_format(as_json, as_csv)
    if by or rates or as_csv:
        with api.open_logs(*logs) as opened, progress_bar(_LOADING) as progress:
            breakdown = opened.analytics.usage_by(
                by or (), queue=queue, start=start, end=end, tz=tz, rates=rates, progress=progress
            )
        (print_json if as_json else print_breakdown_csv if as_csv else print_breakdown)(breakdown)
        return
    with api.open_logs(*logs) as opened, progress_bar(_LOADING) as progress:
        report = opened.analytics.usage(queue=queue, start=start, end=end, tz=tz, points=points, progress=progress)
    (print_json if as_json else print_usage)(report)


def waits(
    logs: _LogsArgument,
    queue: QueueOption = None,
    start: _FromOption = None,
    end: _ToOption = None,
    tz: _ZoneOption = "UTC",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Any of queue (the default), user, group, app, day, month, log."),
    ] = None,
    as_json: JsonOption = False,
    as_csv: _CsvOption = False,
) -> None:
    """Show how long asks waited, and how many still wait or gave up."""
    _one_format(as_json, as_csv)
    with api.open_logs(*logs) as opened, progress_bar(_LOADING) as progress:
        report = opened.analytics.waits(by or (), queue=queue, start=start, end=end, tz=tz, progress=progress)
    (print_json if as_json else print_waits_csv if as_csv else print_waits)(report)


def export(
    log: LogArgument,
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new or empty directory, or this log's export.", show_default=False)
    ],
    as_json: JsonOption = False,
) -> None:
    """Write a log's events as Parquet files. Run it again to add the new ones."""
    with api.open_log(log) as opened, progress_bar("Exporting events") as progress:
        done = opened.analytics.export(directory, progress=progress)
    if as_json:
        print_json(done)
        return
    added = f"Added {counted(done.new_events, 'event')} in {counted(len(done.new_files), 'file')}"
    print_line(f"{added if done.new_events else 'Nothing is new'}. {directory} holds events 1 to {done.seq:,}.")


def placeholders(
    logs: _LogsArgument,
    app: AppOption = None,
    queue: QueueOption = None,
    every: Annotated[bool, typer.Option("--all", help="List every task group.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Audit placeholder replacement per application and task group."""
    with api.open_logs(*logs) as opened, progress_bar(_LOADING) as progress:
        report = opened.analytics.placeholders(app=app, queue=queue, progress=progress)
    if as_json:
        print_json(report)
    else:
        print_placeholders(report, every)
