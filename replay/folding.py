"""The state at any moment, rebuilt by folding events. Nothing is decided, so any engine's log will do."""

from typing import Any

from ..common.errors import SchedlogError
from ..common.moments import AtSeq, AtTime, When, holds_until
from ..scheduler.core import State, describe
from ..scheduler.history.gc_tuning import infrequent_gc
from ..scheduler.history.recovery import brief, fold
from .marks import Mark, Marks
from .timeline import Timeline


def _reaches(state: State, moment: AtSeq | AtTime) -> bool:
    """Whether a log that ends in this state says how things stood at the moment."""
    if isinstance(moment, AtSeq):
        return moment.seq == state.seq
    return moment.time_ms <= holds_until(state.time, state.opening and state.opening.clock, state.clock_offset_ms)


def _precedes(mark: Mark, moment: AtSeq | AtTime | None) -> bool:
    if isinstance(moment, AtSeq):
        return mark.seq < moment.seq
    return moment is None or mark.latest_ms <= moment.time_ms


def state_at(timeline: Timeline, when: When | None) -> State:
    """After the event `#seq`, which may be in mid-cycle, or after the last cycle at or before a time."""
    moment = timeline.resolve(when)
    marks = Marks(timeline)
    passed = False
    with infrequent_gc():
        state, position = marks.resume(lambda mark: _precedes(mark, moment))
        for cycle in timeline.cycles(position):
            if isinstance(moment, AtSeq) and cycle.last_seq >= moment.seq:
                fold(state, (event for event in cycle.events() if event.seq <= moment.seq))
                break
            if passed := isinstance(moment, AtTime) and cycle.commit.time > moment.time_ms:
                break
            fold(state, events := cycle.events())
            marks.folded(state, cycle, events)
    if moment is not None and not (state.seq and (passed or _reaches(state, moment))):
        raise timeline.outside(moment)
    if not state.seq:
        raise timeline.empty()
    return state


def described(state: State) -> dict[str, Any]:
    try:
        with infrequent_gc():
            return describe(state)
    except Exception as error:  # As in `fold`.
        raise SchedlogError(f"The events up to #{state.seq} add up to no valid state ({brief(error)}).") from error
