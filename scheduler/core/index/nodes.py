"""Says which nodes meet a set of constraints, and tells those who wait for such nodes when one changes."""

from collections.abc import Collection, Iterable
from typing import Final

from ..constraints import Constraints
from ..host_ports import Port
from ..state import Node, State
from .classes import MANY_GROUPS
from .labels import Key, LabelIndex, label_keys, nodes_of, slots_in
from .pool import Arrivals, OpenNodes, Pool
from .ports import PortIndex
from .tokens import PAST, LastingTokens, Token

_MAX_POOLS: Final = 256  # A pool is only a filter, and costs a few operations on bitmaps to make again.

# What wakes constraints that wait: a change to a node that has a label or a slot, or with None any redefinition.
_Watched = Key | int | None


class NodeIndex:
    """Finds the pool for an ask's constraints, and gives out tokens that last until certain nodes change."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._slots: dict[Node, int] = {}  # Each node's bit in every bitmap.
        self._vacant: list[int] = []
        self._labels = LabelIndex()
        self._ports: PortIndex | None = None
        self._open = OpenNodes(state, self._slots)
        self._pools: dict[Constraints, Pool] = {}
        self._unchanged = LastingTokens[Constraints | str]()
        self._watchers: dict[_Watched, dict[Constraints, None]] = {}
        for node in state.nodes.values():
            self.redefined(node)

    def changed(self, node: Node) -> None:
        """Notes that a node's room or state has changed. It is moved in the order at the next search."""
        self._open.stale[node] = None
        if self._ports is not None:
            self._ports.stale[node] = None
        if self._unchanged:
            self._unchanged.end([node.name])
            if self._watchers:
                for key in (*label_keys(node.labels), self._slots.get(node)):
                    if key in self._watchers:
                        self._wake(key, node)

    def _wake(self, key: _Watched, node: Node) -> None:
        watchers = self._watchers[key]
        for met in [each for each in watchers if each.selects(node.labels)]:
            del watchers[met]
            self._unchanged.end([met])
        if not watchers:
            del self._watchers[key]

    def redefined(self, node: Node) -> None:
        """Indexes a node again, after it came, went, or changed its labels or taints."""
        slots = self._slots
        self._pools.clear()
        self.changed(node)
        if None in self._watchers:
            self._wake(None, node)
        if self._state.nodes.get(node.name) is node:
            if node not in slots:
                slots[node] = self._vacant.pop() if self._vacant else len(slots)
            self._labels.put(slots[node], node)
        else:
            self._open.expel(node)
            if self._ports is not None:
                self._ports.expel(node)
            self._labels.put(slots[node], None)
            self._vacant.append(slots.pop(node))

    def holding(self, ports: tuple[Port, ...]) -> int:
        """Returns the bitmap of the nodes on which any of the ports is in use."""
        self._ports = self._ports or PortIndex(self._slots)
        return self._ports.taken(ports)

    def pool(self, constraints: Constraints) -> Pool:
        taken = 0
        if constraints.ports and not (taken := self.holding(constraints.ports)):
            constraints = constraints.without_ports()
        if (pool := self._pools.get(constraints)) is None or pool.taken != taken:
            if len(self._pools) >= _MAX_POOLS:
                self._pools.clear()
            pool = self._pools[constraints] = Pool(self._open, constraints, self._labels, taken)
        return pool

    def arrivals(self) -> Arrivals:
        return Arrivals(self._open)

    def until_change(self, watched: Constraints | str) -> Token:
        """Returns a token that ends when a node that meets the selector, or the node of that name, changes.

        A selector that many nodes meet would be woken too often to be worth watching, so its token has already ended.
        """
        if watched in self._unchanged:
            return self._unchanged[watched]
        keys = () if isinstance(watched, str) else self._keys_to_watch(watched)
        if keys is None:
            return PAST
        if len(self._unchanged) > 2 * len(self._state.asks):  # Most of them are for asks that have gone.
            self._unchanged.end_all()
            self._watchers.clear()
        if not isinstance(watched, str):
            for key in keys:
                self._watchers.setdefault(key, {})[watched] = None
        return self._unchanged[watched]

    def _keys_to_watch(self, constraints: Constraints) -> Iterable[_Watched] | None:
        """Terms may single out a few nodes with no rare label. Those are watched, and any node that may join them."""
        pool = self.pool(constraints)
        if pool.most * MANY_GROUPS > len(self._slots):
            return None
        if constraints.terms and pool.members is not None:
            meeting = self._labels.matching(constraints)  # Unlike the pool, this has the nodes whose ports are in use.
            if meeting >= 0 and meeting.bit_count() * MANY_GROUPS <= len(self._slots):
                return [*slots_in(meeting), None]
        return self._labels.narrowest(constraints)

    def possible_members(self, constraints: Constraints) -> Collection[Node]:
        """Narrows the nodes down by the labels that the constraints need and the fewest nodes have."""
        candidates = self._labels.narrowest(constraints)
        return self._state.nodes.values() if candidates is None else nodes_of(candidates).values()
