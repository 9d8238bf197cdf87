"""The open nodes in the order that the scheduler tries them, so that finding one with room scans few."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import reduce
from math import lcm
from typing import Any, Final, Protocol, TypeVar

from ..constraints import Constraints
from ..state import Node, State
from ..vectors import AMOUNT, Lanes, Vector

Entry = tuple[float, str, int, Node]  # Rank, name and free room: sorts in node order.

_MIN_BLOCK: Final = 24
_MAX_MEMO: Final = 64  # Sizes that one block remembers.
_MAX_POOLS: Final = 20_000
_MAX_WATCHERS: Final = 16


class Watcher(Protocol):
    stale: dict[Node, None]


AnyWatcher = TypeVar("AnyWatcher", bound=Watcher)


class _Block:
    """A run of nodes in order, with what is known of it since it last changed."""

    __slots__ = ("entries", "most_capacity", "most_free", "refused")

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.refused: set[Vector] = set()
        self.most_free: int | None = None
        self.most_capacity: int | None = None

    def forget(self) -> None:
        self.most_free = self.most_capacity = None
        self.refused.clear()

    def bound_free(self, lanes: Lanes) -> int:
        if self.most_free is None:
            self.most_free = reduce(lanes.larger, {entry[2]: None for entry in self.entries}, 0)
        return self.most_free

    def bound_capacity(self, lanes: Lanes) -> int:
        if self.most_capacity is None:
            self.most_capacity = reduce(lanes.larger, {entry[3].capacity: None for entry in self.entries}, 0)
        return self.most_capacity


class Pool:
    """The open nodes that meet one set of constraints. It catches up with changes when it is asked."""

    def __init__(self, lanes: Lanes, constraints: Constraints, entry_of: Callable[[Node], Entry | None]) -> None:
        self.constraints = constraints
        self.stale: dict[Node, None] = {}
        self._lanes, self._entry_of = lanes, entry_of
        self._entries: dict[Node, Entry] = {}
        self._blocks: list[_Block] = []
        self._lasts: list[Entry] = []  # Of each block.
        self._width = _MIN_BLOCK

    def first_fit(self, size: Vector) -> Node | None:
        if self.stale:
            self._catch_up()
        need, mask = size.need, size.mask
        for block in self._blocks:
            if size in block.refused or (block.most_free is not None and (block.most_free + need) & mask != mask):
                continue
            for _, _, free, node in block.entries:
                if (free + need) & mask == mask:
                    return node
            if block.refused:  # It has failed before without changing, so a bound will pay.
                block.bound_free(self._lanes)
            if len(block.refused) < _MAX_MEMO:
                block.refused.add(size)
        return None

    def has_capacity_for(self, size: Vector) -> bool:
        if self.stale:
            self._catch_up()
        for block in self._blocks:
            if size.fits(block.entries[0][3].capacity):
                return True
            if size.fits(block.bound_capacity(self._lanes)) and any(size.fits(e[3].capacity) for e in block.entries):
                return True
        return False

    def closest_fit(self, size: Vector) -> Node:
        """The first of the nodes big enough for `size` that lack the smallest share of it, summed over its types.

        Only for a size that the pool `has_capacity_for`.
        """
        common = lcm(*(amount for _, amount in size.lanes))
        terms = [(shift, amount, common // amount) for shift, amount in size.lanes]
        at_least_zero = self._lanes.at_least_zero

        def covered(free: int) -> int:
            free, share = at_least_zero(free), 0
            for shift, amount, weight in terms:
                have = free >> shift & AMOUNT
                share += have * weight if have < amount else common
            return share

        # The most promising block first, until none of the others could do better.
        promise = [(-covered(block.bound_free(self._lanes)), at) for at, block in enumerate(self._blocks)]
        best: tuple[int, int, Node] | None = None
        for bound, at in sorted(promise):
            if best is not None and best[:2] < (bound, at):
                break
            seen: set[int] = set()
            for _, _, free, node in self._blocks[at].entries:
                if free not in seen and size.fits(node.capacity):
                    seen.add(free)
                    share = -covered(free)
                    if best is None or (share, at) < best[:2]:
                        best = (share, at, node)
        assert best is not None
        return best[2]

    def _catch_up(self) -> None:
        entries, rebuilds = self._entries, len(self.stale) * 4 > len(self._entries) + 8
        for node in self.stale:
            old, new = entries.pop(node, None), self._entry_of(node)
            if new is not None:
                entries[node] = new
            if not rebuilds and old != new:
                if old is not None:
                    self._remove(old)
                if new is not None:
                    self._insert(new)
        self.stale.clear()
        if rebuilds:
            ordered = sorted(entries.values())
            width = self._width = max(_MIN_BLOCK, int(len(ordered) ** 0.5))
            self._blocks = [_Block(ordered[start : start + width]) for start in range(0, len(ordered), width)]
            self._lasts = [block.entries[-1] for block in self._blocks]

    def _remove(self, entry: Entry) -> None:
        at = bisect_left(self._lasts, entry)
        block = self._blocks[at]
        del block.entries[bisect_left(block.entries, entry)]
        if block.entries:
            self._lasts[at] = block.entries[-1]
            block.most_free = None  # Still a bound, but no longer the best one.
        else:
            del self._blocks[at], self._lasts[at]

    def _insert(self, entry: Entry) -> None:
        if not self._blocks:
            self._blocks, self._lasts = [_Block([entry])], [entry]
            return
        at = min(bisect_left(self._lasts, entry), len(self._blocks) - 1)
        block = self._blocks[at]
        insort(block.entries, entry)
        block.forget()
        self._lasts[at] = block.entries[-1]
        if len(block.entries) > 2 * self._width:
            self._blocks.insert(at, _Block(block.entries[: self._width]))
            self._lasts.insert(at, block.entries[self._width - 1])
            del block.entries[: self._width]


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
        self._watchers: dict[Hashable, Any] = {}
        self.versions: dict[Node, int] = {}  # The seq of each node's last change.

    def changed(self, node: Node) -> None:
        self.versions[node] = self._state.seq
        for pool in self._pools_of.get(node, ()):
            pool.stale[node] = None
        for watcher in self._watchers.values():
            watcher.stale[node] = None

    def redefined(self, node: Node) -> None:
        """The node came, went, or changed its labels or taints."""
        is_present = self._state.nodes.get(node.name) is node
        self.drop_watchers()
        self._labelled = None
        self.changed(node)
        self._memberships -= len(self._pools_of.pop(node, ()))
        if is_present:
            for pool in self._pools.values():
                self._offer(pool, [node])
        else:
            del self.versions[node]

    def pool(self, constraints: Constraints) -> Pool:
        pool = self._pools.get(constraints)
        if pool is None:
            if len(self._pools) >= _MAX_POOLS or self._memberships > 100_000 + 20 * len(self._state.nodes):
                self._pools, self._pools_of, self._memberships = {}, {}, 0
            pool = self._pools[constraints] = Pool(self._state.lanes, constraints, self._entry_maker(constraints))
            self._offer(pool, self.possible_members(constraints))
        return pool

    def watcher(self, key: Hashable, make: Callable[[State], AnyWatcher]) -> AnyWatcher:
        """A cache over all nodes that is told which of them change, and dropped when the set of nodes does."""
        watcher: AnyWatcher = self._watchers.pop(key, None) or make(self._state)
        self._watchers[key] = watcher
        if len(self._watchers) > _MAX_WATCHERS:
            del self._watchers[next(iter(self._watchers))]
        return watcher

    def drop_watchers(self) -> None:
        self._watchers.clear()

    def load(self, node: Node) -> float:
        """The weighted mean of the shares in use, of an active node."""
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
        factors = [(shift, weight * (common // amount)) for shift, amount, weight in weighed]
        return factors, common * sum(weight for _, _, weight in weighed) or 1

    def _entry_maker(self, constraints: Constraints) -> Callable[[Node], Entry | None]:
        def entry_of(node: Node) -> Entry | None:
            if node.reservations or not node.schedulable:
                return None
            if (node.taints or constraints.selector) and not node.meets(constraints):
                return None
            return self._sign * self.load(node), node.name, node.free, node

        return entry_of

    def _offer(self, pool: Pool, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.meets(pool.constraints):
                self._pools_of.setdefault(node, []).append(pool)
                self._memberships += 1
                pool.stale[node] = None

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
