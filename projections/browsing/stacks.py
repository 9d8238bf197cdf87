"""Gives one queue's use of one resource over time, split into layers, with its quotas."""

from collections import defaultdict
from datetime import UTC
from typing import Any, Final

from ...common.moments import When
from ..units import Exact, amount
from ..usage import Point, ResourceUsage, queue_usage
from ..window import find_window
from .session import Session

_POINTS: Final = 300
_MOST_LAYERS: Final = 8


def stacked_usage(
    session: Session, queue: str | None, resource: str, start: When | None, end: When | None, until_ms: int = 0
) -> dict[str, Any]:
    """The layers add up to the queue's use, and a value is a step's mean."""
    path, projection = session.queue(queue) or "root", session.projection
    window = find_window(projection, start, end, UTC, until_ms)
    if not session.queues:
        return {"queue": path, "layers": []}

    def wanted(name: str, used: str) -> bool:
        return used == resource and path in (name, name.rpartition(".")[0])

    usage = queue_usage(projection, window, path, _POINTS, wanted)
    used = {name: by_resource[resource] for name, by_resource in usage.queues.items() if by_resource}
    own, step_ms = used.pop(path, None), int(usage.step_seconds * 1000)
    steps = len(own.series) if own else 0
    found = session.rows(
        "quota_steps", ["cluster_capacity"], queue=path, resource=resource, start_ms=window.start_ms, step_ms=step_ms
    )
    return {
        "queue": path,
        "start_ms": window.start_ms,
        "end_ms": window.end_ms,
        "step_ms": step_ms,
        "layers": [] if own is None else _layers(own, used),
        "lines": _lines(found, resource, steps),
    }


def _layers(whole: ResourceUsage, children: dict[str, ResourceUsage]) -> list[dict[str, Any]]:
    """Splits a queue's use into its own work, each child's use, and its own placeholders.

    One window may have all three, since a leaf can be given children and a parent can become a leaf.
    """
    children = {name: child for name, child in children.items() if child.mean}
    steps = zip(whole.series, *(child.series for child in children.values()), strict=True)
    work, idle = map(list, zip(*(_own_use(*points) for points in steps), strict=True))
    whose = "its own " if children else ""
    below = [{"name": f"{whose}work", "kind": "work", "values": work}] if any(work) or not children else []
    above = [{"name": f"{whose}placeholders", "kind": "placeholders", "values": idle}] if any(idle) else []
    return [*below, *_children(children, _MOST_LAYERS - len(below)), *above]


def _own_use(whole: Point, *children: Point) -> tuple[float, float]:
    """Returns the means of the work and the placeholders that are in no child.

    It subtracts resource-seconds, which are exact. Means would leave a parent a rounding error as its own use.
    """
    if not (total := whole.resource_seconds + whole.placeholder_resource_seconds):
        return 0 if children else whole.mean, 0  # A step in which no time passes has only a level.
    work = whole.resource_seconds - sum(child.resource_seconds for child in children)
    idle = whole.placeholder_resource_seconds - sum(child.placeholder_resource_seconds for child in children)
    return whole.mean * float(work / total), whole.mean * float(idle / total)


def _children(used: dict[str, ResourceUsage], most: int) -> list[dict[str, Any]]:
    """Returns the busiest child queues in name order, and then all the others as one."""
    busiest = sorted(used, key=lambda name: -used[name].mean)
    apart = busiest if len(busiest) <= most else busiest[: most - 1]
    layers: list[dict[str, Any]] = [
        {"name": name, "kind": "queue", "values": [point.mean for point in used[name].series]} for name in sorted(apart)
    ]
    if others := [used[name].series for name in busiest[len(apart) :]]:
        values = [sum(point.mean for point in points) for points in zip(*others, strict=True)]
        layers.append({"name": f"{len(others)} others", "kind": "queue", "values": values})
    return layers


def _lines(changes: list[tuple[Any, ...]], resource: str, steps: int) -> dict[str, list[Exact | None]]:
    """Returns each quota as it stood at the end of each step, if it ever applied."""
    by_step: dict[str, dict[int, Exact | None]] = defaultdict(dict)
    for line, step, stored in changes:
        by_step[line][step] = None if stored is None else amount(resource, stored)
    lines: dict[str, list[Exact | None]] = {}
    for line, changed in sorted(by_step.items()):
        level = changed.get(-1)
        levels = [level := changed.get(step, level) for step in range(steps)]
        if any(level is not None for level in levels):
            lines[line] = levels
    return lines
