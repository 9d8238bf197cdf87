"""Runs SQL over one log or several, and makes the reports that are built on it."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from datetime import tzinfo
from os.path import expanduser
from pathlib import Path
from typing import Any

from ..common.errors import SchedlogError
from ..common.moments import When
from ..common.progress import Progress
from ..common.zones import find_zone
from ..journal import Store
from ..projections.breakdown import BREAKDOWN_VIEWS, Breakdown, usage_breakdown
from ..projections.dimensions import OF_ALLOCATIONS, OF_ASKS, parse_dimensions
from ..projections.export import Exported, export_events
from ..projections.export_tables import EXPORT_VIEWS
from ..projections.placeholders import PLACEHOLDER_VIEWS, Placeholders, audit_placeholders
from ..projections.projection import open_projection
from ..projections.query import QueryResult, asks_for_names, run_query, views_for
from ..projections.shortcut import checkpoint_before
from ..projections.usage import USAGE_VIEWS, Usage, queue_usage
from ..projections.waits import WAIT_VIEWS, WaitReport, report_waits
from ..projections.window import find_window
from ..scheduler.history.gc_tuning import infrequent_gc


class Analytics:
    """Every call first catches up with the logs, and reports that to `progress`."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self._stores = stores

    def sql(self, query: str, *, progress: Progress | None = None) -> list[dict[str, Any]]:
        """Returns the rows of one read-only DuckDB query over the views, keyed by column."""
        with self.stream(query, progress=progress) as answer:
            return list(answer.records())

    @contextmanager
    def stream(self, query: str, *, progress: Progress | None = None) -> Generator[QueryResult]:
        """Like `sql`, for more rows than fit in memory. Read them inside the block."""
        named = len(self._stores) > 1 or asks_for_names(query)
        with open_projection(self._stores, views_for(query), progress, named=named, for_users=True) as projection:
            yield run_query(projection, query)

    def usage(
        self,
        *,
        queue: str | None = None,
        start: When | None = None,
        end: When | None = None,
        tz: str | tzinfo = "UTC",
        points: int = 30,
        progress: Progress | None = None,
    ) -> Usage:
        """Reports the usage over time of every queue, or of one and those below it, in at most `points` steps.

        The window runs from `start` up to `end`. `tz` is the zone of the report, and of moments that name none.
        """
        zone = find_zone(tz)
        with open_projection(self._stores, USAGE_VIEWS, progress, billing=True) as projection:
            return queue_usage(projection, find_window(projection, start, end, zone), queue, points)

    def usage_by(
        self,
        by: str | Sequence[str] = "queue",
        *,
        queue: str | None = None,
        start: When | None = None,
        end: When | None = None,
        tz: str | tzinfo = "UTC",
        rates: str | Path | None = None,
        progress: Progress | None = None,
    ) -> Breakdown:
        """Sums usage by any of the dimensions of `waits`, or by node or label:NAME, priced at `rates`."""
        dimensions, zone = parse_dimensions(by or "queue", OF_ALLOCATIONS), find_zone(tz)
        if not isinstance(rates, str | Path | None):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise SchedlogError("rates= takes the path of a CSV file with the columns resource and rate.")
        shortcut = checkpoint_before(self._stores, start, end)
        with (
            open_projection(self._stores, BREAKDOWN_VIEWS, progress, billing=True, shortcut=shortcut) as projection,
            infrequent_gc(),
        ):
            return usage_breakdown(projection, find_window(projection, start, end, zone), dimensions, queue, rates)

    def waits(
        self,
        by: str | Sequence[str] = "queue",
        *,
        queue: str | None = None,
        start: When | None = None,
        end: When | None = None,
        tz: str | tzinfo = "UTC",
        count: str = "asks",
        progress: Progress | None = None,
    ) -> WaitReport:
        """Reports how long the asks of a window waited.

        `by` is any of queue, user, group, app, account, partition, qos, tag:NAME, day, month and log.
        With `count="jobs"`, each application counts once, however many asks it has.
        """
        dimensions, zone = parse_dimensions(by or "queue", OF_ASKS), find_zone(tz)
        shortcut = checkpoint_before(self._stores, start, end)
        with open_projection(self._stores, WAIT_VIEWS, progress, shortcut=shortcut) as projection, infrequent_gc():
            window = find_window(projection, start, end, zone)
            return report_waits(projection, window, dimensions, queue, count, from_start=start is None)

    def export(self, directory: str | Path, *, progress: Progress | None = None) -> Exported:
        """Adds the committed events and the finished rows that `directory` lacks, as Parquet files."""
        if len(self._stores) > 1:
            raise SchedlogError("An export holds one log. Export each into a directory of its own.")
        with open_projection(self._stores, EXPORT_VIEWS, progress, named=False) as projection:
            return export_events(projection, Path(expanduser(directory)), progress)

    def placeholders(
        self,
        *,
        app: str | None = None,
        queue: str | None = None,
        outcome: str | None = None,
        progress: Progress | None = None,
    ) -> Placeholders:
        """Reports what became of the placeholders of each application and task group.

        With an `outcome`, such as `lost` or `reversed`, it also lists each placeholder or swap that had it.
        """
        with open_projection(self._stores, PLACEHOLDER_VIEWS, progress) as projection:
            return audit_placeholders(projection, app, queue, outcome)
