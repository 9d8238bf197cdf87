"""The wall clock, as far as a log can trust it.

A log's time never goes back, so one wrong reading far ahead would stay in it for good. The writer therefore holds the
wall clock against the monotonic one, and follows it only through small steps.
"""

import sys
import time
from typing import Final

from ...common.errors import SchedlogError
from ...common.options import option
from ...common.times import iso_time
from ...common.wording import duration
from ..core import State

MAX_STEP_MS: Final = 60_000

# Each of these runs on while the machine is suspended, so waking up does not look like a step.
_MONOTONIC: Final = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def _wall_and_monotonic_ms() -> tuple[int, int]:
    return time.time_ns() // 1_000_000, time.clock_gettime_ns(_MONOTONIC) // 1_000_000


class WallClock:
    """Gives the writer its time. It trusts the wall clock as it stands when the process starts."""

    def __init__(self) -> None:
        wall_ms, monotonic_ms = _wall_and_monotonic_ms()
        self._wall_less_monotonic_ms = wall_ms - monotonic_ms
        self._ignored_step_ms = 0

    def _read_ms(self) -> int:
        wall_ms, monotonic_ms = _wall_and_monotonic_ms()
        step_ms = wall_ms - monotonic_ms - self._wall_less_monotonic_ms
        if abs(step_ms) > MAX_STEP_MS:
            self._ignored_step_ms = step_ms
            return wall_ms - step_ms
        self._wall_less_monotonic_ms += step_ms
        self._ignored_step_ms = 0
        return wall_ms

    def _time_in_log_ms(self, state: State) -> int:
        return self._read_ms() + (state.clock_offset_ms or 0)

    def now_ms(self, state: State) -> int:
        """Returns the next cycle's time. After a small step back, that stands still until the clock has caught up."""
        return max(self._time_in_log_ms(state), state.time)

    def seconds_until(self, time_ms: int, state: State) -> float:
        return max(0, time_ms - self._time_in_log_ms(state)) / 1000

    def needed_offset_ms(self, state: State) -> int | None:
        """Returns what to add to this clock for the log to go on from its last event, or None if nothing is needed."""
        return state.time - self._read_ms() if state.time - self._time_in_log_ms(state) > MAX_STEP_MS else None

    def behind_the_log(self, state: State) -> SchedlogError:
        now_ms = self._time_in_log_ms(state)
        return SchedlogError(
            f"The clock is {duration(state.time - now_ms)} behind the log: this machine says {iso_time(now_ms)}, "
            f"and the last event is at {iso_time(state.time)}. No timer could fire on time. Set the clock. If it is "
            f"right, the log is dated ahead: start once with {option('shift_clock', True)}, and its time runs on from "
            "that event."
        )

    @property
    def problem(self) -> str | None:
        """A sentence for the operator while the wall clock is not being followed, and otherwise None."""
        self._read_ms()
        if not (step_ms := self._ignored_step_ms):
            return None
        return (
            f"The wall clock has stepped {'ahead' if step_ms > 0 else 'back'} by {duration(round(abs(step_ms), -3))}, "
            "so time is kept by the monotonic clock. Set the wall clock or, if it is right, restart this process."
        )
