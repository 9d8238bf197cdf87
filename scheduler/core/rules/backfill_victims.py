"""Says whom a gang evicts for its queue's guarantee. It evicts nobody unless all of it then fits."""

from copy import copy
from functools import partial
from heapq import heapify, heappop, heapreplace
from typing import TypeAlias

from ..state import Ask, Node, Queue, State
from .backfill_jobs import Job
from .backfill_packing import Cluster, Packing
from .nodes import TO_PREEMPT, check_node
from .ports import clashes
from .preemption import GuaranteeBudget, RelativePriorities, context_of, queue_shortfall, scope_of
from .victims import can_be_victim, score_of, select, victim_order

Eviction: TypeAlias = list[tuple[Ask, Node, list[Ask]]]  # Each member with its node and its victims.


def gang_victims(cluster: Cluster, job: Job) -> Eviction | None:
    """Gives each member in turn the node whose victims score best, and then frees the quota that is still lacking.

    The rules for one ask apply to the gang's whole size. A reserved node is never chosen.
    """
    state, leaf = cluster.state, job.app.queue
    if (scope := scope_of(leaf, job.size)) is None:
        return None
    layout, priority = state.layout, min(member.priority for member in job.members)
    budget = GuaranteeBudget(layout, RelativePriorities(context_of(leaf), scope), job.size, priority)
    candidates = _candidates(state, scope.top.subtree(), budget)
    if not candidates:
        return None
    on_node: dict[Node | None, list[Ask]] = {}
    for victim in candidates:
        on_node.setdefault(victim.node, []).append(victim)
    rooms = {node: node.free for node in state.nodes.values()}
    packing, gone = Packing(rooms, lambda node, ports: True), set[Ask]()
    eviction: Eviction = []

    def victims_on(node: Node, member: Ask) -> list[Ask] | None:
        ports, trial = member.constraints.ports, copy(budget)
        trial.taken, trial.refused = dict(budget.taken), []
        holders = {holder for _, holder in clashes(node, ports) if holder not in gone} if ports else set[Ask]()
        staying = [victim for victim in on_node.get(node, ()) if victim not in gone]
        forced = [victim for victim in staying if victim in holders]
        if len(forced) < len(holders) or not all(map(trial.take, forced)):
            return None
        if ports and packing.binds(node, ports):
            return None
        need = layout.shortfall(member.size, packing.room(node) + sum(victim.size.packed for victim in forced))
        others = (
            select(layout, (victim for victim in staying if victim not in holders), need, trial.take) if need else []
        )
        return None if others is None else forced + others

    for kind in job.kinds:
        offers: list[tuple[int, str, Node]] = []
        for node in cluster.suitable(kind[0]):
            usable = not node.reservations and not check_node(node, kind[0], TO_PREEMPT)
            if usable and (victims := victims_on(node, kind[0])) is not None:
                offers.append((score_of(state.policy, victims), node.name, node))
        heapify(offers)
        for member in kind:
            # The members before it have used up room and surplus, so the best offer is checked again.
            while True:
                if not offers:
                    return None
                score, name, node = offers[0]
                if (victims := victims_on(node, member)) is None:
                    heappop(offers)
                elif (current := score_of(state.policy, victims)) != score:
                    heapreplace(offers, (current, name, node))
                else:
                    break
            if not all(map(budget.take, victims)):
                return None
            gone.update(victims)
            rooms[node] += sum(victim.size.packed for victim in victims)
            packing.put(member, node)
            eviction.append((member, node, victims))
            heapreplace(offers, (0, name, node))  # What its victims leave over may do for the next member.
    if need := layout.at_least_zero(queue_shortfall(state, leaf, job.size) - budget.freed):
        if (more := select(layout, (victim for victim in candidates if victim not in gone), need, budget.take)) is None:
            return None
        gone.update(more)
        eviction[0][2].extend(more)
    return eviction if gone else None


def _candidates(state: State, queues: list[Queue], budget: GuaranteeBudget) -> list[Ask]:
    """Returns the allocations that could each be the first victim, in the order of eviction."""
    asks = (ask for queue in queues if budget.may_take_from(queue) for app in queue.apps.values() for ask in app.asks)
    allowed = [ask for ask in asks if can_be_victim(ask) and budget.allows(ask.app.queue, ask.priority, ask.size)]
    return sorted(allowed, key=partial(victim_order, state.policy))
