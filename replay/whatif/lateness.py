"""Lets a simulation wake up as late as a live writer did, so that it decides the same at the same times."""

from array import array
from bisect import bisect_right
from typing import Final

from ...scheduler.core import Engine, State
from ...schemas import events as ev

# A wake-up that fires no timer leaves no deadline in the log. It is taken to have been at most this late.
_UNSEEN_MS: Final = 1000


class Lateness:
    """The periods just before a live log's cycles, in which its writer is known not to have decided anything."""

    def __init__(self) -> None:
        self._starts, self._ends = array("q"), array("q")
        self.seen = False  # Whether any timer fired after its deadline.

    def note(self, previous_ms: int, time_ms: int, events: list[ev.Event]) -> None:
        """Takes in a cycle, given the time of the one before."""
        if time_ms > previous_ms + 1:
            deadlines = [event.deadline for event in events if isinstance(event, ev.TimerFired)]
            self.seen |= any(deadline < time_ms for deadline in deadlines)
            self._starts.append(max(previous_ms + 1, min([time_ms - _UNSEEN_MS, *deadlines])))
            self._ends.append(time_ms)

    def __bool__(self) -> bool:
        return bool(self._starts)

    def put_off(self, time_ms: int) -> int:
        earlier = bisect_right(self._starts, time_ms)
        return max(time_ms, self._ends[earlier - 1]) if earlier else time_ms


class LateEngine(Engine):
    def __init__(self, state: State, lateness: Lateness) -> None:
        super().__init__(state)
        self._lateness = lateness

    def next_wakeup(self) -> int | None:
        wakeup_ms = super().next_wakeup()
        return self._lateness.put_off(wakeup_ms) if wakeup_ms is not None and self.state.at_rest else wakeup_ms
