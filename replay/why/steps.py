"""Lists the things that an operator can do about an obstacle, each as the events that would do it."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import Final, Literal, TypeAlias

from msgspec import Struct, structs

from ...common.times import iso_time
from ...common.wording import counted, some
from ...scheduler.core import (
    ACTIVE,
    RESERVATION_EXPIRY_MS,
    TEMPORARY,
    Ask,
    Node,
    State,
    check_node,
    clashes,
    reasons,
)
from ...schemas import events as ev
from ...schemas.quantities import format_resources
from .labelling import IDENTIFYING_LABELS, wanted_labels
from .words import Quota, owner_of

Action: TypeAlias = Literal[
    "raise-max",
    "raise-max-apps",
    "end-backoff",
    "add-nodes",
    "change-node",
    "reopen-node",
    "free-port",
    "complete-gang",
    "confirm",
    "wait",
]

_MOST_MEMBERS: Final = 10_000  # That are added to a gang one by one.


class RemedyStep(Struct):
    """A later step with the same action and subject takes an earlier one's place."""

    action: Action
    subject: str
    sentence: str
    events: list[ev.Event] = []
    until: int | None = None
    sort: str = ""  # Of the nodes that it adds, in words.


def _wait_until(time_ms: int) -> RemedyStep:
    return RemedyStep("wait", "", f"wait until {iso_time(time_ms)}", until=time_ms)


def steps_for(
    state: State, ask: Ask, obstacles: list[reasons.Obstacle], factor: int, added: int
) -> Iterator[RemedyStep]:
    """Makes room for `factor` asks of this size. `state` already has the earlier steps, `added` nodes among them."""
    lacks_nodes, per_round = False, 1
    for obstacle in obstacles:
        match obstacle:
            case reasons.OverQuota(holder="cluster"):
                reopened = any(isinstance(other, reasons.NoNode) and _reopens(other) for other in obstacles)
                lacks_nodes |= not reopened
            case reasons.OverQuota() | reasons.TooManyApps():
                yield _raise(state, obstacle, factor)
            case reasons.NoNode() if _reopens(obstacle):
                yield _reopen(state.nodes[obstacle.closest.node if obstacle.closest else ""])
            case reasons.NoNode(required_node=str(name)):
                yield from _make_way_on(state, ask, name, factor)
                holders = state.nodes[name].reservations if name in state.nodes and factor > 1 else ()
                if others := [holder.reserved_at for holder in holders if holder is not ask]:
                    yield _wait_until(max(others) + RESERVATION_EXPIRY_MS + 1)  # More room did not move them.
            case reasons.NoNode() if name := _tied_to(state, ask):
                yield from _make_way_on(state, ask, name, factor)
            case reasons.NoNode():
                lacks_nodes = True
            case reasons.WouldDelay(quota=reasons.OverQuota() | reasons.TooManyApps() as quota):
                yield _raise(state, quota, factor)
            case reasons.WouldDelay() | reasons.Unreached() | reasons.GangDoesNotFit():
                left = obstacle.members - obstacle.fitting if isinstance(obstacle, reasons.GangDoesNotFit) else 1
                per_round = ceil(left / _per_added_node(state, ask))
                if any(isinstance(other, reasons.NoNode) for other in obstacles):
                    continue
                if name := ask.required_node or _tied_to(state, ask):
                    yield from _make_way_on(state, ask, name, left + factor)
                else:
                    lacks_nodes = True
            case reasons.GangNotReady():
                yield _complete_members(ask, obstacle)
            case reasons.BackingOff():
                yield _wait_until(obstacle.until)
                if factor > 1:  # It backs off again before it gets to this ask.
                    settings = structs.replace(ask.app.queue.settings, backoff_asks=0)
                    yield RemedyStep(
                        "end-backoff", settings.queue, f"turn back-off off in {settings.queue}", [settings]
                    )
            case reasons.AwaitsGang(blocker=None):
                yield _complete_gang(ask.app.name, obstacle.short)
            case reasons.AwaitsSwap(free=0, blocker=None) | reasons.AppHalted() | reasons.AwaitsVictims():
                yield RemedyStep("confirm", "", "have the resource manager confirm the releases that were requested")
            case _:
                pass
    if lacks_nodes and not any(isinstance(obstacle, reasons.AwaitsVictims) for obstacle in obstacles):
        yield _add_nodes(state, ask, added + factor * per_round)


def _raise(state: State, obstacle: Quota, factor: int) -> RemedyStep:
    queue, name, whose = state.queues[obstacle.queue], obstacle.name, owner_of(obstacle)
    event: ev.QueueConfigured | ev.LimitSet
    if obstacle.holder == "queue":
        event = structs.replace(queue.settings)
    else:
        limit = queue.trackers[obstacle.holder, name].limit
        user, group = (name, None) if obstacle.holder == "user" else (None, name)
        event = ev.LimitSet(queue.path, user, group, limit.max.amounts, limit.max_apps, limit.rank)
    if isinstance(obstacle, reasons.TooManyApps):
        event.max_apps = obstacle.running + factor
        return RemedyStep("raise-max-apps", whose, f"raise maxapplications of {whose} to {event.max_apps}", [event])
    more = {name: short + (factor - 1) * obstacle.wanted[name] for name, short in obstacle.short.items()}
    event.max = {name: amount + more.get(name, 0) for name, amount in event.max.items()}
    return RemedyStep("raise-max", whose, f"raise the max of {whose} to {format_resources(event.max)}", [event])


def _complete_gang(app: str, short: ev.Resources) -> RemedyStep:
    """One placeholder in a task group of its own stands for all that are missing."""
    key = f"the rest of {app}"
    sentence = f"ask for the placeholders that {app} still lacks, with {format_resources(short)} in all"
    return RemedyStep("complete-gang", app, sentence, [ev.AskSubmitted(app, key, short, key, placeholder=True)])


def _complete_members(ask: Ask, gang: reasons.GangNotReady) -> RemedyStep:
    """The missing members are taken to be like those that are there, or else to be one."""
    app, count = ask.app.name, gang.missing_members
    count = count if count and count <= _MOST_MEMBERS else None
    size = gang.like if count and gang.like else gang.short
    keys = [f"the rest of {app} {at}" for at in range(count or 1)]
    events: list[ev.Event] = [
        ev.AskSubmitted(app, key, size, ask.group_name if count else key, gang.placeholders) for key in keys
    ]
    members = "placeholders" if gang.placeholders else "members"
    sentence = f"ask for the {members} that {app} still lacks, with {format_resources(gang.short)} in all"
    return RemedyStep("complete-gang", app, sentence, events)


def _per_added_node(state: State, ask: Ask) -> int:
    (node,) = _add_nodes(state, ask, 1).events
    assert isinstance(node, ev.NodeAdded)
    return 1 if ask.constraints.ports or not ask.size.mask else max(1, _how_many(ask.size.amounts, node.resources))


def _reopens(obstacle: reasons.NoNode) -> bool:
    """Tells whether the closest node is cordoned or draining, and is either required or has no other fault."""
    closed = [fault.cause in ("cordoned", "draining") for fault in obstacle.closest.faults] if obstacle.closest else []
    return any(closed) and (all(closed) or obstacle.required_node is not None)


def _reopen(node: Node) -> RemedyStep:
    events: list[ev.Event] = [ev.NodeUncordoned(node.name)] if node.cordoned else []
    verbs = ["uncordon"] * node.cordoned
    if node.state != ACTIVE:
        events.append(ev.NodeRecommissioned(node.name))
        verbs.append("recommission")
    return RemedyStep("reopen-node", node.name, f"{' and '.join(verbs)} {node.name}", events)


def _tied_to(state: State, ask: Ask) -> str | None:
    """Returns a node of the cluster that the ask selects by its name, which no added node could stand in for."""
    wanted = wanted_labels(ask.constraints, {})
    names = {(label, wanted[label]) for label in IDENTIFYING_LABELS if label in wanted}
    return next((node.name for node in state.nodes.values() if not names.isdisjoint(node.labels.items())), None)


def _make_way_on(state: State, ask: Ask, name: str, factor: int) -> Iterator[RemedyStep]:
    """Yields the steps for an ask that can use only this node."""
    node = state.nodes.get(name)
    holders = [holder for _, holder in clashes(node, ask.constraints.ports, but=ask)] if node else []
    for holder in holders:
        app, key = (None, holder) if isinstance(holder, str) else (holder.app.name, holder.key)
        sentence = f"end {key}, which holds a port that {ask.key} wants on {name}"
        yield RemedyStep("free-port", key, sentence, [ev.ReleaseReported(app, key)])
    if not holders:
        yield _fit_required_node(state, ask, name, factor)


def _shown(resources: ev.Resources, labels: dict[str, str]) -> str:
    return ", ".join([format_resources(resources), *(f"{label}={value}" for label, value in sorted(labels.items()))])


def _fit_required_node(state: State, ask: Ask, name: str, factor: int) -> RemedyStep:
    node = state.nodes.get(name)
    declared, used = (node.declared.packed, node.allocated + node.occupied) if node else (0, 0)
    resources = state.layout.unpack(state.layout.larger(declared, used + factor * ask.size.packed))
    labels = wanted_labels(ask.constraints, node.labels if node else {})
    taints = [taint for taint in (node.taints if node else []) if ask.constraints.untolerated([taint]) is None]
    # Whichever of the two does not apply has no effect.
    events: list[ev.Event] = [ev.NodeAdded(name, resources, labels), ev.NodeUpdated(name, resources, labels, taints)]
    untainted = ", without the taints that the ask does not tolerate" if node and taints != node.taints else ""
    return RemedyStep("change-node", name, f"have a node {name} with {_shown(resources, labels)}{untainted}", events)


def _add_nodes(state: State, ask: Ask, count: int) -> RemedyStep:
    suitable = (node for node in state.nodes.values() if not check_node(node, ask, TEMPORARY | {"not-required"}))
    model = next(suitable, None)
    resources = model.declared.amounts if model else ask.size.amounts
    labels = wanted_labels(ask.constraints, {})
    events: list[ev.Event] = [ev.NodeAdded(f"added for {ask.key} {at}", resources, labels) for at in range(count)]
    like = f"like {model.name} " if model and not model.name.startswith("added for ") else ""
    return _adding(ask.key, f"{like}with {_shown(resources, labels)}", events)


def _adding(key: str, sort: str, events: list[ev.Event]) -> RemedyStep:
    return RemedyStep("add-nodes", key, f"add {counted(len(events), 'node')} {sort}", events, sort=sort)


def merged(steps: Iterable[RemedyStep]) -> list[RemedyStep]:
    """Joins the steps that add the same sort of node, whichever asks they are for."""
    kept: dict[str | int, RemedyStep] = {}
    for at, step in enumerate(steps):
        earlier = kept.get(step.sort)
        kept[step.sort or at] = _adding(earlier.subject, step.sort, earlier.events + step.events) if earlier else step
    return list(kept.values())


def untainting(nodes: Sequence[Node], ask: Ask) -> RemedyStep:
    """Takes from the nodes the taints that the ask does not tolerate."""
    barring = {taint for node in nodes for taint in node.taints if ask.constraints.untolerated([taint])}
    events: list[ev.Event] = [
        ev.NodeUpdated(node.name, taints=[taint for taint in node.taints if taint not in barring]) for node in nodes
    ]
    taints = f"taint{'s' * (len(barring) > 1)} {some(sorted(barring))}"
    sentence = f"remove the {taints}, which {ask.key} does not tolerate, from {some([node.name for node in nodes])}"
    return RemedyStep("change-node", nodes[0].name, sentence, events)


def _how_many(size: ev.Resources, room: ev.Resources) -> int:
    return min(room.get(name, 0) // amount for name, amount in size.items() if amount)


def _counts_against(ask: Ask, quota: Quota) -> bool:
    if quota.holder == "queue":
        return any(queue.path == quota.queue for queue in ask.app.queue.lineage)
    return any((m.queue.path, m.kind, m.name) == (quota.queue, quota.holder, quota.name) for m in ask.app.trackers)


def steps_for_backlog(
    state: State, first: Ask, obstacles: list[reasons.Obstacle], backlog: list[Ask]
) -> Iterator[RemedyStep]:
    """Yields the steps that give the whole backlog quota, places for applications and nodes.

    They are sized in one go, since making room try by try is slow and may stop short.
    """
    gates = [each for each in obstacles if isinstance(each, reasons.TooManyApps)]
    for gate in gates:
        waiting = {ask.app.name for ask in backlog if _counts_against(ask, gate) and not ask.app.has_run}
        yield _raise(state, gate, max(1, len(waiting)))
    quotas = [each for each in obstacles if isinstance(each, reasons.OverQuota) and each.holder != "cluster"]
    for quota in quotas:
        wanted = state.layout.unpack(sum(ask.size.packed for ask in backlog if _counts_against(ask, quota)))
        factor = max(ceil(wanted.get(name, 1) / quota.wanted[name]) for name in quota.short)
        yield _raise(state, quota, factor)
    model = _add_nodes(state, first, 1).events[0]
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
        yield _add_nodes(state, first, count)
