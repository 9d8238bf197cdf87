"""Quota preemption: brings a queue back towards a max that it is over, after a delay."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, Final

from ....schemas import events as ev
from .. import actions
from ..quotas import exceeded_types
from ..recorder import Recorder
from ..state import QUOTA_TIMER, Ask, Queue, State
from ..timers import cancel_timer, set_timer
from ..vectors import Vector
from .victims import can_be_victim

_HOUR_MS: Final = 3_600_000


def _over(state: State, queue: Queue) -> ev.Resources:
    """The excess, of a queue that is set up for quota preemption."""
    if queue.settings.quota_delay_ms is None or queue.settings.dynamic:
        return {}
    return exceeded_types(state, queue, queue.allocated)


def _start_timer(recorder: Recorder, queue: Queue) -> None:
    set_timer(recorder, QUOTA_TIMER, queue.path, recorder.now + (queue.settings.quota_delay_ms or 0))


def after_relief(recorder: Recorder, leaf: Queue) -> None:
    for queue in leaf.capped:
        if (QUOTA_TIMER, queue.path) in recorder.state.timers and not _over(recorder.state, queue):
            cancel_timer(recorder, QUOTA_TIMER, queue.path)


def after_unchecked_growth(recorder: Recorder, leaf: Queue) -> None:
    """After an allocation was restored, placed from outside or resized; the last may also have shrunk it."""
    after_relief(recorder, leaf)
    for queue in leaf.capped:
        if (QUOTA_TIMER, queue.path) not in recorder.state.timers and _over(recorder.state, queue):
            _start_timer(recorder, queue)


def after_reload(recorder: Recorder, queue: Queue, old: ev.QueueConfigured) -> None:
    new = queue.settings
    timer = recorder.state.timers.get((QUOTA_TIMER, queue.path))
    excess = _over(recorder.state, queue)
    if not excess:
        cancel_timer(recorder, QUOTA_TIMER, queue.path)
    elif timer is not None:
        if change_ms := (new.quota_delay_ms or 0) - (old.quota_delay_ms or 0):
            set_timer(recorder, QUOTA_TIMER, queue.path, timer.deadline + change_ms)
    elif old.quota_delay_ms is None or old.dynamic or any(_tightened(old, new, name) for name in excess):
        _start_timer(recorder, queue)


def _tightened(old: ev.QueueConfigured, new: ev.QueueConfigured, name: str) -> bool:
    return name not in old.max or new.max[name] < old.max[name]


def enforce(recorder: Recorder, queue: Queue) -> None:
    state = recorder.state
    if state.partition is None or not state.partition.quota_preemption_enabled:
        return
    target = exceeded_types(state, queue, queue.net)
    for guarantor in queue.guarantors:
        surplus = _surplus(state, guarantor)
        for name in target:
            if name in guarantor.settings.guaranteed and name in surplus:
                target[name] = min(target[name], surplus[name])
    taken = 0
    whole = state.layout.vector(target)  # A leaf's share may lack some of its types.
    for leaf, amounts in list(_split(state, queue, target)):
        share, taken_here = state.layout.vector(amounts), 0
        for victim in _candidates(leaf, share):
            if victim.size.fits_under(share, taken_here) and victim.size.fits_under(whole, taken):
                actions.request_release(recorder, victim, ev.PREEMPTED_BY_SCHEDULER, "quota", queue)
                taken += victim.size.packed
                taken_here += victim.size.packed
    recorder.decide(ev.QuotaEnforced(queue.path, target, state.layout.unpack(taken)))


def _surplus(state: State, queue: Queue) -> ev.Resources:
    """What the queue would hold above its guarantee once its victims are gone."""
    guaranteed = queue.guaranteed.packed if queue.guaranteed else 0
    return state.layout.unpack(state.layout.at_least_zero(queue.net - guaranteed))


def _split(state: State, queue: Queue, target: ev.Resources) -> Iterator[tuple[Queue, ev.Resources]]:
    """Shares a target out among the leaves, in proportion to what each child holds above its guarantee."""
    if not target:
        return
    if queue.settings.leaf:
        yield queue, target
    weights = {child: _surplus(state, child) for _, child in sorted(queue.children.items())}
    totals = sum(map(Counter, weights.values()), Counter[str]())
    for child, weight in weights.items():
        shares = {
            name: min(weight[name], target[name] * weight[name] // totals[name]) for name in target if name in weight
        }
        yield from _split(state, child, {name: share for name, share in shares.items() if share})


def _candidates(leaf: Queue, share: Vector) -> list[Ask]:
    target = share.amounts

    @cache
    def measure(size: Vector) -> tuple[int, list[float]]:
        amounts = size.amounts
        percent_wanted = 100 * sum(name in target for name in amounts) // len(amounts)
        fractions = sorted((amounts.get(name, 0) / (leaf.settings.max.get(name) or 1) for name in target), reverse=True)
        return percent_wanted, fractions

    def order(ask: Ask) -> tuple[Any, ...]:
        percent_wanted, fractions = measure(ask.size)
        hour = ask.created_at // _HOUR_MS
        return not ask.preemptible, ask.originator, -percent_wanted, ask.priority, -hour, fractions, -ask.seq

    asks = (ask for app in leaf.apps.values() for ask in app.asks)
    return sorted((ask for ask in asks if can_be_victim(ask) and ask.size.mask & share.mask), key=order)
