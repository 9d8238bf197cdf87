"""Moves an application from state to state as its asks come and go."""

from typing import Final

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
from .timers import cancel_timer, set_timer

COMPLETING_MS: Final = 30_000


def change_state(recorder: Recorder, app: App, state: str) -> None:
    if app.state == COMPLETING:
        cancel_timer(recorder, COMPLETING_TIMER, app.name)
    recorder.decide(ev.AppStateChanged(app.name, app.queue.path, app.user, state))
    if state == COMPLETING:
        set_timer(recorder, COMPLETING_TIMER, app.name, recorder.now + COMPLETING_MS)


def leave(recorder: Recorder, app: App, final_state: str | None) -> None:
    """Takes an application that holds nothing out of its queue. A removed one has no final state."""
    for kind in (PLACEHOLDER_TIMER, COMPLETING_TIMER, BACKOFF_TIMER):
        cancel_timer(recorder, kind, app.name)
    if final_state is None:
        recorder.decide(ev.AppLeft(app.name, app.queue.path, app.user))
    else:
        change_state(recorder, app, final_state)
    for queue in app.queue.lineage:
        if not (queue.settings.dynamic or queue.settings.draining) or queue.apps or queue.children:
            break
        remove_queue(recorder, queue)


def remove_queue(recorder: Recorder, queue: Queue) -> None:
    cancel_timer(recorder, QUOTA_TIMER, queue.path)
    recorder.decide(ev.QueueRemoved(queue.path))


def after_submission(recorder: Recorder, ask: Ask, restored: bool) -> None:
    app = ask.app
    if app.state == NEW:
        change_state(recorder, app, ACCEPTED)
    elif app.state == COMPLETING and not restored:
        # One that has never run must still pass the limits on running applications.
        change_state(recorder, app, RUNNING if app.has_run else ACCEPTED)


def after_allocation(recorder: Recorder, ask: Ask) -> None:
    app = ask.app
    if not ask.placeholder:
        if app.state in (ACCEPTED, COMPLETING):
            change_state(recorder, app, RUNNING)
        return
    if (PLACEHOLDER_TIMER, app.name) not in recorder.state.timers:
        timeout_ms = max(1, round(app.placeholder_timeout_s * 1000))  # This cycle's timers have already fired.
        set_timer(recorder, PLACEHOLDER_TIMER, app.name, recorder.now + timeout_ms)
    run_if_whole(recorder, app)


def run_if_whole(recorder: Recorder, app: App) -> None:
    if app.state == ACCEPTED and app.gang_total is not None and app.gang_total.fits(app.placeholders):
        change_state(recorder, app, RUNNING)


def after_endings(recorder: Recorder, app: App, ended: list[Ask]) -> None:
    """Judges the application once for all that one input ended, so that a passing emptiness is not its end."""
    real_went = placeholder_went = False
    for ask in ended:
        if ask.node is not None:
            placeholder_went |= ask.placeholder
            real_went |= not ask.placeholder
    last_placeholder_went = placeholder_went and not app.placeholders
    if last_placeholder_went:
        cancel_timer(recorder, PLACEHOLDER_TIMER, app.name)
    if app.state in (ACCEPTED, RUNNING):
        if not (app.allocated or app.pending or app.swaps) and (real_went or not app.placeholders):
            change_state(recorder, app, COMPLETING)
    elif last_placeholder_went:
        if app.state == RESUMING:
            change_state(recorder, app, RUNNING if app.allocated else ACCEPTED)
        else:
            leave(recorder, app, FAILED if app.state == FAILING else COMPLETED)
