"""Runs the timer of quota preemption while a queue is over its max, and evicts when the timer fires."""

from ....schemas import events as ev
from .. import actions
from ..recorder import Recorder
from ..rules.quota_preemption import quota_target, quota_victims
from ..rules.quotas import exceeded_types
from ..state import QUOTA_TIMER, Queue, State


def _over(state: State, queue: Queue) -> ev.Resources:
    """Returns the excess over the max, if the queue is set up for quota preemption."""
    if queue.settings.quota_delay_ms is None or queue.settings.dynamic:
        return {}
    return exceeded_types(state, queue, queue.allocated)


def _start_timer(recorder: Recorder, queue: Queue) -> None:
    recorder.set_timer(QUOTA_TIMER, queue.path, recorder.now + (queue.settings.quota_delay_ms or 0))


def after_relief(recorder: Recorder, leaf: Queue) -> None:
    """Cancels the timer of each queue that is back under its max."""
    for queue in leaf.capped:
        if (QUOTA_TIMER, queue.path) in recorder.state.timers and not _over(recorder.state, queue):
            recorder.cancel_timer(QUOTA_TIMER, queue.path)


def after_unchecked_growth(recorder: Recorder, leaf: Queue) -> None:
    """Follows an allocation that was restored, placed from outside or resized. A resize may also have shrunk it."""
    after_relief(recorder, leaf)
    for queue in leaf.capped:
        if (QUOTA_TIMER, queue.path) not in recorder.state.timers and _over(recorder.state, queue):
            _start_timer(recorder, queue)


def after_reload(recorder: Recorder, queue: Queue, old: ev.QueueConfigured) -> None:
    """Moves a running timer by the change in its delay, or starts one if the reload caused the excess."""
    new = queue.settings
    timer = recorder.state.timers.get((QUOTA_TIMER, queue.path))
    excess = _over(recorder.state, queue)
    if not excess:
        recorder.cancel_timer(QUOTA_TIMER, queue.path)
    elif timer is not None:
        if change_ms := (new.quota_delay_ms or 0) - (old.quota_delay_ms or 0):
            recorder.set_timer(QUOTA_TIMER, queue.path, timer.deadline + change_ms)
    elif old.quota_delay_ms is None or old.dynamic or any(_tightened(old, new, name) for name in excess):
        _start_timer(recorder, queue)


def _tightened(old: ev.QueueConfigured, new: ev.QueueConfigured, name: str) -> bool:
    return name not in old.max or new.max[name] < old.max[name]


def enforce(recorder: Recorder, queue: Queue) -> None:
    """Requests the release of the victims, once the queue's delay has run out."""
    state = recorder.state
    if state.partition is None or not state.partition.quota_preemption_enabled:
        return
    target = quota_target(state, queue)
    victims = list(quota_victims(state, queue, target))
    for victim in victims:
        actions.request_release(recorder, victim, ev.PREEMPTED_BY_SCHEDULER, "quota", queue)
    taken = state.layout.unpack(sum(victim.size.packed for victim in victims))
    recorder.decide(ev.QuotaEnforced(queue.path, target, taken))
