"""Watches the guarantors whose surplus decided what a node offers, and tells which nodes a change puts in doubt."""

from collections.abc import Iterable
from functools import reduce

from ....schemas.quantities import MAX_AMOUNT
from ..state import Node, Queue
from ..vectors import ResourceLayout
from .standing import Sparing, Standing, spare, surplus


class _Watch:
    __slots__ = ("gave", "most", "refused", "surplus")

    def __init__(self, surplus: int) -> None:
        self.surplus = surplus
        self.most = 0  # No more was ever asked of it, so what it has beyond this does not matter.
        self.gave: set[Node] = set()  # Where a plan took from it,
        self.refused: set[Node] = set()  # and where a victim below it could not be spared.


class Surpluses:
    def __init__(self, lanes: ResourceLayout) -> None:
        self._lanes = lanes
        self._watches: dict[Queue, _Watch] = {}
        self._unlimited = sum(MAX_AMOUNT << shift for shift in lanes.shifts.values())
        self.charged: set[Queue] = set()  # Watched ones whose usage has changed.
        self.shared: set[Queue] = set()  # Guarantors that do not protect against some of the asks.
        self.spares: dict[Queue, int] = {}  # By leaf. It may have less to spare by now, but never more.

    def spare_in(self, leaf: Queue, standing: Standing) -> int:
        """The most that the leaf can spare for an outsider, or for an ask below one of the `shared` guarantors."""
        lanes, guarantors = self._lanes, standing.guarantors
        amount = spare(lanes, guarantors, {})
        for at, queue in enumerate(guarantors):
            self._watch(queue)
            if queue in self.shared:
                amount = lanes.larger(amount, spare(lanes, guarantors[:at], {}) if at else self._unlimited)
        self.spares[leaf] = amount
        return amount

    def share(self, guarantor: Queue) -> set[Node]:
        """An ask has come from below it. Returns the nodes where its guarantee may have protected a victim."""
        self.shared.add(guarantor)
        self.spares.clear()
        return self._watch(guarantor).refused

    def note_refusals(self, node: Node, guarantors: Iterable[Queue], amounts: Iterable[int]) -> None:
        most = reduce(self._lanes.larger, amounts)
        for queue in guarantors:
            watch = self._watch(queue)
            watch.most = self._lanes.larger(watch.most, most)
            watch.refused.add(node)

    def note_plan(self, node: Node, sparing: Sparing) -> None:
        for queue, amount in sparing.taken.items():
            watch = self._watch(queue)
            watch.most = self._lanes.larger(watch.most, amount)
            watch.gave.add(node)
        for standing, size in sparing.refused:
            self.note_refusals(node, standing.guarantors, [sparing.freed + size.packed])

    def _watch(self, queue: Queue) -> _Watch:
        watch = self._watches.get(queue)
        if watch is None:
            watch = self._watches[queue] = _Watch(surplus(self._lanes, queue, queue.net))
        return watch

    def note_charges(self, guarantors: set[Queue]) -> None:
        self.charged |= self._watches.keys() & guarantors

    def catch_up(self) -> set[Node]:
        """Returns the nodes in doubt."""
        lanes, doubted = self._lanes, set[Node]()
        while self.charged:
            watch = self._watches[queue := self.charged.pop()]
            old, watch.surplus = watch.surplus, surplus(lanes, queue, queue.net)
            if lanes.positive(watch.surplus - old):
                self.spares.clear()
            change = lanes.smaller(watch.surplus, watch.most) - lanes.smaller(old, watch.most)
            if lanes.positive(change):
                doubted |= watch.refused
                watch.refused.clear()
            if lanes.positive(-change):
                self.spares.clear()
                doubted |= watch.gave
                watch.gave.clear()
        return doubted
