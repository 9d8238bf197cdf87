"""Describes the result of an audit, with the words that the command, its HTML report and the page all use."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Final, Literal, TypeAlias

from ...common.senders import sender
from ...common.wording import counted, duration_s, some

Status: TypeAlias = Literal["passed", "failed", "not checkable"]
Tone: TypeAlias = Literal["good", "warn", "bad"]
GainKind: TypeAlias = Literal[
    "forced", "resized", "reported-running", "foreign", "quota-raised", "acl-opened", "cordoned"
]

_GAPS_TOLD: Final = 3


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

    def in_words(self) -> str:
        return (sender(self.name, None) if self.proven else sender(None, self.name)) or "unknown"


@dataclass(frozen=True)
class Waiter:
    """A user whose `asks` waited for room that a gain held. `key` did so longest, for `longest_s`."""

    user: str
    asks: int
    key: str
    longest_s: float

    def in_words(self) -> str:
        asks = self.key if self.asks == 1 else f"{self.key}, the longest of {self.asks:,} asks"
        return f"{self.user} for {duration_s(self.longest_s)} ({asks})"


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

    def in_words(self) -> dict[str, str]:
        """Says who `gained`, the `size` of what they held, who `waited`, and whom the requests were `sent_by`."""
        return {
            "gained": f"{some(self.users)} in {self.queue}" if self.users else "another scheduler's work",
            "size": f"the whole cluster for {duration_s(self.cluster_s)}",
            "waited": some([each.in_words() for each in self.waiters], self.waiter_count) or "nobody else",
            "sent_by": some([each.in_words() for each in self.senders], self.sender_count),
        }


@dataclass(frozen=True)
class Gains:
    """`count` is of all of them, and `listed` holds the largest, in order."""

    count: int
    listed: list[Gain]


@dataclass(frozen=True)
class AuditVerdict:
    """`headline` says what was found and all that limits it, and `summary` counts the checks and the gains.

    `caveats` has a sentence for each loss, for a torn write, and for the first few gaps. `tone` is "bad" for a fault, a
    loss or a torn write, and "good" only if nothing is left to look at.
    """

    headline: str
    summary: str
    caveats: list[str]
    tone: Tone


@dataclass(frozen=True)
class AuditReport:
    """Covers `first_seq` to `seq`, the commit whose hash is `head`. `ok` means that no check failed.

    `not_covered` is None unless the log has bytes after its last commit. `losses` has a sentence for each time that
    the log went on without events that it had lost. If `first_seq` is above 1, the log begins at a checkpoint, which is
    taken as given. `worth_a_look` is None if only some checks were asked for, or if another scheduler decided the log.
    `gaps` has the places where an imported history is missing, whichever checks ran.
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
    gaps: Findings = Findings()

    def verdict(self, *, outgrown: bool = False) -> AuditVerdict:
        """Sums the report up. Give `outgrown` if the log has gone on since."""
        faults = sum(check.faults.count for check in self.checks)
        limits = {
            "is NOT whole": self.not_covered,
            "has LOST events": self.losses,
            f"has {counted(self.gaps.count, 'GAP', 'GAPS')} in its history": self.gaps.count,
            "has GROWN since": outgrown,
        }
        headline = f"{counted(faults, 'fault') if faults else 'No fault'} found"
        if self.first_seq > 1:
            headline += f" after #{self.first_seq - 1}"
        if self.not_covered or outgrown:
            headline += f" up to #{self.seq}"
        if limited := ", and it ".join(words for words, applies in limits.items() if applies):
            headline += f", but the log {limited}"

        damage = [*self.losses, *filter(None, [self.not_covered])]
        missing = [f"Gap at #{gap.seq}: {gap.message}" for gap in self.gaps.listed[:_GAPS_TOLD]]
        has_gains = self.worth_a_look and self.worth_a_look.count
        is_clear = not limited and not has_gains and all(check.status == "passed" for check in self.checks)
        tone = "bad" if not self.ok or damage else "good" if is_clear else "warn"
        return AuditVerdict(f"{headline}.", self._summary(), [*damage, *missing], tone)

    def _summary(self) -> str:
        statuses = Counter(check.status for check in self.checks)
        tally = f"Checks: {', '.join(f'{count} {status}' for status, count in sorted(statuses.items()))}."
        if (gains := self.worth_a_look) is None:
            return tally
        if not gains.count:
            return f"{tally} Worth a look: none."
        return f"{tally} Worth a look: {gains.count:,}, the largest equal to {gains.listed[0].in_words()['size']}."
