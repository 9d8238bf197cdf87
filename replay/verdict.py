"""Describes what `verify` found, and what it has to say about events that it found nothing wrong with."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any, Final, Literal, TypeAlias

from ..journal import DamagedLog
from ..schemas.events import CheckpointTaken, Event
from .documents import event_document

Outcome: TypeAlias = Literal["passed", "failed", "not checkable", "not checked"]
FindingKind: TypeAlias = Literal[
    "damage", "uncommitted", "difference", "unfoldable", "time", "malformed", "checkpoint",
    "seal", "head", "export", "archive",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Finding:
    """Describes one fault in a log.

    `message` names the place. `replayed` is None if the engine decided nothing there.
    """

    kind: FindingKind
    message: str
    seq: int | None = None
    recorded: Event | None = None
    replayed: Event | None = None
    place: str | None = None  # Of damage: a file and byte, or a Kafka offset.

    def differing_fields(self) -> dict[str, tuple[Any, Any]]:
        """Returns the recorded and the replayed value of each field in which two events of one type differ."""
        if self.recorded is None or type(self.recorded) is not type(self.replayed) or self.replayed is None:
            return {}
        recorded, replayed = event_document(self.recorded), event_document(self.replayed)
        pairs = {name: (recorded.get(name), replayed.get(name)) for name in recorded | replayed}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {"kind": self.kind, "message": self.message, "seq": self.seq}
        if self.place is not None:
            document["place"] = self.place
        if self.recorded is not None:
            document["recorded"] = event_document(self.recorded)
            document["replayed"] = None if self.replayed is None else event_document(self.replayed)
        return document


def damage_finding(damage: DamagedLog) -> Finding:
    return Finding("damage", str(damage), damage.first_seq, place=damage.place)


def checkpoint_finding(seq: int, fault: str, place: str | None = None) -> Finding:
    message = f"The checkpoint after #{seq}{f' at {place}' if place else ''} {fault}."
    return Finding("checkpoint", message, seq, place=place)


def forged_checkpoint(taken: CheckpointTaken, place: str | None) -> Finding:
    fault = f"is forged: event #{taken.seq} vouches for a state that does not follow from the events before it"
    return checkpoint_finding(taken.checkpoint_seq, fault, place)


def missing_beginning(location: str, start_seq: int) -> DamagedLog:
    return DamagedLog(location, "the log's beginning is missing, and no LogTrimmed accounts for that", 1, start_seq)


@dataclass(slots=True)
class Start:
    """Describes the checkpoint at which a log begins, which follows the commit `seq` with the head `head`.

    `vouched_at` is the seq of its `CheckpointTaken`, and `trimmed_at` that of the `LogTrimmed`, which names `archive`.
    Without `vouched_at`, the state at the start and `first_head` are only what the checkpoint's file claims.
    `starts_chain` is true of a redacted slice, to which no archive can be joined.
    """

    seq: int
    head: str | None = None
    first_head: str | None = None
    cause: Literal["trimmed", "slice"] | None = None
    vouched_at: int | None = None
    trimmed_at: int | None = None
    archive: str | None = None
    starts_chain: bool = False


@dataclass(frozen=True, slots=True)
class SealOutcome:
    """Says whether one seal holds. `seq` and `sealed_at` are None if the signature is bad."""

    file: str
    outcome: Outcome
    seq: int | None
    sealed_at: str | None


@dataclass(frozen=True, slots=True)
class HeadOutcome:
    """Says whether the log has a given head. `seq` is the commit that has it, if one does."""

    head: str
    outcome: Outcome
    seq: int | None


@dataclass(frozen=True, slots=True)
class ExportOutcome:
    """Says whether an export agrees with the log up to `seq`. One that is right but ends early is `not checkable`."""

    directory: str
    outcome: Outcome
    seq: int


@dataclass(frozen=True, slots=True)
class Loss:
    """Describes the `LossAccepted` at `seq`.

    The lost events had the seqs `first` to `last`, and ended in the head `head`.
    """

    seq: int
    first: int
    last: int
    head: str

    def __str__(self) -> str:
        return (
            f"Events were LOST: the store had synced #{self.first} to #{self.last}, with the head {self.head}, and at "
            f"#{self.seq} an operator chose to go on without them. Those seqs now belong to other events."
        )


@dataclass(slots=True)
class Verdict:
    """`events`, `cycles` and `head` describe the log as far as its chain holds.

    `proven` means that nothing was found and nothing had to be taken on trust; otherwise `findings` or `notes` say why.
    `ok` is the same, but without `strict` it only means that nothing was found. `nothing_to_decide` is true of an
    import or a redacted copy. `start` is None if the log begins at event 1. `checkpoints` counts those that were made
    again and found equal.
    """

    strict: bool = True
    events: int = 0
    cycles: int = 0
    head: str | None = None
    chain: Outcome = "passed"
    fold: Outcome = "not checked"
    decisions: Outcome = "not checked"
    nothing_to_decide: bool = False
    redecided_events: int = 0
    refusals_taken_as_given: int = 0
    findings: list[Finding] = field(default_factory=list[Finding])
    notes: list[str] = field(default_factory=list[str])
    seals: list[SealOutcome] = field(default_factory=list[SealOutcome])
    heads: list[HeadOutcome] = field(default_factory=list[HeadOutcome])
    export: ExportOutcome | None = None
    losses: list[Loss] = field(default_factory=list[Loss])
    start: Start | None = None
    checkpoints: int = 0

    @property
    def start_seq(self) -> int:
        return self.start.seq if self.start else 0

    @property
    def last_seq(self) -> int:
        return self.start_seq + self.events

    @property
    def start_taken_as_given(self) -> bool:
        return self.start is not None and self.start.vouched_at is None

    @property
    def proven(self) -> bool:
        kept = all(each.outcome == "passed" for each in (*self.seals, *self.heads, self.export) if each)
        return not self.findings and self.decisions == "passed" and kept and not self.start_taken_as_given

    def add_damage(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings.append(finding)
        self.chain = "failed"

    @property
    def ok(self) -> bool:
        return self.proven if self.strict else not self.findings

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "proven": self.proven,
            "events": self.events,
            "head": self.head,
            "cycles": self.cycles,
            "checks": {"chain": self.chain, "fold": self.fold, "decisions": self.decisions},
            "redecided_events": self.redecided_events,
            "refusals_taken_as_given": self.refusals_taken_as_given,
            "findings": [finding.to_json() for finding in self.findings],
            "notes": self.notes,
            **({"start": asdict(self.start)} if self.start else {}),
            **({"checkpoints": self.checkpoints} if self.checkpoints else {}),
            **({"seals": [asdict(seal) for seal in self.seals]} if self.seals else {}),
            **({"heads": [asdict(head) for head in self.heads]} if self.heads else {}),
            **({"export": asdict(self.export)} if self.export else {}),
            **({"losses": [asdict(loss) for loss in self.losses]} if self.losses else {}),
        }


class FindingError(Exception):
    """Ends a replay at its first finding: what follows would be decided from a state that the log does not share."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


LATE_MS: Final = 60_000
_MOST_NAMED: Final = 10


class Remark(Enum):
    """Something unusual in a log that is no fault in itself. Some of these leave decisions unchecked."""

    FAULT_NOT_REPEATED = (
        "A request was set aside as an engine fault, but this release does not fail on it. "
        "Either the bug has been fixed since, or the request was censored"
    )
    CUT_SHORT = "A refusal quotes only the start of its request, which may have been valid"
    REGISTRY_ID = "A valid Avro request was refused for its schema id, and the log cannot show that the id was unknown"
    UNKNOWN_ID = (
        "A valid Avro request was refused for its schema id. The log does not say which ids the writer knew, "
        "so it is not proven that the refusal was right"
    )
    SMALL_BUDGET = "A smaller budget than usual put decisions off until a later time or a later request"
    WOKE_LATE = "This what-if put off a cycle that was due, as a live writer does, and only its source can show why"
    OTHER_SCHEMA = "The log declares a schema that is not that of its format, and such a schema can drop fields"
    FAULT_REPEATED = "A request was set aside as an engine fault, and this release fails on it too"
    WRITERS_OWN = (
        "The log has keys, but no key signed a config, a policy or a trim that is logged as the writer's own. "
        "Whoever could write the log could have put it there"
    )
    LATE_TIMER = f"A timer fired over {LATE_MS // 1000} s late, as one does when no writer is at work"


_UNCHECKED_REFUSALS: Final = (Remark.FAULT_NOT_REPEATED, Remark.CUT_SHORT, Remark.REGISTRY_ID)
_DOUBTS: Final = (*_UNCHECKED_REFUSALS, Remark.SMALL_BUDGET, Remark.WOKE_LATE, Remark.OTHER_SCHEMA)


class Remarks:
    """Counts the remarks of one replay, and keeps the first few seqs of each."""

    def __init__(self) -> None:
        self._counts = Counter[Remark]()
        self._seqs: dict[Remark, list[int]] = {}

    def add(self, remark: Remark, seq: int) -> None:
        self._counts[remark] += 1
        if self._counts[remark] <= _MOST_NAMED:
            self._seqs.setdefault(remark, []).append(seq)

    def extend(self, later: "Remarks") -> None:
        self._counts += later._counts
        for remark, seqs in later._seqs.items():
            self._seqs[remark] = [*self._seqs.get(remark, ()), *seqs][:_MOST_NAMED]

    @property
    def leave_doubt(self) -> bool:
        return any(self._counts[remark] for remark in _DOUBTS)

    @property
    def unchecked_refusals(self) -> int:
        return sum(self._counts[remark] for remark in _UNCHECKED_REFUSALS)

    def sentences(self) -> Iterator[str]:
        for remark, seqs in self._seqs.items():
            more = self._counts[remark] - len(seqs)
            yield f"{remark.value}: {', '.join(f'#{seq}' for seq in seqs)}{f' and {more:,} more' if more else ''}."


@dataclass(slots=True)
class Tally:
    """What a replay has counted. `only_folded` has, by engine version, the number of events and the first and last."""

    redecided_events: int = 0
    remarks: Remarks = field(default_factory=Remarks)
    losses: list[Loss] = field(default_factory=list[Loss])
    only_folded: dict[int | None, tuple[int, int, int]] = field(default_factory=dict[int | None, tuple[int, int, int]])
    unfoldable: bool = False
    imported: bool = False  # The folded cycles had no budget, which a redacted copy of a decided log keeps.

    def add_folded(self, engine: int | None, count: int, first_seq: int, last_seq: int) -> None:
        before, first_seq, _ = self.only_folded.get(engine, (0, first_seq, 0))
        self.only_folded[engine] = (before + count, first_seq, last_seq)

    def extend(self, later: "Tally") -> None:
        self.redecided_events += later.redecided_events
        self.remarks.extend(later.remarks)
        self.losses += later.losses
        self.unfoldable, self.imported = later.unfoldable, self.imported or later.imported
        for engine, folded in later.only_folded.items():
            self.add_folded(engine, *folded)
