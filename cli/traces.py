"""Holds the commands that make a log from another scheduler's records: `simulate` and `import`."""

import shlex
import signal
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Annotated, TypeAlias

import typer

from .. import api
from ..common.wording import counted, duration_s
from .options import ConfigOption, JsonOption, LogOption, PartitionOption
from .output import print_json, print_line, print_lines, print_paragraph, print_table, progress_bar
from .views.written import print_log, print_refusals, print_tally

FormatOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="NAME",
        description="yunikorn, sacct, swf, openb or sls. By default it is recognised from the content.",
    ),
]
TemplateOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--queue", metavar="TEMPLATE", description="Each job's queue, from its fields, such as 'root.{Account}'."
    ),
]
ColumnsOption: TypeAlias = Annotated[
    str | None, typer.Option("--columns", metavar="NAMES", description="sacct: the columns of a file with no header.")
]
DelimiterOption: TypeAlias = Annotated[
    str | None, typer.Option("--delimiter", metavar="TEXT", description="sacct: what separates the columns.")
]
ZoneOption: TypeAlias = Annotated[
    str | None, typer.Option("--tz", metavar="ZONE", description="sacct: the zone of its times, such as Europe/Oslo.")
]


def simulate(
    trace: Annotated[
        str, typer.Argument(metavar="TRACE", description="An SWF, sacct, Alibaba GPU or YARN SLS file, plain or gzip.")
    ],
    log: LogOption,
    nodes: Annotated[
        str | None,
        typer.Option(
            "--nodes",
            metavar="NODES",
            description="A file of nodes, or COUNTxRESOURCES such as 4xvcore=32,memory=128Gi. "
            "By default the trace's own machine, if it names one.",
        ),
    ] = None,
    config: ConfigOption = None,
    partition: PartitionOption = None,
    policy: Annotated[
        str | None,
        typer.Option(
            "--policy",
            metavar="NAME",
            description="backfill (the default for SWF and sacct) or yunikorn.",
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option("--limit", metavar="N", le=sys.maxsize, description="Only the trace's first N jobs.")
    ] = None,
    confirm_delay: Annotated[
        float,
        typer.Option("--confirm-delay", metavar="SECONDS", description="How long a release takes to be confirmed."),
    ] = 0,
    format_name: FormatOption = None,
    queue: TemplateOption = None,
    speedup: Annotated[
        float, typer.Option("--speedup", metavar="FACTOR", description="Jobs arrive this much faster, and run as long.")
    ] = 1,
    columns: ColumnsOption = None,
    delimiter: DelimiterOption = None,
    tz: ZoneOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play a real trace against a simulated cluster, into a new log.

    A batch job starts whole: by itself under backfill, and by gathering placeholders under yunikorn.
    """
    with progress_bar("Simulating") as progress:
        result = api.simulate(
            trace,
            log,
            nodes=nodes,
            config=config,
            partition=partition,
            policy=policy,
            limit=limit,
            confirm_delay_s=confirm_delay,
            format=format_name,
            queue=queue,
            speedup=speedup,
            columns=columns,
            delimiter=delimiter,
            tz=tz,
            progress=progress,
        )
    if as_json:
        print_json(result)
        return
    machine = f"{counted(result.nodes, 'node')} with {result.cores:,} cores"
    print_line(f"Ran {result.jobs_run:,} of {counted(result.jobs, 'job')} on {machine}.", "bold")
    print_line(f"They used {result.core_seconds:,} core-seconds, under the {result.policy} policy.")
    _print_waits(result)
    _print_setbacks(result, log)
    print_log(result.written)


def _print_waits(result: "api.Simulation") -> None:
    if result.waits is None:
        return
    rows = [
        [label, waits.jobs, *map(duration_s, (waits.mean_s, waits.median_s, waits.p95_s, waits.max_s))]
        for label, waits in (("simulated", result.waits), ("recorded", result.recorded_waits))
        if waits
    ]
    figures = ["jobs", "mean", "median", "95%", "longest"]
    print_line()
    print_table(["wait", *figures], rows, right=figures)
    if result.recorded_waits is None:
        print_line("The trace records no waits to compare with.")
    elif result.far_from_record:
        print_line(
            "The simulated waits are far from the recorded ones: this is not how the real machine ran.", "yellow"
        )
        print_line("The real one may have had other nodes, another policy, or limits that the trace does not show.")


def _print_setbacks(result: "api.Simulation", log: str) -> None:
    print_tally("Rows that cannot run", result.skipped)
    print_tally("Jobs rejected by the scheduler", result.rejected)
    if "no-queue" in result.rejected:
        print_line("Give the config a leaf for each queue that jobs ask for, or a placement rule, or change --queue.")
    if result.deadlocks:
        print_paragraph(f"Deadlocks between gangs: {result.deadlocks:,}", "yellow")
        print_line("Each time they held the machine idle for 15 minutes, until the others made way for the oldest.")
        print_line("Queues that share fairly each gather part of a gang. One fifo queue does not, nor does backfill.")
    print_tally("Jobs that never started", result.never_started)
    if result.cores_stuck:
        print_line(f"Gangs that never became whole hold {result.cores_stuck:,} cores, which no other job could use.")
    if result.never_started:
        print_line(
            f"A job that was never Running has no wait. To see where they stand: schedlog state {shlex.quote(log)}"
        )
    print_tally("Jobs that started but lost members", result.cut_short)
    print_tally("Rows adjusted", result.adjusted)
    if result.written.rejected > result.jobs_rejected or result.written.ignored:
        print_refusals(result.written, log)


def import_history(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", description="Files of one format, plain or gzip, or a YuniKorn's URL."),
    ],
    log: LogOption,
    format_name: FormatOption = None,
    follow: Annotated[
        bool, typer.Option("--follow", description="Keep reading the URL, until SIGTERM or Ctrl-C.")
    ] = False,
    queue: TemplateOption = None,
    columns: ColumnsOption = None,
    delimiter: DelimiterOption = None,
    tz: ZoneOption = None,
    partition: Annotated[
        str | None,
        typer.Option("--partition", metavar="NAME", description="YuniKorn: the partition to take from a dump."),
    ] = None,
    nodes: Annotated[
        str | None,
        typer.Option(
            "--nodes", metavar="FILE", description="Slurm: the real nodes, from sinfo or scontrol show nodes."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Bring in history from YuniKorn, Slurm's sacct or an SWF trace.

    Files make a new log, whole or not at all. A sacct export or a URL may also continue an imported log.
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
            nodes=nodes,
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
        print_paragraph(f"Gaps in the history: {summary.gaps:,}. Discrepancies: {summary.discrepancies:,}.", "yellow")
        print_line(f"To list them: schedlog events {log} --type Gap,Discrepancy")
    if summary.written.head:
        print_log(summary.written)
