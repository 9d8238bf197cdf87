"""What is known of the possible victims on each node. It is gathered as searches need it, and kept up to date."""

from collections.abc import Sized
from functools import partial
from math import inf
from typing import Final

from ...rules.preemption import (
    GuaranteeBudget,
    PreemptionScope,
    PreemptorContext,
    RelativePriorities,
    context_of,
    is_within,
    shifts_priority,
)
from ...rules.victims import can_be_victim, select, victim_order
from ...state import Ask, Node, Queue, State
from .bounds import Bounds, bounds_of, merge
from .eviction_order import EvictionOrder
from .surpluses import SurplusTracker
from .tree import SearchTree, SortedNodes

_MAX_VICTIM_INDEXES: Final = 64
_MAX_EVICTION_ORDERS: Final = 64
_QUICK_REFUSALS: Final = 64  # After so many, looking at every node once is cheaper than at every queue again.


class PreemptorView:
    """How the priorities of every leaf compare with those of the asks that have one context and scope."""

    def __init__(self, context: PreemptorContext, scope: PreemptionScope) -> None:
        self.priorities = RelativePriorities(context, scope)
        top, own = scope.top, scope.own
        # Views that differ only in which guarantors they are below share a victim index.
        local = [queue for queue in context.ancestors if queue not in top.lineage and not shifts_priority(queue)]
        self.common = context._replace(ancestors=tuple(queue for queue in context.ancestors if queue not in local))
        self.common_scope = PreemptionScope(top, own if own in self.common.ancestors else None)
        self.top = top
        self.shares = [queue for queue in local if own is None or queue in own.lineage[1:]]  # With some victims.


class VictimIndex:
    """Lists each node's possible victims, for the asks with similar views that want the same resource types."""

    def __init__(self, state: State, sorted_nodes: SortedNodes, priorities: RelativePriorities, wanted: int) -> None:
        self._state, self._layout, self._wanted = state, state.layout, wanted
        self.priorities = priorities  # Those of an ask that shares no guarantee below the top of its reach.
        self._stale: dict[Node, None] = {}
        self.tree = SearchTree(sorted_nodes, self._look, partial(merge, state.layout))
        self._surpluses = SurplusTracker(state.layout)
        self._victims: dict[Node, list[Ask]] = {}
        self._sorted: set[Node] = set()
        self._quick_refusals = _QUICK_REFUSALS

    def note_changes(self, nodes: dict[Node, None], guarantors: set[Queue]) -> None:
        self._stale.update(nodes)
        self._surpluses.note_charges(guarantors)

    def catch_up(self) -> None:
        if self._stale:
            self.tree.renew(self._stale)
            self._stale.clear()
        if self._surpluses.charged:
            self.tree.renew(self._surpluses.catch_up())

    def admit(self, view: PreemptorView) -> None:
        """Prepares for an ask that shares a guarantee with some victims, which does not protect them from it."""
        for guarantor in view.shares:
            if guarantor not in self._surpluses.shared:
                doubted = self._surpluses.share(guarantor)
                if doubted and any(map(self._has_spare, guarantor.subtree())):
                    self.tree.renew(doubted)

    def is_plainly_empty(self) -> bool:
        """Says whether the queues alone show that there is no victim."""
        if self._quick_refusals and not any(map(self._has_spare, self._state.queues.values())):
            self._quick_refusals -= 1
            return True
        self._quick_refusals = 0
        return False

    def _has_spare(self, queue: Queue) -> bool:
        if not (queue.apps and queue.net and (relative := self.priorities[queue])):
            return False
        spare = self._surpluses.spare_in(queue, relative)
        return not relative.guarantors or self._layout.positive(spare) & self._wanted != 0

    def evictable_on(self, node: Node, priority: int) -> int:
        """Returns the most that the priority can evict from a node that the tree has looked at."""
        priorities = ((self.priorities[victim.app.queue], victim) for victim in self._victims[node])
        return sum(v.size.packed for relative, v in priorities if relative and relative.rank(v.priority) <= priority)

    def victims_on(self, node: Node, need: int, budget: GuaranteeBudget) -> list[Ask] | None:
        """Selects the victims on a node that the tree has looked at, and notes the surpluses that this relied on."""
        victims = self._victims[node]
        if node not in self._sorted:
            victims.sort(key=victim_order)
            self._sorted.add(node)
        chosen = select(self._layout, victims, need, budget.take)
        if budget.taken or budget.refused:
            self._surpluses.note_plan(node, budget)
            if budget.refused:  # Its bounds may count on a surplus that has gone.
                self._surpluses.spares.clear()
                self.tree.look_again(node)
        return chosen

    def _look(self, node: Node) -> Bounds | None:
        """Lists the node's possible victims and returns their bounds, or None if it has none."""
        priorities, surpluses = self.priorities, self._surpluses
        victims = self._victims[node] = []
        self._sorted.discard(node)
        lowest_rank = inf
        protectors: set[Queue] = set()
        protected: set[int] = set()
        for ask in node.asks:
            leaf = ask.app.queue
            relative = priorities[leaf]
            if relative is None or not can_be_victim(ask):
                continue
            if relative.guarantors:
                spare = surpluses.spares.get(leaf)
                if not is_within(
                    surpluses.spare_in(leaf, relative) if spare is None else spare, ask.size, self._wanted
                ):
                    protectors.update(relative.guarantors)
                    protected.add(ask.size.packed)
                    continue
            victims.append(ask)
            if (rank := relative.rank(ask.priority)) < lowest_rank:
                lowest_rank = rank
        if protected:
            surpluses.note_refusals(node, protectors, protected)
        return bounds_of(self._layout, node.free, victims, lowest_rank) if victims else None


class PreemptionIndex:
    """Holds all that preemption remembers, for one set of nodes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.stale: dict[Node, None] = {}  # The nodes that have changed since the last catch-up,
        self.charged: dict[Queue, None] = {}  # and the queues whose usage has. No queue's does without a node's.
        self._sorted_nodes = SortedNodes(state.nodes)
        self.rooms = SearchTree(self._sorted_nodes, lambda node: node.free, state.layout.larger)
        self._views: dict[tuple[PreemptorContext, PreemptionScope], PreemptorView] = {}
        self._views_from: dict[tuple[Queue, PreemptionScope], PreemptorView] = {}
        # In both of these, the one used last comes last.
        self._victim_indexes: dict[tuple[PreemptorContext, PreemptionScope, int], VictimIndex] = {}
        self._eviction_orders: dict[Queue, EvictionOrder] = {}

    def drop_queue(self, queue: Queue) -> None:
        """Its parent stands in for it."""
        if queue in self.charged and queue.parent is not None:
            self.charged[queue.parent] = self.charged.pop(queue)

    def catch_up(self) -> None:
        if stale := self.stale:
            guarantors = {guarantor for queue in self.charged for guarantor in queue.guarantors}
            self.rooms.renew(stale)
            for victim_index in self._victim_indexes.values():
                victim_index.note_changes(stale, guarantors)
            for eviction_order in self._eviction_orders.values():
                eviction_order.stale.update(stale)
            stale.clear()
            self.charged.clear()

    def view(self, leaf: Queue, scope: PreemptionScope) -> PreemptorView:
        """Returns the view for asks from this leaf. Leaves that see the same priorities share one."""
        view = self._views_from.get((leaf, scope))
        if view is None:
            if self._has_outlived_queues(self._views_from):
                self._views, self._views_from = {}, {}
            # Being under its own guarantee, a leaf has nothing to spare. Not naming it lets others share its view.
            key = (context_of(leaf), PreemptionScope(scope.top, None) if scope.own is leaf else scope)
            view = self._views_from[leaf, scope] = self._views.get(key) or self._views.setdefault(
                key, PreemptorView(*key)
            )
        elif self._has_outlived_queues(view.priorities):
            view.priorities.clear()
        return view

    def victim_index(self, view: PreemptorView, wanted: int) -> VictimIndex:
        """Returns an index that is up to date for the view. Past a bound, the one used least recently is dropped."""
        key = (view.common, view.common_scope, wanted)
        victim_index = self._victim_indexes.pop(key, None)
        if victim_index is None or self._has_outlived_queues(victim_index.priorities):
            victim_index = VictimIndex(
                self._state, self._sorted_nodes, RelativePriorities(view.common, view.common_scope), wanted
            )
            if len(self._victim_indexes) >= _MAX_VICTIM_INDEXES:
                del self._victim_indexes[next(iter(self._victim_indexes))]
        self._victim_indexes[key] = victim_index
        victim_index.catch_up()
        victim_index.admit(view)
        return victim_index

    def eviction_order(self, top: Queue) -> EvictionOrder:
        order = self._eviction_orders[top] = self._eviction_orders.pop(top, None) or EvictionOrder(self._state, top)
        if len(self._eviction_orders) > _MAX_EVICTION_ORDERS:
            del self._eviction_orders[next(iter(self._eviction_orders))]
        return order

    def _has_outlived_queues(self, cache: Sized) -> bool:
        """Says whether a cache is mostly about dynamic queues that have gone."""
        return len(cache) > 4 * len(self._state.queues)
