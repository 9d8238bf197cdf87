"""Tells the queues and the nodes at a moment. Each figure equals that of `state`, in the units of queues.yaml.

No state is loaded, since that would take seconds in a large cluster. The tables say for which seqs each row stands.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Final, TypeAlias

from ...common.errors import SchedlogError
from ...common.times import iso_time
from ...schemas.quantities import VCORE, json_amount, json_amounts
from .session import LogPoint, Session

Cell: TypeAlias = tuple[str, float | None, str]  # A node's name, the share of it in use, and its standing.

_QUEUE_TABLES: Final = ("ask_steps", "app_phases", "slot_steps", "queue_lineage", "queue_settings", "cluster_capacity")
_NODE_TABLES: Final = ("ask_steps", "foreign_steps", "node_steps", "plan_steps")
_STANDINGS: Final = ("stopping", "draining", "cordoned", "reserved", "planned", "open")
# Ties stay in name order. A node without the resource is neither full nor empty, and so comes last.
_ORDERS: Final[dict[str, Callable[[Cell], Any]]] = {
    "name": lambda cell: 0,
    "fullest": lambda cell: (cell[1] is None, -(cell[1] or 0)),
    "emptiest": lambda cell: (cell[1] is None, cell[1] or 0),
    "standing": lambda cell: _STANDINGS.index(cell[2]),
}


def resource_names(session: Session, at: LogPoint) -> list[str]:
    return [name for (name,) in session.rows("resource_types", ["resource_types"], seq=at.seq)] or [VCORE]


def queue_rows(session: Session, at: LogPoint, resource: str, search: str | None) -> list[dict[str, Any]]:
    """Lists the queues with `search` in their path, in tree order, with the amounts of one resource."""
    session = session.for_live_work(at)
    plans = {plan["queue"]: plan for plan in _plans(session, at)}
    rows = session.records("queue_totals", _QUEUE_TABLES, seq=at.seq, resource=resource, search=(search or "").strip())
    for row in rows:
        row["plan"] = plans.get(row["path"])
        for part in ("allocated", "pending", "held", "guaranteed", "max"):
            row[part] = row[part] and json_amount(resource, row[part])
    return sorted(rows, key=lambda row: [_natural(part) for part in row["path"].split(".")])


def _plans(session: Session, at: LogPoint) -> list[dict[str, Any]]:
    plans = session.records("standing_plans", ["plan_steps"], seq=at.seq)
    for plan in plans:
        plan["resources"] = _amounts(plan["resources"])
        plan["start"] = None if plan["start_ms"] is None else iso_time(plan["start_ms"])
    return plans


def _amounts(stored: Mapping[str, int]) -> dict[str, Any]:
    return json_amounts({name: amount for name, amount in stored.items() if amount})


@lru_cache(maxsize=2**15)  # Each move sorts much the same names.
def _natural(name: str) -> tuple[str, str]:
    """Returns a sort key that puts node-9 before node-10. The name itself breaks the tie with node-09."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name


def _share(used: int, size: int) -> float:
    """Rounds a share to three places, but never to 0 unless nothing is used, nor to 1 unless all is."""
    share = round(used / size, 3)
    return min(max(share, 0.001), 0.999) if 0 < used < size else share


def node_cells(session: Session, at: LogPoint, resource: str, search: str | None, order: str) -> list[Cell]:
    """Lists the nodes with their use of one resource. `search` is part of a name, or of a label written as key=value.

    A draining node's share is of its original capacity, since it is always full by the one that the drain leaves it.
    """
    if order not in _ORDERS:
        raise SchedlogError(f"Nodes cannot be sorted by {order!r}. The orders are {', '.join(_ORDERS)}.")
    rows = session.for_live_work(at).rows(
        "node_totals", _NODE_TABLES, seq=at.seq, resource=resource, search=(search or "").strip(), name=None
    )
    cells = [(name, _share(used, size) if size else None, standing) for name, used, size, standing in rows]
    return sorted(sorted(cells, key=lambda cell: _natural(cell[0])), key=_ORDERS[order])


def node_detail(session: Session, at: LogPoint, name: str) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
    """Returns the node, if it is in the cluster, and the asks that run there or have reserved it."""
    session = session.for_live_work(at)
    if not (found := session.records("node_settings", _NODE_TABLES, seq=at.seq, name=name)):
        return None, []
    (node,) = found
    ((*_, standing),) = session.rows("node_totals", seq=at.seq, resource=VCORE, search="", name=name)
    asks = session.records("node_asks", seq=at.seq, name=name)
    allocated, occupied = Counter[str](), Counter[str]()
    for ask in asks:
        if ask["reserved_node"] is None:
            (occupied if ask["state"] == "foreign" else allocated).update(ask["resources"])
        ask["resources"] = _amounts(ask["resources"])
    declared, is_draining, used = node.pop("declared"), node.pop("is_draining"), allocated + occupied
    capacity = used if is_draining else Counter[str](declared)
    return {
        "name": name,
        "standing": standing,
        "plans": [plan for plan in _plans(session, at) if name in plan["nodes"]],
        **node,
        "labels": dict(sorted(node["labels"].items())),
        "capacity": _amounts(capacity),
        "allocated": _amounts(allocated),
        "occupied": _amounts(occupied),
        "available": _amounts({resource: capacity[resource] - used[resource] for resource in {*capacity, *used}}),
        "original_capacity": _amounts(declared) if is_draining else None,
    }, asks
