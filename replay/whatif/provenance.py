"""Finds out whether a log is itself a simulation, and if so whether it is to be trusted."""

import re
from typing import Final

from ...schemas import events as ev
from ...workloads.distrust import NO_VERDICT, SIMULATED, VERDICT_ACTORS, is_verdict
from ...workloads.model import Application
from ..timeline import Timeline
from .record import RecordedLoad

_UNJUDGED: Final = (
    "Release 0.1.0 simulated this log, and did not note how close it came to the record. Use its source instead."
)
_HALF_A_CENTURY_S: Final = 50 * 365 * 86_400


def is_simulated(record: RecordedLoad) -> bool:
    return any(app.request.actor == SIMULATED for app in record.apps)


def _has_form_of_old_simulation(app: Application, first_ms: int) -> bool:
    """Release 0.1.0 marked nothing as simulated, but its `simulate` sent every job in one of two forms.

    A gang had the task group `members`, and a timeout of a century that a checkpoint may have shortened. Any other job
    sent asks named after itself, and only once it had been accepted.
    """
    request, asks = app.request, app.asks()
    if request.placeholder_timeout_s:
        is_endless = request.placeholder_timeout_s > _HALF_A_CENTURY_S
        return is_endless and all(ask.shape.task_group == "members" for ask in asks)
    name = request.app.partition("~")[0]
    return all(
        re.sub(r"-c[0-9]+$", "", ask.key.partition("~")[0]) == name
        and (app.at_ms < first_ms or ask.delay.delay_ms or ask.delay.turn)
        for ask in asks
    )


def _is_old_simulation(opening: ev.LogOpened, record: RecordedLoad) -> bool:
    if opening.format != 1 or opening.clock != "virtual" or opening.origin == "imported":
        return False
    apps = [app for app in record.apps if app.asks()]
    has_form = bool(apps) and all(_has_form_of_old_simulation(app, record.first_ms) for app in apps)
    return has_form or opening.origin == "derived"


def inherited_distrust(timeline: Timeline, record: RecordedLoad) -> str | None:
    """Looks through the whole log, since a simulation learns only at its end how far it is from its record."""
    if _is_old_simulation(timeline.opening, record):
        return _UNJUDGED
    simulated = is_simulated(record)
    if not simulated and timeline.opening.origin != "derived":
        return None
    events = (event for cycle in timeline.cycles() if cycle.may_contain(VERDICT_ACTORS) for event in cycle.events())
    if verdicts := [event for event in events if isinstance(event, ev.Input) and is_verdict(event)]:
        return verdicts[-1].comment
    return NO_VERDICT if simulated else None
