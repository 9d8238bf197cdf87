"""A projection that stays open, with the slow views kept as tables that any moment can be read from."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Final

from ...common.errors import SchedlogError
from ...common.moments import AtSeq, When, holds_until, resolve_moment
from ...common.progress import Progress
from ...common.times import iso_time
from ...journal import Store, opening_of
from ..database import rows, sql_text
from ..names import all_queues, find_queue
from ..projection import open_projection

PAGE_ROWS: Final = 100


@dataclass(frozen=True)
class Moment:
    """Just after event `seq`. The time may be later than that event's, up to the next one."""

    seq: int
    time_ms: int


class Session:
    """It shows the log as it was when the session began."""

    def __init__(self, store: Store, progress: Progress | None) -> None:
        self._open = ExitStack()
        self.projection = self._open.enter_context(open_projection([store], progress=progress))
        self.position = self.projection.only.position
        self._clock: str | None = getattr(opening_of(store), "clock", None)
        self._tables: set[str] = set()
        self.moment = lru_cache(maxsize=8)(self._moment)  # Each part of a view asks for the same one.

    def close(self) -> None:
        self._open.close()

    def _moment(self, when: When | None) -> Moment:
        """By default the last one. A later time is the log's end, but a log on the wall clock holds until now."""
        start_ms, end_ms, last_seq = self.projection.start_ms, self.projection.end_ms, self.position.seq
        wanted = AtSeq(last_seq) if when is None else resolve_moment(when, lambda: start_ms, lambda: end_ms)
        if isinstance(wanted, AtSeq):
            if not 1 <= wanted.seq <= last_seq:
                raise SchedlogError(f"The log has no event #{wanted.seq}; it runs from #1 to #{last_seq}.")
            return Moment(wanted.seq, rows(self.projection.connection, "time_of_seq", seq=wanted.seq)[0][0])
        if wanted.time_ms < start_ms:
            raise SchedlogError(f"{when} is before the log, which begins at {iso_time(start_ms)}.")
        time_ms = min(wanted.time_ms, holds_until(end_ms, self._clock, self.position.commit.clock_offset_ms))
        return Moment(self.rows("seq_at", time_ms=time_ms)[0][0], time_ms)

    @cached_property
    def queues(self) -> list[str]:
        return all_queues(self.projection.connection)

    def queue(self, name: str | None) -> str | None:
        return find_queue(self.queues, name) if name else None

    def rows(self, query: str, tables: Sequence[str] = (), **parameters: object) -> list[tuple[Any, ...]]:
        """`tables` are those that the query reads, each after any that it is made from."""
        connection = self.projection.connection
        for table in tables:
            if table not in self._tables:
                connection.execute(f"CREATE TEMP TABLE {table} AS\n{sql_text(f'browsing/tables/{table}')}")
                self._tables.add(table)
        return rows(connection, f"browsing/{query}", **parameters)

    def page(self, query: str, tables: Sequence[str], offset: int, **parameters: object) -> dict[str, Any]:
        """Of a query whose first column counts all its rows. Past the end, it is the first page."""
        found = self.rows(query, tables, limit=PAGE_ROWS, offset=offset, **parameters)
        if offset and not found:
            return self.page(query, tables, 0, **parameters)
        columns = [column[0] for column in self.projection.connection.description][1:]
        listed = [dict(zip(columns, row[1:], strict=True)) for row in found]
        return {"rows": listed, "offset": offset, "total": found[0][0] if found else 0, "size": PAGE_ROWS}
