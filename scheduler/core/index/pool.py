"""Open nodes in the order that the scheduler tries them, so that finding one with room scans few."""

from bisect import bisect_left, insort
from functools import reduce
from itertools import islice
from math import inf
from typing import Final

from ..constraints import Constraints
from ..rules.nodes import NodeOrder, check_node
from ..state import Node, State
from ..vectors import NOTHING, ResourceLayout, Vector
from .reservation import NodeEntry, ReservationIndex

_CHECKED_ON_JOINING: Final = frozenset({"label", "taint"})
_MIN_BLOCK: Final = 24
_MAX_BOOKMARKS: Final = 10_000


_Place = tuple[float, str]  # A rank and a name. It sorts just before the entry of that node.
_START: Final[_Place] = (-inf, "")


class NodeOrders(dict[Vector, NodeOrder]):
    """Gives the `NodeOrder` of each capacity, and makes it when it is first wanted."""

    def __init__(self, state: State) -> None:
        self._state = state

    def __missing__(self, capacity: Vector) -> NodeOrder:
        if len(self) > 2 * len(self._state.nodes):
            self.clear()
        order = self[capacity] = NodeOrder(self._state, capacity)
        return order


class _Block:
    """A run of nodes in order, with what is known of it since it last changed."""

    __slots__ = ("entries", "has_failed", "most_capacity", "most_free")

    def __init__(self, entries: list[NodeEntry]) -> None:
        self.entries = entries
        self.has_failed = False
        self.most_free: int | None = None
        self.most_capacity: int | None = None


class Pool:
    """The open nodes that meet one set of constraints. It catches up with changes when it is asked."""

    def __init__(self, layout: ResourceLayout, constraints: Constraints, orders: NodeOrders) -> None:
        # To `check_node`, a pool is an ask of no size. Each search then compares sizes, many nodes at a time.
        self.constraints, self.size, self.required_node = constraints, NOTHING, None
        self.stale: dict[Node, bool] = {}  # With whether it still meets the constraints.
        self._layout, self._orders = layout, orders
        self._entries: dict[Node, NodeEntry] = {}
        self._rebuild()

    def _rebuild(self) -> None:
        ordered = sorted(self._entries.values())
        width = self._width = max(_MIN_BLOCK, int(len(ordered) ** 0.5))
        self._blocks = [_Block(ordered[start : start + width]) for start in range(0, len(ordered), width)]
        self._lasts = [block.entries[-1] for block in self._blocks]
        self._forget_arrivals()

    def _forget_arrivals(self) -> None:
        self._arrivals: list[NodeEntry] = []
        # For a size: how many had arrived at its last search, and the place before which none had room.
        self._bookmarks: dict[Vector, tuple[int, _Place | None]] = {}
        self._refused: Vector | None = None  # A size that no node has room for.
        self._reservations: ReservationIndex | None = None
        self._reservations_seen = 0

    def expel(self, node: Node) -> None:
        """A pool may never be asked again, so it keeps no note of a node that it has not yet taken in."""
        if node in self._entries:
            self.stale[node] = False
        else:
            self.stale.pop(node, None)

    def first_fit(self, size: Vector) -> Node | None:
        """Returns the first node in order that has room for the size.

        A search for the same size goes on from its bookmark, since before that only a node that has entered the pool
        since then can have room. Any change makes a node enter anew. `(free + need) & mask == mask` is `Vector.fits`.
        """
        if self.stale:
            self._catch_up()
        if not self._blocks:
            return None
        if (refused := self._refused) is not None and (size.packed + refused.need) & refused.mask == refused.mask:
            return None
        _, _, free, node = self._blocks[0].entries[0]
        if (free + size.need) & size.mask == size.mask:
            return node
        arrivals = self._arrivals
        seen, start = self._bookmarks.get(size) or (len(arrivals), _START)
        if len(arrivals) - seen > 4 * self._width:
            start = _START
        elif seen < len(arrivals):
            need, mask = size.need, size.mask
            for entry in arrivals[seen:]:
                rank, name, free, node = entry
                if (free + need) & mask == mask and (start is None or entry < start):
                    start = (rank, name) if self._entries.get(node) is entry else start
        found = None if start is None else self._scan(size, start)
        if len(self._bookmarks) >= _MAX_BOOKMARKS:
            self._bookmarks.clear()
        if found is None:
            self._bookmarks[size], self._refused = (len(arrivals), None), size
            return None
        rank, name, _, node = found
        self._bookmarks[size] = (len(arrivals), (rank, name))
        return node

    def _scan(self, size: Vector, start: _Place) -> NodeEntry | None:
        need, mask = size.need, size.mask
        for block in islice(self._blocks, bisect_left(self._lasts, start), None):
            if block.most_free is None or (block.most_free + need) & mask == mask:
                entries = block.entries
                for _, _, free, node in entries if start < entries[0] else entries[bisect_left(entries, start) :]:
                    if (free + need) & mask == mask:
                        return self._entries[node]
                if block.has_failed and block.most_free is None:  # Twice without changing, so a bound will pay.
                    block.most_free = reduce(self._layout.larger, {free for _, _, free, _ in entries}, 0)
                block.has_failed = True
        return None

    def has_capacity_for(self, size: Vector) -> bool:
        """Says whether some node of the pool would have room if it were empty."""
        if self.stale:
            self._catch_up()
        for block in self._blocks:
            _, _, _, first = block.entries[0]
            if size.fits(first.capacity):
                return True
            if block.most_capacity is None:
                block.most_capacity = reduce(self._layout.larger, {node.capacity for _, _, _, node in block.entries}, 0)
            if size.fits(block.most_capacity) and any(size.fits(node.capacity) for _, _, _, node in block.entries):
                return True
        return False

    def node_to_reserve(self, size: Vector) -> Node:
        """The first of the nodes big enough for `size` that lack the smallest share of it, summed over its types.

        Only for a size that the pool has just said that it `has_capacity_for`.
        """
        if self._reservations is None:
            self._reservations = ReservationIndex(self._layout, self._entries)
            self._reservations.add(self._entries.values())
        elif self._reservations_seen < len(self._arrivals):
            self._reservations.add(self._arrivals[self._reservations_seen :])
        self._reservations_seen = len(self._arrivals)
        return self._reservations.find(size)

    def _catch_up(self) -> None:
        entries, stale = self._entries, self.stale
        rebuilds = len(stale) > 2 and len(stale) * 4 > len(entries) + 8
        for node, is_member in stale.items():
            if (old := entries.pop(node, None)) is not None and not rebuilds:
                self._remove(old)
            if is_member and not check_node(node, self, _CHECKED_ON_JOINING):
                new = entries[node] = (self._orders[node.declared].rank(node), node.name, node.free, node)
                if not rebuilds:
                    self._insert(new)
        stale.clear()
        if rebuilds:
            self._rebuild()
        elif len(self._arrivals) > 2 * len(entries) + 256:
            self._forget_arrivals()

    def _remove(self, entry: NodeEntry) -> None:
        at, block = 0, self._blocks[0]
        if block.entries[0] is entry:
            del block.entries[0]
        else:
            block = self._blocks[at := bisect_left(self._lasts, entry)]
            del block.entries[bisect_left(block.entries, entry)]
        if block.entries:
            self._lasts[at] = block.entries[-1]
            block.most_free = None  # Still a bound, but no longer the best one.
        else:
            del self._blocks[at], self._lasts[at]

    def _insert(self, entry: NodeEntry) -> None:
        self._arrivals.append(entry)
        self._refused = None
        blocks, lasts = self._blocks, self._lasts
        if not blocks:
            self._blocks, self._lasts = [_Block([entry])], [entry]
            return
        block = blocks[at := bisect_left(lasts, entry, 0, len(lasts) - 1)]
        entries = block.entries
        insort(entries, entry)
        block.most_free = block.most_capacity = None
        block.has_failed = False
        lasts[at] = entries[-1]
        if len(entries) > 2 * self._width:
            blocks.insert(at, _Block(entries[: self._width]))
            lasts.insert(at, entries[self._width - 1])
            del entries[: self._width]
