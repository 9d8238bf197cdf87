"""Keeps a directory's waiting requests in SQLite. A sender touches the file afterwards, which wakes the writer."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Final, TypeVar

from ...schemas.events import CycleCommitted
from ..errors import StoreFailure, StoreUnavailable
from ..live import Inbox, RequestProducer, requests_lost
from .files import reporting, try_lock
from .follower import ATTRIBUTES, Watch

LOCK_TIMEOUT_S: Final = 30
_RETRY_S: Final = 0.0005  # SQLite's own waits grow to 100 ms, which would starve the unlucky.
_KEPT_WAL_BYTES: Final = 8 * 2**20

Result = TypeVar("Result")

# Deleting holds up senders, so it is done now and then.
DELETE_EVERY_S: Final = 1.0
_DELETE_EVERY_REQUESTS: Final = 2000

# SQLite knows the length of a blob without loading it.
_SIZES: Final = """
    SELECT position, CASE typeof(body) WHEN 'blob' THEN length(body) ELSE length(CAST(body AS BLOB)) END
    FROM requests WHERE position > ? ORDER BY position LIMIT ?"""
_BODIES: Final = "SELECT position, CAST(body AS BLOB) FROM requests WHERE position BETWEEN ? AND ? ORDER BY position"


class Database:
    """A connection to the inbox's SQLite file, which it makes if it is missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _reporting(path):
            self._connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            self.id = self.attempt(_prepare)
            with reporting("use", path):
                self._inode = path.stat().st_ino
        except BaseException:
            self.close()
            raise

    def attempt(self, work: Callable[[sqlite3.Connection], Result], timeout_s: float = LOCK_TIMEOUT_S) -> Result:
        """Tries again while another process holds the lock."""
        deadline = time.monotonic() + timeout_s
        while True:
            try:
                with _reporting(self.path), self._connection:
                    return work(self._connection)
            except StoreUnavailable:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RETRY_S)

    def _number(self, query: str) -> int:
        return self.attempt(lambda connection: connection.execute(query).fetchone()[0])

    @property
    def last_position(self) -> int:
        return self._number("SELECT seq FROM sqlite_sequence")

    @property
    def deleted(self) -> int:
        return self._number("SELECT deleted FROM inbox")

    def delete_through(self, position: int, timeout_s: float = LOCK_TIMEOUT_S) -> None:
        """Later requests get later positions, even if this inbox is an old copy that never saw `position`."""

        def delete(connection: sqlite3.Connection) -> None:
            connection.execute("BEGIN IMMEDIATE")
            connection.execute("DELETE FROM requests WHERE position <= ?", [position])
            connection.execute("UPDATE inbox SET deleted = max(deleted, ?)", [position])
            connection.execute("UPDATE sqlite_sequence SET seq = max(seq, ?)", [position])

        self.attempt(delete, timeout_s)

    def erase_deleted(self) -> None:
        """Leaves no byte of a deleted row in the files. A plain delete leaves them in free space and in the WAL."""

        def empty_wal(connection: sqlite3.Connection) -> None:
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise _locked(self.path)

        self.attempt(lambda connection: connection.execute("PRAGMA secure_delete = ON").fetchall())
        self.attempt(lambda connection: connection.execute("VACUUM"))
        self.attempt(empty_wal)

    def is_replaced(self) -> bool:
        try:
            return os.stat(self.path).st_ino != self._inode
        except OSError:
            return True

    def close(self) -> None:
        self._connection.close()


def _prepare(connection: sqlite3.Connection) -> str:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")
    connection.execute(f"PRAGMA journal_size_limit = {_KEPT_WAL_BYTES}")
    if not _has_tables(connection):
        # Before the switch to a write-ahead log, so that a copy of the main file alone has the id.
        schema = Path(__file__).with_name("inbox.sql").read_text()
        connection.executescript(f"PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE;\n{schema}\nCOMMIT;")
    connection.execute("PRAGMA journal_mode = WAL")
    return connection.execute("SELECT id FROM inbox").fetchone()[0]


def _has_tables(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT name FROM sqlite_master").fetchall())


def count_waiting(path: Path, inbox_id: str | None, position: int | None) -> int:
    """Counts the requests after that position. Readers call it, so it makes no file."""
    if not path.exists():
        return 0
    # With no write-ahead log nobody has the inbox open, and a plain reader would leave one behind.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    with _reporting(path), closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as connection:
        if not _has_tables(connection):
            return 0
        found_id, deleted, last = connection.execute("SELECT id, deleted, seq FROM inbox, sqlite_sequence").fetchone()
    return max(0, last - max(deleted, (position or 0) if found_id == inbox_id else 0))


def _locked(path: Path) -> StoreUnavailable:
    return StoreUnavailable(f"Cannot use the inbox {path}: another process keeps it locked.")


@contextmanager
def _reporting(path: Path) -> Generator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise _locked(path) from error
        damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        remedy = f" To go on without the requests that wait there, delete {path.name}*." if damaged else ""
        raise StoreFailure(f"Cannot use the inbox {path}: {error}.{remedy}") from error


def _sign(path: Path) -> Path:
    """Returns the file that a writer locks once it has started on the inbox.

    SQLite locks its other two files itself, and would lose those locks when this process closed one of them.
    """
    return path.with_name(f"{path.name}-wal")


def is_started(path: Path) -> bool:
    """Tells whether a writer reads this inbox, and so has moved its positions past those answered in the log."""
    with suppress(OSError), _sign(path).open("rb") as sign:
        return not try_lock(sign.fileno(), fcntl.LOCK_SH)
    return False


class DirectoryInbox(Inbox):
    """Reads the requests in order, and now and then deletes those that the log has answered."""

    def __init__(self, path: Path) -> None:
        self._database = Database(path)
        self.id = self._database.id
        self._watch = Watch(path, ATTRIBUTES)
        self._held = ExitStack()
        self._taken = self._answered = self._deleted = 0
        self._deleted_at = time.monotonic()

    def waiting(self) -> range:
        return range(self._database.deleted + 1, self._database.last_position + 1)

    def start(self, position: int | None) -> None:
        database, after = self._database, position or 0
        if (deleted := database.deleted) > after:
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
    def __init__(self, path: Path, last_answer: Callable[[], CycleCommitted | None]) -> None:
        self._path, self._last_answer = path, last_answer
        self._database = self._connect()
        self._lock = threading.Lock()

    def _connect(self) -> Database:
        """Opens the inbox, and moves an old copy of it past the positions that the log counts as answered."""
        commit, database = self._last_answer(), Database(self._path)
        if commit and commit.inbox_id == database.id and database.last_position < (commit.inbox_position or 0):
            database.delete_through(commit.inbox_position or 0)
        return database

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
