"""Audits a log."""

from collections.abc import Iterable

from ..journal import Store
from ..projections.audit.catalog import select_checks
from ..projections.audit.report import AuditReport
from ..projections.audit.runner import run_checks
from ..projections.projection import open_projection
from ..schemas.progress import Progress


def audit(store: Store, checks: str | Iterable[str] | None, progress: Progress | None) -> AuditReport:
    selected = select_checks([checks] if isinstance(checks, str) else checks)
    with open_projection([store], progress=progress, named=False) as projection:
        return run_checks(projection, selected)
