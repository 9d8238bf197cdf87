"""Waits for a file to change, with inotify or else in short naps, and so follows a log directory as it grows."""

import os
import select
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Final

from ...common.errors import SchedlogError
from ..cycle import Cycle, Position
from ..live import FOLLOW_BATCH_BYTES, Follower
from .files import DURABLE, HighWaterMark, probe, reporting, segment_name

CONTENT: Final = 0x2  # IN_MODIFY
ATTRIBUTES: Final = 0x4  # IN_ATTRIB

_WATCHED_NAP_S: Final = 0.1  # For changes that raise no event.
_UNWATCHED_NAP_S: Final = 0.005


class Watch:
    """Waits for changes to one file. A pipe lets a signal handler or another thread end the wait."""

    def __init__(self, path: Path, changes: int) -> None:
        import ctypes  # It is slow to load, and most commands wait for nothing.

        self._path, self._changes = os.fsencode(path), changes
        self._libc = ctypes.CDLL(None)
        self._poll = select.poll()
        self._alarm, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        self._poll.register(self._alarm, select.POLLIN)
        has_inotify = hasattr(self._libc, "inotify_init1")
        self._events: int = self._libc.inotify_init1(os.O_CLOEXEC) if has_inotify else -1
        if self._events >= 0:
            self._poll.register(self._events, select.POLLIN)
        self._nap_s = self._watch()

    def _watch(self) -> float:
        watched = self._events >= 0 and self._libc.inotify_add_watch(self._events, self._path, self._changes) >= 0
        return _WATCHED_NAP_S if watched else _UNWATCHED_NAP_S

    def wait(self, timeout_s: float) -> bool:
        """Returns once the file may have changed since the last wait. False if `wake` ended it."""
        ready = [descriptor for descriptor, _ in self._poll.poll(1000 * max(0, min(timeout_s, self._nap_s)))]
        for descriptor in ready:
            os.read(descriptor, 2**16)
        if not ready:
            self._nap_s = self._watch()  # The file may be new.
        return self._alarm not in ready

    def wake(self) -> None:
        with suppress(OSError):  # Full, or closed.
            os.write(self._bell, b"!")

    def close(self) -> None:
        descriptors = (self._events, self._alarm, self._bell)
        self._events = self._alarm = self._bell = -1
        for descriptor in descriptors:
            if descriptor >= 0:
                os.close(descriptor)


Read = Callable[[Position | None], Generator[Cycle]]


class DirectoryFollower(Follower):
    """Reads on whenever the writer's mark moves, or the writer goes."""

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
        """Tells whether the marked segment has lost its end, which moves no mark."""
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
