"""The nodes of a simulation, and how many of a job's members they could ever hold."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from ...scheduler.core.constraints import UNCONSTRAINED, Constraints, constraints_of
from ...schemas.errors import BadRequest, SchedlogError
from ...schemas.events import NodeAdded, Resources
from ...schemas.requests import build_request
from ..files import BadLine, TextFile
from ..model import Change, Task
from ..readers.lookalikes import lookalike_of
from ..readers.openb import looks_like_openb_nodes, openb_nodes
from ..readers.sls import looks_like_sls_nodes, sls_nodes
from ..scenario import read_entries

MAX_NODES: Final = 100_000
_SHORTHAND: Final = re.compile(r"\s*([0-9]{1,20})\s*[xX]\s*(.*=.*)")
_ANYWHERE: Final = Constraints(tolerations=("*",))
_NODE_FILES: Final = "A node file holds NodeAdded lines, an openb node list or the racks of YARN's simulator."
_EXAMPLE: Final = "4xvcore=32,memory=128Gi"
HOW_TO_GIVE_NODES: Final = (
    f"Give one with --nodes {_EXAMPLE} or --nodes FILE (or, in SWF, with MaxProcs in the header). {_NODE_FILES}"
)


class Machine:
    """`nodes` pairs each node with the time at which it joins; 0 means from the start.

    `nameless` has the places of a node file's entries that name no node.
    """

    def __init__(self, nodes: list[tuple[int, NodeAdded]], nameless: list[str] | None = None) -> None:
        self._nodes = nodes
        self.nameless = nameless or []
        self._room: dict[tuple[tuple[tuple[str, int], ...], Constraints], int] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def changes(self, start_ms: int) -> list[Change]:
        return sorted((Change(max(at_ms, start_ms), node) for at_ms, node in self._nodes), key=lambda c: c.at_ms)

    def total(self) -> Resources:
        total: Resources = {}
        for _, node in self._nodes:
            for name, amount in node.resources.items():
                total[name] = total.get(name, 0) + amount
        return total

    def room_for(self, member: Resources, constraints: Constraints = UNCONSTRAINED) -> int:
        """How many such asks the empty machine holds. Nothing lifts a cordon."""
        shape = tuple(member.items())
        if (shape, constraints) not in self._room:
            sizes = (node.resources for _, node in self._nodes if _takes(node, constraints))
            room = sum(min(size.get(name, 0) // amount for name, amount in shape) for size in sizes)
            self._room[shape, constraints] = room
        return self._room[shape, constraints]

    def why_unfit(self, task: Task) -> str | None:
        """Why no node could ever run it."""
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


def equal_nodes(count: int, resources: Resources) -> Machine:
    width = len(str(count))
    return Machine([(0, NodeAdded(f"node-{number:0{width}}", resources)) for number in range(1, count + 1)])


def read_machine(nodes: str | Path) -> Machine:
    """From COUNTxRESOURCES, or from a file: NodeAdded lines, an openb node list or SLS racks."""
    if shorthand := _SHORTHAND.fullmatch(str(nodes)):
        return _from_shorthand(int(shorthand[1]), shorthand[2])
    if not Path(nodes).exists():
        raise SchedlogError(f"--nodes: {nodes} is neither a file nor COUNTxRESOURCES such as {_EXAMPLE}.")
    found: dict[str, tuple[int, NodeAdded]] = {}
    nameless: list[str] = []
    with TextFile(nodes) as file:
        for line, time_ms, request in _entries(Path(nodes), file):
            if request is None:
                nameless.append(f"{file.name}, in the rack at line {line}")
                continue
            if request.node in found:
                raise BadLine(file.name, line, f"node: {request.node} is added twice")
            if any(amount < 0 for amount in request.resources.values()):
                raise BadLine(file.name, line, "resources: an amount is negative")
            found[request.node] = time_ms, request
    if not found:
        raise SchedlogError(f"{file.name} has no nodes. {_NODE_FILES}")
    return Machine(list(found.values()), nameless)


def _entries(path: Path, file: TextFile) -> Iterator[tuple[int, int, NodeAdded | None]]:
    """The line, the time of joining and the node."""
    head = ""
    if path.is_file():  # A pipe can be read only once, so it is taken for NodeAdded lines.
        with TextFile(path) as start:
            head = start.head()
    if looks_like_openb_nodes(head) or looks_like_sls_nodes(head):
        read_nodes = openb_nodes if looks_like_openb_nodes(head) else sls_nodes
        yield from ((line, 0, node) for line, node in read_nodes(file))
        return
    if title := lookalike_of(head):
        raise SchedlogError(f"--nodes: {path} looks like {title}. {_NODE_FILES}")
    time_ms = 0
    for line, at_ms, request in read_entries(file):
        if not isinstance(request, NodeAdded):
            raise BadLine(file.name, line, f"type: a file of nodes holds only NodeAdded, not {request.type}")
        time_ms = time_ms if at_ms is None else at_ms
        yield line, time_ms, request


def _from_shorthand(count: int, amounts: str) -> Machine:
    if not 0 < count <= MAX_NODES:
        raise SchedlogError(f"--nodes: the count must be between 1 and {MAX_NODES:,}, not {count:,}.")
    pairs = [[side.strip() for side in pair.split("=")] for pair in amounts.split(",")]
    if any(len(pair) != 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise SchedlogError(f"--nodes: give each resource once, as NAME=AMOUNT, such as {_EXAMPLE}.")
    try:
        node = build_request({"type": "NodeAdded", "node": "node", "resources": dict(pairs)})
    except BadRequest as error:
        raise SchedlogError(f"--nodes: {error}") from None
    assert isinstance(node, NodeAdded)
    if any(amount < 0 for amount in node.resources.values()):
        raise SchedlogError("--nodes: an amount is negative.")
    return equal_nodes(count, node.resources)
