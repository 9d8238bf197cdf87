"""Reports how long asks or jobs waited for a node."""

from dataclasses import dataclass
from typing import Final

from ..common.errors import SchedlogError
from .database import sql_text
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


def report_waits(projection: Projection, window: Window, by: list[str], queue: str | None, count: str) -> WaitReport:
    if count not in _COUNTS:
        raise SchedlogError(f"Cannot count {count!r:.60}; choose from {', '.join(_COUNTS)}.")
    connection = projection.connection
    parameters = key_parameters(connection, by) | calendar_of(window, by)
    parameters |= {"queue": queue_filter(connection, queue), "before_ms": window.before_ms}
    query = sql_text("waits").replace("{waiting}", sql_text(f"waiting_{count}"))
    found = connection.execute(query.replace("{events}", projection.counted_events()), parameters).fetchall()
    report = WaitReport(*window.heading(projection), by, [], [], count)
    for key, *figures, percentiles, longest_ms in found:
        figures += [None if time is None else seconds(time) for time in (*(percentiles or [None] * 5), longest_ms)]
        row = WaitRow(dict(zip(by, key or (), strict=False)), *figures)
        (report.totals if key is None else report.rows).append(row)
    return report
