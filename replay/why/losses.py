"""The changes, still in force, that took away room which a pending ask could have used."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Final

from msgspec.structs import replace

from ...common.wording import MOST_NAMED, counted
from ...scheduler.core import TEMPORARY, Ask, Node, State, check_node, reasons
from ...schemas import events as ev
from ...schemas.quantities import format_amount, format_resources
from .answer import Statement
from .past import Past
from .words import Quota, claimed, evidence, owner_of, stamp

_VERBS: Final[dict[type[ev.Event], str]] = {
    ev.NodeUpdated: "changed so that it no longer suits",
    ev.NodeCordoned: "cordoned",
    ev.NodeDecommissionRequested: "drained",
    ev.NodeRemoved: "removed",
}


@dataclass(slots=True)
class _NodeHistory:
    """A node as the log describes it, with the events that took it out of use."""

    state: State
    name: str
    resources: ev.Resources
    labels: dict[str, str]
    taints: list[str]
    cordon: ev.Event | None = None
    drain: ev.Event | None = None
    removal: ev.Event | None = None
    change: ev.Event | None = None  # The update since which it does not suit the ask.
    left: ev.Event | None = None

    def suits(self, ask: Ask) -> bool:
        node = Node(self.name, self.state.layout.vector(self.resources), self.labels, self.taints, cordoned=False)
        return not check_node(node, ask, TEMPORARY)

    def update(self, event: ev.NodeUpdated, ask: Ask) -> None:
        suited = self.suits(ask)
        if event.resources is not None and self.drain is None:
            self.resources = event.resources
        self.labels = self.labels if event.labels is None else event.labels
        self.taints = self.taints if event.taints is None else event.taints
        self.change = None if self.suits(ask) else event if suited else self.change


def lost_room(past: Past, ask: Ask, obstacles: list[reasons.Obstacle]) -> Iterator[Statement]:
    quotas = [each for each in obstacles if isinstance(each, Quota)]
    lacks_nodes = any(isinstance(each, reasons.NoNode | reasons.GangDoesNotFit) for each in obstacles)
    if lacks_nodes or any(quota.holder == "cluster" for quota in quotas):
        yield from _lost_nodes(past, ask)
    for quota in quotas:
        if quota.holder != "cluster":
            yield from _lowered(past, quota)


def _follow_nodes(past: Past, ask: Ask) -> dict[str, _NodeHistory]:
    """Replays the changes to nodes, and keeps for each node those that are still in force."""
    nodes: dict[str, _NodeHistory] = {}
    for event in past.node_changes:
        match event:
            case ev.NodeAdded():
                nodes[event.node] = _NodeHistory(
                    past.state, event.node, event.resources, event.labels or {}, event.taints or []
                )
            case ev.NodeUpdated():
                nodes[event.node].update(event, ask)
            case ev.NodeCordoned() if ask.required_node is None:
                nodes[event.node].cordon = nodes[event.node].cordon or event
            case ev.NodeUncordoned():
                nodes[event.node].cordon = None
            case ev.NodeDecommissionRequested():
                nodes[event.node].drain = nodes[event.node].drain or event
            case ev.NodeRecommissioned():
                nodes[event.node].drain = None
            case ev.NodeRemoved():
                nodes[event.node].removal = event
            case ev.NodeLeft():
                nodes[event.node].left = event
            case _:
                pass
    return nodes


def _lost_nodes(past: Past, ask: Ask) -> Iterator[Statement]:
    lost: list[tuple[list[ev.Event], _NodeHistory]] = []
    for node in _follow_nodes(past, ask).values():
        if node.change and node.change.seq <= past.complete_after:  # A checkpoint retains only the latest updates.
            node.change = None
        changes = [event for event in (node.change, node.cordon, node.drain, node.removal) if event]
        if changes and not (node.left and node.left.seq <= past.horizon) and (node.change or node.suits(ask)):
            lost.append((sorted(changes, key=lambda event: event.seq), node))
    lost.sort(key=lambda each: -each[0][-1].seq)
    for changes, node in lost[:MOST_NAMED]:
        details = [f"{_VERBS[type(event)]} at {stamp(event)}{claimed(event)}" for event in changes]
        details += [f"left the cluster at {stamp(node.left)}"] if node.left and not node.removal else []
        text = f"It could have used {node.name}" + ("." if node.change else f" ({format_resources(node.resources)}).")
        yield Statement("lost-room", text, details, {"node": node.name, **evidence(*changes, node.left)})
    if earlier := [node.name for _, node in lost[MOST_NAMED:]]:
        yield Statement("lost-room", f"It lost {counted(len(earlier), 'more node')} earlier.", facts={"nodes": earlier})


def _settings(past: Past, quota: Quota) -> list[ev.QueueConfigured | ev.LimitSet]:
    """Returns each version of the quota. A limit begins as none, when its queue is made."""
    versions: list[ev.QueueConfigured | ev.LimitSet] = []
    limits: dict[str | None, ev.LimitSet] = {}
    for event in past.quota_changes:
        if isinstance(event, ev.QueueRemoved) and event.queue == quota.queue:
            versions, limits = [], {}
        elif isinstance(event, ev.QueueConfigured) and event.queue == quota.queue:
            if quota.holder == "queue":
                versions.append(event)
            elif not versions:
                versions.append(ev.LimitSet(event.queue, cause_seq=event.cause_seq))
        elif (
            isinstance(event, ev.LimitSet | ev.LimitRemoved) and event.queue == quota.queue and quota.holder != "queue"
        ):
            name = event.user if quota.holder == "user" else event.charged_group
            limits.pop(name, None)
            if isinstance(event, ev.LimitSet):
                limits[name] = event
            if name == quota.name or (name == "*" and quota.name not in limits):
                limit = limits.get(quota.name) or limits.get("*") or ev.LimitSet(event.queue)
                versions.append(replace(limit, seq=event.seq, time=event.time, cause_seq=event.cause_seq))
    # One reload may take several steps, of which only the last was ever in force.
    return list({version.cause_seq: version for version in versions}.values())


def _lowered(past: Past, quota: Quota) -> Iterator[Statement]:
    """Tells of the latest lowering of a quota from a value above the present one."""
    versions = _settings(past, quota)

    def caps(version: ev.QueueConfigured | ev.LimitSet) -> dict[str, float]:
        if isinstance(quota, reasons.TooManyApps):
            return {"maxapplications": version.max_apps or inf}
        return {name: version.max.get(name, inf) for name in quota.short}

    for before, after in reversed(list(pairwise(versions))):
        old, new, current = caps(before), caps(after), caps(versions[-1])
        cuts = [
            f"{name} from {'unlimited' if old[name] == inf else format_amount(name, old[name])} "
            f"to {format_amount(name, new[name])}"
            for name in old
            if max(new[name], current[name]) < old[name]
        ]
        if cuts and after.seq > past.complete_after:
            cause = past.cause_of(after)
            who = f"The tags of {cause.app}" if isinstance(cause, ev.AppSubmitted) else "A reload"
            text = f"{who} lowered the quota of {owner_of(quota)} at {stamp(cause or after)}{claimed(cause)}."
            yield Statement("lost-room", text, cuts, {"cause_seq": after.cause_seq, **evidence(after)})
            return
