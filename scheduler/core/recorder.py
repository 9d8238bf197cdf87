"""Collects the events of a cycle. Each is stamped and applied as it is decided, so the next decision sees it."""

from collections.abc import Callable, Mapping
from typing import Any

from ...schemas import events as ev
from .apply import apply
from .state import App, Ask, Node, State

Observer = Callable[[Any, Any], None]  # Given an event and what applying it touched.


class Recorder:
    """Stamps each event, applies it, and tells the observer of its type what it touched."""

    def __init__(self, state: State, observers: Mapping[type[ev.Event], Observer]) -> None:
        self.state = state
        self.now = state.time
        self.events: list[ev.Event] = []
        self.cause_seq: int | None = None
        # What an input has loosened, to be looked at once when all its releases are done.
        self.ended: dict[App, list[Ask]] = {}
        self.vacated: dict[Node, None] = {}
        self._observers = observers

    def record(self, event: ev.Event) -> None:
        state = self.state
        event.seq = state.seq + 1
        event.time = self.now
        touched = apply(state, event)
        self.events.append(event)
        if touched is not None:
            self._observers[type(event)](event, touched)

    def accept(self, cause: ev.Input | ev.TimerFired) -> None:
        """Records the cause of the decisions that follow."""
        self.record(cause)
        self.cause_seq = cause.seq

    def decide(self, decision: ev.Decision) -> None:
        decision.cause_seq = self.cause_seq
        self.record(decision)
