"""Describes the result of an audit."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["passed", "failed", "not checkable"]
GainKind: TypeAlias = Literal[
    "forced", "resized", "reported-running", "foreign", "quota-raised", "acl-opened", "cordoned"
]


@dataclass(frozen=True)
class AuditFinding:
    """`seq` and `time` are the event's; `evidence` lists the other events that prove it."""

    seq: int
    time: str
    message: str
    evidence: list[int]
    age_s: float | None = None  # Of what is still open, at the log's end.


@dataclass(frozen=True)
class Findings:
    """`count` is of all of them, and `listed` holds the earliest."""

    count: int = 0
    listed: list[AuditFinding] = field(default_factory=list[AuditFinding])


@dataclass(frozen=True)
class CheckResult:
    """Only `faults` fail a check. `reason` says why it is not checkable."""

    name: str
    title: str
    status: Status
    reason: str | None = None
    faults: Findings = Findings()
    overage: Findings = Findings()
    open: Findings = Findings()
    gaps: Findings = Findings()


@dataclass(frozen=True)
class Sender:
    """`name` is that of the key which signed if `proven`, and otherwise the actor that the request claimed, if any."""

    name: str | None
    proven: bool


@dataclass(frozen=True)
class Waiter:
    """A user whose `asks` waited for room that a gain held. `key` did so longest, for `longest_s`."""

    user: str
    asks: int
    key: str
    longest_s: float


@dataclass(frozen=True)
class Gain:
    """What `users` lawfully got that the rules would not have given them. `end` is None while some of it is held.

    `resource_s` is amount times seconds, by type. `cluster_s` is for how long the whole cluster would have to be held
    to equal that. `senders`, `waiters` and `evidence`, the seqs of the inputs, list only the largest few.
    """

    kind: GainKind
    message: str
    users: list[str]
    queue: str | None
    start: str
    end: str | None
    cluster_s: float
    resource_s: dict[str, float]
    senders: list[Sender]
    sender_count: int
    waiters: list[Waiter]
    waiter_count: int
    evidence: list[int]


@dataclass(frozen=True)
class Gains:
    """`count` is of all of them, and `listed` holds the largest, in order."""

    count: int
    listed: list[Gain]


@dataclass(frozen=True)
class AuditReport:
    """Covers `first_seq` to `seq`, the commit whose hash is `head`. `ok` means that no check failed.

    `not_covered` is None unless the log has bytes after its last commit. `losses` has a sentence for each time that
    the log went on without events that it had lost. If `first_seq` is above 1, the log begins at a checkpoint, which is
    taken as given. `worth_a_look` is None if only some checks were asked for, or if another scheduler decided the log.
    """

    ok: bool
    seq: int
    head: str
    start: str
    end: str
    checks: list[CheckResult]
    losses: list[str]
    not_covered: str | None = None
    first_seq: int = 1
    worth_a_look: Gains | None = None
