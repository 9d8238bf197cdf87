"""Sizes the steps for a gang or a long backlog in one go, since making room try by try is slow and may stop short."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Final

from ...scheduler.core import Ask, Explainer, State, check_node, reasons
from ...schemas import events as ev
from .steps import RemedyStep, steps_for

_LONG: Final = 200  # Asks.
_NO_ROOM: Final[list[reasons.Obstacle]] = [reasons.NoNode(0, [], None, None)]


def _how_many(size: ev.Resources, room: ev.Resources) -> int:
    return min(room.get(name, 0) // amount for name, amount in size.items() if amount)


def _counts_against(ask: Ask, quota: reasons.OverQuota | reasons.TooManyApps) -> bool:
    if quota.holder == "queue":
        return any(queue.path == quota.queue for queue in ask.app.queue.lineage)
    return any((m.queue.path, m.kind, m.name) == (quota.queue, quota.holder, quota.name) for m in ask.app.trackers)


def steps_for_backlog(
    state: State, first: Ask, obstacles: list[reasons.Obstacle], backlog: list[Ask]
) -> Iterator[RemedyStep]:
    """Yields the steps that give the whole backlog quota, places for applications and nodes."""
    gates = [each for each in obstacles if isinstance(each, reasons.TooManyApps)]
    for gate in gates:
        waiting = {ask.app.name for ask in backlog if _counts_against(ask, gate) and not ask.app.has_run}
        yield from steps_for(state, first, [gate], max(1, len(waiting)), 0)
    quotas = [each for each in obstacles if isinstance(each, reasons.OverQuota) and each.holder != "cluster"]
    for quota in quotas:
        wanted = state.layout.unpack(sum(ask.size.packed for ask in backlog if _counts_against(ask, quota)))
        factor = max(ceil(wanted.get(name, 1) / first.size.amounts[name]) for name in quota.short)
        yield from steps_for(state, first, [quota], factor, 0)
    model = next(steps_for(state, first, _NO_ROOM, 1, 0)).events[0]
    assert isinstance(model, ev.NodeAdded)
    per_node = (_how_many(ask.size.amounts, model.resources) for ask in backlog)
    nodes = sum(1 / count for count in per_node if count)
    if len(quotas) + len(gates) == len(obstacles):  # There is room now, which the backlog takes first.
        overlook = ("not-required", "reserved", "resource", "too-small")
        rooms = (node.free for node in state.nodes.values() if not check_node(node, first, overlook))
        places = sum(
            _how_many(first.size.amounts, state.layout.unpack(state.layout.at_least_zero(room))) for room in rooms
        )
        nodes -= places / _how_many(first.size.amounts, model.resources)
    if (count := ceil(round(nodes, 6))) > 0:
        yield from steps_for(state, first, _NO_ROOM, count, 0)


def long_backlog(explainer: Explainer, asks: Sequence[Ask]) -> tuple[Ask, list[reasons.Obstacle], list[Ask]] | None:
    """The first of the asks in line, its obstacles, and all that waits up to the end of their application.

    None unless the asks are several or the backlog is long, and limits and nodes are all that is missing.
    """
    wanted = set(asks)
    backlog = explainer.backlog(asks[0].app)
    first = next((ask for ask in backlog if ask in wanted), None)
    if (len(asks) == 1 and len(backlog) < _LONG) or first is None:
        return None
    obstacles = explainer.obstacles(first)
    actions = {step.action for step in steps_for(explainer.state, first, obstacles, 1, 0)}
    return (first, obstacles, backlog) if actions and actions <= {"add-nodes", "raise-max", "raise-max-apps"} else None
