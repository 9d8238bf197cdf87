"""One application's side of the simulated cluster."""

from abc import ABC, abstractmethod

from ...schemas import events as ev
from .input_queue import InputQueue
from .outcomes import Outcomes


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
