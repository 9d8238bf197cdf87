"""Bring one log up to date with another. The target is only read until it has proved to be a prefix of the source."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Final

from ..common.errors import SchedlogError
from .cycle import Cycle, Position
from .errors import LostEvents, OtherWriter
from .store import Store, read_cycles
from .writer import Journal

_ELECTION_TIMEOUT_S: Final = 20


@dataclass(frozen=True, slots=True)
class Copied:
    """Describes the target after a copy. `note` says what lies past the source's last commit, if anything does."""

    log: str
    added: int
    events: int
    head: str
    parent_head: str | None = None
    note: str | None = None


class Transfer:
    """How a cycle of the source becomes one of the target. By default, byte for byte."""

    remedy = "Name a new log."

    def matches(self, cycle: Cycle, copy: Cycle) -> bool:
        return cycle.data == copy.data

    def append(self, cycle: Cycle, journal: Journal) -> None:
        journal.append_stored(cycle)


def _confirmed(cycles: Iterable[Cycle]) -> Iterator[Cycle]:
    """Stays one cycle behind, since it is the next cycle's hash that shows a commit to be undamaged."""
    held: Cycle | None = None
    for cycle in cycles:
        if held:
            yield held
        held = cycle
    if held:
        yield held


def _skip_prefix(cycles: Iterator[Cycle], target: Store, transfer: Transfer) -> Position | None:
    """Takes from `cycles` as many as the target has."""
    last: Cycle | None = None
    try:
        if target.exists():
            target.require_whole()
    except LostEvents as loss:  # Accepting it would add an event that the source lacks.
        gone = f"#{loss.first_seq} to #{loss.last_seq}"
        raise SchedlogError(f"{target.location} has lost {gone}. Nothing was written. Name a new log.") from loss
    for last in read_cycles(target) if target.exists() else ():
        cycle = next(cycles, None)
        if cycle is None or not transfer.matches(cycle, last):
            how = f"it differs in the cycle from #{last.first_seq}" if cycle else "it is longer"
            raise SchedlogError(
                f"{target.location} is not a prefix of the source: {how}. Nothing was written. {transfer.remedy}"
            )
    return last.position if last else None


@contextmanager
def _sole_writer(target: Store, end: Position | None) -> Generator[Journal]:
    """Opening a journal on Kafka fences its writer. So this stands as a standby, which never unseats one."""
    busy = OtherWriter(f"Another writer is at work on {target.location}, so nothing was copied. Stop it first.")
    if target.writer_alive():
        raise busy
    with target.election(standby=True) as election:
        if not election.elected(_ELECTION_TIMEOUT_S) or _head(target.end_position()) != _head(end):
            raise busy
        with Journal(target) as journal:
            if _head(journal.position) != _head(end):
                raise busy
            with journal.keeping_progress():
                yield journal


def _head(position: Position | None) -> str | None:
    return position.head if position else None


def copy_cycles(source: Iterable[Cycle], target: Store, transfer: Transfer) -> Copied | None:
    """None if both are empty. Only whole cycles are written, so any failure leaves a valid prefix."""
    cycles = _confirmed(source)
    end = start = _skip_prefix(cycles, target, transfer)
    if first := next(cycles, None):
        with _sole_writer(target, start) as journal:
            for cycle in chain([first], cycles):
                transfer.append(cycle, journal)
            end = journal.position
    return Copied(target.location, end.seq - (start.seq if start else 0), end.seq, end.head) if end else None
