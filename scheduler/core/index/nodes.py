"""Keeps a pool of open nodes for each set of constraints, and tells the pools which nodes change."""

from collections.abc import Collection, Iterable
from typing import Final

from ..constraints import Constraints, tolerations_for
from ..rules.nodes import TEMPORARY, check_node
from ..state import Node, State
from .classes import MANY_GROUPS
from .pool import NodeOrders, Pool
from .tokens import PAST, LastingTokens, Token

_MAX_POOLS: Final = 20_000


class NodeIndex:
    """Finds the pool for an ask's constraints, and gives out tokens that last until certain nodes change."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._orders = NodeOrders(state)
        self._pools: dict[Constraints, Pool] = {}
        self._pools_of: dict[Node, list[Pool]] = {}
        self._memberships = 0
        self._labelled: dict[tuple[str, str], list[Node]] | None = None
        self._aliases: dict[Constraints, Pool] = {}  # Tolerations that no taint calls for make no pool of their own.
        self._tolerable: set[str] | None = None
        self._unchanged = LastingTokens[Pool | str]()

    def changed(self, node: Node) -> None:
        """Notes that a node's room or state has changed. Each pool moves the node when it is next searched."""
        for pool in self._pools_of.get(node, ()):
            pool.stale[node] = True
        if self._unchanged:
            self._unchanged.end([node.name, *self._pools_of.get(node, ())])

    def redefined(self, node: Node) -> None:
        """Sorts a node into the pools again, after it came, went, or changed its labels or taints."""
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

    def until_change(self, watched: Pool | str) -> Token:
        """Returns a token that ends when a node of the pool, or the node of that name, changes.

        Among few pools, checking again is cheaper than watching them, so the token has already ended.
        """
        if isinstance(watched, Pool) and len(self._pools) <= MANY_GROUPS:
            return PAST
        if len(self._unchanged) > _MAX_POOLS + len(self._state.nodes):
            self._unchanged.end_all()
        return self._unchanged[watched]

    def _find_pool(self, constraints: Constraints) -> Pool:
        """Finds or makes the pool. Tolerations that match no taint are dropped, so that more asks share one."""
        nodes = self._state.nodes
        if len(self._aliases) >= _MAX_POOLS + len(nodes) or self._memberships > 100_000 + 20 * len(nodes):
            self._pools, self._aliases, self._pools_of, self._memberships = {}, {}, {}, 0
            self._unchanged.end_all()
        effective = constraints
        if constraints.tolerations:
            if self._tolerable is None:
                self._tolerable = {name for node in nodes.values() for name in tolerations_for(node.taints)}
            effective = constraints._replace(
                tolerations=tuple(filter(self._tolerable.__contains__, constraints.tolerations))
            )
        if (pool := self._pools.get(effective)) is None:
            pool = self._pools[effective] = Pool(self._state.layout, effective, self._orders)
            self._offer(pool, self.possible_members(effective))
        self._aliases[constraints] = pool
        return pool

    def _offer(self, pool: Pool, nodes: Iterable[Node]) -> None:
        """Adds the nodes that suit the pool. Faults that pass are left for the pool to check as nodes change."""
        for node in nodes:
            if not check_node(node, pool, TEMPORARY):
                self._pools_of.setdefault(node, []).append(pool)
                self._memberships += 1
                pool.stale[node] = True
                if pool in self._unchanged:
                    self._unchanged.end([pool])

    def possible_members(self, constraints: Constraints) -> Collection[Node]:
        """Narrows the nodes down by the label of the selector that the fewest have."""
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
