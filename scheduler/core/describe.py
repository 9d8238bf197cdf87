"""The state as plain data, in the units of queues.yaml: what `state --json` prints."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable
from functools import cache, reduce
from typing import Any, NamedTuple

from ...common.times import iso_time
from ...schemas.quantities import json_amounts
from .constraints import UNCONSTRAINED, Requirement
from .state import ALLOCATED, DECOMMISSION_TIMER, QUOTA_TIMER, App, Ask, Node, Plan, Queue, State

_Amounts = Callable[[int], dict[str, Any]]


def _amounts_in(state: State) -> _Amounts:
    @cache
    def amounts(packed: int) -> dict[str, Any]:
        return json_amounts(state.layout.unpack(packed))

    return amounts


class Part(NamedTuple):
    """Some of a state: its asks in order of arrival, and the names of the rest."""

    asks: Collection[Ask]
    apps: Container[str]
    nodes: Container[str | None]
    queues: Container[str]
    users: Container[str]
    groups: Container[str | None]


def describe(state: State, part: Part | None = None) -> dict[str, Any]:
    """Describes the whole state, or a part. A queue, a node or a user of that part still shows all that it holds."""
    amounts = _amounts_in(state)
    users: dict[str, int] = defaultdict(int)
    groups: dict[str, int] = defaultdict(int)
    for app in state.apps.values():
        users[app.user] += app.allocated + app.placeholders
        if app.charged_group is not None:
            groups[app.charged_group] += app.allocated + app.placeholders
    asks, apps, nodes, queues, *_ = part = part or Part(
        state.asks.values(), state.apps, state.nodes, state.queues, users, groups
    )
    owners = {DECOMMISSION_TIMER: nodes, QUOTA_TIMER: queues}
    running = [ask for ask in asks if ask.state == ALLOCATED]
    return {
        "seq": state.seq,
        "time": iso_time(state.time),
        "policy": state.policy,
        "nodes": {name: _node(node, amounts) for name, node in sorted(state.nodes.items()) if name in nodes},
        "queues": {
            path: _queue(state, queue, amounts) for path, queue in sorted(state.queues.items()) if path in queues
        },
        "apps": {name: _app(app, amounts) for name, app in state.apps.items() if name in apps},
        "asks": {ask.key: _ask(ask, amounts) for ask in asks},
        "users": {name: {"allocated": amounts(used)} for name, used in sorted(users.items()) if name in part.users},
        "groups": {name: {"allocated": amounts(used)} for name, used in sorted(groups.items()) if name in part.groups},
        "counts": {
            "allocations": len(running),
            "placeholders": sum(ask.placeholder for ask in running),
            "reservations": sum(ask.reservation is not None for ask in asks),
        },
        "max_allocation": amounts(reduce(state.layout.larger, (node.capacity for node in state.nodes.values()), 0)),
        "plans": [_plan(plan, amounts) for plan in state.plans.values() if plan.app.name in apps],
        "timers": [
            {"timer": kind, "of": name, "deadline": iso_time(timer.deadline)}
            for (kind, name), timer in sorted(state.timers.items(), key=lambda item: item[1])
            if name in owners.get(kind, apps)
        ],
    }


def _plan(plan: Plan, amounts: _Amounts) -> dict[str, Any]:
    return {
        "queue": plan.app.queue.path,
        "app": plan.app.name,
        "key": None if plan.ask is None else plan.ask.key,
        "resources": amounts(plan.size.packed),
        "start": None if plan.start is None else iso_time(plan.start),
        "nodes": list(plan.nodes),
        "reason": plan.reason,
    }


def _seconds(time_ms: int | None) -> float | None:
    return None if time_ms is None else time_ms / 1000


def _node(node: Node, amounts: _Amounts) -> dict[str, Any]:
    return {
        "state": node.state,
        "cordoned": node.cordoned,
        "capacity": amounts(node.capacity),
        "allocated": amounts(node.allocated),
        "occupied": amounts(node.occupied),
        "available": amounts(node.free),
        "original_capacity": None if node.drain_started_at is None else amounts(node.declared.packed),
        "labels": dict(sorted(node.labels.items())),
        "taints": node.taints,
        "reserved_for": [ask.key for ask in node.reservations],
    }


def _queue(state: State, queue: Queue, amounts: _Amounts) -> dict[str, Any]:
    settings = queue.settings
    return {
        "allocated": amounts(queue.allocated),
        "pending": amounts(queue.pending),
        "preempting": amounts(queue.preempting),
        "max": amounts(state.capacity if queue.parent is None else queue.max.packed if queue.max else 0),
        "guaranteed": amounts(queue.guaranteed.packed if queue.guaranteed else 0),
        # Zero amounts are left out everywhere, but a max of zero means something.
        "forbidden": sorted(name for name, amount in settings.max.items() if not amount),
        "leaf": settings.leaf,
        "dynamic": settings.dynamic,
        "draining": settings.draining,
        "running_apps": queue.slots_taken,  # All that count against `max_apps`, also gangs that still gather.
        "max_apps": settings.max_apps or None,
        **_if_set(held=amounts(queue.held)),
    }


def _app(app: App, amounts: _Amounts) -> dict[str, Any]:
    return {
        "state": app.state,
        "queue": app.queue.path,
        "user": app.user,
        "charged_group": app.charged_group,
        "allocated": amounts(app.allocated),
        "placeholders": amounts(app.placeholders),
        "pending": amounts(app.pending),
        "task_groups": {
            name: {"asked": group.asked, "replaced": group.replaced, "lost": group.lost, "open": group.open}
            for name, group in app.task_groups.items()
        },
        "placeholder_sizes": {
            name: amounts(group.size.packed) for name, group in app.task_groups.items() if group.size
        },
        **_if_set(gang_barrier=app.gang_barrier, time_limit_s=_seconds(app.time_limit_ms)),
    }


def _ask(ask: Ask, amounts: _Amounts) -> dict[str, Any]:
    return {
        "app": ask.app.name,
        "ask_seq": ask.seq,
        "state": ask.state,
        "node": None if ask.node is None else ask.node.name,
        "resources": amounts(ask.size.packed),
        "placeholder": ask.placeholder,
        "task_group": ask.group_name,
        "reserved_node": None if ask.reservation is None else ask.reservation.name,
        "release_requested": ask.release_requested,
        **_if_set(held=ask.held, protected=ask.protected, constraints=describe_constraints(ask)),
        **_if_set(time_limit_s=_seconds(ask.time_limit_ms), ends_at=ask.ends_at and iso_time(ask.ends_at)),
    }


def _if_set(**fields: object) -> dict[str, Any]:
    """Most asks have none of these, and a large state is mostly asks."""
    return {name: value for name, value in fields.items() if value}


def describe_constraints(ask: Ask) -> dict[str, Any]:
    """Names them as a request does."""
    if (wanted := ask.constraints) == UNCONSTRAINED:
        return _if_set(required_node=ask.required_node)

    def term(tests: Iterable[Requirement]) -> list[dict[str, Any]]:
        return [{"label": label, "operator": operator, "values": list(values)} for label, operator, values in tests]

    return _if_set(
        required_node=ask.required_node,
        node_selector={label: list(allowed) for label, allowed in wanted.selector},
        node_terms=[list(map(term, group)) for group in wanted.terms],
        tolerations=list(wanted.tolerations),
        tolerated_effects=list(wanted.effects),
        ports=[{"protocol": port.protocol, "address": port.address, "port": port.number} for port in wanted.ports],
    )
