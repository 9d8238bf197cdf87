"""Lets a command write to a log that has no writer, without fencing one that it has."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import Final

from .cycle import Position
from .errors import OtherWriter
from .store import Store
from .writer import Journal

_ELECTION_TIMEOUT_S: Final = 20


@contextmanager
def sole_writer(store: Store, end: Position | None, outcome: str) -> Generator[Journal]:
    """Opens the journal if it still ends at `end`. `outcome` says, for the error, what was left undone.

    Opening a journal on Kafka fences its writer. So this first runs for election as a standby, which displaces none.
    """
    busy = OtherWriter(f"Another writer is at work on {store.location}, so {outcome}. Stop it first.")
    if store.writer_alive():
        raise busy
    with store.election(standby=True) as election:
        if not election.elected(_ELECTION_TIMEOUT_S) or _head(store.end_position()) != _head(end):
            raise busy
        with Journal(store) as journal:
            if _head(journal.position) != _head(end):
                raise busy
            with journal.keeping_progress():
                yield journal


def _head(position: Position | None) -> str | None:
    return position.head if position else None
