"""Holds a projection that stays open, with the slow views kept as tables that any moment can be read from."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Final

from ...common.moments import AtSeq, Span, When, holds_until, locate_moment, resolve_moment
from ...common.names import find_queue
from ...common.progress import Progress
from ...journal import Checkpoint, Store, opening_of
from ...journal.vouching import before_start, latest_vouched
from ..audit.catalog import queries
from ..audit.opening import define_slots
from ..database import rows, sql_text
from ..names import all_queues
from ..projection import open_projection

PAGE_ROWS: Final = 100
_MACROS: Final = ("demands_of_asks", "foreign_work_of_nodes", "standing_of_nodes")
_AUDIT_FACTS: Final = ("app_phases", "queue_lineage", "queue_settings")  # Tables that the audit defines.


@dataclass(frozen=True)
class LogPoint:
    """Marks the point just after event `seq`. The time may be later than that event's, up to the next one."""

    seq: int
    time_ms: int


class Session:
    """Answers the page's queries about the log as it was when the session began."""

    def __init__(self, store: Store, progress: Progress | None, shortcut: Checkpoint | None = None) -> None:
        self._open = ExitStack()
        self.projection = self._open.enter_context(open_projection([store], progress=progress, shortcut=shortcut))
        for macro in _MACROS:
            self.projection.connection.execute(sql_text(f"macros/{macro}"))
        self.position = self.projection.only.position
        self._clock: str | None = getattr(opening_of(store), "clock", None)
        self._tables: set[str] = set()
        self.moment = lru_cache(maxsize=8)(self._moment)  # Each part of a view asks for the same one.

    def close(self) -> None:
        self._open.close()

    def _moment(self, when: When | None) -> LogPoint:
        """Finds the event that a WHEN stands for, by default the last one."""
        log = self.projection.only
        if log.start_seq and when is not None:
            asked = resolve_moment(when, lambda: log.start_ms, lambda: log.end_ms)
            if asked.seq < log.start_seq if isinstance(asked, AtSeq) else asked.time_ms < log.start_ms:
                raise before_start(log.store, f"The moment {when}")
        span = Span(self.position.seq, log.start_ms, log.end_ms, log.start_seq + 1)
        until_ms = holds_until(span.last_ms, self._clock, self.position.commit.clock_offset_ms)
        moment = locate_moment(span.last_seq if when is None else when, span, until_ms)
        if isinstance(moment, AtSeq):
            return LogPoint(moment.seq, self.rows("time_at", seq=moment.seq)[0][0])
        return LogPoint(self.rows("seq_at", time_ms=moment.time_ms)[0][0], moment.time_ms)

    def for_live_work(self, at: LogPoint) -> "Session":
        """Returns a session that knows all that is live at the moment, and begins at the last checkpoint if it can.

        Following a log makes the tables again and again, so their cost must not grow with its history.
        """
        start = self._last_checkpoint
        return self._recent if start and start.header.seq < at.seq else self

    @cached_property
    def _last_checkpoint(self) -> Checkpoint | None:
        log = self.projection.only
        return latest_vouched(log.store, after_seq=log.start_seq)

    @cached_property
    def _recent(self) -> "Session":
        return self._open.enter_context(closing(Session(self.projection.only.store, None, self._last_checkpoint)))

    @cached_property
    def queues(self) -> list[str]:
        return all_queues(self.projection.connection)

    def queue(self, name: str | None) -> str | None:
        return find_queue(name, self.queues) if name else None

    def rows(self, query: str, tables: Sequence[str] = (), **parameters: object) -> list[tuple[Any, ...]]:
        """`tables` are those that the query reads, each after any that it is made from."""
        for table in tables:
            self.keep(table)
        return rows(self.projection.connection, f"browsing/{query}", **parameters)

    def keep(self, table: str, query: str | None = None, **parameters: object) -> None:
        """Makes a table once, by default from the file of its name."""
        if table not in self._tables:
            query = query or self._query_of(table)
            self.projection.connection.execute(f"CREATE TEMP TABLE {table} AS\n{query}", parameters)
            self._tables.add(table)

    def _query_of(self, table: str) -> str:
        if table == "app_phases":
            define_slots(self.projection.connection, self.projection.only)
        return queries("facts")[table].sql if table in _AUDIT_FACTS else sql_text(f"browsing/tables/{table}")

    def records(self, query: str, tables: Sequence[str] = (), **parameters: object) -> list[dict[str, Any]]:
        """Returns the rows with the names of their columns."""
        found = self.rows(query, tables, **parameters)
        columns = [column[0] for column in self.projection.connection.description]
        return [dict(zip(columns, row, strict=True)) for row in found]

    def page(self, query: str, tables: Sequence[str], offset: int, **parameters: object) -> dict[str, Any]:
        """Returns one page of a query whose first column counts all its rows. Past the end, it returns the first."""
        found = self.rows(query, tables, limit=PAGE_ROWS, offset=offset, **parameters)
        if offset and not found:
            return self.page(query, tables, 0, **parameters)
        columns = [column[0] for column in self.projection.connection.description][1:]
        listed = [dict(zip(columns, row[1:], strict=True)) for row in found]
        return {"rows": listed, "offset": offset, "total": found[0][0] if found else 0, "size": PAGE_ROWS}
