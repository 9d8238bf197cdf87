"""Containers that move to temporary files as they grow, so that an import's memory does not follow its input.

An import needs later records to fill in earlier ones, however far apart they are, so a window would not do. Each
container has a private SQLite database, which gets a file only when it outgrows its page cache. That file has no name,
so nothing is left behind if the process is killed.
"""

import sqlite3
import weakref
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import Any, Final, Generic, TypeVar, overload

import msgspec

from ....common.errors import SchedlogError
from .records import EventRecord

K = TypeVar("K")
V = TypeVar("V")

RECORDS_PER_BLOCK = 64
IN_MEMORY = 16_384  # About how many entries a container holds before it writes them out.

_encode: Final = msgspec.json.Encoder().encode
_decode_block: Final = msgspec.json.Decoder(list[EventRecord]).decode


class _Table:
    """The one table, `t`, of a temporary database."""

    def __init__(self, definition: str) -> None:
        self._definition = definition

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, connection.close)
        connection.executescript(f"PRAGMA journal_mode = OFF; CREATE TABLE t {self._definition}; BEGIN")
        return connection

    def row(self, statement: str, *values: object) -> Any:
        try:
            return self._connection.execute(statement, values).fetchone()
        except sqlite3.OperationalError as error:
            raise _no_room(error) from None

    def rows(self, statement: str) -> Iterator[Any]:
        try:
            yield from self._connection.execute(statement)
        except sqlite3.OperationalError as error:
            raise _no_room(error) from None

    def put(self, rows: Iterable[tuple[Any, ...]], columns: int = 2) -> None:
        try:
            self._connection.executemany(f"INSERT OR REPLACE INTO t VALUES ({','.join('?' * columns)})", rows)
        except sqlite3.OperationalError as error:
            raise _no_room(error) from None


def _no_room(error: sqlite3.OperationalError) -> SchedlogError:
    return SchedlogError(f"The import cannot use its temporary files: {error}. Set TMPDIR to a folder with more room.")


def _read_block(table: _Table, number: int) -> list[EventRecord]:
    return _decode_block(table.row("SELECT records FROM t WHERE block = ?", number)[0])


class RecordFile:
    """Records that can be appended to, and read by position."""

    def __init__(self, records: Iterable[EventRecord] = ()) -> None:
        self._table = _Table("(block INTEGER PRIMARY KEY, records)")
        self._written_block = lru_cache(IN_MEMORY // RECORDS_PER_BLOCK)(partial(_read_block, self._table))
        self._written = 0
        self._open: list[EventRecord] = []
        for record in records:
            self.append(record)

    def __len__(self) -> int:
        return self._written * RECORDS_PER_BLOCK + len(self._open)

    def append(self, record: EventRecord) -> None:
        self._open.append(record)
        if len(self._open) == RECORDS_PER_BLOCK:
            self._table.put([(self._written, _encode(self._open))])
            self._written, self._open = self._written + 1, []

    def block(self, number: int) -> list[EventRecord]:
        return self._open if number == self._written else self._written_block(number)

    def since(self, start: int = 0) -> "Records":
        """Returns the records from that position up to the present end."""
        return Records(self, start, len(self))


class Records(Sequence[EventRecord]):
    """Consecutive records of a file. A slice is another view, and copies nothing."""

    def __init__(self, file: RecordFile, start: int, stop: int) -> None:
        self._file, self._positions = file, range(start, stop)

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> EventRecord: ...
    @overload
    def __getitem__(self, index: slice) -> "Records": ...
    def __getitem__(self, index: int | slice) -> "EventRecord | Records":
        found = self._positions[index]
        if isinstance(found, range):
            assert found.step == 1
            return Records(self._file, found.start, found.stop)
        return self._file.block(found // RECORDS_PER_BLOCK)[found % RECORDS_PER_BLOCK]

    def __iter__(self) -> Iterator[EventRecord]:
        start, stop = self._positions.start, self._positions.stop
        return chain.from_iterable(
            self._file.block(first // RECORDS_PER_BLOCK)[max(0, start - first) : stop - first]
            for first in range(start - start % RECORDS_PER_BLOCK, stop, RECORDS_PER_BLOCK)
        )


class RecordSet:
    """A set of records. It is ordered by time, so records that come in order touch few pages."""

    def __init__(self) -> None:
        self._table = _Table("(nanos, record, PRIMARY KEY (nanos, record)) WITHOUT ROWID")
        self._latest = -1

    def update(self, records: Iterable[EventRecord]) -> None:
        self._table.put((record.nanos, _encode(record)) for record in records)
        self._latest = self._table.row("SELECT coalesce(max(nanos), -1) FROM t")[0]

    def __contains__(self, record: EventRecord) -> bool:
        return record.nanos <= self._latest and bool(
            self._table.row("SELECT 1 FROM t WHERE nanos = ? AND record = ?", record.nanos, _encode(record))
        )


class DiskDict(Generic[K, V]):
    """A dictionary whose keys and values can be written as JSON. The latest entries are in memory."""

    def __init__(self) -> None:
        self._table = _Table("(key PRIMARY KEY, value) WITHOUT ROWID")
        self._latest: dict[K, V] = {}
        self._has_written = False

    def __setitem__(self, key: K, value: V) -> None:
        if len(self._latest) >= IN_MEMORY:
            self._table.put(sorted(zip(map(_encode, self._latest), map(_encode, self._latest.values()), strict=True)))
            self._latest, self._has_written = {}, True
        self._latest[key] = value

    def get(self, key: K, default: V | None = None) -> V | None:
        if key in self._latest or not self._has_written:
            return self._latest.get(key, default)
        row = self._table.row("SELECT value FROM t WHERE key = ?", _encode(key))
        return msgspec.json.decode(row[0]) if row else default


def _read_page(table: _Table, name: str, page: int, forwards: bool) -> tuple[int, Sequence[int]] | None:
    """Returns the number and the positions of the name's nearest page, from this one on or back."""
    nearest = "page >= ? ORDER BY page" if forwards else "page <= ? ORDER BY page DESC"
    row = table.row(f"SELECT page, positions FROM t WHERE name = ? AND {nearest} LIMIT 1", name, page)
    return row and (row[0], array("q", row[1]))


class Positions:
    """For each name, the positions of the records about it. All are added, in order, before any is read.

    A page has a name's positions within one stretch of records, so a node's long history is never in memory whole.
    """

    def __init__(self) -> None:
        self._table = _Table("(name, page, positions)")
        self._open = defaultdict[str, list[int]](list)
        self._open_page = 0
        self._has_written = False

    def add(self, name: str, position: int) -> None:
        if (page := position // IN_MEMORY) != self._open_page:
            rows = ((each, self._open_page, array("q", held).tobytes()) for each, held in self._open.items())
            self._table.put(rows, columns=3)
            self._open.clear()
            self._open_page, self._has_written = page, True
        self._open[name].append(position)

    @cached_property
    def _written_page(self) -> Callable[[str, int, bool], tuple[int, Sequence[int]] | None]:
        self._table.row("CREATE INDEX by_name ON t (name, page)")  # One sort is cheaper than keeping it all along.
        return lru_cache(IN_MEMORY // 16)(partial(_read_page, self._table))

    def after(self, name: str, position: int = -1) -> Iterator[int]:
        page = (position + 1) // IN_MEMORY
        while self._has_written and page < self._open_page and (found := self._written_page(name, page, True)):
            yield from _above(found[1], position)
            page = found[0] + 1
        yield from _above(self._open.get(name, ()), position)

    def before(self, name: str, position: int) -> Iterator[int]:
        """Yields the nearest first."""
        yield from _below(self._open.get(name, ()), position)
        page = position // IN_MEMORY
        while self._has_written and (found := self._written_page(name, page, False)):
            yield from _below(found[1], position)
            page = found[0] - 1

    def __contains__(self, name: str) -> bool:
        return next(self.after(name), None) is not None

    def __iter__(self) -> Iterator[str]:
        """Yields the names in the order in which they first appear."""
        if not self._has_written:
            return iter(self._open)
        written = (name for (name,) in self._table.rows("SELECT name FROM t GROUP BY name ORDER BY min(rowid)"))
        read = self._written_page
        return chain(written, (name for name in self._open if not read(name, 0, True)))


def _above(positions: Sequence[int], position: int) -> Iterator[int]:
    return map(positions.__getitem__, range(bisect_right(positions, position), len(positions)))


def _below(positions: Sequence[int], position: int) -> Iterator[int]:
    return map(positions.__getitem__, reversed(range(bisect_left(positions, position))))
