"""Reports how long asks or jobs waited for a node."""

from dataclasses import dataclass, replace
from typing import Final

from ..common.errors import SchedlogError
from ..journal.vouching import before_start
from .database import rows, sql_text
from .dimensions import calendar_of, key_parameters
from .names import queue_filter
from .projection import Projection
from .units import Exact, seconds
from .window import Heading, Window

WAIT_VIEWS: Final = ("events", "asks", "applications")
_COUNTS: Final = ("asks", "jobs")


@dataclass(frozen=True)
class WaitRow:
    """asked = placed + waiting + withdrawn. The times are of the placed asks, but for `longest_waiting_s`."""

    key: dict[str, str | None]
    placeholder: bool
    asked: int
    placed: int
    waiting: int
    withdrawn: int
    mean_s: float | None
    p50_s: Exact | None
    p90_s: Exact | None
    p95_s: Exact | None
    p99_s: Exact | None
    max_s: Exact | None
    longest_waiting_s: Exact | None


@dataclass(frozen=True)
class WaitReport(Heading):
    """Real asks and placeholders have rows of their own, in `totals` too. `count` is `asks` or `jobs`."""

    by: list[str]
    rows: list[WaitRow]
    totals: list[WaitRow]
    count: str = "asks"


def report_waits(
    projection: Projection, window: Window, by: list[str], queue: str | None, count: str, from_start: bool
) -> WaitReport:
    """With `from_start`, no start was given. What was waiting at a log's checkpoint then counts, with its true wait."""
    if count not in _COUNTS:
        raise SchedlogError(f"Cannot count {count!r:.60}; choose from {', '.join(_COUNTS)}.")
    connection = projection.connection
    asked_in = _asked_in(projection, window, from_start)
    parameters = key_parameters(connection, by) | calendar_of(asked_in, by)
    parameters |= {"queue": queue_filter(connection, queue), "before_ms": window.before_ms}
    query = sql_text("waits").replace("{wait_starts}", wait_starts(count, projection.counted_events()))
    found = connection.execute(query, parameters).fetchall()
    report = WaitReport(*window.heading(projection), by, [], [], count)
    for key, *figures, percentiles, longest_ms in found:
        figures += [None if time is None else seconds(time) for time in (*(percentiles or [None] * 5), longest_ms)]
        row = WaitRow(dict(zip(by, key or (), strict=False)), *figures)
        (report.totals if key is None else report.rows).append(row)
    return report


def wait_starts(count: str, events: str) -> str:
    """Returns SQL for the asks or the jobs that waited before `$before_ms`, given SQL for the events."""
    return sql_text("wait_starts").replace("{waiting}", sql_text(f"waiting_{count}")).replace("{events}", events)


def _asked_in(projection: Projection, window: Window, from_start: bool) -> Window:
    """Returns the period whose asks count."""
    cut = [log for log in projection.logs.values() if log.start_seq]
    if cut and from_start:
        ((first_ms,),) = rows(projection.connection, "first_waiting")
        return window if first_ms is None else replace(window, start_ms=min(first_ms, window.start_ms))
    for log in cut:
        if window.start_ms <= log.start_ms:  # Asks of that very millisecond may have come before the checkpoint.
            raise before_start(log.store, f"The window from {window.text(window.start_ms)}")
    return window
