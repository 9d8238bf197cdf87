"""The wall clock, as far as a log can trust it."""

import time
from typing import Final

from ...schemas.errors import SchedlogError
from ...schemas.times import iso_time

MAX_BEHIND_MS: Final = 60_000


def now_ms(log_time_ms: int) -> int:
    """After a small step back, the log's time stands still until the clock has caught up."""
    wall_ms = time.time_ns() // 1_000_000
    if log_time_ms - wall_ms > MAX_BEHIND_MS:
        raise SchedlogError(
            f"The clock is {(log_time_ms - wall_ms) // 1000:,} s behind the log: this machine says "
            f"{iso_time(wall_ms)}, and the last event is at {iso_time(log_time_ms)}. No timer could fire on time. "
            "Set the clock; if it is right, the last writer's was ahead, and the log can go on from that time."
        )
    return max(wall_ms, log_time_ms)


def seconds_until(time_ms: int) -> float:
    return max(0.0, time_ms / 1000 - time.time())
