"""Gives one queue's use of one resource over time, split into layers, with its quotas."""

from collections import defaultdict
from datetime import UTC
from typing import Any, Final

from ...common.moments import When
from ..units import Exact, amount
from ..usage import ResourceUsage, queue_usage
from ..window import find_window
from .session import Session

_POINTS: Final = 300
_MOST_LAYERS: Final = 8


def stacked_usage(
    session: Session, queue: str | None, resource: str, start: When | None, end: When | None, until_ms: int = 0
) -> dict[str, Any]:
    """A parent's layers are its children, and a leaf's its work and its placeholders. A value is a step's mean."""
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
        "layers": [] if own is None else _children(used) if used else _work_and_placeholders(own),
        "lines": _lines(found, resource, steps),
    }


def _children(used: dict[str, ResourceUsage]) -> list[dict[str, Any]]:
    """Returns the busiest child queues in name order, and then all the others as one."""
    busiest = sorted(used, key=lambda name: -used[name].mean)
    apart = busiest if len(busiest) <= _MOST_LAYERS else busiest[: _MOST_LAYERS - 1]
    layers: list[dict[str, Any]] = [
        {"name": name, "values": [point.mean for point in used[name].series]} for name in sorted(apart)
    ]
    if others := [used[name].series for name in busiest[len(apart) :]]:
        values = [sum(point.mean for point in points) for points in zip(*others, strict=True)]
        layers.append({"name": f"{len(others)} others", "values": values})
    return layers


def _work_and_placeholders(own: ResourceUsage) -> list[dict[str, Any]]:
    idle = [
        point.mean * float(point.placeholder_resource_seconds / held)
        if (held := point.resource_seconds + point.placeholder_resource_seconds)
        else 0
        for point in own.series
    ]
    work = {"name": "work", "values": [point.mean - part for point, part in zip(own.series, idle, strict=True)]}
    return [work, {"name": "placeholders", "values": idle}] if any(idle) else [work]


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
