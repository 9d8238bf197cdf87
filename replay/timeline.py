"""Walks a log's cycles, and places a moment in it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from ..common.errors import SchedlogError
from ..common.moments import (
    AtSeq,
    Moment,
    Span,
    TimeOfDay,
    When,
    holds_until,
    is_now,
    locate_moment,
    parse_moment,
    resolve_moment,
)
from ..common.progress import Progress
from ..common.times import any_time, from_datetime, to_datetime
from ..journal import Cycle, Position, Store, first_cycle, opening_in, read_cycles, with_progress
from ..journal.checkpoint import Checkpoint
from ..journal.vouching import before_start, checked_start
from ..schemas.events import CycleCommitted, Event, LogOpened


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
    def _heading(self) -> Checkpoint | None:
        return self.store.start(whole=False)

    @cached_property
    def start(self) -> Position | None:
        """The commit after which the log begins, or None if it begins at event 1. It is not for reading on from."""
        return self._heading and self._heading.header.position()

    @property
    def start_seq(self) -> int:
        return self.start.seq if self.start else 0

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """The checkpoint at which the log begins, if any."""
        return checked_start(self.store) if self.start else None

    @cached_property
    def retained(self) -> list[Event]:
        """The events from before the start that concern what was live there."""
        return self.checkpoint.events() if self.checkpoint else []

    def beginning(self) -> str | None:
        """Says where the log begins, unless that is event 1."""
        start = self.start
        return start and f"The log begins at a checkpoint after #{start.seq}, at {any_time(start.time)}."

    def or_ended_earlier(self, unknown: SchedlogError) -> SchedlogError:
        """Adds to the error for an unknown name that it may have been in use before the log's start."""
        if self.start is None:
            return unknown
        return SchedlogError(f"{unknown} It may have ended earlier. {before_start(self.store, 'Looking there')}")

    def require_kept(self, moment: Moment | None, first_seq: int | None = None) -> None:
        """Raises BeforeStart for a moment before the start. By default the checkpoint's own seq is not."""
        if moment is None or self.start is None:
            return
        if isinstance(moment, AtSeq):
            if moment.seq < (first_seq or self.start.seq):
                raise before_start(self.store, f"Event #{moment.seq}")
        elif moment.time_ms < self.start.time:
            raise before_start(self.store, any_time(moment.time_ms))

    @cached_property
    def first(self) -> Cycle:
        if (first := first_cycle(self.store)) is None:
            raise self.empty()
        return first

    @cached_property
    def opening(self) -> LogOpened:
        return self._heading.opening if self._heading else opening_in(self.first)

    @property
    def first_commit(self) -> CycleCommitted:
        """The earliest commit that the log has. It tells whether an engine decided the log."""
        return (self.start or self.first).commit

    @property
    def is_import(self) -> bool:
        """Whether the log is an import or a redacted copy of one. A copy of a decided log keeps its budgets."""
        return self.first_commit.engine is None and self.first_commit.budget is None

    @property
    def _first_ms(self) -> int:
        return (self.start or self.first).time

    @cached_property
    def _end(self) -> Position:
        first = self.start or self.first.position
        return self.store.end_position() or first

    @cached_property
    def span(self) -> Span:
        """What the log covers. Only its two ends are read."""
        return Span(self._end.seq, self._first_ms, self._end.time, self.start_seq + 1)

    def _holds_until(self) -> int:
        clock = getattr(self.opening, "clock", None)  # A forged opening may lack it.
        return holds_until(self._end.time, clock, self._end.commit.clock_offset_ms)

    @cached_property
    def writer_alive(self) -> bool | None:
        """None if there is no telling."""
        with suppress(SchedlogError):  # Whoever may read a log on Kafka may be barred from its writers' group.
            return self.store.writer_alive()
        return None

    @property
    def last_commit(self) -> CycleCommitted:
        return self._end.commit

    @cached_property
    def is_served(self) -> bool | None:
        """Whether a writer is alive on a wall-clock log. None for any other log, or if there is no telling."""
        return self.writer_alive if getattr(self.opening, "clock", None) == "wall" else None

    @cached_property
    def present(self) -> datetime | None:
        """The log's time now, if a writer serves it. A log without a writer stands still, and gives None."""
        return to_datetime(self._holds_until()) if self.is_served else None

    def pinned(self, when: When) -> When:
        """Fixes a WHEN that depends on the present, if the log has one. It is the same throughout one reading."""
        if isinstance(moment := parse_moment(when), TimeOfDay) and self.present:
            return to_datetime(moment.within(self._first_ms, from_datetime(self.present)).time_ms)
        return (self.present or when) if is_now(when) else when

    def resolve(self, when: When | None) -> Moment | None:
        """Turns a WHEN into a seq or a time, which may lie outside the log."""
        if when is None:
            return None
        return resolve_moment(self.pinned(when), lambda: self._first_ms, lambda: self.span.last_ms)

    def locate(self, when: When) -> Moment:
        """Works like `resolve`, but raises if the log does not cover the moment."""
        self.require_kept(self.resolve(when))
        return locate_moment(self.pinned(when), self.span, self._holds_until())

    def empty(self) -> SchedlogError:
        return SchedlogError(f"The log {self.store.location} has no committed events yet.")
