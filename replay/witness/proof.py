"""Decides a log's cycles again one by one, from its start, and knows how far they are proven."""

from collections.abc import Sequence
from typing import NamedTuple

from ...journal import Cycle, Position, Store
from ...journal.vouching import earlier_events_advice, events_of
from ...scheduler.core import State
from ...scheduler.history.checkpoints import state_in
from ...schemas.events import CheckpointTaken, LogTrimmed
from ..redecide import Replayer
from ..verdict import Finding, FindingError
from ..verify import notes_on
from .checkpoints import CheckpointCheck


class KnownHead(NamedTuple):
    """A head that the log once had. `source` says who knows it, as the subject of a sentence."""

    seq: int
    head: str
    first_head: str
    source: str

    def broken(self, fault: str) -> FindingError:
        message = f"{self.source} has the head {self.head} at #{self.seq}, but {fault}."
        return FindingError(Finding("head", message, self.seq))

    def require(self, found: Position | None) -> None:
        if found is None or found.head != self.head:
            raise self.broken("the log does not, so it was cut short or rewritten")


class Proof:
    """`position` is the last commit in which nothing was found. The log must pass through each of the known heads."""

    def __init__(self, store: Store, known: Sequence[KnownHead], late_at: int | None) -> None:
        start = store.start()
        self.start_seq = start.header.seq if start else 0
        self.position = store.checkpoint_position(self.start_seq) if start else None
        self.first_head = start.header.first_head if start else ""
        self._advice = earlier_events_advice(bool(start and start.header.starts_chain))
        self.trimmed_to = 0  # The latest checkpoint that a LogTrimmed names.
        self.checkpoints = CheckpointCheck(store, start)
        self._replayer = Replayer(state_in(start) if start else State(), start, late_at)
        self._known_seq = max((each.seq for each in known), default=0)
        self._ahead = sorted((each for each in known if each.seq > self.start_seq), reverse=True)
        self._vouched_at: int | None = None if start else 0

    @property
    def seq(self) -> int:
        return self.position.seq if self.position else 0

    @property
    def has_passed_known(self) -> bool:
        return not self._ahead

    def take(self, cycle: Cycle) -> None:
        """Raises FindingError, UnfoldableLog or DamagedLog. After an outage, it can be given the same cycle again."""
        position = cycle.position
        while self._ahead and self._ahead[-1].seq <= position.seq:
            self._ahead[-1].require(position)
            self._ahead.pop()
        # This comes before the replay, since it reads the store and so may fail.
        for taken in events_of(CheckpointTaken, [cycle]):
            if taken.checkpoint_seq >= self.start_seq:
                self.checkpoints.check(taken)
                if self._vouched_at is None and taken.checkpoint_seq == self.start_seq:
                    self._vouched_at = taken.seq
        self._replayer.take(cycle.events())
        self.checkpoints.keep(cycle)
        for trim in events_of(LogTrimmed, [cycle]):
            self.trimmed_to = max(self.trimmed_to, trim.checkpoint_seq)
        self.position, self.first_head = position, self.first_head or position.head

    def doubts(self) -> list[str]:
        """Says what had to be taken on trust so far."""
        tally, remedy = self._replayer.tally, self._advice
        doubts = notes_on(tally, self._replayer.state.opening) if tally.only_folded or tally.remarks.leave_doubt else []
        if self._vouched_at is None:
            doubts.append(
                f"No event vouches for the checkpoint after #{self.start_seq}, where the log begins. {remedy}"
            )
        elif 0 < self._known_seq < self._vouched_at:
            # A forger could hide a new history behind a trim, so the start must be tied to what was seen before.
            doubts.append(
                f"The witness had reached #{self._known_seq}, and the log now begins at a checkpoint after "
                f"#{self.start_seq} that it has not checked. {remedy}"
            )
        return doubts
