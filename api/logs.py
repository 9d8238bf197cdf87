"""Several logs, such as the partitions of one cluster, opened for SQL and the reports that are built on it."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from duckdb import DuckDBPyRelation

from ..journal import open_store
from ..journal.live import Closing
from ..projections.cache import Progress
from ..projections.relations import Relations
from .analytics import Analytics


class Logs(Closing):
    """Each view holds the rows of all the logs, with the column `log_name` to tell them apart."""

    def __init__(self, locations: Iterable[str | Path]) -> None:
        self._resources = ExitStack()
        stores = [self._resources.enter_context(open_store(location)) for location in locations]
        self.analytics = Analytics(stores)
        self._relations = Relations(stores, named=True)
        self._resources.callback(self._relations.close)

    def close(self) -> None:
        self._resources.close()

    def sql(self, query: str, *, progress: Progress | None = None) -> DuckDBPyRelation:
        """One query over the views as a lazy DuckDB relation, which works until the logs are closed."""
        return self._relations.sql(query, progress)

    def view(self, name: str, *, progress: Progress | None = None) -> DuckDBPyRelation:
        """One of the views, such as `allocations`, as a relation."""
        return self._relations.view(name, progress)


def open_logs(*locations: str | Path) -> Logs:
    """Directories and kafka://host:9092/name, in any mix. Creates and changes nothing."""
    return Logs(locations)
