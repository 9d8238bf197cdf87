"""Opens an in-memory DuckDB whose views read the cache's files. It holds no lock, and has nothing to write to."""

import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final, TypeAlias

import duckdb

Connection: TypeAlias = duckdb.DuckDBPyConnection

# Each after those that it reads.
VIEWS: Final = (
    *("events", "allocation_changes", "allocations", "replacements", "placeholders", "queue_usage"),
    *("applications", "asks", "nodes", "node_capacity", "preemptions", "quotas", "plans"),
)
# What a view shares with the audit. As macros they are not listed among the views.
_MACROS: Final = {
    "asks": ("demands_of_asks",),
    "nodes": ("standing_of_nodes",),
    "node_capacity": ("standing_of_nodes", "foreign_work_of_nodes", "room_of_nodes"),
}

_SQL: Final = Path(__file__).with_name("sql")
_SETTINGS: Final[dict[str, Any]] = {
    "memory_limit": "1200MB",  # Past it, joins and sorts spill to disk.
    # DuckDB runs an ASOF join as a nested loop if it expects few rows, which is quadratic where it guesses wrong.
    "asof_loop_join_threshold": 0,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # Or a query could name a Python variable as a table.
}


def sql_text(name: str) -> str:
    return (_SQL / f"{name}.sql").read_text(encoding="utf-8")


def source_of(view: str) -> str:
    """Returns all the SQL behind a view, but for the other views that it reads.

    Comments go, since they name views as words.
    """
    files = [f"views/{view}", *(f"macros/{macro}" for macro in _MACROS.get(view, ()))]
    return re.sub("--.*", "", "".join(map(sql_text, files)))


def rows(connection: Connection, name: str, /, **parameters: object) -> list[tuple[Any, ...]]:
    """Runs one of the .sql files."""
    return connection.execute(sql_text(name), parameters).fetchall()


def _spill_directory(parent: Path) -> TemporaryDirectory[str]:
    """The system's temporary directory may itself be memory, so it serves only if the cache's disk is full."""
    try:
        return TemporaryDirectory(prefix="spill-", dir=parent, ignore_cleanup_errors=True)
    except OSError:
        return TemporaryDirectory(prefix="schedlog-spill-", ignore_cleanup_errors=True)


@contextmanager
def connect(spill_under: Path) -> Generator[Connection]:
    with (
        _spill_directory(spill_under) as spill,
        duckdb.connect(config={**_SETTINGS, "temp_directory": spill}) as connection,
    ):
        connection.execute("SET TimeZone = 'UTC'; SET parquet_metadata_cache = true; SET enable_progress_bar = false")
        try:
            yield connection
        except RuntimeError as error:
            if str(error) != "Query interrupted":  # How DuckDB passes on a Ctrl-C, not always with its cause.
                raise
            connection.interrupt()  # Or closing would wait for the query's other threads.
            raise KeyboardInterrupt from None


def define_views(
    connection: Connection,
    views: Sequence[str],
    event_files: Sequence[Path],
    usage_files: Sequence[Path] = (),
    schema: str = "main",
    instead: Mapping[str, str] | None = None,
) -> None:
    """Defines the views of one log. Each reads the others, and the two lists of files, from its own schema.

    `instead` has other SQL for some of the views.
    """
    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; SET schema = '{schema}'")
    for name, paths in {"event_files": event_files, "usage_files": usage_files}.items():
        connection.execute(f"SET VARIABLE {schema}_{name} = ?", [[str(path) for path in paths]])
        connection.execute(f"CREATE OR REPLACE MACRO {name}() AS getvariable('{schema}_{name}')")
    for view in views:
        for macro in _MACROS.get(view, ()):
            connection.execute(sql_text(f"macros/{macro}"))
        query = (instead or {}).get(view) or sql_text(f"views/{view}")
        connection.execute(f"CREATE OR REPLACE VIEW {view} AS\n{query}")
    connection.execute("RESET schema")
