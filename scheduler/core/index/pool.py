"""Open nodes in the order that the scheduler tries them, so that finding one with room scans few."""

from bisect import bisect_left, insort
from collections.abc import Callable
from functools import reduce
from itertools import islice
from typing import Any, Final

from ..constraints import Constraints
from ..state import Node
from ..vectors import ResourceLayout, Vector
from .closest import Closest, Entry

_MIN_BLOCK: Final = 24
_MAX_MARKS: Final = 10_000


class _Block:
    """A run of nodes in order, with what is known of it since it last changed."""

    __slots__ = ("entries", "has_failed", "most_capacity", "most_free")

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.has_failed = False
        self.most_free: int | None = None
        self.most_capacity: int | None = None


class Pool:
    """The open nodes that meet one set of constraints. It catches up with changes when it is asked."""

    def __init__(self, lanes: ResourceLayout, constraints: Constraints, rank_of: Callable[[Node], float]) -> None:
        self.constraints = constraints
        self.stale: dict[Node, bool] = {}  # With whether it still meets the constraints.
        self._lanes, self._rank_of = lanes, rank_of
        self._entries: dict[Node, Entry] = {}
        self._rebuild()

    def _rebuild(self) -> None:
        ordered = sorted(self._entries.values())
        width = self._width = max(_MIN_BLOCK, int(len(ordered) ** 0.5))
        self._blocks = [_Block(ordered[start : start + width]) for start in range(0, len(ordered), width)]
        self._lasts = [block.entries[-1] for block in self._blocks]
        self._forget_arrivals()

    def _forget_arrivals(self) -> None:
        self._arrivals: list[Entry] = []
        # For a size: how many had arrived at its last search, and the place before which none had room.
        self._marks: dict[Vector, tuple[int, tuple[Any, ...] | None]] = {}
        self._refused: Vector | None = None  # A size that no node has room for.
        self._closest: Closest | None = None
        self._closest_has_seen = 0

    def expel(self, node: Node) -> None:
        """A pool may never be asked again, so it keeps no note of a node that it has not yet taken in."""
        if node in self._entries:
            self.stale[node] = False
        else:
            self.stale.pop(node, None)

    def first_fit(self, size: Vector) -> Node | None:
        if self.stale:
            self._catch_up()
        if not self._blocks:
            return None
        if (refused := self._refused) is not None and (size.packed + refused.need) & refused.mask == refused.mask:
            return None
        first = self._blocks[0].entries[0]
        if (first[2] + size.need) & size.mask == size.mask:
            return first[3]
        arrivals = self._arrivals
        seen, start = self._marks.get(size) or (len(arrivals), ())
        if len(arrivals) - seen > 4 * self._width:
            start = ()
        elif seen < len(arrivals):
            need, mask = size.need, size.mask
            for entry in arrivals[seen:]:
                if (entry[2] + need) & mask == mask and (start is None or entry < start):
                    start = entry[:2] if self._entries.get(entry[3]) is entry else start
        found = None if start is None else self._scan(size, start)
        if len(self._marks) >= _MAX_MARKS:
            self._marks.clear()
        self._marks[size] = (len(arrivals), found and found[:2])
        if found is None:
            self._refused = size
        return found and found[3]

    def _scan(self, size: Vector, start: Any) -> Entry | None:
        need, mask = size.need, size.mask
        for block in islice(self._blocks, bisect_left(self._lasts, start), None):
            if block.most_free is None or (block.most_free + need) & mask == mask:
                entries = block.entries
                for entry in entries if start < entries[0] else entries[bisect_left(entries, start) :]:
                    if (entry[2] + need) & mask == mask:
                        return entry
                if block.has_failed and block.most_free is None:  # Twice without changing, so a bound will pay.
                    block.most_free = reduce(self._lanes.larger, {entry[2]: None for entry in entries}, 0)
                block.has_failed = True
        return None

    def has_capacity_for(self, size: Vector) -> bool:
        if self.stale:
            self._catch_up()
        for block in self._blocks:
            if size.fits(block.entries[0][3].capacity):
                return True
            if block.most_capacity is None:
                block.most_capacity = reduce(self._lanes.larger, {e[3].capacity: None for e in block.entries}, 0)
            if size.fits(block.most_capacity) and any(size.fits(entry[3].capacity) for entry in block.entries):
                return True
        return False

    def closest_fit(self, size: Vector) -> Node:
        """The first of the nodes big enough for `size` that lack the smallest share of it, summed over its types.

        Only for a size that the pool has just said that it `has_capacity_for`.
        """
        if self._closest is None:
            self._closest = Closest(self._lanes, self._entries)
            self._closest.add(self._entries.values())
        elif self._closest_has_seen < len(self._arrivals):
            self._closest.add(self._arrivals[self._closest_has_seen :])
        self._closest_has_seen = len(self._arrivals)
        return self._closest.find(size)

    def _catch_up(self) -> None:
        entries, stale = self._entries, self.stale
        rebuilds = len(stale) > 2 and len(stale) * 4 > len(entries) + 8
        for node, is_member in stale.items():
            if (old := entries.pop(node, None)) is not None and not rebuilds:
                self._remove(old)
            if is_member and not node.reservations and node.schedulable:
                new = entries[node] = (self._rank_of(node), node.name, node.free, node)
                if not rebuilds:
                    self._insert(new)
        stale.clear()
        if rebuilds:
            self._rebuild()
        elif len(self._arrivals) > 2 * len(entries) + 256:
            self._forget_arrivals()

    def _remove(self, entry: Entry) -> None:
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

    def _insert(self, entry: Entry) -> None:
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
