"""Holds what every application in the simulated cluster builds on: the queue of future inputs, and a base class."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from ...schemas import events as ev
from ...schemas.events import Input
from ..model import Job, RelativeDelay, SimTime
from .outcomes import AppOutcome, Outcomes

# Turns a detail, and the items that were planned with it for one moment, into inputs. It runs when they are due.
Action: TypeAlias = Callable[[Any, list[Any]], list[Input]]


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


def setback_of(event: ev.Released) -> str | None:
    """Says why a real ask ended early, or returns None if it did not."""
    if event.reason == ev.STOPPED_BY_RM and event.detail == "reported":
        return None
    return "preempted" if event.reason == ev.PREEMPTED_BY_SCHEDULER else event.detail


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
    """Hears the scheduler's decisions about one application, and puts its answers in the input queue."""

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

    def reject(self, event: ev.Rejected) -> None:
        self.context.outcomes.rejected.add(event.reason, f"{event.app}: {event.text}")
        self.leave()

    def leave(self) -> None:
        del self.context.runs[self.app]
        self.context.gathering.pop(self, None)
        self.context.jobs_over += 1


class JobRun(Run):
    """Plays a job of a trace, and adds what became of it to the simulation's outcomes."""

    __slots__ = ("job", "outcome", "setback", "started")

    def __init__(self, context: SimulationContext, job: Job) -> None:
        super().__init__(context, job.app)
        self.job, self.outcome = job, AppOutcome(job.at_ms)
        self.started: int = 0  # Real asks that have been placed.
        self.setback: str | None = None

    def why_not_started(self) -> tuple[str, str]:
        """Returns why some of its real asks were never placed, and how far it got."""
        cause = self.setback or ("some members found no room" if self.started else "got no room at all")
        return cause, f"started {self.started:,}"

    def on_state_changed(self, event: ev.AppStateChanged) -> None:
        self.outcome.follow(event)
        if event.state in ("Completed", "Failed"):
            self.close()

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
