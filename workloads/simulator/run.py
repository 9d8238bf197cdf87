"""Holds what every application in the simulated cluster builds on: the queue of future inputs, and a base class."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from ...schemas import events as ev
from ...schemas.events import Input
from ...schemas.quantities import VCORE
from ..model import Job, RelativeDelay, SimTime
from .outcomes import AppOutcome, Outcomes

# Turns a detail, and the items that were planned with it for one moment, into inputs. It runs when they are due.
Action: TypeAlias = Callable[[Any, list[Any]], list[Input]]

# Within one turn, a job's asks are sent first, then releases, and then new arrivals, whose order is 0.
ASKS: Final = -2
_RELEASES: Final = -1


def verbatim(_: None, requests: list[Input]) -> list[Input]:
    return requests


class InputQueue:
    """A priority queue of actions, each of which makes its inputs only when it is due.

    Making them late lets an action see what has happened since it was planned, such as an eviction. Items planned for
    the same time, order, action and detail share one call, so a whole gang can end with one input.
    """

    def __init__(self) -> None:
        self.now: SimTime = (-1, 0)
        self._slots: dict[SimTime, dict[tuple[int, Action, Any], list[Any]]] = {}
        self._moments: list[SimTime] = []

    def items(self, moment: SimTime, order: int, action: Action, detail: Any = None) -> list[Any]:
        """Returns the list for an action's items. Actions of one turn run by `order`, then as planned."""
        slot = self._slots.get(moment)
        if slot is None:
            slot = self._slots[moment] = {}
            heapq.heappush(self._moments, moment)
        return slot.setdefault((order, action, detail), [])

    def at(self, time_ms: int) -> SimTime:
        """Returns the first turn that is still to come at that time."""
        now_ms, turn = self.now
        return (time_ms, 0) if time_ms > now_ms else (now_ms, turn + 1)

    def next_turn(self) -> SimTime:
        return self.at(self.now[0])

    def plan(self, anchor: SimTime, delay: RelativeDelay, action: Action, item: Any, detail: Any = None) -> None:
        self.items(delay.after(anchor), delay.order, action, detail).append(item)

    def next_due(self) -> int | None:
        return self._moments[0][0] if self._moments else None

    def take(self, time_ms: int) -> list[Input]:
        """Moves on by one turn, or to the first turn of a later time."""
        now = self.now = self.at(time_ms)
        moments = self._moments
        due: list[tuple[tuple[int, Action, Any], list[Any]]] = []
        while moments and moments[0] <= now:
            due += self._slots.pop(heapq.heappop(moments)).items()
        if len(due) > 1:
            due.sort(key=lambda entry: entry[0][0])
        inputs: list[Input] = []
        for (_, action, detail), items in due:
            inputs += action(detail, items)
        return inputs


class SimulationContext:
    """What the runs share. `confirm_delay_ms` holds for every release that has no delay of its own."""

    def __init__(self, confirm_delay_ms: int = 0) -> None:
        self.confirm_delay_ms = confirm_delay_ms
        self.input_queue = InputQueue()
        self.outcomes = Outcomes()
        self.runs: dict[str, Run] = {}
        self.gathering: dict[Run, None] = {}  # Gangs that have been given a placeholder, and are not whole.
        self.jobs_over = 0


class Run(ABC):
    """Hears the scheduler's decisions about one application, and puts its answers in the input queue.

    A run never answers within the cycle that it hears, just as a real cluster sees a decision only once it is
    committed.
    """

    __slots__ = ("app", "context")

    def __init__(self, context: SimulationContext, app: str) -> None:
        self.context, self.app = context, app
        context.runs[app] = self

    @abstractmethod
    def on_accepted(self, event: ev.AppAccepted) -> None: ...

    @abstractmethod
    def on_allocated(self, event: ev.Allocated) -> None: ...

    @abstractmethod
    def on_release_requested(self, event: ev.ReleaseRequested) -> None: ...

    @abstractmethod
    def on_released(self, event: ev.Released) -> None: ...

    @abstractmethod
    def on_rejected(self, event: ev.Rejected) -> None: ...

    @abstractmethod
    def on_state_changed(self, event: ev.AppStateChanged) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Accounts for an application that is over for good."""

    def on_withdrawn(self, event: ev.AskWithdrawn) -> None:
        return

    def abandon(self) -> None:
        """Accounts for an application that is still there when the simulation ends."""
        self.close()

    def leave(self) -> None:
        """Stops hearing about the application, and counts it as over."""
        del self.context.runs[self.app]
        self.context.gathering.pop(self, None)
        self.context.jobs_over += 1


class JobRun(Run):
    """Runs each member of a trace's job for its time, confirms evictions, and accounts for how the job fared."""

    __slots__ = ("asked", "held", "job", "outcome", "setback", "started")

    def __init__(self, context: SimulationContext, job: Job) -> None:
        super().__init__(context, job.app)
        self.job, self.outcome = job, AppOutcome(job.at_ms)
        self.asked: int = 0  # A gang counts only its placeholders, with those that make up for lost ones.
        self.started: int = 0  # Real asks that have been placed.
        self.held: set[str] = set()  # Allocations whose end is not reported yet.
        self.setback: str | None = None  # What went wrong, for the summary.

    def _start(self, event: ev.Allocated, run_ms: int) -> None:
        """Plans a member's end. Its start is subtracted from the core time now, and its release adds the later time."""
        self.context.outcomes.vcore_ms -= event.time * event.resources.get(VCORE, 0)
        self._release_at(event.time + run_ms, None, event.key)
        self.started += 1

    def _release_at(self, time_ms: int, reason: str | None, key: str) -> None:
        """Plans the report of a release. With no reason, the ask ran to its end."""
        input_queue = self.context.input_queue
        input_queue.items(input_queue.at(time_ms), _RELEASES, self._release, reason).append(key)

    def _release(self, reason: str | None, keys: list[str]) -> list[Input]:
        """Reports each end once. An ask may be evicted before its end, or end before its eviction is confirmed."""
        keys = [key for key in keys if key in self.held]
        self.held.difference_update(keys)
        return self._reports(reason, keys)

    def _reports(self, reason: str | None, keys: list[str]) -> list[Input]:
        return [ev.ReleaseReported(self.app, key, reason) for key in keys]

    def on_release_requested(self, event: ev.ReleaseRequested) -> None:
        self._release_at(event.time + self.context.confirm_delay_ms, event.reason, event.key)

    def on_released(self, event: ev.Released) -> None:
        self.held.discard(event.key)
        if not event.placeholder:
            self.context.outcomes.vcore_ms += event.time * event.resources.get(VCORE, 0)
            if self.setback is None and (event.reason != ev.STOPPED_BY_RM or event.detail != "reported"):
                self.setback = "preempted" if event.reason == ev.PREEMPTED_BY_SCHEDULER else event.detail

    def on_state_changed(self, event: ev.AppStateChanged) -> None:
        self.outcome.follow(event)
        if event.state in ("Completed", "Failed"):
            self.close()

    def reject(self, event: ev.Rejected) -> None:
        self.context.outcomes.rejected.add(event.reason, f"{event.app}: {event.text}")
        self.leave()

    def why_not_started(self) -> tuple[str, str]:
        """Returns the cause under which the summary counts the job, and how far the job got."""
        cause = self.setback or ("some members found no room" if self.started else "got no room at all")
        return cause, f"started {self.started:,}"

    def close(self) -> None:
        job, outcomes = self.job, self.context.outcomes
        if (wait_ms := self.outcome.wait_ms) is not None:
            outcomes.add_wait(job, wait_ms)
        if self.started < job.size:
            cause, progress = self.why_not_started()
            outcomes.never_started.add(cause, f"{job.app} ({progress} of {job.size:,})")
        else:
            outcomes.jobs_run += 1
            if self.setback:
                outcomes.cut_short.add(self.setback, job.app)
        self.leave()
