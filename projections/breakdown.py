"""Reports resource-time and its cost, by any dimensions. Each allocation counts once, so the rows add up."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from operator import add
from pathlib import Path
from typing import Any, Final, TypeAlias

from ..common.errors import SchedlogError
from .dimensions import LABEL, as_logged, calendar_of, key_parameters, known_names
from .names import has_resource, queue_filter
from .pricing import Price, Rates, cost_of
from .projection import BILLING, Projection
from .rates import read_rates
from .units import Exact, money, resource_seconds, unit_of
from .window import Heading, Window

BREAKDOWN_VIEWS: Final = ("events", "allocation_changes", "applications")

_Subject: TypeAlias = tuple[tuple[str | None, ...], str]  # A key and a resource.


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
    """`totals` has a row per resource and, with rates, `charges` one per key. Each is exactly the sum of its rows.

    `unmatched_rates` has the lines of the rates file that are for only some usage, and match none.
    """

    by: list[str]
    rows: list[UsageRow]
    totals: list[UsageRow]
    charges: list[Charge]
    total_cost: Exact | None
    unmatched_rates: list[int]


def usage_breakdown(
    projection: Projection, window: Window, by: list[str], queue: str | None, rates_file: str | Path | None
) -> Breakdown:
    rates = None if rates_file is None else read_rates(rates_file, cache(partial(has_resource, projection.connection)))
    found, unmatched = (
        _priced(projection, window, by, queue, rates) if rates else (_held(projection, window, by, queue), list[int]())
    )
    listed: list[UsageRow] = []
    figures_of: dict[str, list[list[int]]] = defaultdict(list)
    owed: dict[tuple[str | None, ...], int] = defaultdict(int)
    for key, resource, *figures in found:
        if rates:
            owed[tuple(key)] += sum(figures[3:5])
        listed.append(_row(dict(zip(by, key, strict=True)), resource, figures))
        figures_of[resource].append(figures)
    sums = {name: [sum(column) for column in zip(*figures_of[name], strict=True)] for name in sorted(figures_of)}
    total_cost = money(sum(owed.values())) if rates else None
    totals = [_row({}, resource, figures) for resource, figures in sums.items()]
    charges = [Charge(dict(zip(by, key, strict=True)), money(cost)) for key, cost in owed.items()]
    return Breakdown(*window.heading(projection), by, listed, totals, charges, total_cost, unmatched)


def _held(projection: Projection, window: Window, by: list[str], queue: str | None) -> list[tuple[Any, ...]]:
    """Returns each key and resource with its three resource-times."""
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
    return each[0] if len(each) == 1 else _added(chain.from_iterable(each))


def _priced(
    projection: Projection, window: Window, by: list[str], queue: str | None, rates: Rates
) -> tuple[list[tuple[Any, ...]], list[int]]:
    """Returns the rows of `_held` with their three costs, and the lines of the rates that match nothing.

    Usage is split by all that a price depends on, and then put together.
    """
    _require_billing(projection, rates)
    scopes = [as_logged(projection.connection, name) for name in rates.scopes]
    finer = list(dict.fromkeys([*by, *scopes]))
    places = [finer.index(name) for name in scopes]
    # Billing units restate the other resources, so a file that prices only those is complete.
    unpriced = BILLING if BILLING not in rates.rows and any(log.billed for log in projection.logs.values()) else None
    found = [
        (tuple(key[: len(by)]), (resource, tuple(key[place] for place in places)), figures)
        for key, resource, *figures in _held(projection, window, finer, queue)
        if resource != unpriced
    ]
    prices = rates.prices_for({used for _, used, _ in found})
    parts: dict[_Subject, list[tuple[Price, list[int]]]] = defaultdict(list)
    for key, used, figures in found:
        parts[key, used[0]].append((prices[used], figures))
    priced = [
        (
            *row,
            *(sum(figures[kind] for _, figures in parts[row]) for kind in range(3)),
            *(cost_of([(price, figures[kind]) for price, figures in parts[row]]) for kind in range(3)),
        )
        for row in (parts if finer == by else sorted(parts, key=_in_order))
    ]
    return priced, rates.unmatched(prices)


def _require_billing(projection: Projection, rates: Rates) -> None:
    """Refuses to charge by billing units if a Slurm log has none, since its jobs would be free."""
    charged = {resource for resource, own in rates.rows.items() if any(rate.price.numerator for rate in own)}
    if charged == {BILLING} or (BILLING in charged and any(log.billed for log in projection.logs.values())):
        for name, log in projection.logs.items():
            if not log.billed and any(tag.startswith("slurm/") for (tag,) in projection.rows_in(name, "app_tags")):
                raise SchedlogError(
                    f"{rates.file} charges by billing units, and the log {name} has none. "
                    "Import its history again, from an export with the column AllocTRES."
                )


def _in_order(row: _Subject) -> tuple[object, ...]:
    """Sorts as the query does."""
    return [(name is None, name or "") for name in row[0]], row[1]


def _added(found: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Adds up the rows of several logs, and keeps the query's order."""
    sums: dict[_Subject, list[int]] = defaultdict(lambda: [0, 0, 0])
    for key, resource, *figures in found:
        sums[tuple(key), resource] = list(map(add, sums[tuple(key), resource], figures))
    return [(*row, *sums[row]) for row in sorted(sums, key=_in_order)]


def _row(key: dict[str, str | None], resource: str, figures: list[int]) -> UsageRow:
    """`figures` is the three resource-times in stored units, then their costs if there are rates."""
    times = [resource_seconds(resource, held) for held in figures[:3]]
    costs = [money(cost) for cost in (*figures[3:], sum(figures[3:5]))] if figures[3:] else []
    return UsageRow(key, resource, unit_of(resource), *times, *costs)
