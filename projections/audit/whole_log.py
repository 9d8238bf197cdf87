"""Audits a log."""

from collections.abc import Iterable
from dataclasses import replace

from ...common.progress import Progress
from ...journal import Store, read_cycles
from ..projection import open_projection
from .catalog import select_checks
from .report import AuditReport
from .runner import run_checks


def audit(store: Store, checks: str | Iterable[str] | None, progress: Progress | None) -> AuditReport:
    selected = select_checks([checks] if isinstance(checks, str) else checks)
    with open_projection([store], progress=progress, named=False) as projection:
        # A cache misses damage that leaves no trace in a file's times, and the report vouches for every byte.
        size = store.size_hint()
        for cycle in read_cycles(store):
            if progress:
                progress(cycle.progress, size)
        not_covered = store.uncommitted_tail()
        return replace(run_checks(projection, selected), not_covered=not_covered)
