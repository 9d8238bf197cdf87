"""A log, opened for reading. Each method loads only the code that it needs."""

from collections.abc import Iterator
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
    from ..projections.audit.report import AuditReport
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

    def verify(self, *, chain_only: bool = False, strict: bool = False, progress: Progress | None = None) -> "Verdict":
        """Checks the chain, decides everything again and compares. Damage is a finding, not an exception.

        With `strict` it is a finding too if any cycle was not decided again.
        """
        from ..replay.verify import verify

        return verify(Timeline(self.store, progress), chain_only, strict)

    def audit(self, checks: Names = None, *, progress: Progress | None = None) -> "AuditReport":
        """Runs every check, or those named, as SQL over the events. It uses none of the scheduler's code."""
        from .auditing import audit

        return audit(self.store, checks, progress)

    def span(self) -> Span:
        """The last seq, and the times of the first and the last event."""
        return Timeline(self.store).span

    @cached_property
    def analytics(self) -> "Analytics":
        """SQL and the reports that are built on it."""
        from .analytics import Analytics

        return Analytics(self.store)


def open_log(location: str | Path) -> Log:
    """A directory or kafka://host:9092/name. Creates and changes nothing."""
    return Log(location)
