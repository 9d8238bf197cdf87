"""Compare a log with its seals, in the same reading that checks its chain."""

from collections.abc import Sequence
from pathlib import Path

from ..common.errors import SchedlogError
from ..common.options import option
from ..journal import Cycle
from ..journal.seals import Seal, read_public_key, read_seal
from .verdict import Finding, SealOutcome, Verdict


def _listed(paths: Sequence[str | Path] | Path) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths


class SealCheck:
    """Reads the files at once, so that a mistake in them shows before a long log is read."""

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
