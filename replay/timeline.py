"""Walking a log's cycles, and placing a moment in it."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from ..journal import Cycle, Store, read_cycles
from ..schemas.errors import SchedlogError
from ..schemas.moments import AtSeq, AtTime, When, resolve_moment
from .documents import any_time

Progress: TypeAlias = Callable[[int, int | None], None]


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

    def cycles(self) -> Iterator[Cycle]:
        total = self.store.size_hint() if self._progress and self.store.exists() else None
        for cycle in read_cycles(self.store):
            if self._progress:
                self._progress(cycle.progress, total)
            yield cycle

    @cached_property
    def _first(self) -> Cycle:
        for cycle in self.cycles():
            return cycle
        raise self.empty()

    @cached_property
    def span(self) -> Span:
        """Reads the whole log, but decodes only its first and last commits."""
        last = (deque(self.cycles(), maxlen=1) or [self._first])[0].commit
        return Span(last.seq, self._first.commit.time, last.time)

    def resolve(self, when: When | None) -> AtSeq | AtTime | None:
        if when is None:
            return None
        return resolve_moment(when, lambda: self._first.commit.time, lambda: self.span.last_ms)

    def empty(self) -> SchedlogError:
        return SchedlogError(f"The log {self.store.location} has no committed events yet.")

    def outside(self, moment: AtSeq | AtTime) -> SchedlogError:
        named = f"#{moment.seq}" if isinstance(moment, AtSeq) else any_time(moment.time_ms)
        return SchedlogError(f"{named} is outside the log, which covers {self.span}.")
