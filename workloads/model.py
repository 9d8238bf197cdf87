"""A workload: what reaches a cluster and when, with nothing in it that depends on the scheduler's answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from ..schemas.events import Input, Resources
from .tally import Tally


@dataclass(slots=True)
class Job:
    """A gang of `size` equal members, each of which runs for `run_ms` from its own allocation.

    Jobs share their `member` and `total` amounts, so nothing may change them.
    """

    at_ms: int
    app: str
    user: str
    groups: list[str] | None
    queue: str
    size: int
    member: Resources
    total: Resources
    run_ms: int
    recorded_wait_ms: int | None


@dataclass(slots=True)
class Change:
    """An input that comes at its time whatever was decided before: a node joins, a configuration is loaded."""

    at_ms: int
    request: Input


Arrival: TypeAlias = Job | Change


@dataclass(slots=True)
class Workload:
    """What a trace reader yields. `jobs` is a stream in order of time, and the tallies fill as it is read."""

    start_ms: int
    machine: Resources | None  # The trace's own machine, if it names one.
    rows: int
    jobs: Iterable[Job]
    skipped: Tally  # Rows that cannot run.
    adjusted: Tally  # Rows that run, but not quite as written.
