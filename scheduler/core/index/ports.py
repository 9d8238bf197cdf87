"""An inverted index of the host ports in use, which gives all the nodes that clash with an ask as one bitmap."""

from collections.abc import Mapping

from ..host_ports import Binding, Port, bindings, rivals
from ..state import Node


class PortIndex:
    """It is made when an ask first has ports, and catches up with the changed nodes when it is asked."""

    def __init__(self, slots: Mapping[Node, int]) -> None:
        self._slots = slots
        self.stale = dict.fromkeys(slots)
        self._indexed: dict[Node, set[Binding]] = {}
        self._bitmaps: dict[Binding, int] = {}

    def taken(self, wanted: tuple[Port, ...]) -> int:
        """Leaves out the ports that are kept for a preemptor, since its reservation closes the node anyway."""
        for node in self.stale:
            held = [*node.foreign_ports.values(), *(ask.constraints.ports for ask in node.port_holders)]
            self._put(node, {binding for ports in held for binding in bindings(ports)})
        self.stale.clear()
        bits = 0
        for binding in rivals(wanted):
            bits |= self._bitmaps.get(binding, 0)
        return bits

    def expel(self, node: Node) -> None:
        """Takes out a node that has left, before another gets its slot."""
        self.stale.pop(node, None)
        self._put(node, set())

    def _put(self, node: Node, held: set[Binding]) -> None:
        for binding in held ^ self._indexed.pop(node, set()):
            if bits := self._bitmaps.pop(binding, 0) ^ 1 << self._slots[node]:
                self._bitmaps[binding] = bits
        if held:
            self._indexed[node] = held
