"""Follow a log directory: read on whenever the writer's mark moves, or the writer goes."""

import time
from collections.abc import Callable, Generator
from pathlib import Path

from ...common.errors import SchedlogError
from ..cycle import Cycle, Position
from ..live import FOLLOW_BATCH_BYTES, Follower
from .files import DURABLE, HighWaterMark, probe, reporting, segment_name
from .watch import CONTENT, Watch

Read = Callable[[Position | None], Generator[Cycle]]


class DirectoryFollower(Follower):
    def __init__(self, path: Path, read: Read, after: Position | None) -> None:
        self._path, self._read, self._after = path, read, after
        self._watch = Watch(path / DURABLE, CONTENT)
        self._reading: Generator[Cycle] | None = None
        self._seen: tuple[bool, HighWaterMark | None, bool] | None = None  # As the last reading began.

    def poll(self, timeout_s: float) -> list[Cycle]:
        deadline = time.monotonic() + timeout_s
        while not (cycles := self._batch()) and (left_s := deadline - time.monotonic()) > 0:
            self._watch.wait(left_s)
        return cycles

    def _batch(self) -> list[Cycle]:
        cycles: list[Cycle] = []
        size, reading, self._reading, self.caught_up = 0, self._reading, None, False
        try:
            if reading:
                size = _fill(cycles, reading, size)
            if size < FOLLOW_BATCH_BYTES and self._has_changed():
                reading = self._read(cycles[-1].position if cycles else self._after)
                size = _fill(cycles, reading, size)
            self.caught_up = size < FOLLOW_BATCH_BYTES
            self._reading = None if self.caught_up else reading
        except BaseException as error:
            self._seen = None
            if not (cycles and isinstance(error, SchedlogError)):  # Else the next poll meets it again.
                raise
        if cycles:
            self._after = cycles[-1].position
        return cycles

    def _has_changed(self) -> bool:
        with reporting("read", self._path), probe(self._path) as (writing, mark):
            before, self._seen = self._seen, (writing, mark, self._is_cut(mark))
        return before != self._seen

    def _is_cut(self, mark: HighWaterMark | None) -> bool:
        """A loss moves no mark."""
        try:
            return bool(mark and mark.size and (self._path / segment_name(mark.segment)).stat().st_size < mark.size)
        except FileNotFoundError:
            return True

    def close(self) -> None:
        if self._reading:
            self._reading.close()
        self._watch.close()


def _fill(cycles: list[Cycle], reading: Generator[Cycle], size: int) -> int:
    for cycle in reading:
        cycles.append(cycle)
        size += len(cycle.data)
        if size >= FOLLOW_BATCH_BYTES:
            break
    return size
