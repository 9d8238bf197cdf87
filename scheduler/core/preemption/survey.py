"""An index of possible victims by node, with bounds that let a search pass over most nodes unseen."""

from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from heapq import merge
from itertools import chain
from math import inf, isqrt
from typing import Final, NamedTuple

from ..state import Ask, Node, Queue, State
from ..vectors import AMOUNT, Lanes, Vector
from .standing import Standing
from .victims import can_be_victim

# Sorts in the order of eviction: willing first, then those that drive no application, then the youngest.
Candidate = tuple[bool, bool, int, int, Ask]
# Lower is better: whether a victim opted out, whether one is an originator, and how many there are.
Score = tuple[bool, bool, int]

_TIERS: Final = ((False, False), (False, True), (True, False), (True, True))


class Bounds(NamedTuple):
    """The most that a node offers, or that any of a group of nodes does. Lists go by tier of victims."""

    free: int
    biggest: int
    lowest_rank: float
    evictable: list[int]
    reachable: list[int]  # Free and evictable together.

    def best_score(self, lanes: Lanes, size: Vector, priority: int, queue_shortfall: int) -> Score | None:
        """No plan of victims on the node itself scores better. None if there is no such plan."""
        if self.lowest_rank > priority:
            return None
        need = lanes.larger(lanes.shortfall(size, self.free), queue_shortfall)
        for tier, evictable, reachable in zip(_TIERS, self.evictable, self.reachable, strict=True):
            if evictable and size.fits(reachable) and not lanes.positive(need - evictable):
                counts = [-(-(need >> at & AMOUNT) // (self.biggest >> at & AMOUNT or 1)) for at, _ in size.lanes]
                return *tier, max(1, *counts)
        return None


class Block:
    """Some nodes that are next to each other by name."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.bounds: Bounds | None = None
        self.unanswered: set[Hashable] = set()  # Searches that found no plan here since it last changed.
        self.candidates: list[Candidate] | None = None


class Survey:
    """Covers the allocations of the leaves in `standings`. The node index marks the nodes that change as stale."""

    def __init__(self, state: State) -> None:
        self._lanes = state.lanes
        nodes = [node for _, node in sorted(state.nodes.items())]
        width = max(4, isqrt(len(nodes)))
        self.blocks = [Block(nodes[start : start + width]) for start in range(0, len(nodes), width)]
        self._block_of = {node: block for block in self.blocks for node in block.nodes}
        self._standings: dict[Queue, Standing] = {}
        self.stale: dict[Node, None] = {}
        self.candidates: dict[Node, list[Candidate]] = {}
        self.bounds: dict[Node, Bounds | None] = {}  # None if the node cannot be chosen.

    def update(self, standings: dict[Queue, Standing]) -> None:
        if not self.bounds:
            self.stale.update(dict.fromkeys(self._block_of))
        elif standings != self._standings:
            for leaf in self._standings | standings:
                if standings.get(leaf) != self._standings.get(leaf):
                    self.stale.update((ask.node, None) for app in leaf.apps.values() for ask in app.asks if ask.node)
        self._standings = standings
        for node in self.stale:
            self._survey(node)
        for block in dict.fromkeys(self._block_of[node] for node in self.stale):
            block.bounds = self._merge(filter(None, (self.bounds[node] for node in block.nodes)))
            block.candidates = None
            block.unanswered.clear()
        self.stale.clear()

    def everywhere(self) -> Iterator[Candidate]:
        for block in self.blocks:
            if block.candidates is None:
                block.candidates = sorted(chain.from_iterable(self.candidates[node] for node in block.nodes))
        return merge(*(block.candidates or () for block in self.blocks))

    def _survey(self, node: Node) -> None:
        lanes, standings = self._lanes, self._standings
        asks = [ask for ask in node.asks if ask.app.queue in standings and can_be_victim(ask)]
        self.candidates[node] = sorted((not a.preemptible, a.originator, -a.created_at, -a.seq, a) for a in asks)
        is_kept = any(holder.required_node is not None or holder.victims is not None for holder in node.reservations)
        if is_kept or not node.schedulable:
            self.bounds[node] = None
            return
        sums = [0, 0, 0, 0]
        for ask in asks:
            sums[2 * (not ask.preemptible) + ask.originator] += ask.size.packed
        evictable = [sums[0], sums[0] + sums[1], sums[0] + sums[2], sum(sums)]
        ranks = {(ask.app.queue, ask.priority): None for ask in asks}
        self.bounds[node] = Bounds(
            lanes.at_least_zero(node.free),
            reduce(lanes.larger, {ask.size.packed: None for ask in asks}, 0),
            min((standings[leaf].rank(priority) for leaf, priority in ranks), default=inf),
            evictable,
            [lanes.at_least_zero(node.free + amount) for amount in evictable],
        )

    def _merge(self, parts: Iterable[Bounds]) -> Bounds | None:
        def most(vectors: Iterable[int]) -> int:
            return reduce(self._lanes.larger, dict.fromkeys(vectors))

        columns = list(zip(*parts, strict=True))
        if not columns:
            return None
        free, biggest, ranks, evictable, reachable = columns
        by_tier = [[most(tier) for tier in zip(*lists, strict=True)] for lists in (evictable, reachable)]
        return Bounds(most(free), most(biggest), min(ranks), *by_tier)
