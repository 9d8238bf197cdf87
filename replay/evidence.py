"""Compares a log with seals and heads that were kept earlier, in the same reading that checks its chain."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..common.errors import SchedlogError
from ..common.options import option
from ..journal import Cycle
from ..journal.seals import Seal, read_public_key, read_seal
from .verdict import Finding, HeadOutcome, SealOutcome, Verdict


def _listed(paths: Sequence[str | Path] | Path) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths


class SealCheck:
    """Checks a log against seals. It reads their files at once, so that a mistake shows before a long log is read."""

    def __init__(self, seals: Sequence[str | Path], public_keys: Sequence[str | Path]) -> None:
        if not public_keys:
            raise SchedlogError(
                f"A seal proves nothing without the signer's key: give {option('public_keys', flag='public-key')} too."
            )
        if not seals:
            raise SchedlogError(f"A public key is for checking seals: give {option('seals', flag='seal')} too.")
        keys = [read_public_key(path) for path in _listed(public_keys)]
        self._seals = {str(path): read_seal(path, keys) for path in _listed(seals)}
        self._wanted = {seal.seq for seal in self._seals.values() if seal}
        self._heads: dict[int, str] = {}
        self._first_head: str | None = None

    def see(self, cycle: Cycle) -> None:
        if not cycle.previous_commit_body:
            self._first_head = cycle.position.head
        if cycle.last_seq in self._wanted:
            self._heads[cycle.last_seq] = cycle.position.head

    def _fault(self, seal: Seal | None, verdict: Verdict) -> str | None:
        if seal is None:
            return "its signature is bad, so it was altered or is not by a given key"
        if self._heads.get(seal.seq) == seal.head:
            return None
        if self._first_head not in (None, seal.first_head):
            return "this is another log, or one rewritten from its first cycle on"
        if verdict.events >= seal.seq:
            return f"the log was rewritten at or before #{seal.seq}, where its head was {seal.head}"
        if verdict.chain == "failed":
            return f"it covers #1 to #{seal.seq}, and the log is damaged within that range"
        return f"the log is cut short, since it had reached #{seal.seq} and now has {verdict.events:,} events"

    def conclude(self, verdict: Verdict) -> None:
        for file, seal in self._seals.items():
            seq, sealed_at = (seal.seq, seal.sealed_at) if seal else (None, None)
            if fault := self._fault(seal, verdict):
                verdict.findings.append(Finding("seal", f"The seal {file} does not hold: {fault}.", seq))
            verdict.seals.append(SealOutcome(file, "failed" if fault else "passed", seq, sealed_at))


def _parsed(text: str) -> str:
    head = text.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", head):
        raise SchedlogError(f"{text[:200]!r} is not a head. A head is 64 hexadecimal digits, as `verify` prints it.")
    return head


class HeadCheck:
    """Checks that each of the given heads is the head of some commit in the log."""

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
