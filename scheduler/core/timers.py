"""Sets and cancels timers. A deadline is logged as an absolute time, so no restart can move it."""

from typing import TypeVar

from ...common.times import MAX_DEADLINE_MS
from ...schemas.events import TimerCancelled, TimerFired, TimerSet
from .recorder import Recorder
from .state import DECOMMISSION_TIMER, QUOTA_TIMER

TimerEvent = TypeVar("TimerEvent", TimerSet, TimerCancelled, TimerFired)


def timer_event(event_type: type[TimerEvent], kind: str, name: str, deadline: int) -> TimerEvent:
    if kind == DECOMMISSION_TIMER:
        return event_type(kind, deadline, node=name)
    if kind == QUOTA_TIMER:
        return event_type(kind, deadline, queue=name)
    return event_type(kind, deadline, app=name)


def set_timer(recorder: Recorder, kind: str, name: str, deadline: int) -> None:
    recorder.decide(timer_event(TimerSet, kind, name, min(max(deadline, 0), MAX_DEADLINE_MS)))


def cancel_timer(recorder: Recorder, kind: str, name: str) -> None:
    timer = recorder.state.timers.get((kind, name))
    if timer is not None:
        recorder.decide(timer_event(TimerCancelled, kind, name, timer.deadline))
