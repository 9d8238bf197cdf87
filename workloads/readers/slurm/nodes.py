"""Reads a machine from what `sinfo` or `scontrol show nodes` prints, as text or as JSON."""

import re
from collections.abc import Iterator
from typing import Any, Final

from ....common.errors import SchedlogError
from ....common.text import BadLine, TextFile, require_utf8
from ....schemas.events import NodeAdded, Resources
from ....schemas.quantities import VCORE
from ...partitions import partition_labels
from ...simulator.machine import MAX_NODES, Machine
from ..json_objects import json_objects
from . import values
from .sinfo_table import IDEAL_NODES, Listing, is_sinfo_header, sinfo_listings
from .values import MEMORY

_SCONTROL: Final = re.compile(r"(?m)^\s*NodeName=")
_JSON: Final = re.compile(r'"sinfo"\s*:\s*\[|"nodes"\s*:\s*\[[\s\S]*"(?:real_memory|burstbuffer_network_address)"')
_FIELD: Final = re.compile(r"(?<!\S)(\w+)=(\S*)")
_FREE_TEXT: Final = re.compile(r"(?<!\S)(?:Reason|Comment|Extra)=.*")
_GRES: Final = re.compile(r"([\w.-]+)(?::[^:,()]+){0,2}?:(\d+[kmgtp]?)|([\w.-]+)")
_SOCKETS: Final = re.compile(r"\([^()]*\)")
_FUTURE: Final = re.compile(r"\bfut(?:ure|r)\b", re.IGNORECASE)
_NONE: Final = ("", "(null)", "n/a")


def looks_like_slurm_nodes(head: str) -> bool:
    return bool(_SCONTROL.search(head) or _JSON.search(head) or any(map(is_sinfo_header, head.splitlines()[:11])))


def slurm_machine(file: TextFile, head: str) -> Machine:
    """A node's state is that of one moment, so a node that is down or drained counts like any other.

    Left out are those that can run no job at any time: future nodes, and nodes in no partition.
    """
    read = _scontrol_listings if _SCONTROL.search(head) else _json_listings if _JSON.search(head) else sinfo_listings
    sizes: dict[str, Resources] = {}
    partitions: dict[str, set[str]] = {}
    has_memory = has_gres = True
    for listing in read(file):
        if _FUTURE.search(listing.state):
            continue
        require_utf8(file.name, listing.line, f"{listing.names}{listing.partitions}{listing.gres}")
        try:
            names, size = values.hosts(listing.names), _size(listing)
        except ValueError as error:
            raise BadLine(file.name, listing.line, f"{error}. {IDEAL_NODES}") from None
        if not listing.partitions.isprintable():
            raise BadLine(file.name, listing.line, f"PARTITION: {listing.partitions[:60]!r} has a control character")
        has_memory, has_gres = has_memory and listing.memory is not None, has_gres and listing.gres is not None
        its_partitions = {name.rstrip("*") for name in listing.partitions.split(",") if name.lower() not in _NONE}
        for name in names:  # sinfo lists a node once for each of its partitions.
            if sizes.setdefault(name, size) != size:
                raise BadLine(file.name, listing.line, f"{name} is listed before with another size")
            partitions.setdefault(name, set()).update(its_partitions)
        if len(sizes) > MAX_NODES:
            raise BadLine(file.name, listing.line, f"there are more than {MAX_NODES:,} nodes")
    usable = [name for name in sizes if partitions[name]] or list(sizes)
    if not usable:
        raise SchedlogError(f"{file.name} has no nodes. {IDEAL_NODES}")

    def why_unknown(resource: str) -> str | None:
        if resource == VCORE or (has_memory if resource == MEMORY else has_gres):
            return None
        return f"{file.name} has no {'MEMORY' if resource == MEMORY else 'GRES'} column. {IDEAL_NODES}"

    nodes = [NodeAdded(name, sizes[name], partition_labels(partitions[name])) for name in sorted(usable)]
    return Machine([(0, node) for node in nodes], why_unknown=why_unknown)


def _size(listing: Listing) -> Resources:
    """Returns what jobs can have of a node, which excludes the cores and memory that are kept for the system."""
    for column, text in (("CPUS", listing.cpus), ("MEMORY", listing.memory)):
        if text is not None and text.endswith("+"):
            raise ValueError(f"{column}: {text[:40]} stands for nodes of different sizes")
        if text == "":
            raise ValueError(f"{column}: {listing.names[:60]} has no value")
    size = _devices(listing.gres or "")
    size[VCORE] = (values.count(listing.cpus) - listing.reserved_cpus) * 1000
    size[MEMORY] = values.memory(listing.memory or "0", 1, 1) - listing.reserved_mib * 2**20
    return {name: size[name] for name in sorted(size) if size[name] > 0}


def _devices(gres: str) -> Resources:
    """Adds up a list such as `gpu:a100:2(S:0),gpu:v100:2(S:1),mps:400` by kind, as jobs' resources are."""
    found: Resources = {}
    for item in () if gres.lower() in _NONE else _SOCKETS.sub("", gres.lower()).split(","):
        match = _GRES.fullmatch(item)
        if not match:
            raise ValueError(f"GRES: {gres[:80]!r} is cut short, or is not a list such as gpu:a100:4")
        kind = match[1] or match[3]
        number, unit = re.split(r"(?<=\d)(?!\d)", match[2] or "1")
        found[kind] = found.get(kind, 0) + values.count(number) * 1024 ** " kmgtp".index(unit or " ")
    return found


def _scontrol_listings(file: TextFile) -> Iterator[Listing]:
    """A node starts at its NodeName, whether it takes one line or many."""
    records: list[tuple[int, dict[str, str]]] = []
    for line, text in file.lines():
        if text.startswith("NodeName="):
            records.append((line, {}))
        if records:
            fields = records[-1][1]
            for name, value in _FIELD.findall(_FREE_TEXT.sub("", text)):
                fields.setdefault(name, value)
    for line, fields in records:
        if missing := [name for name in ("CPUTot", "RealMemory", "State") if name not in fields]:
            raise BadLine(file.name, line, f"{fields['NodeName'][:60]} has no {missing[0]}. {IDEAL_NODES}")
        try:
            # CPUEfctv, which already excludes the reserved cores, is new in 22.05.
            cores = 0 if "CPUEfctv" in fields else values.count(fields.get("CoreSpecCount", ""))
            reserved = cores * values.count(fields.get("ThreadsPerCore", "1"))
            reserved_mib = values.count(fields.get("MemSpecLimit", ""))
        except ValueError as error:
            raise BadLine(file.name, line, str(error)) from None
        cpus = fields.get("CPUEfctv", fields["CPUTot"])
        partitions, gres = fields.get("Partitions", ""), fields.get("Gres", "")
        yield Listing(
            line,
            fields["NodeName"],
            partitions,
            fields["State"],
            cpus,
            fields["RealMemory"],
            gres,
            reserved,
            reserved_mib,
        )


def _json_listings(file: TextFile) -> Iterator[Listing]:
    """`scontrol` lists `nodes`, as `sinfo` did up to 22.05. Since then `sinfo` lists groups of nodes."""
    for line, document in json_objects(file):
        found: Any = document
        try:
            yield from [_json_group(line, group) for group in found.get("sinfo", ())]
            yield from [_json_node(line, node) for node in found.get("nodes", ())]
        except KeyError as error:
            raise BadLine(file.name, line, f"a node has no {error}. {IDEAL_NODES}") from None
        except (AttributeError, TypeError, ValueError):
            raise BadLine(file.name, line, f"this is not how Slurm lists nodes in JSON. {IDEAL_NODES}") from None


def _json_node(line: int, node: Any) -> Listing:
    return Listing(
        line,
        str(node["name"]),
        ",".join(node.get("partitions") or ()),
        str(node.get("state", "")),
        str(node.get("effective_cpus") or node["cpus"]),
        str(node["real_memory"]),
        str(node.get("gres") or ""),
        reserved_mib=int(node.get("specialized_memory", 0)),
    )


def _json_group(line: int, group: Any) -> Listing:
    cpus, memory = (
        f"{span['minimum']}{'' if span['minimum'] == span['maximum'] else '+'}"
        for span in (group["cpus"], group["memory"])
    )
    names, state = ",".join(group["nodes"]["nodes"]), str(group.get("node", {}).get("state", ""))
    return Listing(line, names, str(group["partition"]["name"]), state, cpus, memory, str(group["gres"]["total"]))
