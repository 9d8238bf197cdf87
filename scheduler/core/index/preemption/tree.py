"""Finds the node that scores best for a query, the first by name among equals, while looking at few of them.

The nodes are the leaves of a binary tree, whose every position holds a bound on what the nodes below it offer. A node
is looked at only when a search reaches it. A query that comes again goes on from where its last search stopped.
"""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable
from heapq import heappop, heappush
from itertools import islice
from typing import Any, Final, Generic, Protocol, TypeVar

from ...rules.preemption import is_open_to_preemption
from ...state import Node

Bound = TypeVar("Bound", bound=Hashable)
Seen = TypeVar("Seen", contravariant=True)

BEST: Final = 1  # No score is lower.

_UNKNOWN: Final[Any] = object()  # The bound of a position with a node below it that has not been looked at.
_NO_LIMIT: Final = (1 << 62, 0)
_MAX_ENTRIES: Final = 200_000  # In all the searches that one tree remembers.
_CHEAP_LAG: Final = 8  # Catching up with this many changes costs about as much as starting again.


class Query(Protocol[Seen]):
    """What a search looks for: an exact score for a node, and a lower bound for a group of nodes."""

    @property
    def key(self) -> Hashable:
        """Queries with equal keys give a node the same score until it is renewed."""

    def few_nodes(self) -> Collection[Node] | None:
        """Returns the only nodes that can have a score, if it pays to list them."""

    def lower_bound(self, bound: Seen, /) -> int | None:
        """Returns a score that no node within the bound beats, or None if none of them has a score."""

    def score(self, node: Node, /) -> int | None: ...


class _Search:
    """Where the search for one query stopped."""

    __slots__ = ("heap", "ruled_out", "seen")

    def __init__(self, heap: list[tuple[int, int, int]], seen: int) -> None:
        # A score that nothing below a position beats, the place of its first node, and the position.
        self.heap = heap
        self.seen = seen  # How many renewals it knows of.
        self.ruled_out = 0


class SortedNodes:
    """The nodes in name order."""

    def __init__(self, nodes: dict[str, Node]) -> None:
        self.nodes = [nodes[name] for name in sorted(nodes)]
        self.places = {node: place for place, node in enumerate(self.nodes)}


class SearchTree(Generic[Bound]):
    """Position 1 is the top, and those below p are 2p and 2p + 1. A bound of None offers nothing."""

    def __init__(
        self, sorted_nodes: SortedNodes, look: Callable[[Node], Bound | None], merge: Callable[[Bound, Bound], Bound]
    ) -> None:
        self._nodes, self._places, self._look, self._merge = sorted_nodes.nodes, sorted_nodes.places, look, merge
        used = len(sorted_nodes.nodes)
        width = self._width = 1 << max(used - 1, 0).bit_length()
        self._bounds: list[Bound | None] = [None] * (2 * width)
        while width:
            self._bounds[width : width + used] = [_UNKNOWN] * used
            width, used = width // 2, (used + 1) // 2
        self._renewed: deque[int] = deque(maxlen=self._width)  # The latest places.
        self._renewals = 0
        self._searches: dict[Hashable, _Search] = {}
        self._entries = 0

    def renew(self, nodes: Iterable[Node]) -> None:
        """Forgets what it knew of these nodes."""
        for node in nodes:
            place = self._places[node]
            if is_open_to_preemption(node):
                self._put(place, _UNKNOWN)
                self._renewed.append(place)
                self._renewals += 1
            else:
                self._put(place, None)

    def look_again(self, node: Node) -> Bound | None:
        bound = self._look(node) if is_open_to_preemption(node) else None
        self._put(self._places[node], bound)
        return bound

    def _put(self, place: int, bound: Bound | None) -> None:
        bounds, position = self._bounds, self._width + place
        while position and bounds[position] != bound:
            bounds[position] = bound
            other = bounds[position ^ 1]
            if other is not None and bound is not _UNKNOWN and other != bound:
                bound = other if bound is None or other is _UNKNOWN else self._merge(bound, other)
            position >>= 1

    def best(self, query: Query[Bound], to_beat: tuple[int, Node] | None = None) -> Node | None:
        """Returns the node with the best score, if it comes before `to_beat`."""
        top = self._bounds[1]
        lower_bounds: dict[Bound | None, int | None] = {None: None, _UNKNOWN: BEST}
        if top not in lower_bounds:
            assert top is not None
            lower_bounds[top] = query.lower_bound(top)
        if lower_bounds[top] is None:
            return None
        search = self._resume(query)
        before = len(search.heap)
        found = self._run(search, query, lower_bounds, (to_beat[0], self._places[to_beat[1]]) if to_beat else _NO_LIMIT)
        self._entries += max(0, len(search.heap) - before)
        return found

    def _resume(self, query: Query[Bound]) -> _Search:
        """Returns the query's last search with the nodes renewed since, or a new search if that is cheaper."""
        if self._entries > _MAX_ENTRIES + 4 * self._width:
            self._searches, self._entries = {}, 0
        search, width = self._searches.get(query.key), self._width
        if search is not None:
            lag = self._renewals - search.seen
            if not lag:
                return search
            if lag <= min(len(self._renewed), _CHEAP_LAG + len(search.heap) + search.ruled_out):
                for place in islice(reversed(self._renewed), lag):
                    heappush(search.heap, (BEST, place, width + place))
                search.seen = self._renewals
                self._entries += lag
                return search
        heap = [(BEST, 0, 1)]
        if (few := query.few_nodes()) is not None:
            heap = [(BEST, place, width + place) for place in sorted(map(self._places.__getitem__, few))]
        search = self._searches[query.key] = _Search(heap, self._renewals)
        self._entries += len(heap) + _CHEAP_LAG
        return search

    def _run(
        self, search: _Search, query: Query[Bound], lower_bounds: dict[Any, int | None], limit: tuple[int, int]
    ) -> Node | None:
        """Searches best first: a position gives way to the two below it and a node to its score, until one wins."""
        heap, bounds, width = search.heap, self._bounds, self._width
        while heap and heap[0] < limit:
            entry = heappop(heap)
            while heap and heap[0] == entry:  # A node is entered anew each time that it is renewed.
                heappop(heap)
            promised, place, position = entry
            above, score = None, None
            while True:
                bound = bounds[position]
                if bound is _UNKNOWN and position >= width:
                    bound = self.look_again(self._nodes[place])
                if bound is not above:
                    above, score = bound, lower_bounds.get(bound, 0)
                    if score == 0:
                        assert bound is not None
                        score = lower_bounds[bound] = query.lower_bound(bound)
                if score is None or score > promised or position >= width:
                    break
                position *= 2
                if bounds[position + 1] is not None:
                    heappush(heap, (promised, place + (width >> position.bit_length() - 1), position + 1))
            if score is not None and score <= promised:
                score = query.score(self._nodes[place])
                search.ruled_out += score is None
            if score is not None:
                heappush(heap, (score, place, position))
                if score <= promised:
                    return self._nodes[place]
        return None
