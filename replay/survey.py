"""Reads a log's chain once for `verify`, and finds its start, its checkpoints and the stretches between them."""

from collections.abc import Generator, Iterator, Sequence
from typing import Final, NamedTuple, Protocol, Self

from msgspec import Struct

from ..common.progress import Progress
from ..journal import Checkpoint, Cycle, DamagedLog, Position, Store, with_progress
from ..journal.vouching import earlier_events_advice
from ..schemas.events import CheckpointTaken, LogTrimmed
from ..schemas.wire import write_string
from .verdict import Finding, Start, Verdict, checkpoint_finding, damage_finding, forged_checkpoint, missing_beginning

_TAKEN: Final = write_string(CheckpointTaken.__name__)
_TRIMMED: Final = write_string(LogTrimmed.__name__)


class Evidence(Protocol):
    """Seals, heads or an export from an earlier time, which the log must still agree with."""

    def see(self, cycle: Cycle) -> None: ...

    def conclude(self, verdict: Verdict) -> None: ...


class Stored(NamedTuple):
    """A checkpoint's file as the survey found it. `head` is that of the commit which it says it follows."""

    place: str
    sha256: str
    format: int
    head: str

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        return cls(checkpoint.place, checkpoint.sha256, checkpoint.header.format, checkpoint.header.position().head)


class Stretch(Struct, frozen=True):
    """The cycles that follow the checkpoint `start_seq`, or that begin at event 1 if it is 0, up to `end`."""

    start_seq: int
    at_start: Stored | None
    after: Position | None
    end: Position
    at_end: Stored | None


class Survey:
    """Compares each stored checkpoint with the log's `CheckpointTaken`, and later with the one that a replay made."""

    def __init__(self, store: Store, evidence: Sequence[Evidence]) -> None:
        self.verdict = Verdict()
        self.start: Checkpoint | None = None
        self._store, self._evidence = store, evidence
        self.start_seq = store.start_seq()
        self.stored = {seq for seq in store.checkpoint_seqs() if seq > self.start_seq}
        self._files: dict[int, Stored] = {}  # Those that were passed and can be read.
        self._positions: dict[int, Position] = {}  # Of the stored checkpoints that were passed.
        self._taken: dict[int, CheckpointTaken] = {}
        self._trims: list[LogTrimmed] = []
        self._faults: dict[int, Finding] = {}
        self._last: Cycle | None = None

    def read_start(self) -> None:
        if self.start_seq:
            start = self.verdict.start = Start(self.start_seq)
            self.start = self._store.checkpoint(start.seq)
            self._files[start.seq] = file = Stored.of(self.start)
            start.head, start.first_head = file.head, self.start.header.first_head
            start.starts_chain = self.start.header.starts_chain

    def cycles(self, progress: Progress | None = None) -> Generator[Cycle]:
        """Counts a cycle once its reader has come back for the next, and so has found no damage in it."""
        verdict, stored, start_seq = self.verdict, self.stored, self.start_seq
        try:
            for cycle in with_progress(self._store, self._store.read(None), progress):
                if (_TAKEN in cycle.data or (start_seq and _TRIMMED in cycle.data)) and not self._note(cycle):
                    return
                if stored and cycle.last_seq in stored:
                    self._positions[cycle.last_seq] = cycle.position
                    self._read_file(cycle.last_seq)
                for each in self._evidence:
                    each.see(cycle)
                yield cycle
                self._last = cycle
                verdict.cycles += 1
        finally:
            if self._last:
                verdict.events, verdict.head = self._last.last_seq - start_seq, self._last.position.head
            elif verdict.start:
                verdict.head = verdict.start.head

    def stretches(self) -> Iterator[Stretch]:
        """Reads the chain to its end or to damage, and cuts it at each checkpoint that can be read.

        It does not wait for the `CheckpointTaken`, which may be at the log's very end. The replay checks more anyway.
        """
        begin = self.start_seq
        try:
            for cycle in self.cycles():
                if (seq := cycle.last_seq) in self._files:
                    yield self._stretch(begin, cycle.position)
                    begin = seq
        except DamagedLog as damage:
            self.verdict.add_damage(damage_finding(damage))
        if self._last and self._last.last_seq > begin:
            yield self._stretch(begin, self._last.position)

    def _stretch(self, begin: int, end: Position) -> Stretch:
        return Stretch(begin, self._files.get(begin), self._positions.get(begin), end, self._files.get(end.seq))

    def _fault(self, seq: int, fault: str, place: str | None = None) -> None:
        self._faults.setdefault(seq, checkpoint_finding(seq, fault, place))

    def _read_file(self, seq: int) -> None:
        try:
            self._files[seq] = Stored.of(self._store.checkpoint(seq))
        except DamagedLog as damage:
            self._fault(seq, f"is damaged: {damage.problem}", damage.place)

    def _note(self, cycle: Cycle) -> bool:
        """Takes a cycle's events about checkpoints. Returns False if the reading should end before this cycle."""
        for event in cycle.events_mentioning([CheckpointTaken.__name__, LogTrimmed.__name__]):
            if type(event) is LogTrimmed:
                self._trims.append(event)
            elif type(event) is CheckpointTaken and (seq := event.checkpoint_seq) >= self.start_seq:
                if seq not in self.stored and seq != self.start_seq and seq in self._store.checkpoint_seqs():
                    return False  # A live writer stored it after verifying began, too late to be made again.
                self._compare_with_log(event)
        return True

    def _compare_with_log(self, taken: CheckpointTaken) -> None:
        seq, named = taken.checkpoint_seq, f"event #{taken.seq}"
        self._taken.setdefault(seq, taken)
        if file := self._files.get(seq):
            if file.sha256 != taken.checkpoint_sha256:
                self._fault(seq, f"was changed: it does not have the hash that {named} gives it", file.place)
        elif seq in self.stored:
            self._fault(seq, f"follows no commit before {named}, which vouches for it")
        else:
            self._fault(seq, f"is missing, though {named} says that it was stored")

    def compare_made(self, seq: int, sha256: str) -> None:
        """Takes the hash of a checkpoint that a replay made."""
        taken, file = self._taken.get(seq), self._files[seq]
        if taken and taken.checkpoint_sha256 != sha256:
            self._faults[seq] = forged_checkpoint(taken, file.place)
        elif file.sha256 == sha256:
            self.verdict.checkpoints += seq not in self._faults
        elif file.head == self._positions[seq].head:  # An accepted loss can leave one whose commit is gone.
            self._fault(seq, "does not hold the state that follows from the events before it", file.place)

    def conclude(self) -> None:
        verdict = self.verdict
        verdict.findings += [self._faults[seq] for seq in sorted(self._faults)]
        if verdict.start and self.start:
            self._explain(verdict.start)

    def _explain(self, start: Start) -> None:
        verdict = self.verdict
        if (taken := self._taken.get(start.seq)) and start.seq not in self._faults:
            start.vouched_at = taken.seq
        # A trim that was interrupted has left more than it names.
        covering = (trim for trim in self._trims if trim.checkpoint_seq >= start.seq)
        trim = min(covering, key=lambda trim: (trim.checkpoint_seq, -trim.seq), default=None)
        if self._store.is_slice() and not (trim and trim.checkpoint_seq == start.seq):
            start.cause = "slice"
        elif trim:
            start.cause, start.trimmed_at, start.archive = "trimmed", trim.seq, trim.archive
        elif verdict.chain != "failed":  # Or else the LogTrimmed may lie beyond the damage.
            verdict.findings.append(damage_finding(missing_beginning(self._store.location, start.seq)))
        if not taken and verdict.chain != "failed":
            verdict.notes.append(
                f"No event vouches for the checkpoint after #{start.seq}, so the state at the start is taken as given. "
                f"{earlier_events_advice(start.starts_chain)}"
            )
