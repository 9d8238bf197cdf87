"""Keeps the log's nodes large enough for what Slurm ran on them."""

from collections import Counter
from collections.abc import Mapping

from msgspec import structs

from ....common.options import option
from ....common.wording import some
from ....schemas.events import NodeAdded, NodeUpdated, Resources
from ...importing.import_writer import ImportWriter
from ...model import POOL


def _larger(one: Resources, other: Resources) -> Resources:
    return dict(sorted((Counter(one) | Counter(other)).items()))


class Capacities:
    """A real node has its stated size, except while it is overfilled. Any other is as large as its peak."""

    def __init__(self, writer: ImportWriter, machine: list[NodeAdded]) -> None:
        self._writer, self._machine = writer, machine
        logged = writer.state.nodes.values()
        # Only a node that came from a file has labels.
        self._real = {node.name: node.declared.amounts for node in logged if node.labels}
        self._real |= {node.node: node.resources for node in machine}
        self.known = {node.name: node.declared.amounts for node in logged} | self._real
        self._inferred: list[str] = []
        self._overfilled: set[str] = set()
        self._enlarged: set[str] = set()

    def add_nodes(self, peaks: Mapping[str, Resources]) -> None:
        for node in self._machine:
            # A node may have lost a resource since the jobs ran, as when its GPUs were taken out.
            size = self._real[node.node] = peaks.get(node.node, {}) | node.resources
            self._set(structs.replace(node, resources=size, inferred=size != node.resources or None))
        self._inferred = [name for name in peaks if name not in self._real]
        for name in self._inferred:
            self._set(NodeAdded(name, _larger(self.known.get(name, {}), peaks[name]), inferred=True))

    def _set(self, wanted: NodeAdded) -> None:
        node = self._writer.state.nodes.get(wanted.node)
        if node is None:
            self._writer.record(wanted)
            return
        size = _larger(wanted.resources, self._held(node.name))
        if size != _larger(wanted.resources, {}):
            self._enlarged.add(node.name)
        if size != _larger(node.declared.amounts, {}) or (wanted.labels and wanted.labels != node.labels):
            inferred = wanted.inferred or node.name in self._enlarged or None
            self._writer.record(NodeUpdated(node.name, size, labels=wanted.labels), inferred)

    def _held(self, name: str) -> Counter[str]:
        return sum((Counter(ask.size.amounts) for ask in self._writer.state.nodes[name].asks), Counter[str]())

    def make_room(self, key: str, name: str) -> None:
        state = self._writer.state
        size, node = state.asks[key].size, state.nodes[name]
        if not size.fits(node.free):
            needed = self._held(name) + Counter(size.amounts)
            self._writer.record(NodeUpdated(name, _larger(node.declared.amounts, needed)), inferred=True)
            if name in self._real:
                self._overfilled.add(name)
                self._enlarged.add(name)

    def restore(self) -> None:
        """Gives overfilled nodes their real size again, as far as what they hold allows."""
        if not self._enlarged:
            return
        for name in sorted(self._enlarged):
            self._enlarged.discard(name)
            if name in self._real:
                self._set(NodeAdded(name, self._real[name], inferred=True))

    def notes(self) -> list[str]:
        notes: list[str] = []
        if self._inferred and not self._real:
            notes.append(
                "sacct gives no node capacities: each is inferred as the most that the node held at once. "
                f"For the real ones, give {option('nodes')}."
            )
        elif missing := set(self._inferred) - {POOL}:
            notes.append(
                f"Jobs ran on nodes that {option('nodes')} lacks: {some(sorted(missing))}. "
                "The capacity of each is inferred as the most that it held at once."
            )
        if self._overfilled:
            notes.append(
                "Some nodes held more than their capacity, and are larger for that time: "
                f"{some(sorted(self._overfilled))}. Slurm may have oversubscribed them, or spread a job unevenly."
            )
        return notes
