"""An inverted index of labels and taints, which gives all the nodes that meet some constraints as one bitmap."""

from collections.abc import Iterable, Iterator
from typing import Final

from ..constraints import Constraints, tolerations_for
from ..state import Node

# A label with its value, or the place of a taint in a node's list with a toleration that covers it.
Term = tuple[str | int, str]

_WORTH_A_BITMAP: Final = 16  # A bitmap for each host name would take memory in the square of the cluster's size.


def bitmap(slots: Iterable[int]) -> int:
    bits = 0
    for slot in slots:
        bits |= 1 << slot
    return bits


def slots_in(bits: int) -> Iterator[int]:
    """Yields the places of the set bits, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _terms(labels: dict[str, str], taints: list[str]) -> list[Term]:
    return [*labels.items(), *((at, name) for at, taint in enumerate(taints) for name in tolerations_for([taint]))]


class LabelIndex:
    """Holds a node in each numbered slot. Its size and the cost of a change do not depend on what is asked of it."""

    def __init__(self) -> None:
        self._indexed: dict[int, tuple[dict[str, str], list[str]]] = {}
        self._slots: dict[Term, dict[int, Node]] = {}
        self._bitmaps: dict[Term, int] = {}

    def put(self, slot: int, node: Node | None) -> None:
        """Fills a slot with the node as it is now, or with None empties it."""
        if slot in self._indexed:
            for term in _terms(*self._indexed.pop(slot)):
                del self._slots[term][slot]
                if term in self._bitmaps:
                    self._bitmaps[term] ^= 1 << slot
                if not self._slots[term]:
                    del self._slots[term]
                    self._bitmaps.pop(term, None)
        if node is not None and (node.labels or node.taints):
            self._indexed[slot] = (node.labels, node.taints)
            for term in _terms(node.labels, node.taints):
                self._slots.setdefault(term, {})[slot] = node
                if term in self._bitmaps:
                    self._bitmaps[term] |= 1 << slot

    def matching(self, constraints: Constraints) -> int:
        """Returns the slots that meet the constraints. Without a selector it is negative: all bits but some are set."""
        bits, at = -1, 0
        for label, allowed in constraints.selector:
            bits &= self._any_of(label, allowed)
        while (at, "*") in self._slots:  # These are the nodes with more than `at` taints.
            bits &= ~self._any_of(at, ("*",)) | self._any_of(at, constraints.tolerations)
            at += 1
        return bits

    def narrowest(self, constraints: Constraints) -> tuple[int, dict[Term, dict[int, Node]]]:
        """Finds the label of a selector that the fewest nodes meet. Returns their number, and those of each value."""
        slots, nobody = self._slots, dict[int, Node]()
        choices: list[dict[Term, dict[int, Node]]] = [
            {(label, value): slots.get((label, value), nobody) for value in allowed}
            for label, allowed in constraints.selector
        ]
        counts = [sum(map(len, choice.values())) for choice in choices]
        return min(counts), choices[counts.index(min(counts))]

    def _any_of(self, key: str | int, values: Iterable[str]) -> int:
        bits = 0
        for value in values:
            term = (key, value)
            if term in self._bitmaps:
                bits |= self._bitmaps[term]
            elif (slots := self._slots.get(term)) is not None:
                bits |= (made := bitmap(slots))
                if len(slots) >= _WORTH_A_BITMAP:
                    self._bitmaps[term] = made
        return bits
