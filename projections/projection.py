"""A database whose views show one log, or several side by side.

Each of several logs has all the views in a schema of its own, and only their results are put together. So no view can
join or order the events of two logs, in which seqs and names repeat.
"""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.progress import Progress
from ..common.wording import counted
from ..journal import Store
from .cache import CachedLog, open_cache
from .database import VIEWS, Connection, connect, define_views, rows, sql_text
from .distinct import refuse_copies, short_names


@dataclass(frozen=True)
class Projection:
    """Each log up to one commit, by its name."""

    connection: Connection
    logs: dict[str, CachedLog]

    @property
    def only(self) -> CachedLog:
        (log,) = self.logs.values()
        return log

    @property
    def start_ms(self) -> int:
        return min(log.start_ms for log in self.logs.values())

    @property
    def end_ms(self) -> int:
        return max(log.end_ms for log in self.logs.values())

    @property
    def files(self) -> list[Path]:
        return [file for log in self.logs.values() for file in (*log.event_files, *log.usage_files)]

    @property
    def losses(self) -> list[str]:
        """A sentence for each loss that an operator accepted. No figure can count what those events did."""
        return [
            f"The log {name} lost {counted(lost, 'synced event')}, and went on from #{seq} "
            "without them. What they recorded is missing here."
            for name, log in self.logs.items()
            for seq, lost in log.losses
        ]

    def rows_in(self, log: str, name: str, /, **parameters: object) -> list[tuple[Any, ...]]:
        """Runs one of the .sql files over one log alone. The views must be named ones."""
        self.connection.execute(f"SET schema = '{self._schema(log)}'")
        found = rows(self.connection, name, **parameters)
        self.connection.execute("RESET schema")
        return found

    def define(self, views: Sequence[str], named: bool) -> None:
        """If `named`, each view ends in the column `log_name`, and `logs` lists the logs. Several logs need that."""
        if not named:
            define_views(self.connection, views, self.only.event_files, self.only.usage_files)
            return
        listed = [
            {"name": name, "location": log.location, "seq": log.position.seq, "head": log.position.head}
            | {"start_ms": log.start_ms, "end_ms": log.end_ms}
            for name, log in self.logs.items()
        ]
        self.connection.execute("SET VARIABLE logs = ?", [listed])
        self.connection.execute(f"CREATE OR REPLACE VIEW logs AS\n{sql_text('views/logs')}")
        for name, log in self.logs.items():
            define_views(self.connection, views, log.event_files, log.usage_files, self._schema(name))
        for view in views:
            self.connection.execute(f"CREATE OR REPLACE VIEW {view} AS {self._side_by_side('{schema}.' + view)}")

    def stored_usage(self) -> str:
        """SQL for the named queue_usage, less its slow cast of every level."""
        return self._side_by_side("read_parquet({schema}.usage_files(), hive_partitioning = false)")

    def _side_by_side(self, table: str) -> str:
        return " UNION ALL BY NAME ".join(
            f"SELECT *, getvariable('logs')[{number}].name AS log_name FROM {table.format(schema=self._schema(name))}"
            for number, name in enumerate(self.logs, 1)
        )

    def _schema(self, log: str) -> str:
        return f"log_{list(self.logs).index(log) + 1}"


@contextmanager
def open_projection(
    stores: Sequence[Store], views: Sequence[str] = VIEWS, progress: Progress | None = None, *, named: bool = True
) -> Generator[Projection]:
    """Catches up with each log first."""
    names = short_names([store.location for store in stores])
    with ExitStack() as stack:
        logs = [stack.enter_context(open_cache(store, progress)) for store in stores]
        connection = stack.enter_context(connect(logs[0].directory))
        refuse_copies(connection, logs)
        projection = Projection(connection, dict(zip(names, logs, strict=True)))
        projection.define(views, named)
        yield projection
