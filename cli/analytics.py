"""`sql`, `usage` and `placeholders`."""

from contextlib import ExitStack
from typing import Annotated, Final

import typer

from .. import api
from .analytics_views import print_answer, print_answer_json, print_placeholders, print_usage
from .options import AppOption, JsonOption, LogArgument, QueueOption
from .output import print_json, progress_bar

_LOADING: Final = "Loading events"


def sql(
    log: LogArgument,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One DuckDB query.", show_default=False)],
    as_json: JsonOption = False,
) -> None:
    """Query a log with SQL.

    The views are events, allocations, allocation_changes, replacements, placeholders and queue_usage; `DESCRIBE
    allocations` lists a view's columns. Times are in UTC, and vcore is in thousandths of a core.
    """
    with api.open_log(log) as opened, ExitStack() as stack:
        with progress_bar(_LOADING) as progress:
            answer = stack.enter_context(opened.analytics.stream(query, progress=progress))
        if as_json:
            print_answer_json(answer)
        else:
            print_answer(answer)


def usage(
    log: LogArgument,
    queue: QueueOption = None,
    points: Annotated[int, typer.Option(metavar="N", help="The most steps in a timeline.")] = 30,
    as_json: JsonOption = False,
) -> None:
    """Show each queue's use over time."""
    with api.open_log(log) as opened, progress_bar(_LOADING) as progress:
        report = opened.analytics.usage(queue=queue, points=points, progress=progress)
    if as_json:
        print_json(report)
    else:
        print_usage(report)


def placeholders(
    log: LogArgument,
    app: AppOption = None,
    queue: QueueOption = None,
    every: Annotated[bool, typer.Option("--all", help="List every task group.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Audit placeholder replacement per application and task group."""
    with api.open_log(log) as opened, progress_bar(_LOADING) as progress:
        report = opened.analytics.placeholders(app=app, queue=queue, progress=progress)
    if as_json:
        print_json(report)
    else:
        print_placeholders(report, every)
