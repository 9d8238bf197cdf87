"""Marks along a log, left by folding it. Each has the state there, and the names used since the mark before.

They are only a cache. Every file is replaced whole, has a checksum and is named by the commit that it is true of, so
commands need no lock, and a missing file only costs time.
"""

import os
import shutil
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, Final

import msgspec

from ..common.errors import SchedlogError
from ..journal import Cycle, Position
from ..journal.segments import Segments, check_segments
from ..scheduler.core import State
from ..scheduler.history.serialization import deserialize, serialize
from ..scheduler.history.snapshots import cache_directory, entities_in, read_checked, release, write_checked
from ..schemas.events import EVENT_TYPES, Event
from .timeline import NAME_FIELDS, Timeline

EVENTS_APART = 30_000  # Well under half a second of folding.
EVENTS_PER_ENTITY = 4  # Further apart if the state is large, so that saving it costs a small part of what folding does.
LOG_BYTES = 2**30  # Of one log's states. Past it, every other one goes.
CACHE_BYTES = 2**31  # Of all logs. Past it, those least recently used go.

_NO_TIME: Final = -(2**63)
_NAMES_OF: Final[dict[type[Event], Callable[[Event], tuple[Any, ...]]]] = {
    # Twice, so that the getter always gives a tuple.
    cls: attrgetter("__class__", "__class__", *(field for field in NAME_FIELDS if field in cls.__struct_fields__))
    for cls in EVENT_TYPES.values()
}


class Mark(msgspec.Struct, frozen=True):
    """Ends the stretch of the log that follows the commit `after_seq`."""

    after_seq: int
    seq: int
    head: str
    latest_ms: int  # Of all commits so far, since a forged log's clock may run backwards.


class _Index(msgspec.Struct):
    marks: list[Mark] = []
    segments: Segments = Segments()  # As they were when the log was last found sound up to the last mark.
    stride: int = 1  # Every so many marks have a state.


def _listing(names: Iterable[str]) -> bytes:
    """Each name has a NUL before and after it, so that one search of the bytes finds it."""
    return "\0".join(["", *names, ""]).encode(errors="surrogatepass")


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


class Marks:
    """Those that are true of the log as it is now."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._directory = cache_directory(timeline.store, "marks") / release(Path(__file__))
        self._index = _Index()
        self._names: set[Any] = set()
        self._passed, self._latest_ms = 0, _NO_TIME  # Where the fold is: how many marks lie behind it.
        self._due = EVENTS_APART
        with suppress(OSError, SchedlogError):  # Reading without marks reports it, if the question reaches that far.
            if content := read_checked(self._directory / "index"):
                self._take_if_sound(msgspec.json.decode(content, type=_Index))

    def _take_if_sound(self, index: _Index) -> None:
        store, position = self._timeline.store, self._position(index.marks[-1])
        if position is None or not store.holds(position):
            return
        before, index.segments = index.segments, check_segments(store, index.segments, position)
        # Kafka changes no record, but it may drop the oldest.
        if index.segments.files or next(self._timeline.cycles(), None):
            self._index = index
            if index.segments != before:
                self._save_index()
            os.utime(self._directory)

    def _file(self, mark: Mark, kind: str) -> Path:
        return self._directory / f"{mark.after_seq}-{mark.seq}-{mark.head[:32]}.{kind}"

    def _position(self, mark: Mark) -> Position | None:
        content = read_checked(self._file(mark, "place"))
        return Position.load(zlib.decompress(content).decode()) if content else None

    @property
    def last_seq(self) -> int:
        return self._index.marks[-1].seq if self._index.marks else 0

    def may_name(self, mark: Mark, names: Collection[str]) -> bool:
        """Whether the mark's stretch may use any of these names or event types. It may say yes in vain, never no."""
        content = read_checked(self._file(mark, "names"))
        return content is None or any(_listing([name]) in content for name in names)

    def names(self, mark: Mark) -> list[str] | None:
        """Of the applications, asks and nodes in the mark's stretch, unless the file is gone."""
        content = read_checked(self._file(mark, "names"))
        if content is None:
            return None
        return content.decode(errors="surrogatepass").partition("\0\0")[2].split("\0")

    def cycles(self, needless: Callable[[Mark], bool], after: Position | None = None) -> Iterator[Cycle]:
        """The log's cycles after that commit, perhaps without those of the needless stretches."""
        reading: Iterator[Cycle] | None = None
        skipped: Mark | None = None
        for mark in [*(mark for mark in self._index.marks if not after or mark.seq > after.seq), None]:
            if mark and needless(mark):
                skipped = mark
                continue
            if skipped and (after := self._position(skipped)):
                reading = None
            skipped, reading = None, reading or self._timeline.cycles(after)
            for cycle in reading:
                yield cycle
                if mark and cycle.last_seq >= mark.seq:
                    break

    def resume(self, usable: Callable[[Mark], bool]) -> tuple[State, Position | None]:
        """Where to start a fold: at the last usable mark that has its state."""
        if not self._index.marks:
            with suppress(SchedlogError):
                self._index.segments = check_segments(self._timeline.store, Segments(), None)
        for passed, mark in reversed(list(enumerate(self._index.marks, 1))):
            if usable(mark) and (frozen := read_checked(self._file(mark, "state"))) and (at := self._position(mark)):
                self._passed, self._latest_ms, self._due = passed, mark.latest_ms, mark.seq + EVENTS_APART
                return deserialize(zlib.decompress(frozen)), at
        return State(), None

    def folded(self, state: State, cycle: Cycle, events: list[Event]) -> None:
        """Call it after each whole cycle since `resume`."""
        note = self._names.update
        for event in events:
            note(_NAMES_OF[type(event)](event))
        self._latest_ms = max(self._latest_ms, state.time)
        if state.seq < self._due:
            return
        marks = self._index.marks
        after_seq = marks[self._passed - 1].seq if self._passed else 0
        if self._passed < len(marks):
            if state.seq < marks[self._passed].seq:
                return
        elif state.seq - after_seq < EVENTS_PER_ENTITY * entities_in(state):
            return
        else:
            marks.append(Mark(after_seq, state.seq, cycle.position.head, self._latest_ms))
        self._passed += 1
        with suppress(OSError):
            self._save(marks[self._passed - 1], state, cycle.position)
        self._names, self._due = set(), state.seq + EVENTS_APART

    def _save(self, mark: Mark, state: State, position: Position) -> None:
        types = _listing(each.__name__ for each in self._names if isinstance(each, type))
        names = _listing(sorted(each for each in self._names if isinstance(each, str)))
        write_checked(self._file(mark, "place"), zlib.compress(position.dump().encode()))
        write_checked(self._file(mark, "names"), types + names)
        if self._passed % self._index.stride == 0:
            write_checked(self._file(mark, "state"), zlib.compress(serialize(state), 1))
        if self._passed == len(self._index.marks):
            self._save_index()
            self._thin()
            if self._passed % 8 == 1:
                self._evict_other_logs()

    def _save_index(self) -> None:
        with suppress(OSError):
            write_checked(self._directory / "index", msgspec.json.encode(self._index))

    def _thin(self) -> None:
        index = self._index
        while _size(self._directory.glob("*.state")) > LOG_BYTES:
            kept = {self._file(mark, "state") for mark in index.marks[index.stride - 1 :: index.stride]}
            if not (spare := set(self._directory.glob("*.state")) - kept):
                index.stride *= 2
                self._save_index()
            for file in spare:
                file.unlink(missing_ok=True)

    def _evict_other_logs(self) -> None:
        total = 0
        for directory in sorted(self._directory.parents[1].glob("*/*"), key=os.path.getmtime, reverse=True):
            total += _size(directory.iterdir())
            if total > CACHE_BYTES and directory != self._directory:
                shutil.rmtree(directory, ignore_errors=True)
