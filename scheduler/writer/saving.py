"""Saves a live writer's snapshots in a child process, so that the writer does not pause however large its state is."""

import gc
import os
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ...journal import Position, Store
from ..core import State
from ..history.snapshots import Snapshot, SnapshotStore, is_due


class SnapshotSaver:
    """Decides when a writer saves its state, and runs at most one child for it at a time."""

    def __init__(self, store: Store) -> None:
        self._snapshots = SnapshotStore(store)
        self._saved_seq: int | None = None
        self._child: _Child | None = None

    def save_if_due(self, state: State, position: Position | None, latest_ms: int) -> None:
        if self._saved_seq is None:
            self._saved_seq = self._snapshots.newest_seq()
        if position is None or not is_due(state, self._saved_seq) or self.reap():
            return
        self._saved_seq, snapshot = state.seq, Snapshot(state, position, latest_ms)
        try:
            self._child = _Child(lambda: self._snapshots.save_for_restart(snapshot))
        except OSError:  # A pause is better than a restart that folds the whole log.
            self.save_now(snapshot)

    def save_now(self, snapshot: Snapshot) -> None:
        self.close()
        self._saved_seq = snapshot.state.seq
        self._snapshots.save_for_restart(snapshot)

    def reap(self) -> bool:
        """Takes a child that has finished out of the process table. Returns whether one is still saving."""
        return self._child is not None and self._child.running()

    def close(self) -> None:
        """Ends any saving that is under way."""
        if self._child:
            self._child.kill()


class _Child:
    """Runs work on a copy of this process's memory, with none of its other threads, files or connections."""

    def __init__(self, work: Callable[[], object]) -> None:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About other threads' locks.
            self._pid: int | None = os.fork()
        if self._pid == 0:
            _run(work)

    def running(self) -> bool:
        try:
            if self._pid and os.waitpid(self._pid, os.WNOHANG)[0]:
                self._pid = None
        except ChildProcessError:  # A program that embeds the writer may collect every child.
            self._pid = None
        return self._pid is not None

    def kill(self) -> None:
        if self.running() and self._pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
            self._pid = None


def _run(work: Callable[[], object]) -> NoReturn:
    try:
        gc.disable()
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Or the log's lock and the metrics port would outlive a crash.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):  # Short of memory, Linux then ends this process and not the writer.
            Path("/proc/self/oom_score_adj").write_text("1000")
        work()
    finally:
        os._exit(0)
