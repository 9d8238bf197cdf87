"""Opens logs for SQL and reports. DuckDB is slow to load, so it is imported only when it is used."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.errors import SchedlogError
from ..common.options import option
from ..common.progress import Progress
from ..journal import open_store
from ..journal.live import Closing

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

    from .. import api
    from ..projections.relations import Relations


class Queryable(Closing):
    """Holds the open stores, and offers the SQL and reports that work alike on one log and on several."""

    def __init__(self, *locations: str | Path, archives: Sequence[str | Path | None] = ()) -> None:
        with ExitStack() as stack:
            pairs = zip(locations, chain(archives, repeat(None)), strict=False)
            self._stores = [stack.enter_context(open_store(location, archive=archive)) for location, archive in pairs]
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def sql(self, query: str, *, progress: Progress | None = None) -> "DuckDBPyRelation":
        """Returns a query over the views as a lazy DuckDB relation, which works until `close`."""
        return self._relations.sql(query, progress)

    def view(self, name: str, *, progress: Progress | None = None) -> "DuckDBPyRelation":
        """Returns one of the views, such as `allocations`, as a relation."""
        return self._relations.view(name, progress)

    @cached_property
    def analytics(self) -> "api.Analytics":
        """Gives the reports, the export, and SQL with rows as dicts."""
        from ._analytics import Analytics

        return Analytics(self._stores)

    @cached_property
    def _relations(self) -> "Relations":
        from ..projections.relations import Relations

        relations = Relations(self._stores, isinstance(self, Logs))
        self._resources.callback(relations.close)
        return relations


class Logs(Queryable):
    """Several logs, queried together. Each view holds the rows of all, and the column `log_name` tells whose."""


def open_logs(
    *locations: str | Path | Iterable[str | Path], archive: str | Path | Sequence[str | Path | None] | None = None
) -> Logs:
    """Opens several logs, given one by one or as a list. Their archives, if any, come in the same order."""
    listed = [each for given in locations for each in ([given] if isinstance(given, str | Path) else given)]
    if not listed:
        raise SchedlogError("Name at least one log to open.")
    archives = [archive] if isinstance(archive, str | Path) else archive or []
    if len(archives) > len(listed):
        raise SchedlogError(f"Give {option('archive')} at most once for each log.")
    return Logs(*listed, archives=archives)
