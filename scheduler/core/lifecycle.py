"""Moves an application from state to state as its asks come and go.

A New application becomes Accepted with the first ask, and Running with the first real allocation or a whole gang.
With nothing left to run it is Completing, and Completed if no ask comes within `COMPLETING_MS`. That wait lets a job
pause between its stages. A gang that times out is Resuming or Failing until its placeholders have gone.
"""

from typing import Final

from ...common.times import duration_ms
from ...schemas import events as ev
from .recorder import Recorder
from .state import (
    ACCEPTED,
    BACKOFF_TIMER,
    COMPLETED,
    COMPLETING,
    COMPLETING_TIMER,
    FAILED,
    FAILING,
    NEW,
    PLACEHOLDER_TIMER,
    QUOTA_TIMER,
    RESUMING,
    RUNNING,
    App,
    Ask,
    Queue,
)

COMPLETING_MS: Final = 30_000


def change_state(recorder: Recorder, app: App, state: str) -> None:
    if app.state == COMPLETING:
        recorder.cancel_timer(COMPLETING_TIMER, app.name)
    recorder.decide(ev.AppStateChanged(app.name, app.queue.path, app.user, state))
    if state == COMPLETING:
        recorder.set_timer(COMPLETING_TIMER, app.name, recorder.now + COMPLETING_MS)


def leave(recorder: Recorder, app: App, final_state: str | None) -> None:
    """Takes an application that holds nothing out of its queue. A removed one has no final state.

    Dynamic and draining queues exist only for their applications, so those that are now empty go too.
    """
    for kind in (PLACEHOLDER_TIMER, COMPLETING_TIMER, BACKOFF_TIMER):
        recorder.cancel_timer(kind, app.name)
    if (plan := recorder.state.plans.get(app.queue)) is not None and plan.app is app:
        recorder.drop_plan(plan, "withdrawn")
    if final_state is None:
        recorder.decide(ev.AppLeft(app.name, app.queue.path, app.user))
    else:
        change_state(recorder, app, final_state)
    for queue in app.queue.lineage:
        if not (queue.settings.dynamic or queue.settings.draining) or queue.apps or queue.children:
            break
        remove_queue(recorder, queue)


def remove_queue(recorder: Recorder, queue: Queue) -> None:
    recorder.cancel_timer(QUOTA_TIMER, queue.path)
    recorder.decide(ev.QueueRemoved(queue.path))


def after_submission(recorder: Recorder, ask: Ask, restored: bool) -> None:
    app = ask.app
    if app.state == NEW:
        change_state(recorder, app, ACCEPTED)
    elif app.state == COMPLETING and not restored:
        # One that has never run must still pass the limits on running applications.
        change_state(recorder, app, RUNNING if app.has_run else ACCEPTED)


def after_allocation(recorder: Recorder, ask: Ask) -> None:
    """Starts an application with its first real allocation, or its timeout with its first placeholder."""
    app = ask.app
    if not ask.placeholder:
        if app.state in (ACCEPTED, COMPLETING):
            change_state(recorder, app, RUNNING)
        return
    start_placeholder_timeout(recorder, app)
    run_if_whole(recorder, app)


def start_placeholder_timeout(recorder: Recorder, app: App) -> None:
    """Sets the timer, unless it is running."""
    if (PLACEHOLDER_TIMER, app.name) not in recorder.state.timers:
        recorder.set_timer(PLACEHOLDER_TIMER, app.name, recorder.now + duration_ms(app.placeholder_timeout_s))


def _has_planned_placeholders(recorder: Recorder, app: App) -> bool:
    plan = recorder.state.plans.get(app.queue)
    return plan is not None and plan.is_for(app, None) and any(ask.placeholder for ask in app.asks)


def run_if_whole(recorder: Recorder, app: App) -> None:
    """Makes a gang Running once its placeholders cover the total that it declared."""
    if app.state == ACCEPTED and app.gang_total is not None and app.gang_total.fits(app.placeholders):
        change_state(recorder, app, RUNNING)


def after_endings(recorder: Recorder, app: App, ended: list[Ask]) -> None:
    """Judges the application once for all that one input ended, so that a passing emptiness is not its end.

    An application that holds only placeholders is over if its real work has just ended. Otherwise it may be a gang
    whose real asks are still to come.
    """
    real_went = placeholder_went = False
    for ask in ended:
        if ask.node is not None:
            placeholder_went |= ask.placeholder
            real_went |= not ask.placeholder
    last_placeholder_went = placeholder_went and not app.placeholders
    # Nothing else ends the wait behind a barrier, and the timeout of a gang that has a plan runs from that plan.
    if last_placeholder_went and not (app.gang_barrier or _has_planned_placeholders(recorder, app)):
        recorder.cancel_timer(PLACEHOLDER_TIMER, app.name)
    if app.state in (ACCEPTED, RUNNING):
        if not (app.allocated or app.pending or app.swaps) and (real_went or not app.placeholders):
            change_state(recorder, app, COMPLETING)
    elif last_placeholder_went:
        if app.state == RESUMING:
            change_state(recorder, app, RUNNING if app.allocated else ACCEPTED)
        else:
            leave(recorder, app, FAILED if app.state == FAILING else COMPLETED)
