"""The nodes of a simulation, and how many of a job's members they could ever hold."""

import re
from pathlib import Path
from typing import Final

from ..schemas.errors import BadRequest, SchedlogError
from ..schemas.events import NodeAdded, Resources
from ..schemas.requests import build_request
from .files import BadLine, TextFile
from .model import Change
from .scenario import read_entries

MAX_NODES: Final = 100_000
_SHORTHAND: Final = re.compile(r"\s*([0-9]{1,20})\s*[xX]\s*(.*=.*)")
_EXAMPLE: Final = "4xvcore=32,memory=128Gi"


class Machine:
    """`nodes` pairs each node with the time at which it joins; 0 means from the start."""

    def __init__(self, nodes: list[tuple[int, NodeAdded]]) -> None:
        self._nodes = nodes
        self._room: dict[tuple[tuple[str, int], ...], int] = {}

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

    def room_for(self, member: Resources) -> int:
        """How many such asks the empty machine holds. Jobs have no tolerations, and nothing lifts a cordon."""
        shape = tuple(member.items())
        if shape not in self._room:
            usable = (node.resources for _, node in self._nodes if not node.cordoned and not node.taints)
            self._room[shape] = sum(min(size.get(name, 0) // amount for name, amount in shape) for size in usable)
        return self._room[shape]


def equal_nodes(count: int, resources: Resources) -> Machine:
    width = len(str(count))
    return Machine([(0, NodeAdded(f"node-{number:0{width}}", resources)) for number in range(1, count + 1)])


def read_machine(nodes: str | Path) -> Machine:
    """From COUNTxRESOURCES, or from a scenario file of NodeAdded lines."""
    if shorthand := _SHORTHAND.fullmatch(str(nodes)):
        return _from_shorthand(int(shorthand[1]), shorthand[2])
    if not Path(nodes).exists():
        raise SchedlogError(f"--nodes: {nodes} is neither a file nor COUNTxRESOURCES such as {_EXAMPLE}.")
    found: dict[str, tuple[int, NodeAdded]] = {}
    time_ms = 0
    with TextFile(nodes) as file:
        for line, at_ms, request in read_entries(file):
            if not isinstance(request, NodeAdded):
                raise BadLine(file.name, line, f"type: a file of nodes holds only NodeAdded, not {request.type}")
            if request.node in found:
                raise BadLine(file.name, line, f"node: {request.node} is added twice")
            if any(amount < 0 for amount in request.resources.values()):
                raise BadLine(file.name, line, "resources: an amount is negative")
            time_ms = time_ms if at_ms is None else at_ms
            found[request.node] = time_ms, request
    if not found:
        raise SchedlogError(f"{file.name} has no NodeAdded line.")
    return Machine(list(found.values()))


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
