"""Says what became of an application and how long it waited, for `simulate`, `whatif` and `diff` alike.

The SQL view `applications` works out the same from the events on its own, and a test holds the two together.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final, Self

from ...scheduler.core import COMPLETED, COMPLETING, FAILED, NEW, RUNNING
from ...schemas import events as ev
from ...schemas.quantities import VCORE
from ..distrust import Closeness
from ..model import Application, ScriptedAsk
from ..tally import CountsByCause

WITH_NODE: Final = ("node-removed", "drain-timeout")  # The details of a release that the loss of its node caused.


def ended_with_node(event: ev.Released) -> bool:
    """Tells whether a real ask was still running when its node was removed, or its drain timed out."""
    return not event.placeholder and event.detail in WITH_NODE


@dataclass(slots=True)
class AppOutcome:
    """Follows one application. It starts when it is first Running: its gang is whole, or a real ask is placed."""

    submitted_ms: int
    started_ms: int | None = None
    ended_ms: int | None = None
    queue: str | None = None
    user: str | None = None
    state: str = NEW
    changed_ms: int = 0
    idle_ms: int = 0  # Spent Completing before its start, when it asked for nothing.

    def follow(self, event: ev.AppAccepted | ev.AppStateChanged | ev.AppLeft) -> None:
        if isinstance(event, ev.AppAccepted):  # It may have completed, and been submitted again for its later asks.
            self.queue, self.user, self.state, self.ended_ms = event.queue, event.user, NEW, None
            return
        if self.state == COMPLETING and self.started_ms is None:
            self.idle_ms += event.time - self.changed_ms
        self.changed_ms = event.time
        self.state = "Removed" if isinstance(event, ev.AppLeft) else event.state
        if self.state in (COMPLETED, FAILED, "Removed"):
            self.ended_ms = event.time
        elif self.state == RUNNING and self.started_ms is None:
            self.started_ms = event.time

    @property
    def wait_ms(self) -> int | None:
        """The time from its submission to its start, less its idle time, or None if it has not started."""
        return None if self.started_ms is None else self.started_ms - self.submitted_ms - self.idle_ms


@dataclass(frozen=True, slots=True)
class Waits:
    """Sums up the waits of some jobs. A percentile is the wait at that rank, never a value between two."""

    jobs: int
    mean_s: float
    median_s: float
    p95_s: float
    max_s: float

    @classmethod
    def of(cls, waits_ms: Iterable[int | None]) -> Self | None:
        """Leaves out the jobs that did not start, and returns None if none did."""
        ranked = sorted(wait for wait in waits_ms if wait is not None)
        if not (count := len(ranked)):
            return None
        median, p95, longest = (ranked[(count * percent - 1) // 100] / 1000 for percent in (50, 95, 100))
        return cls(count, sum(ranked) / (count * 1000), median, p95, longest)


class Outcomes:
    """Adds up a simulation. Every job that is submitted counts in one of `jobs_run`, `rejected` and `never_started`."""

    def __init__(self) -> None:
        self.waits_ms = array("q")
        self.recorded_waits_ms = array("q")
        self.rejected = CountsByCause()
        self.never_started = CountsByCause()
        self.cut_short = CountsByCause()  # Among those that started.
        self.vcore_ms = 0  # Of real asks, in stored units.
        self.vcore_stuck = 0  # Held at the end by gangs that never became whole.
        self.jobs_run = self.deadlocks = 0
        self.closeness = Closeness()

    def add(
        self, job: Application, wait_ms: int | None, started: int, gathered: list[ScriptedAsk], setback: str | None
    ) -> None:
        """Counts a job of which `started` real asks were placed, and which still holds the placeholders `gathered`."""
        if wait_ms is not None:
            self.waits_ms.append(wait_ms)
            if job.recorded_wait_ms is not None:
                self.recorded_waits_ms.append(job.recorded_wait_ms)
        if job.recorded_wait_ms is None:
            self.closeness.unrecorded += 1
        else:
            self.closeness.add(job, job.recorded_wait_ms, wait_ms)
        app, size = job.request.app, sum(not ask.shape.placeholder for ask in job.asks())
        if gathered:
            self.vcore_stuck += sum(ask.shape.resources.get(VCORE, 0) for ask in gathered)
            cause = "holds part of its gang and cannot get the rest"
            self.never_started.add(cause, f"{app} (holds {len(gathered):,} of {size:,})")
        elif started < size:
            cause = setback or ("some members found no room" if started else "got no room at all")
            self.never_started.add(cause, f"{app} (started {started:,} of {size:,})")
        else:
            self.jobs_run += 1
            if setback:
                self.cut_short.add(setback, app)
