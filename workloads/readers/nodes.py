"""Reads the nodes of a simulation, given as COUNTxRESOURCES or as a file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Final

from ...common.errors import BadRequest, SchedlogError
from ...common.options import option
from ...common.text import BadLine, TextFile, read_bytes
from ...schemas.events import NodeAdded
from ...schemas.requests import build_request
from ..scenario import read_entries
from ..simulator.machine import MAX_NODES, Machine, equal_nodes
from .openb import looks_like_openb_nodes, openb_nodes
from .other_files import lookalike_of
from .sls import looks_like_sls_nodes, sls_nodes

_SHORTHAND: Final = re.compile(r"\s*([0-9]{1,20})\s*[xX]\s*(.*=.*)")
_NODE_FILES: Final = (
    "A node file holds NodeAdded lines, the output of `scontrol show nodes` or of `sinfo` with its header, "
    "an openb node list or the racks of YARN's simulator."
)
_MAX_PIPED_BYTES: Final = 2**28
_EXAMPLE: Final = "4xvcore=32,memory=128Gi"


def how_to_give_nodes() -> str:
    return (
        f"Give one with {option('nodes', _EXAMPLE)} or {option('nodes', 'FILE')} "
        f"(or, in SWF, with MaxProcs in the header). {_NODE_FILES}"
    )


def read_machine(nodes: str | Path) -> Machine:
    """Reads COUNTxRESOURCES, or a file of NodeAdded lines, Slurm's nodes, openb nodes or SLS racks."""
    if shorthand := _SHORTHAND.fullmatch(str(nodes)):
        return _from_shorthand(int(shorthand[1]), shorthand[2])
    if not os.path.exists(os.path.expanduser(nodes)):
        raise SchedlogError(f"{option('nodes')}: {nodes} is neither a file nor COUNTxRESOURCES such as {_EXAMPLE}.")
    path = os.path.expanduser(nodes)
    if os.path.isfile(path) or os.path.isdir(path):
        return _from_file(path, str(nodes))
    with NamedTemporaryFile() as copy:  # The start of the file is read twice, which a pipe does not allow.
        copy.write(read_bytes(path, "node file", _MAX_PIPED_BYTES))
        copy.flush()
        return _from_file(copy.name, str(nodes))


def _from_file(path: str, name: str) -> Machine:
    from .slurm.nodes import looks_like_slurm_nodes, slurm_machine  # That package imports this module.

    found: dict[str, tuple[int, NodeAdded]] = {}
    nameless: list[str] = []
    with TextFile(path) as start:
        head = start.head()
    with TextFile(path) as file:
        file.name = name
        if looks_like_slurm_nodes(head):
            return slurm_machine(file, head)
        for line, time_ms, request in _entries(file, head):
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


def _entries(file: TextFile, head: str) -> Iterator[tuple[int, int, NodeAdded | None]]:
    """Yields the line, the time of joining and the node of each entry."""
    if looks_like_openb_nodes(head) or looks_like_sls_nodes(head):
        read_nodes = openb_nodes if looks_like_openb_nodes(head) else sls_nodes
        yield from ((line, 0, node) for line, node in read_nodes(file))
        return
    if title := lookalike_of(head):
        raise SchedlogError(f"{option('nodes')}: {file.name} looks like {title}. {_NODE_FILES}")
    if "{" not in head and re.search(r"(?m)^\s*[^#\s\[\]]", head):
        raise SchedlogError(f"{option('nodes')}: {file.name} lists no nodes in a known form. {_NODE_FILES}")
    time_ms = 0
    for line, at_ms, request in read_entries(file):
        if not isinstance(request, NodeAdded):
            raise BadLine(file.name, line, f"type: a file of nodes holds only NodeAdded, not {request.type}")
        time_ms = time_ms if at_ms is None else at_ms
        yield line, time_ms, request


def _from_shorthand(count: int, amounts: str) -> Machine:
    if not 0 < count <= MAX_NODES:
        raise SchedlogError(f"{option('nodes')}: the count must be between 1 and {MAX_NODES:,}, not {count:,}.")
    pairs = [[side.strip() for side in pair.split("=")] for pair in amounts.split(",")]
    if any(len(pair) != 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise SchedlogError(f"{option('nodes')}: give each resource once, as NAME=AMOUNT, such as {_EXAMPLE}.")
    try:
        node = build_request({"type": "NodeAdded", "node": "node", "resources": dict(pairs)})
    except BadRequest as error:
        raise SchedlogError(f"{option('nodes')}: {error}") from None
    assert isinstance(node, NodeAdded)
    if any(amount < 0 for amount in node.resources.values()):
        raise SchedlogError(f"{option('nodes')}: an amount is negative.")
    return equal_nodes(count, node.resources)
