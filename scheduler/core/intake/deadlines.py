"""What happens when a timer fires, and once an input or a timer has ended all that it ends."""

from operator import attrgetter
from typing import Final

from ....schemas import events as ev
from .. import actions, lifecycle
from ..recorder import Recorder, timer_event
from ..rules.asks import awaits_gang
from ..state import (
    ACCEPTED,
    COMPLETED,
    COMPLETING_TIMER,
    DECOMMISSION_TIMER,
    DECOMMISSIONING,
    FAILED,
    FAILING,
    PENDING,
    PLACEHOLDER_TIMER,
    QUOTA_TIMER,
    RESUMING,
    App,
    TimerKey,
)
from . import quota
from .nodes import take_out

_NAME: Final = attrgetter("name")


def settle(recorder: Recorder) -> None:
    """Removes the nodes that have drained, and updates the applications whose asks have ended.

    This waits until the input has ended all that it ends, so that nothing is judged in a passing state. Going by
    name keeps the order of events independent of the order of the releases.
    """
    state = recorder.state
    if recorder.vacated:
        for node in sorted(recorder.vacated, key=_NAME):
            if node.state == DECOMMISSIONING and not node.asks:
                take_out(recorder, node, "drained")
        recorder.vacated.clear()
    ended, recorder.ended = recorder.ended, {}
    for app in sorted(ended, key=_NAME) if len(ended) > 1 else ended:
        quota.after_relief(recorder, app.queue)
        if app.name in state.apps:
            lifecycle.after_endings(recorder, app, ended[app])


def fire(recorder: Recorder, due: list[TimerKey]) -> None:
    """Fires timers by deadline, then in the order set. Among themselves, nodes go by name and queues parents first."""
    timers = recorder.state.timers
    for key in _in_firing_order(recorder, due) if len(due) > 1 else due:
        timer = timers.get(key)
        if timer is not None and timer.deadline <= recorder.now:  # An earlier one may have cancelled it.
            recorder.accept(timer_event(ev.TimerFired, *key, timer.deadline))
            _expire(recorder, *key)
            settle(recorder)


def _in_firing_order(recorder: Recorder, due: list[TimerKey]) -> list[TimerKey]:
    timers = recorder.state.timers
    nodes = [key for key in due if key[0] == DECOMMISSION_TIMER]
    queues = [key for key in due if key[0] == QUOTA_TIMER]
    reordered = {
        DECOMMISSION_TIMER: iter(sorted(nodes, key=lambda key: (timers[key].deadline, key))),
        QUOTA_TIMER: iter(sorted(queues, key=lambda key: (key[1].count("."), key))),
    }
    return [next(reordered[key[0]]) if key[0] in reordered else key for key in due]


def enforce_time_limits(recorder: Recorder) -> None:
    """Asks back each allocation that has reached its limit, the earliest limit first and then the oldest."""
    for ask in recorder.time_limits.take_due(recorder.now):
        actions.request_release(recorder, ask, ev.TIME_LIMIT, "time-limit")


def _expire(recorder: Recorder, kind: str, name: str) -> None:
    """Acts on a timer that has fired. The end of a back-off needs nothing, since its reducer lifts it."""
    state = recorder.state
    if kind == PLACEHOLDER_TIMER:
        _time_out_placeholders(recorder, state.apps[name])
    elif kind == COMPLETING_TIMER:
        app = state.apps[name]
        if app.placeholders:
            _request_free_placeholders(recorder, app, "leftover")
        else:
            lifecycle.leave(recorder, app, COMPLETED)
    elif kind == DECOMMISSION_TIMER:
        take_out(recorder, state.nodes[name], "timed-out")
    elif kind == QUOTA_TIMER:
        quota.enforce(recorder, state.queues[name])


def _request_free_placeholders(recorder: Recorder, app: App, detail: str) -> None:
    free = [ask for group in app.task_groups.values() for ask in group.free]
    for placeholder in sorted(free, key=lambda ask: ask.placed_seq):
        actions.request_release(recorder, placeholder, ev.TIMEOUT, detail)


def _time_out_placeholders(recorder: Recorder, app: App) -> None:
    """Gives up a gang's placeholders.

    If the gang never became whole, a Hard one fails and a Soft one goes on as ordinary asks. Either must first wait
    for the cluster to confirm that its placeholders have gone. A gang with a barrier may have lost them all already.

    A Hard gang's barrier is never lifted by time. If other work has made its application Running, that work goes on,
    and the asks behind the barrier are dropped.
    """
    if app.state == ACCEPTED and (app.placeholders or app.gang_style == "Hard"):
        lifecycle.change_state(recorder, app, FAILING if app.gang_style == "Hard" else RESUMING)
    _request_free_placeholders(recorder, app, "placeholder-timeout")
    failing = app.state == FAILING
    for ask in list(app.asks):
        if failing:
            actions.reverse_swap(recorder, ask, "placeholder-timeout")
        if ask.state == PENDING and (failing or ask.placeholder or awaits_gang(ask)):
            actions.end(recorder, ask, ev.TIMEOUT, "placeholder-timeout")
    if failing and not app.placeholders:
        lifecycle.leave(recorder, app, FAILED)
