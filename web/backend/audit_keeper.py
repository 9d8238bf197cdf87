"""Keeps the last audit for as long as it is true of the log, since a new one may take a minute."""

import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Final

from ...common.errors import SchedlogError
from ...common.progress import Progress
from ...journal import Store
from ...projections.audit.report import AuditReport, AuditVerdict, CheckResult, Findings
from ...projections.audit.whole_log import audit_to_end
from .log_watch import LogWatch

_FEW_FINDINGS: Final = 3


@dataclass(frozen=True)
class DatedVerdict(AuditVerdict):
    """`made_ms` is when the audit was made, by the wall clock. If it is `outgrown`, the log has gone on since."""

    made_ms: int
    outgrown: bool


@dataclass(frozen=True, kw_only=True)
class KeptReport(AuditReport):
    """`gains_in_words` has an entry for each gain that `worth_a_look` lists."""

    now: DatedVerdict
    gains_in_words: list[dict[str, str]]


class AuditKeeper:
    """Looks at the log again before each answer, and raises DamagedLog as the command would."""

    def __init__(self) -> None:
        self._watch = LogWatch()
        self._report: AuditReport | None = None
        self._made_ms = 0

    def verdict(self, store: Store) -> DatedVerdict | None:
        """Returns the last audit's verdict, or None if the log has since done anything but grow."""
        if self._watch.has_changed(store):
            self._report = None
        if self._report is None:
            return None
        end = store.end_position()
        deque(store.read(end), maxlen=0)  # Only a read finds what lies past the last commit.
        if store.uncommitted_tail() != self._report.not_covered:
            self._report = None
            return None
        outgrown = end is not None and end.seq > self._report.seq
        return DatedVerdict(**vars(self._report.verdict(outgrown=outgrown)), made_ms=self._made_ms, outgrown=outgrown)

    def report(self, store: Store, check: str | None, at_least: int, progress: Progress) -> KeptReport:
        """Audits the log, unless the last report still holds and covers the event `at_least` or the whole log."""
        verdict, report = self.verdict(store), self._report
        if verdict is None or report is None or (verdict.outgrown and report.seq < at_least):
            made_ms = time.time_ns() // 1_000_000
            report, position = audit_to_end(store, None, progress)
            self._report, self._made_ms = report, made_ms
            self._watch.note_read(position)
            if (verdict := self.verdict(store)) is None:
                raise SchedlogError("The log changed during its audit, which must be made again.")
        checks = [each if each.name == check else _abridged(each) for each in report.checks]
        gains = [gain.in_words() for gain in report.worth_a_look.listed] if report.worth_a_look else []
        return KeptReport(**vars(replace(report, checks=checks)), now=verdict, gains_in_words=gains)


def _abridged(check: CheckResult) -> CheckResult:
    kinds = {name: found for name, found in vars(check).items() if isinstance(found, Findings)}
    return replace(
        check, **{name: replace(found, listed=found.listed[:_FEW_FINDINGS]) for name, found in kinds.items()}
    )
