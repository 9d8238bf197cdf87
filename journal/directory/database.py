"""The SQLite file that holds a directory's waiting requests."""

import os
import sqlite3
import time
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Final, TypeVar

from ..errors import StoreFailure, StoreUnavailable
from .files import reporting

LOCK_TIMEOUT_S: Final = 30
_RETRY_S: Final = 0.0005  # SQLite's own waits grow to 100 ms, which would starve the unlucky.
_KEPT_WAL_BYTES: Final = 8 * 2**20

Result = TypeVar("Result")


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

    def row(self, query: str) -> Any:
        return self.attempt(lambda connection: connection.execute(query).fetchone())

    @property
    def last_position(self) -> int:
        return self.row("SELECT seq FROM sqlite_sequence")[0]

    @property
    def deleted(self) -> int:
        return self.row("SELECT deleted FROM inbox")[0]

    def delete_through(self, position: int, timeout_s: float = LOCK_TIMEOUT_S) -> None:
        """Later requests get later positions, even if this inbox is an old copy that never saw `position`."""

        def delete(connection: sqlite3.Connection) -> None:
            connection.execute("BEGIN IMMEDIATE")
            connection.execute("DELETE FROM requests WHERE position <= ?", [position])
            connection.execute("UPDATE inbox SET deleted = max(deleted, ?)", [position])
            connection.execute("UPDATE sqlite_sequence SET seq = max(seq, ?)", [position])

        self.attempt(delete, timeout_s)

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
    """For readers, so it makes no file."""
    if not path.exists():
        return 0
    # With no write-ahead log nobody has the inbox open, and a plain reader would leave one behind.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    with _reporting(path), closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as connection:
        if not _has_tables(connection):
            return 0
        found_id, deleted, last = connection.execute("SELECT id, deleted, seq FROM inbox, sqlite_sequence").fetchone()
    return max(0, last - max(deleted, (position or 0) if found_id == inbox_id else 0))


@contextmanager
def _reporting(path: Path) -> Generator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise StoreUnavailable(f"Cannot use the inbox {path}: another process keeps it locked.") from error
        damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        remedy = f" To go on without the requests that wait there, delete {path.name}*." if damaged else ""
        raise StoreFailure(f"Cannot use the inbox {path}: {error}.{remedy}") from error
