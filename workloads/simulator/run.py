"""One application's side of the simulated cluster."""

from abc import ABC, abstractmethod

from ...schemas import events as ev
from .agenda import Agenda
from .outcomes import Outcomes


def setback_of(event: ev.Released) -> str | None:
    """Why a real ask ended early, if it did."""
    if event.reason == ev.STOPPED_BY_RM and event.detail == "reported":
        return None
    return "preempted" if event.reason == ev.PREEMPTED_BY_SCHEDULER else event.detail


class Site:
    """What the runs share. `confirm_delay_ms` holds for every release that has no delay of its own."""

    def __init__(self, confirm_delay_ms: int = 0) -> None:
        self.confirm_delay_ms = confirm_delay_ms
        self.agenda = Agenda()
        self.outcomes = Outcomes()
        self.runs: dict[str, Run] = {}
        self.gathering: dict[Run, None] = {}  # Gangs that have been given a placeholder, and are not whole.
        self.jobs_over = 0


class Run(ABC):
    """It hears the scheduler's decisions about its application, and puts its answers on the agenda."""

    __slots__ = ("app", "site")

    def __init__(self, site: Site, app: str) -> None:
        self.site, self.app = site, app
        site.runs[app] = self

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
        """The application is over for good."""

    def on_withdrawn(self, event: ev.AskWithdrawn) -> None:
        return

    def abandon(self) -> None:
        """The simulation ends before the application does."""
        self.close()

    def reject(self, event: ev.Rejected) -> None:
        self.site.outcomes.rejected.add(event.reason, f"{event.app}: {event.text}")
        self.leave()

    def leave(self) -> None:
        del self.site.runs[self.app]
        self.site.gathering.pop(self, None)
        self.site.jobs_over += 1
