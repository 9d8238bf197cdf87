"""Walking a log's cycles, and placing a moment in it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Final, cast

from ..common.errors import SchedlogError
from ..common.moments import AtSeq, AtTime, When, holds_until, resolve_moment
from ..common.progress import Progress
from ..common.times import to_datetime
from ..journal import Cycle, Position, Store, read_cycles
from ..schemas.events import LogOpened
from ..schemas.wire import read_long
from .documents import any_time

NAME_FIELDS: Final = ("app", "key", "node", "partner_key", "partner_node")


@dataclass(frozen=True, slots=True)
class Span:
    """What a log covers. Its first seq is 1."""

    last_seq: int
    first_ms: int
    last_ms: int

    def __str__(self) -> str:
        return f"#1 to #{self.last_seq}, from {any_time(self.first_ms)} to {any_time(self.last_ms)}"


class Timeline:
    """One reading of a log. Make a new one for each question, since the log may grow."""

    def __init__(self, store: Store, progress: Progress | None = None) -> None:
        self.store = store
        self._progress = progress

    def cycles(self, after: Position | None = None, *, up_to_damage: bool = False) -> Iterator[Cycle]:
        """A log that has lost events gives no cycle, unless the caller will read on `up_to_damage` and report it."""
        total = self.store.size_hint() if self._progress and self.store.exists() else None
        for cycle in self.store.read(after) if up_to_damage else read_cycles(self.store, after):
            if self._progress:
                self._progress(cycle.progress, total)
            yield cycle

    @cached_property
    def first(self) -> Cycle:
        for cycle in self.cycles():
            return cycle
        raise self.empty()

    @cached_property
    def opening(self) -> LogOpened:
        return cast(LogOpened, self.first.events()[0])

    @cached_property
    def span(self) -> Span:
        """Reads only the log's two ends."""
        first = self.first
        end = self.store.end_position() or first.position
        # In every format a record starts with its seq and its time.
        last_ms, _ = read_long(end.commit_body, read_long(end.commit_body, 0)[1])
        return Span(end.seq, first.commit.time, last_ms)

    @cached_property
    def is_served(self) -> bool | None:
        """Whether a writer is alive on a wall-clock log. None for any other log, or if there is no telling."""
        if getattr(self.opening, "clock", None) == "wall":
            with suppress(SchedlogError):  # Whoever may read a log on Kafka may be barred from its writers' group.
                return self.store.writer_alive()
        return None

    def present(self) -> datetime | None:
        """Now, while a writer serves the log. One without a writer stands still."""
        if not self.is_served:
            return None
        commit = (self.store.end_position() or self.first.position).commit
        return to_datetime(holds_until(commit.time, self.opening.clock, commit.clock_offset_ms))

    def resolve(self, when: When | None) -> AtSeq | AtTime | None:
        if when is None:
            return None
        return resolve_moment(when, lambda: self.first.commit.time, lambda: self.span.last_ms)

    def empty(self) -> SchedlogError:
        return SchedlogError(f"The log {self.store.location} has no committed events yet.")

    def outside(self, moment: AtSeq | AtTime) -> SchedlogError:
        named = f"#{moment.seq}" if isinstance(moment, AtSeq) else any_time(moment.time_ms)
        return SchedlogError(f"{named} is outside the log, which covers {self.span}.")
