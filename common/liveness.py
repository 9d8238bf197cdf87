"""Says whether a log needs a writer, and what it means that it has none or that its writer is stuck."""

from typing import Final

from .wording import duration_s

STANDS_STILL: Final = "No writer serves this log, so nothing has been decided since and its time stands still."


def needs_writer(clock: str | None, records: str | None, is_copy: bool) -> bool:
    """`records` names the source of an observed log. `is_copy` is for an archive or a redacted copy."""
    return (clock == "wall" or records is not None) and not is_copy


def missing_writer(records: str | None) -> str:
    if records:
        return f"NO WRITER is alive, so {records} is not being recorded."
    return "NO WRITER is alive. `schedlog serve` starts one."


def late_timer(late_s: float) -> str:
    return f"A timer is {duration_s(late_s)} late. The writer's /healthz and its log say what holds up its time."
