"""Audits a log."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from ..journal import Store
from ..projections.audit.catalog import select_checks
from ..projections.audit.report import AuditReport
from ..projections.audit.runner import run_checks
from ..projections.projection import open_projection
from ..replay.timeline import Timeline
from ..schemas.progress import Progress


def audit(store: Store, checks: str | Iterable[str] | None, progress: Progress | None) -> AuditReport:
    selected = select_checks([checks] if isinstance(checks, str) else checks)
    with open_projection([store], progress=progress, named=False) as projection:
        # A cache misses damage that leaves no trace in a file's times, and the report vouches for every byte.
        deque(Timeline(store, progress).cycles(), maxlen=0)
        not_covered = store.uncommitted_tail()
        return replace(run_checks(projection, selected), not_covered=not_covered)
