"""Reports each queue's use of each resource, in total and step by step."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, NamedTuple

from ..common.errors import SchedlogError
from ..common.names import find_queue
from .database import rows, sql_text
from .names import all_queues
from .projection import Projection
from .units import Exact, amount, mean_amount, resource_seconds, seconds, unit_of
from .window import Heading, Window

USAGE_VIEWS: Final = ("events", "allocation_changes", "queue_usage")
MAX_POINTS: Final = 10_000

_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
_ROUND_STEPS_MS: Final = (
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(count * unit for unit in (_SECOND, _MINUTE) for count in (1, 2, 5, 10, 15, 20, 30)),
    *(count * _HOUR for count in (1, 2, 3, 4, 6, 8, 12)),
)


@dataclass(frozen=True)
class Point:
    """Holds one step of a series, from `time` on."""

    time: str
    mean: float
    peak: Exact
    resource_seconds: Exact
    placeholder_resource_seconds: Exact


@dataclass(frozen=True)
class ResourceUsage:
    """Amounts count the `unit`: cores, bytes or plain units.

    Levels include placeholders, as quotas do. `resource_seconds` is real work only, and the preempted time is a
    part of it. `now` is the level at the window's end.
    """

    unit: str
    now: Exact
    peak: Exact
    mean: float
    resource_seconds: Exact
    placeholder_resource_seconds: Exact
    preempted_resource_seconds: Exact
    series: list[Point]


@dataclass(frozen=True)
class Usage(Heading):
    """`queues` is in tree order; one that was never used has no resources."""

    step_seconds: Exact
    queues: dict[str, dict[str, ResourceUsage]]


class _Step(NamedTuple):
    start_ms: int
    length_ms: int
    time: str


class _Changes(NamedTuple):
    """Records what happened to one level within one step."""

    peak: int = 0
    first_ms: int | None = None
    change: int = 0
    gained: int = 0
    placeholder_change: int = 0
    placeholder_gained: int = 0


def queue_usage(
    projection: Projection,
    window: Window,
    queue: str | None,
    points: int,
    wanted: Callable[[str, str], bool] = lambda queue, resource: True,
) -> Usage:
    if not 1 <= points <= MAX_POINTS:
        raise SchedlogError(f"A timeline has from 1 to {MAX_POINTS:,} points, not {points}.")
    connection, start_ms, end_ms = projection.connection, window.start_ms, window.end_ms
    queues = all_queues(connection)
    if queue is not None:
        queue = find_queue(queue, queues)
        queues = [name for name in queues if f"{name}.".startswith(f"{queue}.")]
    step_ms = round_step(end_ms - start_ms, points)
    starts = range(start_ms, max(end_ms, start_ms + 1), step_ms)
    steps = [_Step(start, min(step_ms, end_ms - start), window.text(start)) for start in starts]

    changes: dict[str, dict[str, dict[int, _Changes]]] = defaultdict(lambda: defaultdict(dict))
    stepping = {"start_ms": start_ms, "end_ms": end_ms, "step_ms": step_ms, "steps": len(steps)}
    several = len(projection.logs) > 1
    levels = projection.stored_usage()
    if several:
        levels = sql_text("levels_of_several").replace("{stored}", levels)
    query = sql_text("usage_steps").replace("{levels}", levels)
    found = connection.execute(query, {"queue": queue, "before_ms": window.before_ms, **stepping}).fetchall()
    for name, resource, step, *figures in found:
        changes[name][resource][step] = _Changes(*figures)
    preempted = _preempted(projection, window)
    ended = rows(connection, "usage_left", start_ms=start_ms, end_ms=end_ms) if several else []
    left = Counter({(name, resource): level for name, resource, level in ended})
    used = {
        name: {
            resource: _integrate(resource, steps, by_step, preempted[name, resource], left[name, resource])
            for resource, by_step in sorted(changes[name].items())
            if wanted(name, resource)
        }
        for name in sorted({*queues, *changes}, key=lambda name: name.split("."))
    }
    return Usage(*window.heading(projection), seconds(step_ms), used)


def _preempted(projection: Projection, window: Window) -> Counter[tuple[str, str]]:
    """Returns the use that was preempted, by queue and resource. Parent queues are included."""
    preempted = Counter[tuple[str, str]]()
    for log, part in window.parts(projection).items():
        if not projection.rows_in(log, "any_preempted"):  # Far cheaper than reading every size.
            continue
        found = projection.rows_in(log, "usage_preempted", start_ms=part.start_ms, end_ms=part.end_ms)
        for queue, resource, stored_ms in found:
            while queue:
                preempted[queue, resource] += stored_ms
                queue = queue.rpartition(".")[0]
    return preempted


def round_step(duration_ms: int, points: int) -> int:
    shortest_ms = -(-duration_ms // points)
    return next((step for step in _ROUND_STEPS_MS if step >= shortest_ms), -(-shortest_ms // _DAY) * _DAY)


def _integrate(
    resource: str, steps: list[_Step], by_step: dict[int, _Changes], preempted_ms: int, left: int
) -> ResourceUsage:
    """`left` was in use in logs that end before the window does. That is the last that is known of them."""

    def mean(stored_ms: int, duration_ms: int) -> float:
        # A log of one instant has only its final level.
        return mean_amount(resource, stored_ms, duration_ms) if duration_ms else mean_amount(resource, level, 1)

    def apart(stored_ms: int, idle_ms: int) -> tuple[Exact, Exact]:
        return resource_seconds(resource, stored_ms - idle_ms), resource_seconds(resource, idle_ms)

    opening = by_step.get(-1, _Changes())
    level, placeholder_level = opening.change, opening.placeholder_change
    total = total_idle = 0
    series: list[Point] = []
    for index, step in enumerate(steps):
        changes = by_step.get(index, _Changes())
        used = level * step.length_ms + changes.gained
        idle = placeholder_level * step.length_ms + changes.placeholder_gained
        # A level that ends just as the step begins belongs to the step before.
        peak = changes.peak if changes.first_ms == step.start_ms else max(level, changes.peak)
        level, placeholder_level = level + changes.change, placeholder_level + changes.placeholder_change
        total, total_idle = total + used, total_idle + idle
        series.append(Point(step.time, mean(used, step.length_ms), amount(resource, peak), *apart(used, idle)))
    now = amount(resource, level + left)
    levels = now, max(now, *(point.peak for point in series))
    duration_ms = sum(step.length_ms for step in steps)
    times = *apart(total, total_idle), resource_seconds(resource, preempted_ms)
    return ResourceUsage(unit_of(resource), *levels, mean(total, duration_ms), *times, series)
