"""Holds the command `schedlog simulate`."""

import shlex
import sys
from typing import Annotated

import typer

from .. import api
from ..common.wording import counted
from .options import (
    ColumnsOption,
    ConfigOption,
    DelimiterOption,
    FormatOption,
    JsonOption,
    LogOption,
    PartitionOption,
    TemplateOption,
    ZoneOption,
)
from .output import print_json, print_line, print_table, progress_bar
from .views.written import print_log, print_refusals, print_tally


def simulate(
    trace: Annotated[
        str, typer.Argument(metavar="TRACE", help="An SWF, sacct, Alibaba GPU or YARN SLS file, plain or gzip.")
    ],
    log: LogOption,
    nodes: Annotated[
        str | None,
        typer.Option(
            "--nodes",
            metavar="NODES",
            help="A file of nodes, or COUNTxRESOURCES such as 4xvcore=32,memory=128Gi. "
            "By default the trace's own machine, if it names one.",
        ),
    ] = None,
    config: ConfigOption = None,
    partition: PartitionOption = None,
    limit: Annotated[
        int | None, typer.Option("--limit", metavar="N", le=sys.maxsize, help="Only the trace's first N jobs.")
    ] = None,
    confirm_delay: Annotated[
        float, typer.Option("--confirm-delay", metavar="SECONDS", help="How long a release takes to be confirmed.")
    ] = 0,
    format_name: FormatOption = None,
    queue: TemplateOption = None,
    speedup: Annotated[
        float, typer.Option("--speedup", metavar="FACTOR", help="Jobs arrive this much faster, and run as long.")
    ] = 1,
    columns: ColumnsOption = None,
    delimiter: DelimiterOption = None,
    tz: ZoneOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play a real trace against a simulated cluster, into a new log.

    A parallel job is a gang of placeholders, whose real asks follow when it is whole.
    """
    with progress_bar("Simulating") as progress:
        result = api.simulate(
            trace,
            log,
            nodes=nodes,
            config=config,
            partition=partition,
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
    print_line(f"They used {result.core_seconds:,} core-seconds.")
    _print_waits(result)
    _print_setbacks(result, log)
    print_log(result.written)


def _wait_row(label: str, waits: "api.Waits") -> list[object]:
    seconds = (waits.mean_s, waits.median_s, waits.p95_s, waits.max_s)
    return [label, waits.jobs, *(f"{value:,.2f}" for value in seconds)]


def _print_waits(result: "api.Simulation") -> None:
    if result.waits is None:
        return
    rows = [_wait_row("simulated", result.waits)]
    if result.recorded_waits:
        rows.append(_wait_row("recorded", result.recorded_waits))
    print_line()
    print_table(["wait, seconds", "jobs", "mean", "median", "95%", "longest"], rows)
    if result.recorded_waits is None:
        print_line("The trace records no waits to compare with.")
    elif result.far_from_record:
        print_line(
            "The simulated waits are far from the recorded ones: this is not how the real machine ran.", "yellow"
        )
        print_line("The real one may have had other nodes, backfill, or limits that the trace does not show.")


def _print_setbacks(result: "api.Simulation", log: str) -> None:
    print_tally("Rows that cannot run", result.skipped)
    print_tally("Jobs rejected by the scheduler", result.rejected)
    if "no-queue" in result.rejected:
        print_line("Give the config a leaf for each queue that jobs ask for, or a placement rule, or change --queue.")
    if result.deadlocks:
        print_line()
        print_line(f"Deadlocks between gangs: {result.deadlocks:,}", "yellow")
        print_line("Each time they held the machine idle for 15 minutes, until the others made way for the oldest.")
        print_line("Queues that share fairly each gather part of a gang. One fifo queue does not.")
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
