"""Both ends of a directory's inbox. A sender touches the file after its commit, which wakes the writer."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Final

from ..errors import StoreFailure, StoreUnavailable
from ..live import Inbox, RequestProducer, requests_lost
from .database import Database
from .files import try_lock
from .watch import ATTRIBUTES, Watch

# Deleting holds up senders, so it is done now and then.
DELETE_EVERY_S: Final = 1.0
_DELETE_EVERY_REQUESTS: Final = 2000

# SQLite knows the length of a blob without loading it.
_SIZES: Final = """
    SELECT position, CASE typeof(body) WHEN 'blob' THEN length(body) ELSE length(CAST(body AS BLOB)) END
    FROM requests WHERE position > ? ORDER BY position LIMIT ?"""
_BODIES: Final = "SELECT position, CAST(body AS BLOB) FROM requests WHERE position BETWEEN ? AND ? ORDER BY position"


def _sign(path: Path) -> Path:
    """A writer locks this once it has started on the inbox.

    SQLite locks its other two files itself, and would lose those locks when this process closed one of them.
    """
    return path.with_name(f"{path.name}-wal")


def is_started(path: Path) -> bool:
    """Whether a writer is reading this inbox, and so has moved its positions past those that the log has answered."""
    with suppress(OSError), _sign(path).open("rb") as sign:
        return not try_lock(sign.fileno(), fcntl.LOCK_SH)
    return False


class DirectoryInbox(Inbox):
    def __init__(self, path: Path) -> None:
        self._database = Database(path)
        self.id = self._database.id
        self._watch = Watch(path, ATTRIBUTES)
        self._held = ExitStack()
        self._taken = self._answered = self._deleted = 0
        self._deleted_at = time.monotonic()

    def waiting(self) -> range:
        (deleted,) = self._database.row("SELECT deleted FROM inbox")
        return range(deleted + 1, self._database.last_position + 1)

    def start(self, position: int | None) -> None:
        database, after = self._database, position or 0
        (deleted,) = database.row("SELECT deleted FROM inbox")
        if deleted > after:
            raise requests_lost(str(database.path), after + 1, deleted, f"delete {database.path.name}*")
        if database.last_position < after:
            database.delete_through(after)
        self._taken, self._answered, self._deleted = after, deleted, deleted
        with suppress(OSError):  # Without the sign, senders only take longer.
            try_lock(self._held.enter_context(_sign(database.path).open("rb")).fileno(), fcntl.LOCK_EX)

    def take(self, max_requests: int, max_bytes: int, timeout_s: float) -> list[tuple[int, bytes]]:
        deadline = time.monotonic() + timeout_s
        while True:
            with suppress(StoreUnavailable):
                if batch := self._database.attempt(lambda each: self._select(each, max_requests, max_bytes), 0):
                    self._taken = batch[-1][0]
                    return batch
            if self._database.is_replaced():
                raise StoreFailure(f"The inbox {self._database.path} was deleted or replaced.")
            self._delete_if_due()
            if (left_s := deadline - time.monotonic()) <= 0 or not self._watch.wait(left_s):
                return []

    def _select(self, connection: sqlite3.Connection, max_requests: int, max_bytes: int) -> list[tuple[int, bytes]]:
        last, total = None, 0
        with closing(connection.execute(_SIZES, [self._taken, max_requests])) as sizes:
            for position, size in sizes:
                total += size
                if last and total > max_bytes:
                    break
                last = position
        return connection.execute(_BODIES, [self._taken + 1, last]).fetchall() if last else []

    def wake(self) -> None:
        self._watch.wake()

    def acknowledge(self, position: int) -> None:
        self._answered = max(self._answered, position)
        self._delete_if_due()

    def _delete_if_due(self) -> None:
        spent = self._answered - self._deleted
        if spent >= _DELETE_EVERY_REQUESTS or (spent and time.monotonic() - self._deleted_at >= DELETE_EVERY_S):
            self._delete()

    def _delete(self) -> None:
        with suppress(StoreFailure):  # The log says what is answered, so rows that stay do no harm.
            self._database.delete_through(self._answered, timeout_s=0)
            self._deleted, self._deleted_at = self._answered, time.monotonic()

    def lag(self, position: int | None) -> int:
        return max(0, self._database.last_position - (position or 0))

    def close(self) -> None:
        if self._answered > self._deleted:
            self._delete()
        self._held.close()
        self._watch.close()
        self._database.close()


class DirectoryRequestProducer(RequestProducer):
    def __init__(self, connect: Callable[[], Database]) -> None:
        self._connect = connect
        self._database = connect()
        self._lock = threading.Lock()

    def send(self, raws: Sequence[bytes]) -> None:
        def insert(connection: sqlite3.Connection) -> None:
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany("INSERT INTO requests (body) VALUES (?)", zip(raws))

        with self._lock:
            if self._database.is_replaced():
                self._database.close()
                self._database = self._connect()
            self._database.attempt(insert)
            with suppress(OSError):  # The writer also looks by itself.
                os.utime(self._database.path)

    def close(self) -> None:
        with self._lock:
            self._database.close()
