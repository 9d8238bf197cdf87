"""Elects a directory's writer by a lock on the directory itself."""

import fcntl
import os
import time
from pathlib import Path
from typing import Final

from ..live import LeaderElection
from .files import WRITER_LOCK, make_log_directory, other_writer, reporting, try_lock

_RETRY_S: Final = 0.05


class DirectoryElection(LeaderElection):
    """The leader holds that lock from before it opens its Journal until after it has closed it."""

    def __init__(self, path: Path, standby: bool) -> None:
        self._path, self._standby, self._elected = path, standby, False
        with reporting("write to", path):
            make_log_directory(path)
            self._directory: int | None = os.open(path, os.O_RDONLY)

    def elected(self, timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while not self._elected and not self._take_lock():
            if not self._standby:
                raise other_writer(self._path)
            if (left_s := deadline - time.monotonic()) <= 0:
                return False
            time.sleep(min(left_s, _RETRY_S))
        self._elected = True
        return True

    def _take_lock(self) -> bool:
        with reporting("write to", self._path):
            if self._directory is None or not try_lock(self._directory, fcntl.LOCK_EX):
                return False
            with (self._path / WRITER_LOCK).open("ab") as lock:  # A Journal may be open without an election.
                return try_lock(lock.fileno(), fcntl.LOCK_EX)

    def leadership_lost(self) -> bool:
        return False  # Nothing takes a lock from a living process.

    def close(self) -> None:
        descriptor, self._directory = self._directory, None
        if descriptor is not None:
            os.close(descriptor)
