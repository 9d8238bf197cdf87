"""Prepares the requests that drain, cordon and remove nodes, and says what each would end."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Literal, TypeAlias

from ..common.errors import SchedlogError
from ..common.moments import AtTime
from ..common.names import did_you_mean, unknown
from ..common.times import any_time
from ..journal import open_store
from ..replay.folding import state_at
from ..replay.timeline import Timeline
from ..scheduler.core import ALLOCATED, DECOMMISSION_TIMER, DEFAULT_DRAIN_TIMEOUT_S, Ask, Node, State
from ..scheduler.history.gc_tuning import infrequent_gc
from ..schemas.quantities import json_amounts
from ._requests import pack

NodeAction: TypeAlias = Literal["drain", "cancel-drain", "cordon", "uncordon", "remove"]

_REQUEST_TYPES: Final = {
    "drain": "NodeDecommissionRequested",
    "cancel-drain": "NodeRecommissioned",
    "cordon": "NodeCordoned",
    "uncordon": "NodeUncordoned",
    "remove": "NodeRemoved",
}
_KUBERNETES_LABEL: Final = ":cluster"  # The binding gives it to every node.
_KUBECTL_VERBS: Final = {"cordon": "cordon", "uncordon": "uncordon", "remove": "delete node"}


@dataclass(frozen=True, slots=True)
class NodeWork:
    """An allocation on a node. `ended_at` is when the node's leaving would end it, if it still runs by then.

    `time_limit_at` is when it reaches its own time limit.
    """

    key: str
    app: str
    user: str
    queue: str
    resources: dict[str, int | float | str]
    placeholder: bool
    ended_at: str | None
    time_limit_at: str | None


@dataclass(frozen=True, slots=True)
class NodeChange:
    """A node as it would be after `request`, which is None if the node is already as asked.

    `leaves_by` is the latest time at which it leaves the cluster, if there is one.
    """

    node: str
    request: dict[str, Any] | None
    cordoned: bool
    draining: bool
    leaves_by: str | None
    allocations: list[NodeWork]
    foreign: list[str]


def plan_node_changes(
    log: str | Path, action: NodeAction, nodes: str | Iterable[str], *, timeout_s: float | None = None
) -> list[NodeChange]:
    """Says what an action would do to each node now, and gives the requests for a client to send. It sends nothing.

    `timeout_s` is a drain's, and a negative one never expires. Without it, a drain under way keeps its deadline.
    """
    if action not in _REQUEST_TYPES:
        raise unknown("There is no action", action, _REQUEST_TYPES)
    if timeout_s is not None and action != "drain":
        raise SchedlogError("Only a drain takes a timeout.")
    names = list(dict.fromkeys([nodes] if isinstance(nodes, str) else nodes))
    with open_store(log) as store, infrequent_gc():
        timeline = Timeline(store)
        state, now = state_at(timeline, None), timeline.resolve("now")
    assert isinstance(now, AtTime)
    if missing := [name for name in names if name not in state.nodes]:
        lines = (f"The cluster has no node {name[:100]!r}.{did_you_mean(name, state.nodes)}" for name in missing)
        raise SchedlogError("\n".join(lines))
    if undone := [problem for name in names if (problem := _undone_by_binding(state.nodes[name], action))]:
        raise SchedlogError("\n".join(undone))
    return [_change(state, state.nodes[name], action, timeout_s, now.time_ms) for name in names]


def _undone_by_binding(node: Node, action: NodeAction) -> str | None:
    """The binding keeps the log's nodes equal to the cluster's, so only Kubernetes can close one for good."""
    if _KUBERNETES_LABEL not in node.labels:
        return None
    if verb := _KUBECTL_VERBS.get(action):
        return f"{node.name} is a Kubernetes node, so the binding would undo this. Use `kubectl {verb} {node.name}`."
    if action == "drain" and not node.cordoned:
        return (
            f"{node.name} is a Kubernetes node, so it would take new pods as soon as it was drained. "
            f"Run `kubectl cordon {node.name}` first."
        )
    return None


def _change(state: State, node: Node, action: NodeAction, timeout_s: float | None, now: int) -> NodeChange:
    request: dict[str, Any] = {"type": _REQUEST_TYPES[action], "node": node.name}
    if timeout_s is not None:
        pack(request := request | {"timeout_s": timeout_s})  # This refuses what the writer would.
    timer = state.timers.get((DECOMMISSION_TIMER, node.name))
    cordoned, draining, deadline = node.cordoned, node.drain_started_at is not None, timer and timer.deadline
    match action:
        case "cordon" | "uncordon":
            cordoned = action == "cordon"
            is_needed = cordoned != node.cordoned
        case "cancel-drain":
            is_needed, draining, deadline = draining, False, None
        case "remove":
            is_needed, draining, deadline = True, False, now
        case "drain":
            # Sent again, a drain would get the default timeout, which may have passed already.
            is_needed, draining = timeout_s is not None or not draining, True
            if is_needed:
                deadline = _drain_deadline(node, DEFAULT_DRAIN_TIMEOUT_S if timeout_s is None else timeout_s, now)
    leaves_by = None if deadline is None else any_time(max(deadline, now))
    # A real ask that is swapping in has not started, so it only becomes pending again.
    work = [_work(ask, leaves_by) for ask in node.asks if ask.state == ALLOCATED]
    return NodeChange(node.name, request if is_needed else None, cordoned, draining, leaves_by, work, [*node.foreign])


def _drain_deadline(node: Node, timeout_s: float, now: int) -> int | None:
    """An empty node leaves at once. A timeout counts from the start of the first drain."""
    if not node.asks:
        return now
    start = now if node.drain_started_at is None else node.drain_started_at
    return None if timeout_s < 0 else start + round(timeout_s * 1000)


def _work(ask: Ask, ended_at: str | None) -> NodeWork:
    app, limit = ask.app, None if ask.ends_at is None else any_time(ask.ends_at)
    size = json_amounts(ask.size.amounts)
    return NodeWork(ask.key, app.name, app.user, app.queue.path, size, ask.placeholder, ended_at, limit)
