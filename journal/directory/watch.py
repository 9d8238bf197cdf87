"""Sleep until a file changes: with inotify where there is one, else in short naps."""

import ctypes
import os
import select
from contextlib import suppress
from pathlib import Path
from typing import Final

CONTENT: Final = 0x2  # IN_MODIFY
ATTRIBUTES: Final = 0x4  # IN_ATTRIB

_WATCHED_NAP_S: Final = 0.1  # For changes that raise no event.
_UNWATCHED_NAP_S: Final = 0.005


class Watch:
    def __init__(self, path: Path, changes: int) -> None:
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
