"""Describes placeholders and their swaps, as they stood at a moment."""

from typing import Any, Final

from ..names import check_app
from ..placeholders import OUTCOME_TABLES, OUTCOMES, SWAP_OUTCOMES, import_notes, outcome_named
from ..units import resource_seconds
from ..usage import round_step
from .session import LogPoint, Session

_STEPS: Final = 60
_MOST_IDLE: Final = 10


def placeholders(
    session: Session, at: LogPoint, app: str | None, queue: str | None, outcome: str, offset: int
) -> dict[str, Any]:
    """Its rows are the placeholders or swaps that had this outcome at the moment."""
    projection, outcome = session.projection, outcome_named(outcome)
    if app:
        check_app(projection.connection, app)
    filters = {"seq": at.seq, "app": app or None, "queue": session.queue(queue)}
    step_ms = round_step(projection.end_ms - projection.start_ms, _STEPS)
    steps = (projection.end_ms - projection.start_ms) // step_ms + 1
    axis = {"start_seq": projection.only.start_seq, "start_ms": projection.start_ms, "step_ms": step_ms}
    counts, swaps = dict.fromkeys(OUTCOMES, 0), {each: [0] * steps for each in SWAP_OUTCOMES}
    for each, step, count in session.rows("outcome_counts", OUTCOME_TABLES, **axis, **filters):
        counts[each] += count
        if step is not None:
            swaps[each][min(max(step, 0), steps - 1)] += count  # A forged log's clock may run backwards.
    idle = {
        resource: {
            "seconds": resource_seconds(resource, held),
            "most": [
                {"app": name, "app_seq": app_seq, "reused": reused, "seconds": resource_seconds(resource, part)}
                for name, app_seq, reused, part in most or ()
            ],
        }
        for resource, held, most in session.rows("idle", OUTCOME_TABLES, time_ms=at.time_ms, most=_MOST_IDLE, **filters)
    }
    return {
        "counts": counts,
        "swaps": swaps,
        **axis,
        "time_ms": at.time_ms,
        "idle": idle,
        "notes": [*projection.starts, *projection.losses, *import_notes(projection, at.seq)],
        "outcome": outcome,
        **session.page("outcome_list", OUTCOME_TABLES, offset, outcome=outcome, **filters),
    }
