"""An export as a workload: each job that ran is a gang, which runs for as long as it did."""

import heapq
from collections.abc import Iterator
from pathlib import Path

from ....common.errors import SchedlogError
from ...importing.options import ImportOptions
from ...jobs import Job, Workload
from ...model import POOL
from ...partitions import PARTITION
from .history import NO_JOB, JobHistory
from .jobs import SlurmJob, time_limit_in
from .sizes import placements
from .suspensions import place_suspensions


def read_sacct(file: Path, options: ImportOptions) -> Workload:
    """Its own machine is one node with the most that the jobs held at once."""
    history = JobHistory([file], options, whole_arrays=False)
    peaks = place_suspensions(history.jobs(), lambda job, _: ((POOL, job.total),), {}).peaks
    if not peaks:
        raise SchedlogError(f"No job in {file} has started, so there is no run time to simulate.")
    report = history.report
    start_ms = next(history.jobs()).submit_ms
    return Workload(start_ms, peaks[POOL], report.rows, _jobs(history), report.skipped, report.adjusted, NO_JOB, POOL)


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
        if any(part.size.total != job.size.total for part in job.parts):
            adjusted.add("resized, so run at its first size throughout", job.app)
        nodes = len(placements(job.size))
        yield Job(
            eligible_ms,
            job.app,
            job.user,
            [job.group] if job.group else None,
            job.queue,
            nodes,
            job.total,
            run_ms,
            max(0, job.start_ms - eligible_ms),
            time_limit_s=time_limit_in(job.tags),
            partition=job.tags.get(PARTITION, ""),
            apart=nodes > 1,
        )
