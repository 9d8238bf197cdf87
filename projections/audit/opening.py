"""Tells the checks and the page where a log begins, and what its retained events cannot say of that moment."""

from functools import lru_cache
from typing import Any, Final, TypeAlias

from ...journal import Store
from ..cache import CachedLog
from ..database import Connection

_Values: TypeAlias = dict[str, list[list[Any]]]  # By table, the values of each column.

# Each table's columns, with their fields in the checkpoint's records and their types.
_COLUMNS: Final = {
    "opening_slots": {
        "app": ("name", "VARCHAR"),
        "queue_slot": ("has_slot", "INT"),
        "user_slot": ("has_user_slot", "INT"),
        "barrier": ("gang_barrier", "BOOLEAN"),
        "gang_started": ("gang_started", "BOOLEAN"),
    },
    "opening_requests": {"id": ("first", "VARCHAR"), "seq": ("second", "BIGINT")},
}


def define_opening(connection: Connection, log: CachedLog) -> None:
    """Defines `start_seq()`, and the tables `opening_slots` and `opening_requests`. A whole log has 0, and no rows.

    Whether an application counts against `maxapplications`, and how far its gang has come, can hang on asks that
    ended long ago, so the checkpoint's state is taken at its word. So are the request ids that the writer remembered.
    """
    _define(connection, log.start_seq, _values_at(log.store, log.start_seq))


def define_slots(connection: Connection, log: CachedLog) -> None:
    """Defines only `start_seq()` and `opening_slots`, for the page, which asks each time that the log has grown."""
    seq = log.start_seq
    _define(connection, seq, _slots_at(log.store, seq, log.store.checkpoint_position(seq).head if seq else None))


@lru_cache(maxsize=1)
def _slots_at(store: Store, seq: int, head: str | None) -> _Values:
    """A large state takes seconds to read. The `head` keeps a log that was replaced from getting the old answer."""
    return {"opening_slots": _values_at(store, seq)["opening_slots"]}


def _define(connection: Connection, start_seq: int, values: _Values) -> None:
    connection.execute(f"CREATE OR REPLACE TEMP MACRO start_seq() AS {start_seq}::BIGINT")
    for table, columns in values.items():
        selected = ", ".join(f"unnest(?::{kind}[]) AS {name}" for name, (_, kind) in _COLUMNS[table].items())
        connection.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS SELECT {selected}", columns)


def _values_at(store: Store, seq: int) -> _Values:
    records = store.checkpoint(seq).state_records() if seq else []
    rows = {
        "opening_slots": [fields for kind, fields in records if kind == "App"],
        "opening_requests": [each for kind, fields in records if kind == "State" for each in fields["request_seqs"]],
    }
    return {table: [[row[field] for row in rows[table]] for field, _ in _COLUMNS[table].values()] for table in rows}
