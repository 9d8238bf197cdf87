"""Names the work that fills the quota or the nodes that a pending ask needs.

This names other tenants, so nothing in `brief.py` may use it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from heapq import nlargest
from typing import Any, Final, NamedTuple

from ...common.wording import counted
from ...scheduler.core import App, Ask, Node, Queue, State, Vector, check_node, reasons
from ...schemas.quantities import format_resources, json_amounts
from .answer import Statement
from .words import Quota, owner_of

_MOST_LISTED: Final = 3
_FREED_BY_WORK: Final = frozenset[reasons.NodeCause]({"resource", "reserved", "port"})


class _Room(NamedTuple):
    """What each application and each foreign allocation holds of one quota or set of nodes, in packed amounts."""

    apps: dict[App, int]
    foreign: dict[str, int]
    scarce: Collection[str]  # The resource types that run out there.


class _Line(NamedTuple):
    text: str
    facts: dict[str, Any]


def tell_holders(state: State, ask: Ask, obstacles: list[reasons.Obstacle]) -> Iterator[Statement]:
    """Yields a statement for each quota in the ask's way, and one for the nodes, unless nobody holds any of it."""
    quotas = [each for each in obstacles if isinstance(each, Quota)]
    for quota in quotas:
        if quota.holder != "cluster" and (room := _under_quota(state, quota)).apps:
            what = "maxapplications" if isinstance(quota, reasons.TooManyApps) else "quota"
            facts = {"of": what, "holder": quota.holder, "name": quota.name, "queue": quota.queue}
            yield _statement(state, ask, room, f"The {what} of {owner_of(quota)} is taken up by", facts)
    in_total = any(isinstance(each, reasons.GangDoesNotFit) for each in obstacles)
    if in_total or any(isinstance(each, reasons.NoNode) for each in obstacles):
        nodes, scarce = _full_nodes(state, ask, in_total)
    elif cluster := next((q for q in quotas if isinstance(q, reasons.OverQuota) and q.holder == "cluster"), None):
        nodes, scarce = list(state.nodes.values()), set(cluster.short)
    else:
        return
    if (room := _on_nodes(state, nodes, scarce)).apps or room.foreign:
        opening = f"The room on {counted(len(nodes), 'node')} that it could use is taken up by"
        yield _statement(state, ask, room, opening, {"of": "nodes", "nodes": len(nodes)})


def _holds_any(state: State, scarce: Iterable[str]) -> Callable[[int], int]:
    layout = state.layout
    mask = layout.vector({name: 1 for name in scarce if name in layout.shifts}).mask
    return lambda packed: layout.positive(packed) & mask


def _under_quota(state: State, quota: Quota) -> _Room:
    top, of_queue = state.queues[quota.queue], quota.holder == "queue"
    tracker = top.trackers.get((quota.holder, quota.name))
    apps = (app for queue in top.subtree() for app in queue.apps.values() if of_queue or tracker in app.trackers)
    held = {app: app.allocated + app.placeholders for app in apps}
    if isinstance(quota, reasons.TooManyApps):
        running = {app: size for app, size in held.items() if (app.has_slot if of_queue else app.has_user_slot)}
        return _Room(running, {}, state.layout.shifts)
    holds_any = _holds_any(state, quota.short)
    return _Room({app: size for app, size in held.items() if holds_any(size)}, {}, quota.short)


def _full_nodes(state: State, ask: Ask, in_total: bool) -> tuple[list[Node], set[str]]:
    """Returns the nodes on which the end of other work would help, and the types that run out first on them.

    A gang lacks room `in_total`, so a node that could take one more member counts too.
    """
    overlooked = _FREED_BY_WORK if ask.required_node is None else _FREED_BY_WORK | {"cordoned"}
    wanted = {name: amount for name, amount in ask.size.amounts.items() if amount}
    nodes, scarce = list[Node](), set[str]()
    for node in state.nodes.values():
        if (in_total or not ask.size.fits(node.unused)) and not check_node(node, ask, overlooked):
            unused = state.layout.unpack(node.unused)
            copies = {name: max(0, unused.get(name, 0)) // amount for name, amount in wanted.items()}
            scarce.update(name for name, count in copies.items() if count == min(copies.values()))
            nodes.append(node)
    return nodes, scarce


def _on_nodes(state: State, nodes: list[Node], scarce: set[str]) -> _Room:
    apps, holds_any = defaultdict[App, int](int), _holds_any(state, scarce)
    for node in nodes:
        for allocation in node.asks:
            apps[allocation.app] += allocation.size.packed
    foreign = {key: size.packed for node in nodes for key, size in node.foreign.items() if holds_any(size.packed)}
    return _Room({app: size for app, size in apps.items() if holds_any(size)}, foreign, scarce)


def _statement(state: State, ask: Ask, room: _Room, opening: str, facts: dict[str, Any]) -> Statement:
    """Ranks the holders by their largest share of any scarce type."""
    layout = state.layout
    queues = defaultdict[Queue, int](int)
    for app, size in room.apps.items():
        queues[app.queue] += size

    def amounts(packed: int) -> dict[str, int]:
        return {name: amount for name in room.scarce if (amount := layout.amount(packed, name))}

    total = amounts(sum(queues.values()) + sum(room.foreign.values()))

    def share(holding: tuple[object, int]) -> float:
        return max((layout.amount(holding[1], name) / whole for name, whole in total.items()), default=0)

    work: list[tuple[App | str, int]] = [*room.apps.items(), *room.foreign.items()]
    largest = [_work_line(state, ask, holder, amounts(size)) for holder, size in nlargest(_MOST_LISTED, work, share)]
    ranked = [_queue_line(state, each, amounts(size)) for each, size in sorted(queues.items(), key=share, reverse=True)]
    # A queue that is over its quota is the one to act on, even if others hold more.
    listed = ranked[:_MOST_LISTED] + [line for line in ranked[_MOST_LISTED:] if line.facts["over"]][:_MOST_LISTED]
    details = [line.text for line in largest]
    details += [f"and {len(work) - len(largest):,} more"] * (len(work) > len(largest))
    details += [line.text for line in listed]
    details += [f"and {counted(len(ranked) - len(listed), 'more queue')}"] * (len(ranked) > len(listed))
    foreign = amounts(sum(room.foreign.values()))
    details += [f"all foreign work: {format_resources(foreign)}"] * (len(room.foreign) > 1)
    counts = ((len(room.apps), "application"), (len(room.foreign), "foreign allocation"))
    who = " and ".join(counted(count, noun) for count, noun in counts if count)
    facts |= {
        "key": ask.key,
        "held": json_amounts(total),
        "held_by_foreign": json_amounts(foreign),
        "counts": {"applications": len(room.apps), "foreign": len(room.foreign), "queues": len(ranked)},
        "largest": [line.facts for line in largest],
        "queues": [line.facts for line in listed],
    }
    return Statement("holders", f"{opening} {who}.", details, facts)


def _work_line(state: State, ask: Ask, holder: App | str, held: dict[str, int]) -> _Line:
    if isinstance(holder, str):
        node = state.foreign[holder].name
        facts = {"kind": "foreign", "name": holder, "node": node, "held": json_amounts(held)}
        return _Line(f"{holder}, foreign work on {node}: {format_resources(held)}", facts)
    over = [
        excess
        for each in holder.trackers
        for excess in _over(state, each.kind, each.name, each.queue, "limit", each.limit.max, each.allocated)
    ]
    whose = ", its own application" if holder is ask.app else f" of {holder.user} in {holder.queue.path}"
    facts = {"kind": "application", "name": holder.name, "user": holder.user, "queue": holder.queue.path}
    return _holding(f"{holder.name}{whose}", facts, held, over)


def _queue_line(state: State, leaf: Queue, held: dict[str, int]) -> _Line:
    over = [
        excess
        for queue in leaf.lineage
        for quota, cap in (("max", queue.max), ("guarantee", queue.guaranteed))
        for excess in _over(state, "queue", queue.path, queue, quota, cap, queue.allocated)
    ]
    return _holding(f"queue {leaf.path}", {"name": leaf.path}, held, over)


def _holding(subject: str, facts: dict[str, Any], held: dict[str, int], over: list[_Line]) -> _Line:
    text = "; ".join([f"{subject}: {format_resources(held)}", *(excess.text for excess in over)])
    return _Line(text, facts | {"held": json_amounts(held), "over": [excess.facts for excess in over]})


def _over(
    state: State, holder: str, name: str, queue: Queue, quota: str, cap: Vector | None, used: int
) -> Iterator[_Line]:
    """Yields a line if all that the holder uses, wherever it runs, is more than the cap."""
    caps = cap.amounts if cap else {}
    if excess := {each: more for each, most in caps.items() if (more := state.layout.amount(used, each) - most) > 0}:
        who = name if holder == "queue" else f"{holder} {name} in {queue.path}"
        facts = {"holder": holder, "name": name, "queue": queue.path, "quota": quota, "by": json_amounts(excess)}
        yield _Line(f"{who} is over its {quota} by {format_resources(excess)}", facts)
