"""Compares a log with the seals, heads and archive that were kept, in the same reading that checks its chain."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..common.errors import SchedlogError
from ..common.options import option
from ..common.wording import counted
from ..journal import Cycle, DamagedLog, Position, Store
from ..journal.seals import Seal, read_public_key, read_seal
from ..journal.store import commit_at
from ..journal.vouching import earlier_events_advice
from .verdict import Finding, HeadOutcome, Outcome, SealOutcome, Verdict, damage_finding


def _listed(paths: Sequence[str | Path] | Path) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths


def _seal_files(path: str | Path) -> Sequence[str | Path]:
    """A directory, such as a witness's, stands for every seal in it."""
    if not Path(path).is_dir():
        return [path]
    if not (files := sorted(Path(path).glob("*.seal"))):
        raise SchedlogError(f"The directory {path} has no *.seal file that can be read.")
    return files


def _before_start(verdict: Verdict) -> str:
    advice = earlier_events_advice(bool(verdict.start and verdict.start.starts_chain))
    return f"before the log's start at #{verdict.start_seq + 1}, so it cannot be checked here. {advice}"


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
        self._seals = {str(file): read_seal(file, keys) for path in _listed(seals) for file in _seal_files(path)}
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
        if self._heads.get(seal.seq) == seal.head or seal.seq < verdict.start_seq:
            return None
        if self._first_head not in (None, seal.first_head):
            return "this is another log, or one rewritten from its first cycle on"
        if verdict.last_seq >= seal.seq:
            return f"the log was rewritten at or before #{seal.seq}, where its head was {seal.head}"
        if verdict.chain == "failed":
            return f"it covers #1 to #{seal.seq}, and the log is damaged within that range"
        now = f"ends at #{verdict.last_seq}" if verdict.start else f"has {verdict.events:,} events"
        fault = f"the log is cut short, since it had reached #{seal.seq} and now {now}"
        if verdict.start and verdict.start.cause == "slice":  # Still a fault, since anyone can call a cut log a slice.
            return f"{fault}. A slice can be checked only against a seal that ends within it"
        return fault

    def conclude(self, verdict: Verdict) -> None:
        if (start := verdict.start) and start.head:
            self._heads[start.seq] = start.head
            # A seal holds by its head alone. The first head only words a failure, and only if the chain covers it.
            self._first_head = start.first_head if start.vouched_at else None
        for file, seal in self._seals.items():
            outcome: Outcome = "passed"
            seq, sealed_at = (seal.seq, seal.sealed_at) if seal else (None, None)
            if fault := self._fault(seal, verdict):
                verdict.findings.append(Finding("seal", f"The seal {file} does not hold: {fault}.", seq))
                outcome = "failed"
            elif seal and seal.seq < verdict.start_seq:
                outcome = "not checkable"
            verdict.seals.append(SealOutcome(file, outcome, seq, sealed_at))
        if early := [each for each in verdict.seals if each.outcome == "not checkable"]:
            last = max(early, key=lambda each: each.seq or 0)
            others = f" The same goes for {counted(len(early) - 1, 'other seal')}." if early[1:] else ""
            verdict.notes.append(f"The seal {last.file} ends at #{last.seq}, {_before_start(verdict)}{others}")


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
        if verdict.start and verdict.start.head in self._seqs:
            self._seqs[verdict.start.head] = verdict.start.seq
        for head, seq in self._seqs.items():
            outcome: Outcome = "passed"
            if seq is None and verdict.start:
                outcome = "not checkable"  # A bare head does not say which seq it had.
                verdict.notes.append(
                    f"No commit here has the head {head}. Either the log was cut short or rewritten, or that head is "
                    f"from {_before_start(verdict)}"
                )
            elif seq is None:
                outcome = "failed"
                cause = " before the damage"
                if verdict.chain != "failed":
                    cause = ", so it was cut short or rewritten, or is another log"
                verdict.findings.append(Finding("head", f"No commit of the log has the head {head}{cause}."))
            verdict.heads.append(HeadOutcome(head, outcome, seq))


class ArchiveCheck:
    """Checks that a log and its archive agree where both have events. Reading through joins them only at the start."""

    def __init__(self, archive: Store) -> None:
        self._archive = archive
        self._end: Position | None = None
        self._head_at_end: str | None = None
        self._damage: DamagedLog | None = None
        try:
            self._end = archive.end_position()
        except DamagedLog as damage:
            self._damage = damage

    def see(self, cycle: Cycle) -> None:
        if self._end and cycle.last_seq == self._end.seq:
            self._head_at_end = cycle.position.head

    def conclude(self, verdict: Verdict) -> None:
        try:
            if self._end and verdict.chain != "failed":
                self._compare(verdict, self._end)
        except DamagedLog as damage:
            self._damage = damage
        if self._damage:
            verdict.add_damage(damage_finding(self._damage))

    def _compare(self, verdict: Verdict, end: Position) -> None:
        seq = min(end.seq, verdict.last_seq)
        if seq <= verdict.start_seq or seq < self._archive.start_seq():
            return
        ours = verdict.head if seq == verdict.last_seq else self._head_at_end
        theirs = end if seq == end.seq else commit_at(self._archive, seq)
        if theirs is None or theirs.head != ours:
            message = f"The log and {self._archive.location} differ at or before #{seq}, so one of them was rewritten."
            verdict.findings.append(Finding("archive", message, seq))
