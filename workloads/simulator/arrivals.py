"""Change how a workload's jobs arrive."""

from collections.abc import Iterable, Iterator

from ..model import Job


def sped_up(jobs: Iterable[Job], start_ms: int, factor: float) -> Iterator[Job]:
    for job in jobs:
        job.at_ms = start_ms + round((job.at_ms - start_ms) / factor)
        yield job


def oldest_first(jobs: Iterable[Job]) -> Iterator[Job]:
    """Queues that share fairly would each gather part of a gang, until none could finish."""
    for number, job in enumerate(jobs):
        job.priority = -number
        yield job
