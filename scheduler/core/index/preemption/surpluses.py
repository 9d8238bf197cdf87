"""Watches the guarantors whose surplus decided what a node offers, and tells which nodes a change puts in doubt."""

from collections.abc import Iterable
from functools import reduce

from .....schemas.quantities import MAX_AMOUNT
from ...rules.preemption import GuaranteeBudget, RelativePriority, spare, surplus
from ...state import Node, Queue
from ...vectors import ResourceLayout


class _Watch:
    """One guarantor's last known surplus, and the nodes whose offer depended on it."""

    __slots__ = ("gave", "most", "refused", "surplus")

    def __init__(self, surplus: int) -> None:
        self.surplus = surplus
        self.most = 0  # No more was ever asked of it, so what it has beyond this does not matter.
        self.gave: set[Node] = set()  # Where a plan took from it,
        self.refused: set[Node] = set()  # and where a victim below it could not be spared.


class SurplusTracker:
    """Follows the surpluses that one victim index has relied on."""

    def __init__(self, layout: ResourceLayout) -> None:
        self._layout = layout
        self._watches: dict[Queue, _Watch] = {}
        self._unlimited = sum(MAX_AMOUNT << shift for shift in layout.shifts.values())
        self.charged: set[Queue] = set()  # Watched ones whose usage has changed.
        self.shared: set[Queue] = set()  # Guarantors that do not protect against some of the asks.
        self.spares: dict[Queue, int] = {}  # By leaf. It may have less to spare by now, but never more.

    def spare_in(self, leaf: Queue, relative: RelativePriority) -> int:
        """Returns the most that the leaf can spare for an outsider, or for an ask below a `shared` guarantor."""
        layout, guarantors = self._layout, relative.guarantors
        amount = spare(layout, guarantors, {})
        for at, queue in enumerate(guarantors):
            self._watch(queue)
            if queue in self.shared:
                amount = layout.larger(amount, spare(layout, guarantors[:at], {}) if at else self._unlimited)
        self.spares[leaf] = amount
        return amount

    def share(self, guarantor: Queue) -> set[Node]:
        """Notes that an ask has come from below the guarantor. Returns the nodes where it protected a victim."""
        self.shared.add(guarantor)
        self.spares.clear()
        return self._watch(guarantor).refused

    def note_refusals(self, node: Node, guarantors: Iterable[Queue], amounts: Iterable[int]) -> None:
        most = reduce(self._layout.larger, amounts)
        for queue in guarantors:
            watch = self._watch(queue)
            watch.most = self._layout.larger(watch.most, most)
            watch.refused.add(node)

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

    def note_charges(self, guarantors: set[Queue]) -> None:
        self.charged |= self._watches.keys() & guarantors

    def catch_up(self) -> set[Node]:
        """Returns the nodes in doubt."""
        layout, doubted = self._layout, set[Node]()
        while self.charged:
            watch = self._watches[queue := self.charged.pop()]
            old, watch.surplus = watch.surplus, surplus(layout, queue, queue.net)
            if layout.positive(watch.surplus - old):
                self.spares.clear()
            change = layout.smaller(watch.surplus, watch.most) - layout.smaller(old, watch.most)
            if layout.positive(change):
                doubted |= watch.refused
                watch.refused.clear()
            if layout.positive(-change):
                self.spares.clear()
                doubted |= watch.gave
                watch.gave.clear()
        return doubted
