"""Finds the checkpoints that the chain vouches for, and says what a log's start hides.

A stored checkpoint counts only once a later `CheckpointTaken` gives its seq and hash. Checkpoints are journaled in the
order of their seqs: by a live writer soon after each, and otherwise all together right after the last of them.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import TypeVar

from ..common.options import option
from ..common.times import any_time
from ..schemas.events import CheckpointTaken, Event, LogTrimmed
from .checkpoint import Checkpoint, CheckpointHeader
from .cycle import Cycle
from .errors import BeforeStart, DamagedLog
from .store import Store

_Kind = TypeVar("_Kind", bound=Event)


def events_of(kind: type[_Kind], cycles: Iterable[Cycle]) -> Iterator[_Kind]:
    """Yields the events of a rare type. Cycles that cannot hold one are not decoded."""
    names = [kind.__name__]
    for cycle in cycles:
        if cycle.may_contain(names):
            yield from (event for event in cycle.events_mentioning(names) if isinstance(event, kind))


class Vouchers:
    """Looks up the `CheckpointTaken` of stored checkpoints, and reads as little of the log as it can."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.stored = store.checkpoint_seqs()
        self._found: dict[int, CheckpointTaken] = {}
        self._searched: set[tuple[int, bool]] = set()

    def of(self, seq: int) -> CheckpointTaken | None:
        later = [each for each in self.stored if each > seq]
        places = [(seq, True), *((each, False) for each in reversed(later)), *((each, True) for each in later)]
        for after, whole in places:
            if seq in self._found:
                break
            if (after, True) not in self._searched and (after, whole) not in self._searched:
                self._search(after, whole, seq)
            # One that a later checkpoint has overtaken in the stretches read so far will not be journaled any more.
            if whole and any(each.checkpoint_seq > seq and each.seq < after for each in self._found.values()):
                break
        return self._found.get(seq)

    def _search(self, after: int, whole: bool, sought: int) -> None:
        """Reads from a checkpoint to the next. Unless `whole`, it reads only the vouchers that directly follow it."""
        stop = next((each for each in self.stored if each > after), None)

        def goes_on(cycle: Cycle) -> bool:
            return (stop is None or cycle.last_seq <= stop) and (whole or cycle.may_contain([CheckpointTaken.__name__]))

        # Damage hides what follows it. Whoever needs those events will come upon it too.
        with suppress(DamagedLog, BeforeStart):
            cycles = takewhile(goes_on, self._store.read(self._store.checkpoint_position(after)))
            for taken in events_of(CheckpointTaken, cycles):
                self._found.setdefault(taken.checkpoint_seq, taken)
                if taken.checkpoint_seq == sought:
                    return
        self._searched.add((after, whole))

    def latest(self) -> CheckpointTaken | None:
        return next(filter(None, map(self.of, reversed(self.stored))), None)

    def checkpoint(self, seq: int) -> Checkpoint | None:
        taken = self.of(seq)
        return checkpoint_named_by(self._store, taken) if taken else None


def checkpoint_named_by(store: Store, taken: CheckpointTaken) -> Checkpoint:
    """Reads the checkpoint that an event names. Raises DamagedLog if it has another hash."""
    checkpoint = store.checkpoint(seq := taken.checkpoint_seq)
    if checkpoint.sha256 != taken.checkpoint_sha256:
        raise DamagedLog(checkpoint.place, f"the checkpoint does not have the hash that #{taken.seq} gives it", seq)
    return checkpoint


def vouched_checkpoint(store: Store, seq: int) -> Checkpoint | None:
    """Returns a stored checkpoint, or None if no event names it. Raises DamagedLog if it is not the one named."""
    return Vouchers(store).checkpoint(seq)


def latest_vouched(
    store: Store,
    usable: Callable[[CheckpointHeader], bool] = lambda _: True,
    after_seq: int = 0,
    worthwhile: Callable[[CheckpointHeader], bool] = lambda _: True,
) -> Checkpoint | None:
    """Returns the latest vouched checkpoint after `after_seq` that is usable. Raises DamagedLog if it was changed.

    It searches by halves, so if a checkpoint is usable, all earlier ones must be. It gives up on coming to one that
    is not `worthwhile`.
    """
    vouchers = Vouchers(store)
    seqs = [seq for seq in vouchers.stored if seq > after_seq]

    @cache
    def header_of(seq: int) -> CheckpointHeader | None:
        with suppress(DamagedLog, BeforeStart):  # That is reported below, unless nothing vouches for the file.
            return store.checkpoint(seq, whole=False).header
        return None

    def is_too_late(seq: int) -> bool:
        return (header := header_of(seq)) is not None and not usable(header)

    for seq in reversed(seqs[: bisect_left(seqs, True, key=is_too_late)]):
        if (header := header_of(seq)) and not worthwhile(header):
            break
        if (checkpoint := vouchers.checkpoint(seq)) and usable(checkpoint.header):
            return checkpoint
    return None


def checked_start(store: Store) -> Checkpoint | None:
    """Like `Store.start`, but raises DamagedLog if the log gives it another hash. A slice may give it none."""
    seq = store.start_seq()
    return (vouched_checkpoint(store, seq) or store.checkpoint(seq)) if seq else None


def trim_of(store: Store) -> LogTrimmed | None:
    """Returns the event that announced the trim at which the log now begins, if it has one."""
    if not (seq := store.start_seq()):
        return None
    return next((each for each in events_of(LogTrimmed, store.read(None)) if each.checkpoint_seq == seq), None)


def earlier_events_advice(starts_chain: bool) -> str:
    """Says how to check what came before a log's start."""
    if starts_chain:
        return "The earlier events are only in the log that this one was redacted from."
    return f"Give the archive or the full log as {option('archive')}."


def before_start(store: Store, what: str) -> BeforeStart:
    """Makes the error for something that reaches back too far. `what` is its subject, such as "Event #7"."""
    start = store.checkpoint(store.start_seq(), whole=False).header
    where = f"{store.location}, which begins after #{start.seq}, at {any_time(start.latest_ms)}"
    return BeforeStart(f"{what[:1].upper()}{what[1:]} reaches before the start of {where}. {where_earlier(store)}")


def where_earlier(store: Store) -> str:
    """Says what became of the events before the checkpoint at which a log begins."""
    start = store.checkpoint(store.start_seq(), whole=False).header
    trim = None
    with suppress(DamagedLog, BeforeStart):
        trim = trim_of(store)
    if start.starts_chain:
        return earlier_events_advice(starts_chain=True)
    if store.cache_name != store.location:  # It is read through an archive already.
        return f"That is with the {option('archive')} that you gave, which goes back no further."
    if trim is None:
        return "The earlier events are in the log that it was copied from."
    if trim.archive:
        return f"The log says that the earlier events are in {trim.archive}. To read them, give {option('archive')}."
    return f"The earlier events were erased by the trim at #{trim.seq}."
