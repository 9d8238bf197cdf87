"""An export as a workload: each job that ran is a gang, which runs for as long as it did."""

import heapq
from collections.abc import Iterator
from pathlib import Path

from ....common.errors import SchedlogError
from ....schemas.quantities import VCORE
from ...importing.options import ImportOptions
from ...model import Job, Workload
from ...partitions import PARTITION
from .history import NO_JOB, JobHistory
from .jobs import SlurmJob
from .values import MEMORY


def read_sacct(file: Path, options: ImportOptions) -> Workload:
    """Its own machine is one node with the most that the jobs held at once."""
    history = JobHistory([file], options, whole_arrays=False)
    peaks = history.peaks(lambda job: [("", _gang(job, 0, 0).total)])
    if not peaks:
        raise SchedlogError(f"No job in {file} has started, so there is no run time to simulate.")
    report = history.report
    start_ms = next(history.jobs()).submit_ms
    return Workload(start_ms, peaks[""], report.rows, _jobs(history), report.skipped, report.adjusted, NO_JOB)


def _as_eligible(jobs: Iterator[SlurmJob]) -> Iterator[tuple[int, SlurmJob]]:
    """Reorders jobs from when they were submitted to when they could first start, after any hold or dependency."""
    held: list[tuple[int, int, SlurmJob]] = []
    for order, job in enumerate(jobs):
        heapq.heappush(held, (max(job.submit_ms, job.eligible_ms or 0), order, job))
        while held and held[0][0] <= job.submit_ms:
            eligible_ms, _, due = heapq.heappop(held)
            yield eligible_ms, due
    yield from ((eligible_ms, job) for eligible_ms, _, job in sorted(held))


def _jobs(history: JobHistory) -> Iterator[Job]:
    skipped, adjusted = history.report.skipped, history.report.adjusted
    for eligible_ms, job in _as_eligible(history.jobs()):
        if job.start_ms is None:
            skipped.add("still pending, so no run time" if job.end_ms is None else "ended before it started", job.app)
            continue
        run_ms = job.elapsed_ms
        if run_ms is None:
            skipped.add("still running, with no elapsed time", job.app)
            continue
        if job.end_ms is None:
            adjusted.add("still running, so run for its elapsed time", job.app)
        gang = _gang(job, run_ms, max(0, job.start_ms - eligible_ms))
        gang.at_ms = eligible_ms
        if any(part.size.total != job.size.total for part in job.parts):
            adjusted.add("resized, so run at its first size throughout", job.app)
        if any(gang.total[name] != amount for name, amount in job.total.items() if name != MEMORY):
            adjusted.add("its GPUs or other devices do not divide among its members, so rounded up", job.app)
        yield gang


def _gang(job: SlurmJob, run_ms: int, wait_ms: int) -> Job:
    """Members are equal, so there is one for each node or, to conserve the cores, the next number that divides them."""
    vcore = job.total[VCORE]
    size = next(
        (size for size in range(job.nodes, min(vcore, 1000 * job.nodes) + 1) if not vcore % size), vcore // 1000
    )
    member = {name: -(-amount // size) for name, amount in job.total.items()}
    total = {name: amount * size for name, amount in member.items()}
    groups = [job.group] if job.group else None
    partition = job.tags.get(PARTITION, "")
    return Job(
        job.submit_ms, job.app, job.user, groups, job.queue, size, member, total, run_ms, wait_ms, partition=partition
    )
