"""The commands that write a log in virtual time: `run`, `simulate` and `demo`."""

import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .. import api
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
from .output import counted, print_fields, print_json, print_line, print_table, progress_bar

if TYPE_CHECKING:
    from ..api import Demo, Simulation, Tally, Waits, Written


def run(
    file: Annotated[str, typer.Argument(metavar="FILE", help="JSON Lines, plain or gzip; - is standard input.")],
    log: LogOption,
    config: ConfigOption = None,
    partition: PartitionOption = None,
    from_line: Annotated[
        int, typer.Option("--from-line", metavar="N", ge=1, help="Skip the lines before this one.", show_default=False)
    ] = 1,
    as_json: JsonOption = False,
) -> None:
    """Play a scenario file in virtual time.

    On an existing log it carries on from the end. A bad line stops it, with everything before that line in the log.
    """
    with progress_bar("Playing") as progress:
        written = api.run_scenario(
            file, log, config=config, partition=partition, from_line=from_line, progress=progress
        )
    if as_json:
        print_json(written)
        return
    print_line(f"Played {counted(written.inputs, 'input')}, which led to {counted(written.allocations, 'allocation')}.")
    _print_refusals(written, log)
    print_log(written)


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
    print_line(f"Ran {result.jobs_run:,} of {counted(result.rows, 'job')} on {machine}.", "bold")
    print_line(f"They used {result.core_seconds:,} core-seconds.")
    _print_waits(result)
    _print_setbacks(result, log)
    print_log(result.written)


def print_log(written: "Written") -> None:
    print_line()
    print_fields(
        [
            ("log", written.log),
            ("written", f"{counted(written.events, 'event')} in {counted(written.cycles, 'cycle')}"),
            ("ends at", f"#{written.seq}, {written.time}"),
            ("head", written.head),
        ]
    )


def print_tally(title: str, tally: "Tally") -> None:
    if tally:
        print_line()
        print_line(f"{title}: {tally.total:,}", "yellow")
    for name, cause in tally.items():
        print_line(f"  {name}: {cause.count:,}")
        for example in cause.examples:
            print_line(f"    {example}", "dim")
        if cause.count > len(cause.examples):
            print_line(f"    and {cause.count - len(cause.examples):,} more", "dim")


def _print_refusals(written: "Written", log: str) -> None:
    print_tally("Rejected inputs", written.rejected_by_reason)
    print_tally("Ignored inputs", written.ignored_by_reason)
    if written.rejected or written.ignored:
        print_line(f"To list them: schedlog events {shlex.quote(log)} --type Rejected,Ignored")


def _wait_row(label: str, waits: "Waits") -> list[object]:
    seconds = (waits.mean_s, waits.median_s, waits.p95_s, waits.max_s)
    return [label, waits.jobs, *(f"{value:,.2f}" for value in seconds)]


def _print_waits(result: "Simulation") -> None:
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


def _print_setbacks(result: "Simulation", log: str) -> None:
    print_tally("Rows that cannot run", result.skipped)
    print_tally("Jobs rejected by the scheduler", result.rejected)
    if "no-queue" in result.rejected:
        print_line("Give the config a leaf for each queue that jobs ask for, or a placement rule, or change --queue.")
    print_tally("Jobs that never started", result.never_started)
    if result.cores_stuck:
        print_line(f"Gangs that never became whole hold {result.cores_stuck:,} cores, which no other job could use.")
    if result.never_started:
        print_line(f"The waits leave these jobs out. To see where they stand: schedlog state {shlex.quote(log)}")
    print_tally("Jobs that started but lost members", result.cut_short)
    print_tally("Rows adjusted", result.adjusted)
    if result.written.rejected > result.jobs_rejected or result.written.ignored:
        _print_refusals(result.written, log)


def demo(
    log: Annotated[
        str | None, typer.Option("--log", metavar="LOG", help="Where to keep the log; by default ./demo-log.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Play a morning on a small cluster, then query and verify its log.

    It keeps the log, finds it again on the next run, and deletes nothing.
    """
    from . import analytics, history

    told = api.demo(log)
    if as_json:
        with api.open_log(told.log) as opened:
            verdict = opened.verify()
        print_json({"log": told.log, "reused": told.reused, "scenes": told.scenes, **verdict.to_json()})
        raise typer.Exit(0 if verdict.ok else 1)
    print_line("A morning on a small cluster", "bold")
    for scene in told.scenes:
        print_line(f"  {scene.time[11:19]}  {scene.text}")
    print_line()
    print_line(f"Its {counted(told.events, 'event')} {'were already' if told.reused else 'are now'} in {told.log}.")
    commands: list[tuple[Callable[[Any], None], object]] = [
        (analytics.usage, [told.log]),
        (analytics.placeholders, [told.log]),
        (history.verify, told.log),
    ]
    for command, argument in commands:
        print_line()
        print_line(f"$ schedlog {command.__name__} {shlex.quote(told.log)}", "bold")
        command(argument)
    _print_next_steps(told)


def _print_next_steps(told: "Demo") -> None:
    log = shlex.quote(told.log)
    query = "SELECT app, real_key, placeholder_node, real_node, outcome FROM replacements"
    print_line()
    print_line("Try next", "bold")
    for purpose, command in (
        (f"why {told.stuck_gang} is still pending, and what would unblock it", f"why {log} {told.stuck_gang}"),
        ("the cluster, 40 minutes into that wait", f"state {log}"),
        ("the cluster in the middle of a drain", f"state {log} --at 2026-03-02T09:24"),
        ("the node that the gang is missing", f"events {log} --node {told.drained_node} --from 2026-03-02T09:35"),
        ("every swap and how it ended", f'sql {log} "{query}"'),
        ("the books and decisions, checked without the scheduler's code", f"audit {log}"),
    ):
        print_line(f"  # {purpose}", "dim")
        print_line(f"  schedlog {command}")
