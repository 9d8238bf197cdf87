"""Finds nodes for all the members of a job, given the room on each node."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable
from heapq import heapify, heappop, heapreplace
from operator import attrgetter
from typing import Any, Final, Protocol, TypeAlias

from ..constraints import Constraints
from ..host_ports import Port, first_clash
from ..state import ACTIVE, Ask, Holder, Node, State
from ..vectors import AMOUNT, Vector
from .backfill_jobs import Job
from .nodes import NodeCause, check_node

Rooms: TypeAlias = dict[Node, int]  # Packed amounts. A node that is left out has none.
Placement: TypeAlias = list[tuple[Ask, Node, int]]  # So many members like this ask go on this node.
HasPorts: TypeAlias = Callable[[Node, tuple[Port, ...]], bool]
Opening: TypeAlias = tuple[int, str, Node]  # From this time, or 0 for now, more asks of some size fit on the node.
Ending: TypeAlias = tuple[int, int, int]  # When an allocation reaches its limit, its seq, and its packed size.

NAME: Final = attrgetter("name")
_PASSING: Final = frozenset[NodeCause]({"reserved", "resource", "too-small", "port"})
_MAX_SIZES: Final = 64
_MAX_SEARCHED_MEMBERS: Final = 64
_MAX_SEARCH_STEPS: Final = 2_000


class RoomOf(Protocol):
    """Gives the room on a node, as `Rooms` does."""

    def get(self, node: Node, default: int, /) -> int: ...


class _Openings:
    """When room for one size opens on each node, the earliest first."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.in_order: list[Opening] = []
        self.by_node: dict[Node, list[Opening]] = {}
        self.stale = dict.fromkeys(nodes)


class Cluster:
    """What the backfill rules read of the nodes and of the running work, gathered from the state.

    Whoever keeps one while the state changes must keep `endings` and `sums` in step, and call `node_changed`.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.free: Rooms = {node: node.free for node in state.nodes.values() if node.free and is_open(node)}
        self.endings: dict[Holder, list[Ending]] = {}  # For each quota, the earliest first.
        for ask in state.asks.values():
            if ask.ends_at is not None:
                for holder in holders_of(ask):
                    self.endings.setdefault(holder, []).append((ask.ends_at, ask.seq, ask.size.packed))
        for endings in self.endings.values():
            endings.sort()
        self.sums: dict[Holder, list[int]] = {}  # For each quota, the running sum of its endings, as far as needed.
        self.suited: dict[tuple[Constraints, str | None], Rooms] = {}
        self._timelines: dict[Node, tuple[list[int], list[int]]] = {}
        self._openings: dict[int, _Openings] = {}

    def node_changed(self, node: Node) -> None:
        if node.free and is_open(node):
            self.free[node] = node.free
        else:
            self.free.pop(node, None)
        self._timelines.pop(node, None)
        for openings in self._openings.values():
            openings.stale[node] = None

    def timeline(self, node: Node) -> tuple[list[int], list[int]]:
        """Returns the times at which work on a node reaches its limit, and the room before the first and after each."""
        if (timeline := self._timelines.get(node)) is None:
            if not is_open(node):
                return [], [0]
            ends = sorted([(ask.ends_at, ask.size.packed) for ask in node.asks if ask.ends_at is not None])
            room = node.free
            rooms = [room, *[room := room + size for _, size in ends]]
            timeline = self._timelines[node] = [time for time, _ in ends], rooms
        return timeline

    def openings(self, size: Vector) -> list[Opening]:
        """Returns each time at which a node gets room for more asks of this size."""
        if (openings := self._openings.pop(size.packed, None)) is None:
            openings = _Openings(self.state.nodes.values())
            if len(self._openings) >= min(_MAX_SIZES, len(self.state.nodes) + 2):
                del self._openings[next(iter(self._openings))]
        self._openings[size.packed] = openings  # The one that was used last goes last.
        if openings.stale:
            in_order, by_node = openings.in_order, openings.by_node
            for node in openings.stale:
                for opening in by_node.pop(node, ()):
                    del in_order[bisect_left(in_order, opening[:2])]
            for node in openings.stale:
                if is_open(node):
                    by_node[node] = self._openings_on(node, size)
                    for opening in by_node[node]:
                        insort(in_order, opening)
            openings.stale.clear()
        return openings.in_order

    def _openings_on(self, node: Node, size: Vector) -> list[Opening]:
        """Every ending counts once the size fits, since what a plan leaves of the node need not be a whole multiple."""
        (times, rooms), need, mask = self.timeline(node), size.need, size.mask
        fitting = {time for time, room in zip([0, *times], rooms, strict=True) if (room + need) & mask == mask}
        return [(time, node.name, node) for time in fitting]

    def suitable(self, ask: Ask) -> Rooms:
        """Returns the nodes that meet the ask's constraints, in name order, with the room that each has when empty."""
        key = ask.constraints.without_ports(), ask.required_node
        if (nodes := self.suited.get(key)) is None:
            overlook = _PASSING if ask.required_node is None else _PASSING | {"cordoned"}
            suited = [node for node in self.state.nodes.values() if not check_node(node, ask, overlook)]
            nodes = self.suited[key] = {node: node.declared.packed for node in sorted(suited, key=NAME)}
        return nodes

    def fitting(self, ask: Ask, rooms: Rooms) -> list[Node]:
        """Returns the suitable nodes that have room for the ask, in no order."""
        suitable, need, mask = self.suitable(ask), ask.size.need, ask.size.mask
        if not mask:
            return [node for node in suitable if is_open(node)]
        return [node for node, room in rooms.items() if (room + need) & mask == mask and node in suitable]


def holders_of(ask: Ask) -> tuple[Holder, ...]:
    return *ask.app.queue.lineage, *ask.app.trackers


def is_open(node: Node) -> bool:
    return node.state == ACTIVE and not node.reservations


def times_in(size: Vector, room: int, most: int) -> int:
    """Returns how many times a size fits in the room, up to `most`."""
    over = room + size.need  # The guard bits keep a negative lane from borrowing, and each lane holds what is left.
    if over & size.mask != size.mask:
        return 0
    for shift, amount in size.lanes:
        if (times := (over >> shift & AMOUNT) // amount + 1) < most:
            most = times
    return most


class Packing:
    """The members that have been given nodes so far."""

    def __init__(self, rooms: RoomOf, has_ports: HasPorts) -> None:
        self._rooms, self._has_ports = rooms, has_ports
        self.taken: Rooms = {}
        self.placement: Placement = []
        self._bound: dict[Node, tuple[Port, ...]] = {}  # The ports of the members on each node.

    def room(self, node: Node) -> int:
        return self._rooms.get(node, 0) - self.taken.get(node, 0)

    def takes(self, ask: Ask, node: Node, most: int = 1) -> int:
        """Returns how many more members like the ask the node can take, up to `most`."""
        count = times_in(ask.size, self._rooms.get(node, 0) - self.taken.get(node, 0), most)
        if count and (ports := ask.constraints.ports):
            return int(not self.binds(node, ports) and self._has_ports(node, ports))
        return count

    def binds(self, node: Node, ports: tuple[Port, ...]) -> bool:
        """Says whether a member on the node has taken one of the ports."""
        return node in self._bound and first_clash(ports, self._bound[node]) is not None

    def put(self, ask: Ask, node: Node, count: int = 1) -> None:
        self.taken[node] = self.taken.get(node, 0) + ask.size.packed * count
        self.placement.append((ask, node, count))
        if ports := ask.constraints.ports:
            self._bound[node] = self._bound.get(node, ()) + ports

    def undo(self) -> None:
        ask, node, count = self.placement.pop()
        self.taken[node] -= ask.size.packed * count
        if ports := ask.constraints.ports:
            self._bound[node] = self._bound[node][: -len(ports)]


def pack(job: Job, rooms: RoomOf, nodes_for: Callable[[Ask], Iterable[Node]], has_ports: HasPorts) -> Packing | None:
    """Fills the nodes in name order, one kind of member after another. For equal members this is exact."""
    packing = Packing(rooms, has_ports)
    for kind in job.kinds:
        ask, left = kind[0], len(kind)
        for node in sorted(nodes_for(ask), key=NAME):
            if count := packing.takes(ask, node, left):
                packing.put(ask, node, count)
                if not (left := left - count):
                    break
        else:
            return None if kind is job.kinds[0] else _search(job, rooms, nodes_for, has_ports)
    return packing


def _search(job: Job, rooms: RoomOf, nodes_for: Callable[[Ask], Iterable[Node]], has_ports: HasPorts) -> Packing | None:
    """Backtracks for a gang of mixed members, since one kind may have taken the only room of another.

    That is bin packing, so the search is bounded.
    """
    packing = Packing(rooms, has_ports)
    usable = ((kind, [node for node in nodes_for(kind[0]) if packing.takes(kind[0], node)]) for kind in job.kinds)
    choices = [(kind, sorted(nodes, key=NAME)) for kind, nodes in usable]
    if any(sum(packing.takes(kind[0], node, len(kind)) for node in nodes) < len(kind) for kind, nodes in choices):
        return None
    if len(job.members) > _MAX_SEARCHED_MEMBERS:
        return _scarcest_first(choices, packing)
    members = [(kind[0], nodes) for kind, nodes in choices for _ in kind]
    steps = _MAX_SEARCH_STEPS

    def place(at: int, first: int) -> bool:
        nonlocal steps
        ask, nodes = members[at]
        for place_of_node in range(first, len(nodes)):
            if steps and packing.takes(ask, nodes[place_of_node]):
                steps -= 1
                packing.put(ask, nodes[place_of_node])
                # Equal members take nodes in order, as the other orders would give nothing new.
                if at + 1 == len(members) or place(at + 1, place_of_node if members[at + 1][0] is ask else 0):
                    return True
                packing.undo()
        return False

    return packing if place(0, 0) else _scarcest_first(choices, packing)


def _scarcest_first(choices: list[tuple[list[Ask], list[Node]]], packing: Packing) -> Packing | None:
    """Places first the kinds that have the fewest nodes, each where the others have the least use for the room."""
    wanted = [set(nodes) for _, nodes in choices]
    for kind, nodes in sorted(choices, key=lambda choice: len(choice[1])):
        left = len(kind)
        for node in sorted(nodes, key=lambda node: sum(node in each for each in wanted)):
            if left and (count := packing.takes(kind[0], node, left)):
                packing.put(kind[0], node, count)
                left -= count
        if left:
            return None
    return packing


def one_by_one(
    job: Job, packing: Packing, nodes_for: Callable[[Ask], Iterable[Node]], rank: Callable[[Ask, Node, int], Any]
) -> Packing | None:
    """Gives each member in turn the node of the lowest rank, and among equals the first name.

    `rank` is given the member, the node, and what the members before it have taken there.
    """
    taken = packing.taken
    for kind in job.kinds:
        ask = kind[0]
        usable = [node for node in nodes_for(ask) if packing.takes(ask, node)]
        heap = [(rank(ask, node, taken.get(node, 0)), node.name, node) for node in usable]
        heapify(heap)
        for member in kind:
            if not heap:
                return None
            packing.put(ask, node := heap[0][2])
            if member is kind[-1]:
                break
            if packing.takes(ask, node):
                heapreplace(heap, (rank(ask, node, taken[node]), node.name, node))
            else:
                heappop(heap)
    return packing


def when_empty(cluster: Cluster, job: Job) -> Packing | None:
    """Returns nodes on which the job could run if nothing else did."""
    rooms: Rooms = cluster.suitable(job.first)
    if len(job.kinds) > 1:
        rooms = {node: room for kind in job.kinds for node, room in cluster.suitable(kind[0]).items()}

    def nodes_for(ask: Ask) -> list[Node]:
        return [node for node, room in cluster.suitable(ask).items() if ask.size.fits(room)]

    return pack(job, rooms, nodes_for, lambda node, ports: True)


def nodes_of(job: Job, placement: Placement) -> Collection[tuple[Ask, Node]]:
    """Pairs each member with its node, in order of arrival."""
    if len(job.members) == 1:
        return [(job.first, placement[0][1])]
    unplaced = {kind[0]: iter(kind) for kind in job.kinds}
    node_of = {next(unplaced[ask]): node for ask, node, count in placement for _ in range(count)}
    return [(member, node_of[member]) for member in job.members]
