"""SQL over a log, and the reports that are built on it."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from ..journal import Store
from ..projections.cache import Progress, open_projection
from ..projections.placeholders import PLACEHOLDER_VIEWS, GroupTally, Placeholders, Tally, audit_placeholders
from ..projections.query import Answer, run_query
from ..projections.usage import USAGE_VIEWS, ResourceUsage, Usage, queue_usage

__all__ = ["Analytics", "Answer", "GroupTally", "Placeholders", "ResourceUsage", "Tally", "Usage"]


class Analytics:
    """Every call first catches up with the log, and reports that to `progress`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def sql(self, query: str, *, progress: Progress | None = None) -> list[dict[str, Any]]:
        """The rows of one read-only DuckDB query over the views, keyed by column."""
        with self.stream(query, progress=progress) as answer:
            return list(answer.records())

    @contextmanager
    def stream(self, query: str, *, progress: Progress | None = None) -> Generator[Answer]:
        """Like `sql`, for more rows than fit in memory. Read them inside the block."""
        with open_projection(self._store, progress=progress) as projection:
            yield run_query(projection, query)

    def usage(self, *, queue: str | None = None, points: int = 30, progress: Progress | None = None) -> Usage:
        """Use over time of every queue, or of one and those below it, in series of at most `points` steps."""
        with open_projection(self._store, USAGE_VIEWS, progress) as projection:
            return queue_usage(projection, queue, points)

    def placeholders(
        self, *, app: str | None = None, queue: str | None = None, progress: Progress | None = None
    ) -> Placeholders:
        """What became of the placeholders of each application and task group."""
        with open_projection(self._store, PLACEHOLDER_VIEWS, progress) as projection:
            return audit_placeholders(projection, app, queue)
