"""Cuts a state into parts small enough to send for each move of the slider. Amounts are in the units of queues.yaml."""

import re
from functools import lru_cache
from typing import Any

from ...scheduler.core import ACTIVE, ROOT, Node, State, amounts_in, describe_ask, describe_node, describe_queue
from ...schemas.quantities import VCORE


def resource_names(state: State) -> list[str]:
    return sorted({*state.layout.shifts} or {VCORE}, key=lambda name: (name != VCORE, name != "memory", name))


def queue_rows(state: State, resource: str, search: str | None) -> list[dict[str, Any]]:
    """Lists the queues with `search` in their path, in tree order, with the amounts of one resource."""
    amounts, rows, wanted = amounts_in(state), list[dict[str, Any]](), (search or "").lower()
    paths = (path for path in state.queues if wanted in path.lower())
    for path in sorted(paths, key=lambda path: [_natural(part) for part in path.split(".")]):
        queue = state.queues[path]
        told = describe_queue(state, queue, amounts)
        rows.append(
            {
                "path": path,
                **{part: told[part].get(resource) for part in ("allocated", "pending", "guaranteed", "max")},
                **{part: told[part] for part in ("leaf", "draining", "running_apps", "max_apps")},
            }
        )
        if resource in told["forbidden"] and path != ROOT:
            rows[-1]["max"] = 0
    return rows


def _standing(node: Node) -> str:
    if node.state != ACTIVE:
        return "draining"
    return "cordoned" if node.cordoned else "reserved" if node.reservations else "open"


@lru_cache(maxsize=2**15)  # Each move sorts much the same names.
def _natural(name: str) -> tuple[str, str]:
    """Returns a sort key that puts node-9 before node-10. The name itself breaks the tie with node-09."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name


def _share(used: int, size: int) -> float:
    """Rounds a share to three places, but never to 0 unless nothing is used, nor to 1 unless all is."""
    share = round(used / size, 3)
    return min(max(share, 0.001), 0.999) if 0 < used < size else share


def node_cells(state: State, resource: str, search: str | None) -> list[tuple[str, float | None, str]]:
    """Lists each node's name, the share of one resource in use if it has any, and its standing.

    `search` is part of a name, or of a label written as key=value.
    """
    wanted = (search or "").lower()
    cells: list[tuple[str, float | None, str]] = []
    for name in sorted(state.nodes, key=_natural):
        node = state.nodes[name]
        if wanted in name.lower() or any(wanted in "=".join(label).lower() for label in node.labels.items()):
            size = node.declared.amounts.get(resource, 0)
            used = state.layout.amount(node.allocated + node.occupied, resource)
            cells.append((name, _share(used, size) if size else None, _standing(node)))
    return cells


def node_detail(state: State, name: str) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
    """Returns the node, if it is in the cluster, and the asks that run there or have reserved it."""
    if (node := state.nodes.get(name)) is None:
        return None, []
    amounts = amounts_in(state)
    asks = [{"key": ask.key, **describe_ask(ask, amounts)} for ask in (*node.reservations, *node.asks)]
    asks += [{"key": key, "state": "foreign", "resources": amounts(size.packed)} for key, size in node.foreign.items()]
    told = describe_node(node, amounts)
    del told["reserved_for"]
    return {"name": name, "standing": _standing(node), **told}, asks
