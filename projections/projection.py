"""Opens a database whose views show one log, or several side by side.

Each of several logs has all the views in a schema of its own, and only their results are put together. So no view can
join or order the events of two logs, in which seqs and names repeat.
"""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

from ..common.errors import SchedlogError
from ..common.progress import Progress
from ..common.wording import counted
from ..journal import Store
from .cache import CachedLog, open_cache
from .database import VIEWS, Connection, connect, define_views, rows, sql_text


def short_names(locations: Sequence[str]) -> list[str]:
    """Names each log by the last part of each path, or as many parts as no other ends in: `east/log` and `west/log`."""
    if not locations:
        raise SchedlogError("Give at least one log.")
    if repeated := [location for location, count in Counter(locations).items() if count > 1]:
        raise SchedlogError(f"The log {repeated[0]} is given twice, so its events would count twice.")
    paths = [location.split("/") for location in locations]
    endings = [["/".join(parts[start:]) for start in reversed(range(len(parts)))] for parts in paths]
    uses = Counter(ending for own in endings for ending in own)
    return [next((ending for ending in own if uses[ending] == 1), own[-1]) for own in endings]


def refuse_copies(connection: Connection, logs: Sequence[CachedLog]) -> None:
    """A wall-clock log has an id. Any other is a copy if another log holds its last commit, which covers all before."""
    if len(logs) == 1:
        return
    ends = [log.position.seq for log in logs]
    marks = [
        dict(rows(connection, "log_marks", files=[str(file) for file in log.event_files], seqs=[1, *ends]))
        for log in logs
    ]
    for (log, own), (other, theirs) in permutations(zip(logs, marks, strict=True), 2):
        if any(own[seq] is not None and own[seq] == theirs.get(seq) for seq in (1, log.position.seq)):
            raise SchedlogError(
                f"{log.location} and {other.location} are copies of one log, so its events would count twice. "
                "Give only one of them."
            )


@dataclass(frozen=True)
class Projection:
    """Holds each log up to one commit, by its name."""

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
        """Returns a sentence for each loss that an operator accepted. No figure can count what those events did."""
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
