"""Everything that keeps one pending ask from running, not only the first thing."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from ..index.indexes import Indexes
from ..index.kinds import awaits_swap
from ..quotas import Gate, full_of_apps, gate_fields, over_limit, over_max
from ..state import ACTIVE, BACKOFF_TIMER, PENDING, Ask, Node, State, UsageTracker
from ..vectors import only
from . import reasons
from .preemption import why_no_preemption
from .reasons import NodeFault, Obstacle

_NAMED_AHEAD: Final = 5


def explain_wait(indexes: Indexes, ask: Ask) -> reasons.Wait:
    """The indexes must be up to date."""
    obstacles = find_obstacles(indexes, ask)
    ahead = _ahead_of(indexes, ask)
    return reasons.Wait(
        obstacles,
        why_no_preemption(indexes, ask, obstacles),
        len(ahead),
        [other.key for other in ahead[:_NAMED_AHEAD]],
        ask.reservation and ask.reservation.name,
    )


def _ahead_of(indexes: Indexes, ask: Ask) -> list[Ask]:
    ahead: list[Ask] = []
    for app in indexes.waiting.apps_in_order():
        asks = indexes.waiting.asks_of(app)
        if app is ask.app:
            return ahead + asks[: asks.index(ask)]
        ahead += asks
    return ahead


def find_obstacles(indexes: Indexes, ask: Ask) -> list[Obstacle]:
    state, app = indexes.state, ask.app
    gate = Gate(*gate_fields(app, app.queue))
    found: list[Obstacle] = []
    if gate.halted:
        found.append(reasons.AppHalted(app.state, [other.key for other in app.asks if other.release_requested]))
    if awaits_swap(ask):  # A swap takes no quota, and waits for no back-off.
        swap = _swap(indexes, ask)
        needs_node = swap.free and swap.blocker is None and not gate.halted
        return [*found, swap, *(_no_node(state, ask, swapping=True) if needs_node else ())]
    if gate.backing_off:
        found.append(reasons.BackingOff(state.timers[BACKOFF_TIMER, app.name].deadline))
    found += _quotas(state, gate, ask)
    if ask.victims and ask.reservation is not None:
        found.append(reasons.AwaitsVictims(ask.reservation.name, [victim.key for victim in ask.victims]))
    return [*found, *_no_node(state, ask)]


def _swap(indexes: Indexes, ask: Ask) -> reasons.AwaitsSwap:
    group = ask.task_group
    assert group is not None
    in_order = indexes.waiting.asks_of(ask.app)
    pending = [other for other in in_order if other.placeholder and other.task_group is group]
    leaving = [other.key for other in ask.app.asks if other.task_group is group and other.release_requested]
    if group.free:  # Only an application's first pair may move to another node.
        first = next(
            other for other in in_order if not other.placeholder and other.task_group and other.task_group.free
        )
    else:
        first = pending[0] if pending else ask
    assert first.state == PENDING
    return reasons.AwaitsSwap(group.name, len(pending), len(group.free), leaving, None if first is ask else first.key)


def _quotas(state: State, gate: Gate, ask: Ask) -> Iterator[Obstacle]:
    lanes, size, waiting = state.layout, ask.size, ask.victims is not None

    def over(who: tuple[str, str, str], cap: int, named: int, used: int, kept: int = 0) -> Obstacle:
        short = lanes.unpack(only(lanes.shortfall(size, cap - used - kept), named))
        figures = [{name: lanes.unpack(packed).get(name, 0) for name in short} for packed in (cap, used)]
        return reasons.OverQuota(*who, figures[0], figures[1], lanes.unpack(only(kept, size.mask)), short)

    for full in full_of_apps(gate):
        if isinstance(full, UsageTracker):
            yield reasons.TooManyApps(full.queue.path, full.kind, full.name, full.limit.max_apps, full.running_apps)
        else:
            yield reasons.TooManyApps(full.path, "queue", full.path, full.settings.max_apps, full.slots_taken)
    for meter in over_limit(gate, size):
        cap = meter.limit.max
        yield over((meter.queue.path, meter.kind, meter.name), cap.packed, cap.mask, meter.allocated)
    for queue in over_max(state, gate.queue, size, waiting):
        if queue.max is None:
            yield over((queue.path, "cluster", queue.path), state.capacity, state.capacity_mask, queue.allocated)
        else:
            kept = 0 if waiting else queue.waiting
            yield over((queue.path, "queue", queue.path), queue.max.packed, queue.max.mask, queue.allocated, kept)


def _lacking(state: State, ask: Ask, node: Node) -> dict[str, int]:
    """As if a draining node showed its room."""
    return state.layout.unpack(state.layout.shortfall(ask.size, node.declared.packed - node.allocated - node.occupied))


def _faults(state: State, ask: Ask, node: Node, swapping: bool) -> list[NodeFault]:
    claims = ask.required_node is not None and not swapping  # It ignores a cordon, and displaces a reservation.
    faults: list[NodeFault] = []
    if node.state != ACTIVE:
        faults.append(NodeFault("draining"))
    if node.cordoned and not claims:
        faults.append(NodeFault("cordoned"))
    if not claims and any(holder is not ask or swapping for holder in node.reservations):
        faults.append(NodeFault("reserved"))
    if (label := ask.constraints.unmet_label(node.labels)) is not None:
        faults.append(NodeFault("label", label))
    if (taint := ask.constraints.untolerated(node.taints)) is not None:
        faults.append(NodeFault("taint", taint))
    for name in _lacking(state, ask, node):
        is_big_enough = node.declared.amounts.get(name, 0) >= ask.size.amounts[name]
        faults.append(NodeFault("resource" if is_big_enough else "too-small", name))
    return faults


def _no_node(state: State, ask: Ask, swapping: bool = False) -> Iterator[reasons.NoNode]:
    nodes = [node for node in state.nodes.values() if ask.required_node in (None, node.name)]
    faults = {node: _faults(state, ask, node, swapping) for node in nodes}
    if not all(faults.values()):
        return

    def distance(node: Node) -> tuple[int, float, int, str]:
        lasting = sum(fault.cause in ("too-small", "label", "taint") for fault in faults[node])
        lack = sum(short / ask.size.amounts[name] for name, short in _lacking(state, ask, node).items())
        return lasting, lack, len(faults[node]), node.name

    closest = None
    if (node := min(nodes, key=distance, default=None)) is not None:
        holders = [holder.key for holder in node.reservations]
        closest = reasons.ClosestNode(node.name, faults[node], _lacking(state, ask, node), holders)
    counts = Counter(fault for node_faults in faults.values() for fault in node_faults)
    failing = [
        reasons.NodesFailing(f.cause, f.subject, counts[f]) for f in sorted(counts, key=lambda f: (-counts[f], f))
    ]
    yield reasons.NoNode(len(nodes), failing, closest, ask.required_node)
