"""Opens a database whose views show one log, or several side by side.

Each of several logs has all the views in a schema of its own, and only their results are put together. So no view can
join or order the events of two logs, in which seqs and names repeat. A job that several logs hold is in the views
of one.
"""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import Any, Final

from ..common.errors import SchedlogError
from ..common.progress import Progress
from ..common.times import any_time
from ..common.wording import BEFORE_A_CHECKPOINT, counted
from ..journal import Checkpoint, Store
from ..journal.joined import first_head_of
from .cache import CachedLog, open_cache
from .database import VIEWS, Connection, connect, define_views, rows, sql_text
from .overlap import find_overlap, is_import, logged_schema

BILLING: Final = "billing"
_STORED_LEVELS: Final = "FROM read_parquet({schema}.usage_files(), hive_partitioning = false)"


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
    """A wall-clock log has an id. Any other is a copy if another log holds its last commit, which covers all before.

    So is one that begins at a commit which another holds. Two that open alike and have no seq in common may be parts
    of one log, and would both list what lived through the time between. Whole imports are let through, since a job
    that two of them hold counts once.
    """
    if len(logs) == 1:
        return
    ends = [seq for log in logs for seq in (log.start_seq, log.position.seq)]
    marks = [
        dict(rows(connection, "log_marks", files=[str(file) for file in log.event_files], seqs=[1, *ends]))
        for log in logs
    ]
    for (log, own), (other, theirs) in permutations(zip(logs, marks, strict=True), 2):
        held = any(own.get(seq) and own[seq] == theirs.get(seq) for seq in (1, log.start_seq, log.position.seq))
        if log.start_seq or other.start_seq:
            if held or (other.position.seq < log.start_seq and first_head_of(log.store) == first_head_of(other.store)):
                raise SchedlogError(
                    f"{log.location} and {other.location} are parts of one log, so the work that is in both would "
                    "count twice. Report on each alone, or on the whole log."
                )
        elif held and not (is_import(connection, log) and is_import(connection, other)):
            raise SchedlogError(
                f"{log.location} and {other.location} are copies of one log, so its events would count twice. "
                "Give only one of them."
            )


@dataclass(frozen=True)
class Projection:
    """Holds each log up to one commit, by its name.

    The views are built on a start's retained events too. Those are no events of the log, so users do not get them.
    """

    connection: Connection
    logs: dict[str, CachedLog]
    # SQL for the levels of each log for which the cache's are not the whole answer, by its schema.
    _levels: dict[str, str] = field(default_factory=dict[str, str])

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

    @property
    def starts(self) -> list[str]:
        """Returns a sentence for each log that begins at a checkpoint."""
        return [
            f"The log {name} begins at a checkpoint after #{log.start_seq}, at {any_time(log.start_ms)}. "
            f"{BEFORE_A_CHECKPOINT}"
            for name, log in self.logs.items()
            if log.start_seq and log.start_seq <= log.store.start_seq()  # A shortcut hides nothing of its window.
        ]

    def rows_in(self, log: str, name: str, /, **parameters: object) -> list[tuple[Any, ...]]:
        """Runs one of the .sql files over one log alone. The views must be named ones."""
        self.connection.execute(f"SET schema = '{self._schema(log)}'")
        found = rows(self.connection, name, **parameters)
        self.connection.execute("RESET schema")
        return found

    def define(self, views: Sequence[str], named: bool, billing: bool = False, for_users: bool = False) -> None:
        """If `named`, each view ends in the column `log_name`, and `logs` lists the logs. Several logs need that.

        With `billing`, the named views show Slurm's billing units as a resource. If `for_users`, the view `events`
        leaves out the retained events.
        """
        if not named:
            log = self.only
            schema = "log_1" if for_users and log.start_seq else "main"
            define_views(self.connection, views, log.event_files, log.usage_files, schema)
            for view in views if schema != "main" else ():
                table = _own_events(schema, log) if view == "events" else f"{schema}.{view}"
                self.connection.execute(f"CREATE OR REPLACE VIEW {view} AS FROM {table}")
            return
        listed = [
            {"name": name, "location": log.location, "seq": log.position.seq, "head": log.position.head}
            | {"start_ms": log.start_ms, "end_ms": log.end_ms, "first_seq": log.start_seq + 1}
            for name, log in self.logs.items()
        ]
        self.connection.execute("SET VARIABLE logs = ?", [listed])
        self.connection.execute(f"CREATE OR REPLACE VIEW logs AS\n{sql_text('views/logs')}")
        overlap = find_overlap(self.connection, self.logs if views else {})
        events: list[str] = []
        for number, (name, log) in enumerate(self.logs.items(), 1):
            schema, counted_events = self._schema(name), overlap.events.get(number)
            instead = self._other_views(schema, log, counted_events, billing and log.billed)
            needed = {*views, *(("events", "allocation_changes") if instead else ())}
            own = [view for view in VIEWS if view in needed]
            define_views(self.connection, own, log.event_files, log.usage_files, schema, instead)
            logged = logged_schema(number) if counted_events else schema
            events.append(_own_events(logged, log) if for_users and log.start_seq else f"{logged}.events")
        for view in views:
            query = _side_by_side(events if view == "events" else (f"{self._schema(n)}.{view}" for n in self.logs))
            if view == "node_capacity" and overlap.clusters:
                merged = sql_text("overlap/node_capacity")
                query = merged.replace("{clusters}", str(overlap.clusters)).replace("{each}", query)
            self.connection.execute(f"CREATE OR REPLACE VIEW {view} AS {query}")

    def _other_views(self, schema: str, log: CachedLog, counted_events: str | None, billed: bool) -> dict[str, str]:
        """Returns SQL for the views of one log that leaves jobs to another, or that has billing units."""
        instead: dict[str, str] = {}
        summed = sql_text("levels_of_changes")
        if log.start_seq:
            opened = sql_text("changes_from_start").replace("{seq}", str(log.start_seq))
            summed = summed.replace("{changes}", opened.replace("{time_ms}", str(log.start_ms)))
        if billed:
            units = sql_text("billing_changes").replace("FROM events", f"FROM {schema}.events")
            instead["allocation_changes"] = f"({sql_text('views/allocation_changes')}) UNION ALL ({units})"
            stored = _STORED_LEVELS.format(schema=schema)
            instead["queue_usage"] = f"{stored} UNION ALL ({summed.replace('{changes}', units)})"
        if counted_events:
            instead["events"] = counted_events
            instead["queue_usage"] = summed.replace("{changes}", f"FROM {schema}.allocation_changes")
        if instead:
            self._levels[schema] = instead["queue_usage"]
        return instead

    def stored_usage(self) -> str:
        """SQL for the named queue_usage, less its slow cast of every level."""
        schemas = map(self._schema, self.logs)
        return _side_by_side(f"({self._levels.get(each) or _STORED_LEVELS.format(schema=each)})" for each in schemas)

    def counted_events(self) -> str:
        """SQL for the events behind the named views. The view `events` itself has every log's as they were logged."""
        return _side_by_side(f"{self._schema(name)}.events" for name in self.logs)

    def _schema(self, log: str) -> str:
        return f"log_{list(self.logs).index(log) + 1}"


def _own_events(schema: str, log: CachedLog) -> str:
    return f"(FROM {schema}.events WHERE seq > {log.start_seq})"


def _side_by_side(tables: Iterable[str]) -> str:
    return " UNION ALL BY NAME ".join(
        f"SELECT *, getvariable('logs')[{number}].name AS log_name FROM {table}"
        for number, table in enumerate(tables, 1)
    )


@contextmanager
def open_projection(
    stores: Sequence[Store],
    views: Sequence[str] = VIEWS,
    progress: Progress | None = None,
    *,
    named: bool = True,
    billing: bool = False,
    for_users: bool = False,
    shortcut: Checkpoint | None = None,
) -> Generator[Projection]:
    """Catches up with each log first. A single log is loaded only from the checkpoint `shortcut`, if that is given."""
    names = short_names([store.location for store in stores])
    with ExitStack() as stack:
        logs = [stack.enter_context(open_cache(store, progress, shortcut)) for store in stores]
        connection = stack.enter_context(connect(logs[0].directory))
        refuse_copies(connection, logs)
        projection = Projection(connection, dict(zip(names, logs, strict=True)))
        projection.define(views, named, billing, for_users)
        yield projection
