"""Write what Slurm did as a log: an application for each run of a job, with an ask for each of its nodes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final

from ....common.options import option
from ....common.progress import Progress
from ....scheduler.core import COMPLETED, FAILED, FAILING, ROOT
from ....schemas.events import PREEMPTED_BY_SCHEDULER, NodeAdded, Resources
from ....schemas.quantities import VCORE
from ...importing.import_writer import ImportWriter
from ...importing.options import Imported, ImportOptions
from .history import JobHistory, Transition
from .jobs import SlurmJob
from .rows import IDEAL_EXPORT
from .values import hosts

_POOL: Final = "unknown-nodes"
_FAILURES: Final = ("FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE")


def import_sacct(
    files: Sequence[Path], writer: ImportWriter, options: ImportOptions, progress: Progress | None = None
) -> Imported:
    history = JobHistory(files, options, progress)
    report, capacities = history.report, history.peaks(_placements)
    submitted = 0
    for time_ms, transition, job in history.transitions():
        writer.at(time_ms)
        if not submitted:
            writer.ensure_queue(ROOT, inferred=True)
            for node, capacity in capacities.items():
                writer.record(NodeAdded(node, capacity, inferred=True))
        if transition is Transition.SUBMIT:
            _submit(writer, job)
            submitted += 1
            if progress and not submitted % 1000:
                progress(submitted, history.size)
        if transition in (Transition.START, Transition.START_AND_END):
            for number, (node, _) in enumerate(_placements(job), 1):
                writer.allocate(
                    f"{job.app}-{number}", node, inferred=_spread_is_guessed(job) or not job.node_list or None
                )
        if transition in (Transition.END, Transition.START_AND_END, Transition.WITHDRAW):
            _end(writer, job)
    report.notes.append("sacct gives no node capacities: each is inferred as the most that the node held at once.")
    if _POOL in capacities:
        report.notes.append(f"Jobs with no NodeList ran on one node, {_POOL}. {IDEAL_EXPORT}")
    if options.tz is None:
        report.notes.append(
            f"Times without a zone were read as UTC. If sacct ran in another zone, give {option('tz')}."
        )
    return report


def _shares(job: SlurmJob) -> Iterator[Resources]:
    """Splits a job over its nodes in whole cores and units. The first nodes take what is left over."""
    for index in range(job.nodes):
        share: Resources = {}
        for name, amount in job.total.items():
            unit = 1000 if name == VCORE else 1
            each, left_over = divmod(amount // unit, job.nodes)
            if units := each + (index < left_over):
                share[name] = units * unit
        if share:
            yield share


def _placements(job: SlurmJob) -> Iterator[tuple[str, Resources]]:
    return zip(hosts(job.node_list) if job.node_list else [_POOL] * job.nodes, _shares(job), strict=False)


def _spread_is_guessed(job: SlurmJob) -> bool | None:
    return job.nodes > 1 or None


def _submit(writer: ImportWriter, job: SlurmJob) -> None:
    tags = job.tags | ({"slurm/state": job.state} if job.state else {})
    writer.ensure_queue(job.queue, inferred=True)
    writer.submit_app(job.app, job.user, job.queue, groups=[job.group] if job.group else None, tags=tags or None)
    for number, share in enumerate(_shares(job), 1):
        writer.submit_ask(job.app, f"{job.app}-{number}", share, inferred=_spread_is_guessed(job))


def _end(writer: ImportWriter, job: SlurmJob) -> None:
    inferred = job.guessed_end or None
    if job.start_ms is not None and job.state == "PREEMPTED":
        for ask in list(writer.state.apps[job.app].asks):
            writer.end(ask.key, PREEMPTED_BY_SCHEDULER, inferred=inferred)
    if job.start_ms is None or job.state == "CANCELLED":
        writer.end_app(job.app, inferred=inferred)
    elif job.state in _FAILURES:
        writer.change_state(job.app, FAILING, inferred=inferred)
        writer.end_app(job.app, FAILED, inferred=inferred)
    else:
        writer.end_app(job.app, COMPLETED if job.state in ("COMPLETED", "") else None, inferred=inferred)
