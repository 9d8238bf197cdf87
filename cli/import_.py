"""Holds the command `schedlog import`."""

import shlex
import signal
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Annotated

import typer

from .. import api
from ..common.wording import counted
from .options import ColumnsOption, DelimiterOption, FormatOption, JsonOption, LogOption, TemplateOption, ZoneOption
from .output import print_json, print_line, print_lines, progress_bar
from .views.written import print_log, print_tally


def import_history(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Files of one format, plain or gzip, or a YuniKorn's URL.")
    ],
    log: LogOption,
    format_name: FormatOption = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep reading the URL, until SIGTERM or Ctrl-C.")] = False,
    queue: TemplateOption = None,
    columns: ColumnsOption = None,
    delimiter: DelimiterOption = None,
    tz: ZoneOption = None,
    partition: Annotated[
        str | None, typer.Option("--partition", metavar="NAME", help="YuniKorn: the partition to take from a dump.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Bring in history from YuniKorn, Slurm's sacct or an SWF trace.

    Files make a new log, whole or not at all. A URL may also continue an imported log, from where that stopped.
    """
    stop = threading.Event()
    with _on_signals(stop.set if follow else None), progress_bar("Importing") as progress:
        summary = api.import_history(
            sources,
            log,
            format=format_name,
            follow=follow,
            queue=queue,
            columns=columns,
            delimiter=delimiter,
            tz=tz,
            partition=partition,
            stop=stop,
            progress=progress,
        )
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary, shlex.quote(log))


@contextmanager
def _on_signals(stop: Callable[[], None] | None) -> Generator[None]:
    """The first SIGTERM or Ctrl-C calls `stop`. A second, or any if there is no `stop`, interrupts."""
    stopping = False

    def handle(*_: object) -> None:
        nonlocal stopping
        if stopping or stop is None:
            raise KeyboardInterrupt
        stopping = True
        threading.Thread(target=stop).start()  # The code that was interrupted may hold the event's lock.

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _print_summary(summary: "api.ImportSummary", log: str) -> None:
    print_line(f"Imported {summary.rows_used:,} of {counted(summary.rows, 'row')} ({summary.format}).", "bold")
    work = f"{counted(summary.applications, 'application')} and {counted(summary.written.allocations, 'allocation')}"
    print_line(f"They add {counted(summary.nodes, 'node')}, {work}.")
    print_lines(line for note in summary.notes for line in note.split("\n"))
    print_tally("Rows not used", summary.skipped)
    print_tally("Rows adjusted", summary.adjusted)
    if summary.gaps or summary.discrepancies:
        print_line()
        print_line(f"Gaps in the history: {summary.gaps:,}. Contradictions: {summary.discrepancies:,}.", "yellow")
        print_line(f"To list them: schedlog events {log} --type Gap,Discrepancy")
    if summary.written.head:
        print_log(summary.written)
