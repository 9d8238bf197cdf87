"""Saves a live writer's snapshots in a child process, so that the writer does not pause however large its state is."""

import gc
import os
import signal
import warnings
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
        self._child_pid: int | None = None

    def save_if_due(self, state: State, position: Position | None, latest_ms: int) -> None:
        if self._saved_seq is None:
            self._saved_seq = self._snapshots.newest_seq()
        if position is None or not is_due(state, self._saved_seq) or self.reap():
            return
        self._saved_seq, snapshot = state.seq, Snapshot(state, position, latest_ms)
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About other threads' locks.
                self._child_pid = os.fork()
        except OSError:  # A pause is better than a restart that folds the whole log.
            self.save_now(snapshot)
        if self._child_pid == 0:
            self._save_in_child(snapshot)

    def save_now(self, snapshot: Snapshot) -> None:
        self.close()
        self._saved_seq = snapshot.state.seq
        self._snapshots.save_for_restart(snapshot)

    def reap(self) -> bool:
        """Takes a child that has finished out of the process table. Returns whether one is still saving."""
        try:
            if self._child_pid and os.waitpid(self._child_pid, os.WNOHANG)[0]:
                self._child_pid = None
        except ChildProcessError:  # A program that embeds the writer may collect every child.
            self._child_pid = None
        return self._child_pid is not None

    def close(self) -> None:
        """Ends any saving that is under way."""
        if self.reap() and self._child_pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._child_pid, signal.SIGKILL)
                os.waitpid(self._child_pid, 0)
            self._child_pid = None

    def _save_in_child(self, snapshot: Snapshot) -> NoReturn:
        """Saves from a copy of the writer's memory, with none of its other threads, files or connections."""
        try:
            gc.disable()
            os.nice(5)  # Where cores are short, the writer and its clients go first.
            # An open descriptor would let the log's lock and the metrics port outlive a crash of the writer.
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            with suppress(OSError):  # Short of memory, Linux then ends this process and not the writer.
                Path("/proc/self/oom_score_adj").write_text("1000")
            self._snapshots.save_for_restart(snapshot)
        finally:
            os._exit(0)
