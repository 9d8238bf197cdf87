"""A log, opened for reading. Each method loads only the code that it needs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..journal import open_store
from ..replay.selection import Names, filters_for, select_events
from ..replay.timeline import Progress, Span, Timeline
from ..schemas.events import Event
from ..schemas.moments import When

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

    from ..journal.copying import Copied
    from ..journal.seals import Seal
    from ..projections.audit.report import AuditReport
    from ..projections.relations import Relations
    from ..replay.config_history import ConfigChange
    from ..replay.verdict import Verdict
    from .analytics import Analytics


class Log:
    """Every call reads the log as it is then, and checks the hash chain as far as it reads."""

    def __init__(self, location: str | Path) -> None:
        self._resources = ExitStack()
        self.store = self._resources.enter_context(open_store(location))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def events(
        self,
        *,
        type: Names = None,
        app: Names = None,
        key: Names = None,
        node: Names = None,
        queue: Names = None,
        start: When | None = None,
        end: When | None = None,
        limit: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Event]:
        """The first `limit` typed events that pass every filter, from `start` to `end` inclusive.

        A filter is one name or several, of which any may match. A queue includes those below it.
        """
        filters = filters_for(type, app, key, node, queue)
        return islice(select_events(Timeline(self.store, progress), filters, start, end), limit)

    def state(self, at: When | None = None, *, progress: Progress | None = None) -> dict[str, Any]:
        """The cluster at a moment, by default the log's end, as `schedlog state --json` prints it."""
        from ..replay.folding import described, state_at

        return described(state_at(Timeline(self.store, progress), at))

    def verify(
        self,
        *,
        chain_only: bool = False,
        strict: bool = False,
        seals: Sequence[str | Path] = (),
        public_keys: Sequence[str | Path] = (),
        progress: Progress | None = None,
    ) -> "Verdict":
        """Checks the chain, decides everything again and compares. Damage is a finding, not an exception.

        With `strict` it is a finding too if any cycle was not decided again. Each of the `seals` must be signed by
        one of the `public_keys`, and the log must only have grown since.
        """
        from ..replay.verify import verify

        check = None
        if seals or public_keys:
            from ..replay.sealing import SealCheck

            check = SealCheck(seals, public_keys)
        return verify(Timeline(self.store, progress), chain_only, strict, check)

    def seal(self, key: str | Path, out: str | Path, *, progress: Progress | None = None) -> "Seal":
        """Checks the chain, signs the head with the Ed25519 PEM file `key`, and writes the new file `out`."""
        from .evidence import seal_log

        return seal_log(self.store, key, out, progress)

    def copy(
        self,
        target: str | Path,
        *,
        redact: bool = False,
        key: str | Path | None = None,
        registry: str | None = None,
        progress: Progress | None = None,
    ) -> "Copied":
        """Adds to `target` what it lacks. With `redact`, names become pseudonyms under the secret in the file `key`."""
        from .evidence import copy_log

        return copy_log(self.store, target, redact, key, registry, progress)

    def config_history(self, *, progress: Progress | None = None) -> "list[ConfigChange]":
        """Each change of the configuration, and each refused one, oldest first."""
        from ..replay.config_history import config_history

        return list(config_history(Timeline(self.store, progress).cycles()))

    def audit(self, checks: Names = None, *, progress: Progress | None = None) -> "AuditReport":
        """Runs every check, or those named, as SQL over the events. It uses none of the scheduler's code."""
        from .auditing import audit

        return audit(self.store, checks, progress)

    def span(self) -> Span:
        """The last seq, and the times of the first and the last event."""
        return Timeline(self.store).span

    def sql(self, query: str, *, progress: Progress | None = None) -> "DuckDBPyRelation":
        """One query over the views as a lazy DuckDB relation, which works until the log is closed."""
        return self._relations.sql(query, progress)

    def view(self, name: str, *, progress: Progress | None = None) -> "DuckDBPyRelation":
        """One of the views, such as `allocations`, as a relation."""
        return self._relations.view(name, progress)

    @cached_property
    def _relations(self) -> "Relations":
        from ..projections.relations import Relations

        relations = Relations(self.store)
        self._resources.callback(relations.close)
        return relations

    @cached_property
    def analytics(self) -> "Analytics":
        """SQL and the reports that are built on it."""
        from .analytics import Analytics

        return Analytics(self.store)


def open_log(location: str | Path) -> Log:
    """A directory or kafka://host:9092/name. Creates and changes nothing."""
    return Log(location)
