"""Brings one log up to date with another. The target is only read until it has proved to be a prefix of the source."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from ..common.errors import SchedlogError
from ..common.options import option
from ..common.progress import Progress
from ..schemas.events import CheckpointRequested, CheckpointTaken
from .archive.sink import Overtaken
from .archive.store import ArchiveStore
from .checkpoint import Checkpoint
from .cycle import Cycle, Position
from .errors import BeforeStart, LostEvents, OtherWriter
from .seat import sole_writer
from .store import Store, commit_at, read_cycles, with_progress
from .vouching import Vouchers, checked_start, checkpoint_named_by, events_of
from .writer import Journal


@dataclass(frozen=True, slots=True)
class Copied:
    """Describes the target after a copy. `note` says what lies past the source's last commit, if anything does."""

    log: str
    added: int
    events: int
    head: str
    parent_head: str | None = None
    note: str | None = None
    first_seq: int = 1


class Transfer:
    """How a cycle of the source becomes one of the target. By default, byte for byte."""

    remedy = "Name a new log."

    def start(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint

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


def _require_no_loss(target: Store) -> None:
    try:
        if target.exists():
            target.require_whole()
    except LostEvents as loss:  # Accepting it would add an event that the source lacks.
        gone = f"#{loss.first_seq} to #{loss.last_seq}"
        raise SchedlogError(f"{target.location} has lost {gone}. Nothing was written. Name a new log.") from loss


def _no_prefix(target: Store, how: str, remedy: str = Transfer.remedy) -> SchedlogError:
    return SchedlogError(f"{target.location} is not a prefix of the source: {how}. Nothing was written. {remedy}")


def _skip_prefix(cycles: Iterator[Cycle], target: Store, transfer: Transfer) -> Position | None:
    """Takes from `cycles` as many as the target has."""
    last: Cycle | None = None
    for last in read_cycles(target) if target.exists() else ():
        cycle = next(cycles, None)
        if cycle is None or not transfer.matches(cycle, last):
            how = f"it differs in the cycle from #{last.first_seq}" if cycle else "it is longer"
            raise _no_prefix(target, how, transfer.remedy)
    return last.position if last else None


@contextmanager
def _journal_at(target: Store, end: Position | None) -> Generator[Journal]:
    """Opens the target for writing, if it still ends at `end`."""
    if not isinstance(target, ArchiveStore):
        with sole_writer(target, end, "nothing was copied") as journal:
            yield journal
        return
    # An archive needs no election, since each of its files is created only once.
    with Journal(target.for_copying()) as journal, journal.keeping_progress():
        if journal.position != end:
            raise Overtaken(f"Another copier has added to {target.location}.")
        yield journal


def copy_cycles(start: Checkpoint | None, source: Iterable[Cycle], target: Store, transfer: Transfer) -> Copied | None:
    """Copies a log that `transfer` rewrites, so that heads differ and both logs must be compared from their start.

    Returns None if both are empty. Only whole cycles are written, so any failure leaves a valid prefix.
    """
    _require_no_loss(target)
    begun, start_seq = start and transfer.start(start), start.header.seq if start else 0
    if _end_of(target) is None:
        if begun:
            _begin_at(begun, target)
    elif target.start_seq() != start_seq:
        remedy = f"If the source has been trimmed since, give {option('archive')}."
        raise _no_prefix(target, f"it begins at #{target.start_seq() + 1}, not at #{start_seq + 1}", remedy)
    elif begun and target.checkpoint(start_seq).sha256 != begun.sha256:
        raise _no_prefix(target, "it begins at another checkpoint", transfer.remedy)
    cycles = _confirmed(source)
    end = had = _skip_prefix(cycles, target, transfer) or _end_of(target)
    if first := next(cycles, None):
        with _journal_at(target, had) as journal:
            for cycle in chain([first], cycles):
                transfer.append(cycle, journal)
            end = journal.position
    return end and Copied(
        target.location, end.seq - (had.seq if had else 0), end.seq, end.head, first_seq=start_seq + 1
    )


def copy_store(source: Store, target: Store, progress: Progress | None = None) -> Copied | None:
    """Adds the cycles and vouched checkpoints that the target lacks. Returns None if both logs are empty.

    Equal heads prove equal histories, so neither log is read from its start. Any failure leaves a valid prefix.
    """
    source.require_whole()
    _require_no_loss(target)
    had = _end_of(target)
    while True:
        try:
            end = _extend(source, target, progress)
            break
        except Overtaken:
            continue
    if end is None:
        return None
    target.compress_closed()
    start_seq = target.start_seq()
    added = end.seq - (had.seq if had else start_seq)
    return Copied(target.location, added, end.seq, end.head, first_seq=start_seq + 1)


def _end_of(store: Store) -> Position | None:
    return store.end_position() if store.exists() else None


def _writable(target: Store) -> Store:
    return target.for_copying() if isinstance(target, ArchiveStore) else target


def _begin_at(start: Checkpoint, target: Store) -> None:
    if target.exists() and target.writer_alive():
        raise OtherWriter(f"Another writer is at work on {target.location}, so nothing was copied. Stop it first.")
    _writable(target).put_checkpoint(start, None)


def _extend(source: Store, target: Store, progress: Progress | None) -> Position | None:
    if (end := _end_of(target)) is None and (start := checked_start(source)):
        _begin_at(start, target)
        end = target.end_position()
    after = end and _same_commit(source, target, end)
    return append_cycles(source, with_progress(source, read_cycles(source, after), progress), target, end)


def _same_commit(source: Store, target: Store, end: Position) -> Position:
    """Finds the target's last commit in the source."""
    if end.seq < (start_seq := source.start_seq()):
        raise BeforeStart(
            f"{target.location} ends at #{end.seq}, and {source.location} begins at #{start_seq + 1}. "
            f"Nothing was written. Give {option('archive')} with the archive that has the events between."
        )
    if (found := commit_at(source, end.seq)) and found.head == end.head:
        return found
    longer = (source_end := source.end_position()) is None or source_end.seq < end.seq
    raise _no_prefix(target, "it is longer" if longer else f"it differs at or before #{end.seq}")


def append_cycles(source: Store, cycles: Iterable[Cycle], target: Store, end: Position | None) -> Position | None:
    """Appends cycles of the source to a target that ends just before them, with the checkpoints they vouch for."""
    confirmed = _confirmed(cycles)
    if (first := next(confirmed, None)) is None:
        return end
    transfer, stored, start_seq = Transfer(), set(source.checkpoint_seqs()), target.start_seq()
    boundaries: dict[int, Position | None] = {}
    with _journal_at(target, end) as journal:
        if end and end.seq in stored:
            journal.end_segment()
        for cycle in chain([first], confirmed):
            # A checkpoint goes in before the event that vouches for it, so that a kill cannot leave it out.
            for taken in events_of(CheckpointTaken, [cycle]):
                if taken.checkpoint_seq not in stored:
                    stored = set(source.checkpoint_seqs())
                if taken.checkpoint_seq in stored and taken.checkpoint_seq > start_seq:
                    journal.sync()
                    _copy_checkpoint(source, taken, target, boundaries.pop(taken.checkpoint_seq, None))
            transfer.append(cycle, journal)
            # A requested checkpoint may not be stored yet.
            if cycle.last_seq in stored or any(events_of(CheckpointRequested, [cycle])):
                boundaries[cycle.last_seq] = journal.position
                journal.end_segment()
        return journal.position


def _copy_checkpoint(source: Store, taken: CheckpointTaken, target: Store, position: Position | None) -> None:
    checkpoint = checkpoint_named_by(source, taken)
    if position := position or commit_at(target, taken.checkpoint_seq):
        _writable(target).put_checkpoint(checkpoint, position)


def restore_checkpoints(source: Store, target: Store) -> None:
    """Adds the vouched checkpoints that have gone missing from a copy."""
    vouchers, start_seq = Vouchers(source), target.start_seq()
    for seq in sorted(set(vouchers.stored) - set(target.checkpoint_seqs())):
        if seq > start_seq and (taken := vouchers.of(seq)):
            _copy_checkpoint(source, taken, target, None)
