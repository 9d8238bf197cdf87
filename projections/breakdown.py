"""Reports resource-time and its cost, by any dimensions. Each allocation counts once, so the rows add up."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from operator import add
from typing import Any, Final

from .dimensions import LABEL, calendar_of, key_parameters, known_names
from .names import queue_filter
from .projection import Projection
from .rates import Rates
from .units import Exact, money, resource_seconds, unit_of
from .window import Heading, Window

BREAKDOWN_VIEWS: Final = ("events", "allocation_changes", "applications")


@dataclass(slots=True)
class UsageRow:
    """`resource_seconds` is real work, and the preempted time is a part of it. Costs are None without rates.

    `total_cost` is `cost` plus `placeholder_cost`.
    """

    key: dict[str, str | None]
    resource: str
    unit: str
    resource_seconds: Exact
    placeholder_resource_seconds: Exact
    preempted_resource_seconds: Exact
    cost: Exact | None = None
    placeholder_cost: Exact | None = None
    preempted_cost: Exact | None = None
    total_cost: Exact | None = None


@dataclass(slots=True)
class Charge:
    """Says what one key owes for all its resources."""

    key: dict[str, str | None]
    total_cost: Exact


@dataclass(frozen=True)
class Breakdown(Heading):
    """`totals` has a row per resource and, with rates, `charges` one per key. Each is exactly the sum of its rows."""

    by: list[str]
    rows: list[UsageRow]
    totals: list[UsageRow]
    charges: list[Charge]
    total_cost: Exact | None


def usage_breakdown(
    projection: Projection, window: Window, by: list[str], queue: str | None, rates: Rates | None
) -> Breakdown:
    connection = projection.connection
    parameters = key_parameters(connection, by)
    parameters |= {f"by_{name}": name in by for name in ("queue", "user", "app", "node")}
    labels = known_names(connection, by, LABEL)
    parameters |= {"labels": labels, "by_label": bool(labels), "queue": queue_filter(connection, queue)}
    parameters["by_charge"] = parameters["by_tag"] or "group" in by
    each = [
        projection.rows_in(log, "usage_breakdown", log=log, **parameters, **calendar_of(part, by))
        for log, part in window.parts(projection).items()
    ]
    found = each[0] if len(each) == 1 else _added(chain.from_iterable(each))
    prices = rates.prices_for({row[1] for row in found}) if rates else None
    listed: list[UsageRow] = []
    figures_of: dict[str, list[list[int]]] = defaultdict(list)
    owed: dict[tuple[str | None, ...], int] = defaultdict(int)
    for key, resource, *figures in found:
        if prices is not None:
            figures += [prices[resource].millionths(held) for held in figures]
            owed[tuple(key)] += sum(figures[3:5])
        listed.append(_row(dict(zip(by, key, strict=True)), resource, figures))
        figures_of[resource].append(figures)
    sums = {name: [sum(column) for column in zip(*figures_of[name], strict=True)] for name in sorted(figures_of)}
    total_cost = money(sum(owed.values())) if rates else None
    totals = [_row({}, resource, figures) for resource, figures in sums.items()]
    charges = [Charge(dict(zip(by, key, strict=True)), money(cost)) for key, cost in owed.items()]
    return Breakdown(*window.heading(projection), by, listed, totals, charges, total_cost)


def _added(found: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Adds up the rows of several logs, and keeps the query's order."""
    sums: dict[tuple[tuple[str | None, ...], str], list[int]] = defaultdict(lambda: [0, 0, 0])
    for key, resource, *figures in found:
        sums[tuple(key), resource] = list(map(add, sums[tuple(key), resource], figures))
    order = sorted(sums, key=lambda row: ([(name is None, name or "") for name in row[0]], row[1]))
    return [(*row, *sums[row]) for row in order]


def _row(key: dict[str, str | None], resource: str, figures: list[int]) -> UsageRow:
    """`figures` is the three resource-times in stored units, then their costs if there are rates."""
    times = [resource_seconds(resource, held) for held in figures[:3]]
    costs = [money(cost) for cost in (*figures[3:], sum(figures[3:5]))] if figures[3:] else []
    return UsageRow(key, resource, unit_of(resource), *times, *costs)
