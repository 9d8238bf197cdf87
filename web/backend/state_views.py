"""Cuts a state into parts small enough to send for each move of the slider. Amounts are in the units of queues.yaml."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container
from functools import lru_cache
from typing import Any, Final, TypeAlias

from ...common.errors import SchedlogError
from ...scheduler.core import (
    ACTIVE,
    ROOT,
    Node,
    Plan,
    State,
    amounts_in,
    describe_ask,
    describe_node,
    describe_plan,
    describe_queue,
)
from ...schemas.quantities import VCORE

Cell: TypeAlias = tuple[str, float | None, str]  # A node's name, the share of it in use, and its standing.

_STANDINGS: Final = ("draining", "cordoned", "reserved", "planned", "open")
# Ties stay in name order. A node without the resource is neither full nor empty, and so comes last.
_ORDERS: Final[dict[str, Callable[[Cell], Any]]] = {
    "name": lambda cell: 0,
    "fullest": lambda cell: (cell[1] is None, -(cell[1] or 0)),
    "emptiest": lambda cell: (cell[1] is None, cell[1] or 0),
    "standing": lambda cell: _STANDINGS.index(cell[2]),
}


def resource_names(state: State) -> list[str]:
    return sorted({*state.layout.shifts} or {VCORE}, key=lambda name: (name != VCORE, name != "memory", name))


def queue_rows(state: State, resource: str, search: str | None) -> list[dict[str, Any]]:
    """Lists the queues with `search` in their path, in tree order, with the amounts of one resource."""
    amounts, rows, wanted = amounts_in(state), list[dict[str, Any]](), (search or "").lower()
    apps = _apps_by_state(state)
    paths = (path for path in state.queues if wanted in path.lower())
    for path in sorted(paths, key=lambda path: [_natural(part) for part in path.split(".")]):
        queue = state.queues[path]
        told = describe_queue(state, queue, amounts)
        rows.append(
            {
                "path": path,
                **{part: told[part].get(resource) for part in ("allocated", "pending", "guaranteed", "max")},
                "held": told.get("held", {}).get(resource),
                **{part: told[part] for part in ("leaf", "draining", "running_apps", "max_apps")},
                "apps": apps[path],
                "plan": _plan(state, state.plans[queue]) if queue in state.plans else None,
            }
        )
        if resource in told["forbidden"] and path != ROOT:
            rows[-1]["max"] = 0
    return rows


def _apps_by_state(state: State) -> dict[str, Counter[str]]:
    """Counts the applications in each queue and below it."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for queue in state.queues.values():
        if own := Counter(app.state for app in queue.apps.values()):
            for member in queue.lineage:
                counts[member.path].update(own)
    return counts


def _plan(state: State, plan: Plan) -> dict[str, Any]:
    return {**describe_plan(plan, amounts_in(state)), "seq": plan.seq, "start_ms": plan.start}


def _planned_nodes(state: State) -> set[str]:
    return {name for plan in state.plans.values() for name in plan.nodes}


def _standing(node: Node, planned: Container[str]) -> str:
    if node.state != ACTIVE:
        return "draining"
    if node.cordoned:
        return "cordoned"
    return "reserved" if node.reservations else "planned" if node.name in planned else "open"


@lru_cache(maxsize=2**15)  # Each move sorts much the same names.
def _natural(name: str) -> tuple[str, str]:
    """Returns a sort key that puts node-9 before node-10. The name itself breaks the tie with node-09."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name


def _share(used: int, size: int) -> float:
    """Rounds a share to three places, but never to 0 unless nothing is used, nor to 1 unless all is."""
    share = round(used / size, 3)
    return min(max(share, 0.001), 0.999) if 0 < used < size else share


def node_cells(state: State, resource: str, search: str | None, order: str) -> list[Cell]:
    """Lists the nodes with their use of one resource. `search` is part of a name, or of a label written as key=value.

    A draining node's share is of its original capacity, since it is always full by the one that the drain leaves it.
    """
    if order not in _ORDERS:
        raise SchedlogError(f"Nodes cannot be sorted by {order!r}. The orders are {', '.join(_ORDERS)}.")
    wanted, planned = (search or "").lower(), _planned_nodes(state)
    cells: list[Cell] = []
    for name in sorted(state.nodes, key=_natural):
        node = state.nodes[name]
        if wanted in name.lower() or any(wanted in "=".join(label).lower() for label in node.labels.items()):
            size = node.declared.amounts.get(resource, 0)
            used = state.layout.amount(node.allocated + node.occupied, resource)
            cells.append((name, _share(used, size) if size else None, _standing(node, planned)))
    return sorted(cells, key=_ORDERS[order])


def node_detail(state: State, name: str) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
    """Returns the node, if it is in the cluster, and the asks that run there or have reserved it."""
    if (node := state.nodes.get(name)) is None:
        return None, []
    amounts = amounts_in(state)
    asks = [{"key": ask.key, **describe_ask(ask, amounts)} for ask in (*node.reservations, *node.asks)]
    asks += [{"key": key, "state": "foreign", "resources": amounts(size.packed)} for key, size in node.foreign.items()]
    told = describe_node(node, amounts)
    del told["reserved_for"]
    plans = [_plan(state, plan) for plan in state.plans.values() if name in plan.nodes]
    return {"name": name, "standing": _standing(node, _planned_nodes(state)), "plans": plans, **told}, asks
