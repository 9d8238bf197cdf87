"""The nodes of a simulation, and how many of a job's members they could ever hold."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Final

from msgspec.structs import replace

from ...common.errors import SchedlogError
from ...scheduler.core import UNCONSTRAINED, Constraints, constraints_of
from ...schemas.events import Input, NodeAdded, NodeUncordoned, NodeUpdated, Resources
from ..jobs import Task
from ..model import POOL, Change
from ..partitions import partitions_of
from ..shares import shares_of

MAX_NODES: Final = 100_000
_ANYWHERE: Final = Constraints(tolerations=("*",))


class Machine:
    """`nodes` pairs each node with the time at which it joins; 0 means from the start.

    `nameless` has the places of a node file's entries that name no node. `why_unknown` gives the cause if the file
    does not say how much of a resource the nodes have, which is not the same as having none.
    """

    def __init__(
        self,
        nodes: list[tuple[int, NodeAdded]],
        nameless: list[str] | None = None,
        why_unknown: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        self.why_unknown = why_unknown
        self._nodes = nodes
        self.partitions = partitions_of(node for _, node in nodes)
        self.nameless = nameless or []
        # A pool stands for many nodes, so nothing tells whether two members on it would share one.
        self._has_pool = len(nodes) == 1 or any(node.node == POOL for _, node in nodes)
        self._room: dict[tuple[tuple[tuple[str, int], ...], Constraints], tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def changes(self, start_ms: int) -> list[Change]:
        return sorted((Change(max(at_ms, start_ms), node) for at_ms, node in self._nodes), key=lambda c: c.at_ms)

    def require(self, resources: Iterable[str]) -> None:
        """Refuses a load that uses a resource of which the nodes' amounts are unknown."""
        for name in sorted(resources):
            if cause := self.why_unknown(name):
                raise SchedlogError(f"The jobs use {name}, but {cause}")

    def total(self) -> Resources:
        total = Counter[str]()
        for _, node in self._nodes:
            total.update(node.resources)
        return dict(total)

    def room_for(self, member: Resources, constraints: Constraints = UNCONSTRAINED, apart: bool = False) -> int:
        """Returns how many such asks the empty machine holds, one to a node if `apart`. A cordoned node holds none."""
        shape = tuple(member.items())
        if (room := self._room.get((shape, constraints))) is None:
            sizes = (node.resources for _, node in self._nodes if _takes(node, constraints))
            counts = [min(size.get(name, 0) // amount for name, amount in shape) for size in sizes]
            room = self._room[shape, constraints] = sum(counts), sum(map(bool, counts))
        return room[apart and not self._has_pool]

    def must_separate(self, total: Resources, members: int, constraints: Constraints) -> bool:
        """Tells whether members that need a node each would otherwise find room for two on some node."""
        smallest, _ = shares_of(tuple(total.items()), members)[-1]
        return self.room_for(smallest, constraints) > self.room_for(smallest, constraints, apart=True)

    def shortfall(
        self, total: Resources, members: int, constraints: Constraints, apart: bool
    ) -> tuple[int, int] | None:
        """Returns how many members of some size a gang needs and how many the empty machine holds, if that is fewer."""
        needed = 0
        for share, count in shares_of(tuple(total.items()), members):
            needed += count  # Each larger member takes the room of one of these too.
            if needed > (room := self.room_for(share, constraints, apart)):
                return needed, room
        return None

    def why_unfit(self, task: Task) -> str | None:
        """Says why no node could ever run the task, or returns None if one could."""
        constraints = constraints_of(task.node_selector, task.tolerations)
        if not task.resources:
            return "asks for nothing"
        if self.room_for(task.resources, constraints):
            return None
        for name in task.resources:
            if not self.room_for({name: 1}, _ANYWHERE):
                return f"no node has {name}"
        if self.room_for(task.resources, _ANYWHERE):
            return "fits no node that its labels allow"
        return "larger than any node"


def _takes(node: NodeAdded, constraints: Constraints) -> bool:
    return not (
        node.cordoned or constraints.unmet_label(node.labels or {}) or constraints.untolerated(node.taints or ())
    )


def machine_of(requests: Iterable[Input]) -> Machine:
    """Returns every node that these inputs add, with the most that it ever offers."""
    nodes: dict[str, NodeAdded] = {}
    for request in requests:
        if isinstance(request, NodeAdded):
            nodes.setdefault(request.node, request)
        if isinstance(request, NodeUncordoned) and request.node in nodes:
            nodes[request.node] = replace(nodes[request.node], cordoned=False)
        elif isinstance(request, NodeAdded | NodeUpdated) and (node := nodes.get(request.node)):
            size = dict(Counter(node.resources) | Counter(request.resources))
            labels = (node.labels or {}) | (request.labels or {})
            taints = node.taints if request.taints is None else request.taints and node.taints
            nodes[node.node] = replace(node, resources=size, labels=labels, taints=taints)
    return Machine([(0, node) for node in nodes.values()])


def equal_nodes(count: int, resources: Resources) -> Machine:
    width = len(str(count))
    return Machine([(0, NodeAdded(f"node-{number:0{width}}", resources)) for number in range(1, count + 1)])
