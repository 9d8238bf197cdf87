"""Lets several threads read one log."""

import threading
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from ...common.progress import Progress
from ...journal import Store


class TaskLock:
    """Lets one caller at a time do a task, and records its progress. Each task has its own lock and store."""

    def __init__(self, store: Store, doing: str) -> None:
        self.store, self._doing, self._lock = store, doing, threading.Lock()
        self.status: dict[str, Any] | None = None

    @contextmanager
    def turn(self) -> Generator[tuple[Store, Progress]]:
        def report(done: int, total: int | None) -> None:
            self.status = {"doing": self._doing, "share": min(done / total, 1) if total else None}

        with self._lock:
            try:
                yield self.store, report
            finally:
                self.status = None
