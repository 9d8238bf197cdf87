"""Finds what `status` would say of a writer that holds the log and does not get on with it."""

import threading
import time
from contextlib import suppress
from typing import Final

from ...common.errors import SchedlogError
from ...common.liveness import late_timer
from ...common.times import from_datetime
from ...journal import open_store
from ...replay.overdue import overdue_timer_s, timers_due_ms
from ...replay.timeline import Timeline
from ...replay.verdict import LATE_MS
from ...scheduler.history.cursor import StateCursor

_LOOKS_APART_S: Final = 10


class WriterWatch:
    """Looks on a thread of its own, since asking a broker or loading a state would hold up the page's poll."""

    def __init__(self) -> None:
        self._next_look_s = 0.0
        self._inbox_problem: str | None = None
        self._due: tuple[int, int | None] = (0, None)  # A seq, and the earliest deadline in the state after it.

    def problem(self, timeline: Timeline) -> str | None:
        """Says what the last look found, if a writer serves the log, and starts another look if one is due."""
        if not timeline.present:
            return None
        now_ms, span, (seq, due_ms) = from_datetime(timeline.present), timeline.span, self._due
        if time.monotonic() >= self._next_look_s:
            self._next_look_s = float("inf")
            # A cycle fires every timer that is due, so none is late until the log has been quiet for that long.
            needs_state = now_ms - span.last_ms > LATE_MS and seq != span.last_seq
            threading.Thread(target=self._look, args=[timeline.store.location, needs_state], daemon=True).start()
        late_s = overdue_timer_s(due_ms, now_ms) if seq == span.last_seq else None
        # In whole minutes, so that the notice is not written again at each poll.
        late = late_timer(late_s // 60 * 60) if late_s else None
        return " ".join(filter(None, [self._inbox_problem, late])) or None

    def _look(self, location: str, needs_state: bool) -> None:
        try:
            with suppress(SchedlogError, OSError), open_store(location) as store:  # In an outage the poll fails too.
                if needs_state:
                    cursor = StateCursor(store)
                    cursor.catch_up()
                    self._due = cursor.state.seq, timers_due_ms(cursor.state)
                self._inbox_problem = store.inbox_problem()
        finally:
            self._next_look_s = time.monotonic() + _LOOKS_APART_S
