"""The state at any moment, rebuilt by folding events. Nothing is decided, so any engine's log will do."""

import gc
import time
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import Any

from ..scheduler.core.apply import apply
from ..scheduler.core.describe import describe
from ..scheduler.core.state import State
from ..schemas.errors import SchedlogError
from ..schemas.events import Event
from ..schemas.moments import AtSeq, AtTime, When
from .timeline import Timeline


class UnfoldableLog(SchedlogError):
    """The chain holds, but an event contradicts those before it."""

    def __init__(self, event: Event, cause: Exception) -> None:
        super().__init__(
            f"Event #{event.seq} ({event.type}) cannot follow from the events before it ({brief(cause)}). "
            "The hashes hold, so the log was written this way, or changed and hashed again."
        )
        self.event = event


def brief(cause: Exception) -> str:
    return f"{type(cause).__name__}: {str(cause)[:200]}".removesuffix(": ")


@contextmanager
def seldom_collecting() -> Generator[None]:
    """Python's collector walks the whole growing state again and again, and finds next to nothing to free."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 10, 10)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def fold(state: State, events: Iterable[Event]) -> None:
    for event in events:
        try:
            apply(state, event)
        except Exception as error:  # `apply` trusts its events, so a forged one can fail in any way.
            raise UnfoldableLog(event, error) from error


def _reaches(state: State, moment: AtSeq | AtTime) -> bool:
    """Whether a log that ends in this state says how things stood at the moment."""
    if isinstance(moment, AtSeq):
        return moment.seq == state.seq
    # An idle writer writes nothing, so a log on the wall clock holds until now.
    live = state.opening is not None and state.opening.clock == "wall"
    return moment.time_ms <= max(state.time, time.time() * 1000 if live else 0)


def state_at(timeline: Timeline, when: When | None) -> State:
    """After the event `#seq`, which may be in mid-cycle, or after the last cycle at or before a time."""
    moment = timeline.resolve(when)
    state = State()
    passed = False
    with seldom_collecting():
        for cycle in timeline.cycles():
            if isinstance(moment, AtSeq) and cycle.last_seq >= moment.seq:
                fold(state, (event for event in cycle.events() if event.seq <= moment.seq))
                break
            if passed := isinstance(moment, AtTime) and cycle.commit.time > moment.time_ms:
                break
            fold(state, cycle.events())
    if moment is not None and not (state.seq and (passed or _reaches(state, moment))):
        raise timeline.outside(moment)
    if not state.seq:
        raise timeline.empty()
    return state


def described(state: State) -> dict[str, Any]:
    try:
        with seldom_collecting():
            return describe(state)
    except Exception as error:  # As in `fold`.
        raise SchedlogError(f"The events up to #{state.seq} add up to no valid state ({brief(error)}).") from error
