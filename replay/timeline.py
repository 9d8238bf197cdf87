"""Walks a log's cycles, and places a moment in it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from ..common.errors import SchedlogError
from ..common.moments import Moment, Span, When, holds_until, locate_moment, resolve_moment
from ..common.progress import Progress
from ..common.times import to_datetime
from ..journal import Cycle, Position, Store, first_cycle, opening_in, read_cycles, with_progress
from ..schemas.events import LogOpened


class Timeline:
    """Stands for one reading of a log. Make a new one for each question, since the log may grow."""

    def __init__(self, store: Store, progress: Progress | None = None) -> None:
        self.store = store
        self.progress = progress

    def cycles(self, after: Position | None = None, *, up_to_damage: bool = False) -> Iterator[Cycle]:
        """Yields the cycles after a commit. A log that has lost events gives none, unless read `up_to_damage`."""
        cycles = self.store.read(after) if up_to_damage else read_cycles(self.store, after)
        return with_progress(self.store, cycles, self.progress)

    @cached_property
    def first(self) -> Cycle:
        if (first := first_cycle(self.store)) is None:
            raise self.empty()
        return first

    @cached_property
    def opening(self) -> LogOpened:
        return opening_in(self.first)

    @cached_property
    def _end(self) -> Position:
        first = self.first
        return self.store.end_position() or first.position

    @cached_property
    def span(self) -> Span:
        """What the log covers. Only its two ends are read."""
        return Span(self._end.seq, self.first.time, self._end.time)

    def _holds_until(self) -> int:
        clock = getattr(self.opening, "clock", None)  # A forged opening may lack it.
        return holds_until(self._end.time, clock, self._end.commit.clock_offset_ms)

    @cached_property
    def is_served(self) -> bool | None:
        """Whether a writer is alive on a wall-clock log. None for any other log, or if there is no telling."""
        if getattr(self.opening, "clock", None) == "wall":
            with suppress(SchedlogError):  # Whoever may read a log on Kafka may be barred from its writers' group.
                return self.store.writer_alive()
        return None

    def present(self) -> datetime | None:
        """Returns the log's time now if a writer serves it. A log without a writer stands still, and gives None."""
        return to_datetime(self._holds_until()) if self.is_served else None

    def resolve(self, when: When | None) -> Moment | None:
        """Turns a WHEN into a seq or a time, which may lie outside the log."""
        return None if when is None else resolve_moment(when, lambda: self.first.time, lambda: self.span.last_ms)

    def locate(self, when: When) -> Moment:
        """Works like `resolve`, but raises if the log does not cover the moment."""
        return locate_moment(when, self.span, self._holds_until())

    def empty(self) -> SchedlogError:
        return SchedlogError(f"The log {self.store.location} has no committed events yet.")
