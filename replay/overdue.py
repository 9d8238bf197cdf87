"""Tells whether a writer that is alive has stopped firing its timers, as a frozen one does."""

from ..scheduler.core import State
from .verdict import LATE_MS


def timers_due_ms(state: State) -> int | None:
    """Returns the earliest deadline of a timer or a time limit."""
    limits = (ask.ends_at for ask in state.asks.values() if ask.ends_at is not None and not ask.release_requested)
    return min((*limits, *(timer.deadline for timer in state.timers.values())), default=None)


def overdue_timer_s(due_ms: int | None, now_ms: int) -> float | None:
    """Returns how long ago the deadline passed, if that is longer than a working writer takes."""
    return (now_ms - due_ms) / 1000 if due_ms is not None and now_ms - due_ms > LATE_MS else None
