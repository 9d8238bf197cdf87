"""Applies the changes that a what-if makes to a log's nodes and policy."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Final

from msgspec.structs import replace

from ...common.errors import SchedlogError
from ...common.names import unknown
from ...common.wording import counted
from ...schemas import events as ev
from ...schemas.quantities import format_resources
from ...workloads.model import Change, ScriptedAsk
from ...workloads.simulator.machine import MAX_NODES, Machine
from ..why.labelling import IDENTIFYING_LABELS
from .options import Setup, named
from .record import RecordedLoad
from .scaling import chosen, scaled_size

# Foreign work, and the end of a cordon or drain that began before the nodes were replaced.
_KEPT_ON_A_NODE: Final = (ev.ForeignAllocationReported, ev.NodeUncordoned, ev.NodeRecommissioned)


def _matching(keyword: str, glob: str, nodes: Iterable[str]) -> list[str]:
    if matches := [node for node in nodes if node == glob or fnmatchcase(node, glob)]:
        return matches
    raise unknown(f"{named(keyword)}: no node of the log, in the time that is changed, matches", glob, nodes)


def _asked_for(record: RecordedLoad) -> set[str]:
    steps = (step for app in record.apps for step in (*app.opening, *app.once_whole))
    return {name for step in steps if isinstance(step, ScriptedAsk) for name in step.shape.resources}


def _check_resource(keyword: str, record: RecordedLoad, changes: list[Change], resource: str) -> None:
    sizes = (getattr(change.request, "resources", None) or () for change in changes)
    known: set[str] = {name for size in sizes for name in size}
    if resource not in known:
        known |= _asked_for(record)
    if resource not in known:
        raise unknown(f"{named(keyword)}: no node or ask of the log has the resource", resource, known)


def _nodes_after(changes: Iterable[Change]) -> dict[str, ev.NodeAdded]:
    nodes: dict[str, ev.NodeAdded] = {}
    for request in (change.request for change in changes):
        if isinstance(request, ev.NodeAdded):
            nodes[request.node] = request
        elif isinstance(request, ev.NodeUpdated) and request.node in nodes:
            given = {name: getattr(request, name) for name in ("resources", "labels", "taints")}
            nodes[request.node] = replace(nodes[request.node], **{k: v for k, v in given.items() if v is not None})
        elif isinstance(request, ev.NodeCordoned | ev.NodeUncordoned) and request.node in nodes:
            nodes[request.node] = replace(nodes[request.node], cordoned=isinstance(request, ev.NodeCordoned))
    return nodes


def changed(record: RecordedLoad, setup: Setup, from_ms: int, present: Iterable[str]) -> tuple[list[Change], list[str]]:
    """Returns the record's changes under the set-up, in order of time, and what came of each scaling.

    `present` are the nodes just before `from_ms`.
    """
    earlier = [change for change in record.changes if change.at_ms < from_ms]
    later = record.changes[len(earlier) :]
    past = _nodes_after(earlier)
    nodes = {name: Change(from_ms, past[name]) for name in present}
    there = set(nodes)
    if setup.machine is not None:
        setup.machine.require(_asked_for(record) - {resource for _, resource, _ in setup.resizes})
        later = _on_machine(later, setup.machine, from_ms, there)
        past |= _nodes_after(setup.machine.changes(from_ms))
        nodes = {
            change.request.node: change
            for change in setup.machine.changes(from_ms)
            if isinstance(change.request, ev.NodeAdded)
        }
    for change in later:
        if isinstance(change.request, ev.NodeAdded):
            nodes.setdefault(change.request.node, change)
    removed = {node: None for glob in setup.removals for node in _matching("remove_nodes", glob, nodes)}
    if removed and len(removed) == len(nodes) and not setup.additions:
        raise SchedlogError(f"{named('remove_nodes')} leaves no node, so nothing could run.")
    sizes: dict[str, ev.Resources] = {}
    for glob, resource, amount in setup.resizes:
        _check_resource("resize_nodes", record, [*record.changes, *later], resource)
        for node in _matching("resize_nodes", glob, nodes):
            sizes.setdefault(node, {})[resource] = amount
    for quota in setup.quotas:
        _check_resource(quota.keyword, record, [*record.changes, *later], quota.resource)
    scaled = _Scaled({name: node for name, node in nodes.items() if name not in removed}, setup.scalings)
    removed |= scaled.removed
    if scaled.share:
        sizes.setdefault(next(name for name in nodes if name not in removed), {})
    first: list[ev.Input] = [] if setup.policy is None else [ev.PolicyChanged(setup.policy)]
    first += [ev.NodeRemoved(node) for node in removed if node in there]
    first += [
        _resized(ev.NodeUpdated(node, past[node].resources), size, scaled.share)
        for node, size in sizes.items()
        if node in there and node not in removed
    ]
    kept = [*(Change(from_ms, request) for request in first), *_rewritten(later, setup, removed, sizes, scaled.share)]
    models = {name: Change(from_ms, node) for name, node in past.items()} | nodes
    taken = set(models)
    lives = [*(Change(from_ms, past[name]) for name in sorted(there) if name in nodes), *kept]
    changes = [*earlier, *kept, *_added(setup, models, taken), *_copied(lives, scaled.copies, taken)]
    return sorted(changes, key=lambda change: change.at_ms), scaled.outcomes


class _Scaled:
    """Works out the scalings: the nodes to copy and to remove, or the `share` by which a lone node grows."""

    def __init__(self, nodes: dict[str, Change], scalings: list[tuple[str, Fraction]]) -> None:
        self.copies = Counter[str]()
        self.removed: dict[str, None] = {}
        self.share = Fraction()
        self.outcomes: list[str] = []
        self._nodes = {name: each.request for name, each in nodes.items() if isinstance(each.request, ev.NodeAdded)}
        done: set[str] = set()
        for glob, share in scalings:
            names = _matching("scale_nodes", glob, nodes)
            if twice := done.intersection(names):
                raise SchedlogError(f"{named('scale_nodes')} is given twice for {min(twice)}.")
            done.update(names)
            if share:
                self.outcomes.append(self._resize(names[0], share) if len(nodes) == 1 else self._count(names, share))

    def _resize(self, name: str, share: Fraction) -> str:
        self.share, size = share, self._nodes[name].resources
        if scaled_size(size, share) == size:
            raise SchedlogError(
                f"{named('scale_nodes')}: {float(share):+.0%} of {format_resources(size)} is too little."
            )
        return f"the only node gets {format_resources(scaled_size(size, share))}"

    def _count(self, names: list[str], share: Fraction) -> str:
        asked = f"{named('scale_nodes')}: {float(share * 100):+g}% of {counted(len(names), 'node')}"
        if len(names) * share > MAX_NODES:
            raise SchedlogError(f"{asked} is over {MAX_NODES:,} more.")
        if not (picked := chosen([self._nodes[name] for name in names], share)):
            cause = "is less than half a node" + (", or the last of its kind" if share < 0 else "")
            raise SchedlogError(f"{asked} {cause}. Use {named('add_nodes' if share > 0 else 'remove_nodes')}.")
        if share > 0:
            self.copies.update(picked)
        else:
            self.removed |= dict.fromkeys(picked)
        return f"{len(names) + (len(picked) if share > 0 else -len(picked)):,} nodes in place of {len(names):,}"


def _on_machine(later: list[Change], machine: Machine, from_ms: int, present: set[str]) -> list[Change]:
    """Puts the machine in place of the log's nodes. A node that is in both stays, so that its work goes on."""
    joining = machine.changes(from_ms)
    nodes = _nodes_after(joining)
    changes = [Change(from_ms, ev.NodeRemoved(name)) for name in sorted(present - nodes.keys())]
    for change in joining:
        if isinstance(node := change.request, ev.NodeAdded) and node.node in present:
            change.request = ev.NodeUpdated(node.node, node.resources, node.labels or {}, node.taints or [])
        changes.append(change)
    for change in later:
        node = getattr(change.request, "node", None)
        if node is None or (node in nodes and isinstance(change.request, _KEPT_ON_A_NODE)):
            changes.append(change)
    return changes


def _resized(request: ev.NodeAdded | ev.NodeUpdated, size: ev.Resources, share: Fraction) -> ev.Input:
    if request.resources is None:
        return request
    amounts = scaled_size(request.resources, share) | size
    return replace(request, resources={name: amount for name, amount in amounts.items() if amount})


def _rewritten(
    changes: list[Change], setup: Setup, removed: dict[str, None], sizes: dict[str, ev.Resources], share: Fraction
) -> Iterator[Change]:
    for change in changes:
        request = change.request
        if isinstance(request, ev.PolicyChanged) and setup.policy is not None:
            continue
        if getattr(request, "node", None) in removed:
            continue
        if isinstance(request, ev.NodeAdded | ev.NodeUpdated) and request.node in sizes:
            request = _resized(request, sizes[request.node], share)
        yield Change(change.at_ms, request, change.turn, change.order)


def _own_labels(labels: dict[str, str] | None, name: str) -> dict[str, str] | None:
    """Puts a copy's own name in the labels that identify a node, or it would take asks tied to its model."""
    return labels and labels | {label: name for label in IDENTIFYING_LABELS if label in labels}


def _copy_names(like: str, count: int, taken: set[str]) -> list[str]:
    names: list[str] = []
    number = 0
    while len(names) < count:
        if (name := f"{like}-extra-{(number := number + 1)}") not in taken:
            names.append(name)
    taken.update(names)
    return names


def _copied(changes: list[Change], copies: Counter[str], taken: set[str]) -> Iterator[Change]:
    """A scaling's copies share their model's whole life. Otherwise, where nodes come and go, they would pile up."""
    names = defaultdict(list[str], {like: _copy_names(like, count, taken) for like, count in copies.items()})
    for change in changes:
        request = change.request
        if not isinstance(request, ev.ForeignAllocationReported):
            for name in names[getattr(request, "node", "")]:
                copy = replace(request, node=name)
                if isinstance(copy, ev.NodeAdded | ev.NodeUpdated):
                    copy.labels = _own_labels(copy.labels, name)
                yield Change(change.at_ms, copy, change.turn, change.order)


def _added(setup: Setup, nodes: dict[str, Change], taken: set[str]) -> Iterator[Change]:
    """Copies join with their model, and share nothing of what happens to it later."""
    for count, like in setup.additions:
        if like not in nodes:
            raise unknown(f"{named('add_nodes')}: the log has no node", like, nodes)
        joined = nodes[like]
        model = joined.request
        assert isinstance(model, ev.NodeAdded)
        for name in _copy_names(like, count, taken):
            node = ev.NodeAdded(name, model.resources, _own_labels(model.labels, name), model.taints)
            yield Change(joined.at_ms, node, joined.turn, joined.order)
