"""Compare a log with heads that someone kept, in the same reading that checks its chain."""

import re
from collections.abc import Sequence

from ..common.errors import SchedlogError
from ..journal import Cycle
from .verdict import Finding, HeadOutcome, Verdict


def _parsed(text: str) -> str:
    head = text.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", head):
        raise SchedlogError(f"{text[:200]!r} is not a head. A head is 64 hexadecimal digits, as `verify` prints it.")
    return head


class HeadCheck:
    def __init__(self, heads: Sequence[str]) -> None:
        self._seqs: dict[str, int | None] = dict.fromkeys(map(_parsed, [heads] if isinstance(heads, str) else heads))

    def see(self, cycle: Cycle) -> None:
        if (head := cycle.position.head) in self._seqs:
            self._seqs[head] = cycle.last_seq

    def conclude(self, verdict: Verdict) -> None:
        for head, seq in self._seqs.items():
            if seq is None:
                cause = " before the damage"
                if verdict.chain != "failed":
                    cause = ", so it was cut short or rewritten, or is another log"
                verdict.findings.append(Finding("head", f"No commit of the log has the head {head}{cause}."))
            verdict.heads.append(HeadOutcome(head, "failed" if seq is None else "passed", seq))
