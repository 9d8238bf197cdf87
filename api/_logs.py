"""Logs, such as the partitions of one cluster, opened for SQL and the reports that are built on it."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ..common.progress import Progress
from ..journal import open_store
from ..journal.live import Closing

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

    from ..projections.relations import Relations
    from ._analytics import Analytics


class Logs(Closing):
    """Each view holds the rows of all the logs, with the column `log_name` to tell them apart."""

    _named: ClassVar[bool] = True

    def __init__(self, locations: Iterable[str | Path]) -> None:
        self._resources = ExitStack()
        self._stores = [self._resources.enter_context(open_store(location)) for location in locations]

    def close(self) -> None:
        self._resources.close()

    def sql(self, query: str, *, progress: Progress | None = None) -> "DuckDBPyRelation":
        """One query over the views as a lazy DuckDB relation, which works until `close`."""
        return self._relations.sql(query, progress)

    def view(self, name: str, *, progress: Progress | None = None) -> "DuckDBPyRelation":
        """One of the views, such as `allocations`, as a relation."""
        return self._relations.view(name, progress)

    @cached_property
    def analytics(self) -> "Analytics":
        """SQL and the reports that are built on it."""
        from ._analytics import Analytics

        return Analytics(self._stores)

    @cached_property
    def _relations(self) -> "Relations":
        from ..projections.relations import Relations

        relations = Relations(self._stores, self._named)
        self._resources.callback(relations.close)
        return relations


def open_logs(*locations: str | Path) -> Logs:
    """Directories and kafka://host:9092/name, in any mix. Creates and changes nothing."""
    return Logs(locations)
