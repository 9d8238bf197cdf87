"""Watches the guarantors whose surplus decided what a node offers, and tells which nodes a change puts in doubt."""

from collections.abc import Iterable
from functools import reduce

from ...rules.preemption import GuaranteeBudget, spare, surplus
from ...state import Node, Queue
from ...vectors import ResourceLayout


class _Watch:
    """One guarantor's last known surplus, and the nodes whose offer depended on it."""

    __slots__ = ("gave", "most", "refused", "spares", "surplus")

    def __init__(self, surplus: int) -> None:
        self.surplus = surplus
        self.most = 0  # No more was ever asked of it, so what it has beyond this does not matter.
        self.gave: set[Node] = set()  # Where a plan took from it,
        self.refused: set[Node] = set()  # and where a victim below it could not be spared.
        self.spares: set[tuple[Queue, ...]] = set()  # The remembered amounts that it is part of.


class SurplusTracker:
    """Follows the surpluses that lists of victims and plans have relied on."""

    def __init__(self, layout: ResourceLayout) -> None:
        self._layout = layout
        self._watches: dict[Queue, _Watch] = {}
        self._spares: dict[tuple[Queue, ...], int] = {}

    def spare(self, guarantors: tuple[Queue, ...]) -> int:
        """Returns how much can go from below all these guarantors."""
        amount = self._spares.get(guarantors)
        if amount is None:
            for queue in guarantors:
                self._watch(queue).spares.add(guarantors)
            amount = self._spares[guarantors] = spare(self._layout, guarantors, {})
        return amount

    def note_refusals(self, node: Node, guarantors: Iterable[Queue], amounts: Iterable[int]) -> None:
        most = reduce(self._layout.larger, amounts)
        for queue in guarantors:
            watch = self._watch(queue)
            watch.most = self._layout.larger(watch.most, most)
            watch.refused.add(node)

    def covers(self, node: Node, guarantors: Iterable[Queue], amount: int, types: int) -> bool:
        """Says whether all the guarantors can spare the amount in one of the types. A yes is watched for the node."""
        watches = [self._watch(queue) for queue in guarantors]
        for watch in watches:
            # Below `most`, every change would put all these nodes in doubt again, so the answer there is no.
            left = watch.surplus - self._layout.larger(watch.most, amount)
            types &= self._layout.not_negative(left) & self._layout.positive(watch.surplus)
        if types:
            for watch in watches:
                watch.most = self._layout.larger(watch.most, amount)
                watch.gave.add(node)
        return types != 0

    def note_plan(self, node: Node, budget: GuaranteeBudget) -> None:
        for queue, amount in budget.taken.items():
            watch = self._watch(queue)
            watch.most = self._layout.larger(watch.most, amount)
            watch.gave.add(node)
        for relative, size in budget.refused:
            self.note_refusals(node, relative.guarantors, [budget.freed + size.packed])

    def _watch(self, queue: Queue) -> _Watch:
        watch = self._watches.get(queue)
        if watch is None:
            watch = self._watches[queue] = _Watch(surplus(self._layout, queue, queue.net))
        return watch

    def catch_up(self, charged: set[Queue]) -> set[Node]:
        """Takes the guarantors whose usage has changed, and returns the nodes in doubt."""
        layout, doubted = self._layout, set[Node]()
        for queue in self._watches.keys() & charged:
            watch = self._watches[queue]
            old, watch.surplus = watch.surplus, surplus(layout, queue, queue.net)
            if watch.surplus == old:
                continue
            while watch.spares:
                self._spares.pop(watch.spares.pop(), None)
            change = layout.smaller(watch.surplus, watch.most) - layout.smaller(old, watch.most)
            if layout.positive(change):
                doubted |= watch.refused
                watch.refused.clear()
            if layout.positive(-change):
                doubted |= watch.gave
                watch.gave.clear()
        return doubted
