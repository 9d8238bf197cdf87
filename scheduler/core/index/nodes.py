"""Keeps a pool of open nodes for each set of constraints, and tells the pools which nodes change."""

from collections.abc import Collection, Iterable
from math import lcm
from typing import Final

from ..constraints import Constraints, tolerations_for
from ..state import Node, State
from ..vectors import AMOUNT, Vector
from .epochs import PAST, Epoch, LastingEpochs
from .families import MANY_FAMILIES
from .pool import Pool

_MAX_POOLS: Final = 20_000


class NodeIndex:
    def __init__(self, state: State) -> None:
        self._state = state
        partition = state.partition
        self._weights = partition.node_weights if partition else {}
        self._sign = -1 if partition and partition.node_sort == "binpacking" else 1
        self._load_terms: dict[Vector, tuple[list[tuple[int, int]], int]] = {}
        self._pools: dict[Constraints, Pool] = {}
        self._pools_of: dict[Node, list[Pool]] = {}
        self._memberships = 0
        self._labelled: dict[tuple[str, str], list[Node]] | None = None
        self._aliases: dict[Constraints, Pool] = {}  # Tolerations that no taint calls for make no pool of their own.
        self._tolerable: set[str] | None = None
        self._unchanged = LastingEpochs[Pool | str]()

    def changed(self, node: Node) -> None:
        for pool in self._pools_of.get(node, ()):
            pool.stale[node] = True
        if self._unchanged:
            self._unchanged.end([node.name, *self._pools_of.get(node, ())])

    def redefined(self, node: Node) -> None:
        """The node came, went, or changed its labels or taints."""
        is_present = self._state.nodes.get(node.name) is node
        self._labelled = None
        self.changed(node)
        for pool in self._pools_of.pop(node, ()):
            pool.expel(node)
            self._memberships -= 1
        if is_present:
            for pool in self._pools.values():
                self._offer(pool, [node])
            if self._tolerable is not None and not self._tolerable.issuperset(tolerations_for(node.taints)):
                self._tolerable, self._aliases = None, {}
                self._unchanged.end_all()

    def pool(self, constraints: Constraints) -> Pool:
        return self._aliases.get(constraints) or self._find_pool(constraints)

    def until_change(self, watched: Pool | str) -> Epoch:
        """Of any node in a pool, or of the node of that name. Among few pools, trying again is the cheaper way."""
        if isinstance(watched, Pool) and len(self._pools) <= MANY_FAMILIES:
            return PAST
        if len(self._unchanged) > _MAX_POOLS + len(self._state.nodes):
            self._unchanged.end_all()
        return self._unchanged[watched]

    def _find_pool(self, constraints: Constraints) -> Pool:
        nodes = self._state.nodes
        if len(self._aliases) >= _MAX_POOLS + len(nodes) or self._memberships > 100_000 + 20 * len(nodes):
            self._pools, self._aliases, self._pools_of, self._memberships = {}, {}, {}, 0
            self._unchanged.end_all()
        telling = constraints
        if constraints.tolerations:
            if self._tolerable is None:
                self._tolerable = {name for node in nodes.values() for name in tolerations_for(node.taints)}
            telling = constraints._replace(
                tolerations=tuple(filter(self._tolerable.__contains__, constraints.tolerations))
            )
        if (pool := self._pools.get(telling)) is None:
            pool = self._pools[telling] = Pool(self._state.layout, telling, self.rank)
            self._offer(pool, self.possible_members(telling))
        self._aliases[constraints] = pool
        return pool

    def rank(self, node: Node) -> float:
        """The weighted mean of the shares in use, of an active node; negated if nodes are packed."""
        terms = self._load_terms.get(node.declared)
        if terms is None:
            terms = self._load_terms[node.declared] = self._weigh(node.declared)
        used, numerator = node.capacity - node.free, 0
        for shift, factor in terms[0]:
            numerator += (used >> shift & AMOUNT) * factor
        return numerator / terms[1]

    def _weigh(self, capacity: Vector) -> tuple[list[tuple[int, int]], int]:
        if len(self._load_terms) > 2 * len(self._state.nodes):
            self._load_terms.clear()
        named = zip(capacity.amounts, capacity.lanes, strict=True)
        weighed = [(shift, amount, self._weights[name]) for name, (shift, amount) in named if self._weights.get(name)]
        common = lcm(*(amount for _, amount, _ in weighed))
        factors = [(shift, self._sign * weight * (common // amount)) for shift, amount, weight in weighed]
        return factors, common * sum(weight for _, _, weight in weighed) or 1

    def _offer(self, pool: Pool, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.meets(pool.constraints):
                self._pools_of.setdefault(node, []).append(pool)
                self._memberships += 1
                pool.stale[node] = True
                if pool in self._unchanged:
                    self._unchanged.end([pool])

    def possible_members(self, constraints: Constraints) -> Collection[Node]:
        if not constraints.selector:
            return self._state.nodes.values()
        if self._labelled is None:
            self._labelled = {}
            for node in self._state.nodes.values():
                for label in node.labels.items():
                    self._labelled.setdefault(label, []).append(node)
        labelled = self._labelled
        groups = [
            [labelled.get((label, value), []) for value in dict.fromkeys(allowed)]
            for label, allowed in constraints.selector
        ]
        return [node for group in min(groups, key=lambda lists: sum(map(len, lists))) for node in group]
