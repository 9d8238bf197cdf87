"""Describes placeholders and their swaps, as they stood at a moment."""

from collections import Counter
from typing import Any, Final

from ..names import check_app
from ..units import resource_seconds
from ..usage import round_step
from .session import LogPoint, Session

_STEPS: Final = 60
_MOST_IDLE: Final = 10


def placeholders(session: Session, at: LogPoint, app: str | None, queue: str | None, offset: int) -> dict[str, Any]:
    """Its rows are the swaps in flight."""
    projection = session.projection
    if app:
        check_app(projection.connection, app)
    filters = {"seq": at.seq, "app": app or None, "queue": session.queue(queue)}
    step_ms = round_step(projection.end_ms - projection.start_ms, _STEPS)
    steps = (projection.end_ms - projection.start_ms) // step_ms + 1
    swaps = {outcome: [0] * steps for outcome in ("confirmed", "reversed", "open")}
    for step, outcome, count in session.rows(
        "swap_outcomes", ["swaps"], start_ms=projection.start_ms, step_ms=step_ms, **filters
    ):
        swaps[outcome][min(max(step, 0), steps - 1)] += count  # A forged log's clock may run backwards.
    idle = {
        resource: {
            "seconds": resource_seconds(resource, held),
            "most": [{"app": name, "seconds": resource_seconds(resource, part)} for name, part in most or ()],
        }
        for resource, held, most in session.rows(
            "idle", ["idle_changes"], time_ms=at.time_ms, most=_MOST_IDLE, **filters
        )
    }
    outcomes = Counter(dict(session.rows("placeholder_outcomes", ["ask_lives", "placeholder_lives"], **filters)))
    return {
        "placeholders": {outcome: outcomes[outcome] for outcome in ("replaced", "timed_out", "lost", "open")},
        "swaps": swaps,
        "start_ms": projection.start_ms,
        "step_ms": step_ms,
        "idle": idle,
        **session.page("open_swaps", ["swaps"], offset, time_ms=at.time_ms, **filters),
    }
