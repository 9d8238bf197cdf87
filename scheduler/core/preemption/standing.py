"""The rules of guarantee preemption that concern queues: who may take from whom, and how much.

For an ask and a victim, each one's *side* is its leaf and that leaf's ancestors below the one that they share.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from ..state import Ask, Queue, State
from ..vectors import Lanes, Vector, only


class Standing(NamedTuple):
    """How the allocations of one leaf stand towards an ask from another."""

    offset: int  # The victim side's priority offsets less the ask side's.
    victim_fenced: bool  # A fence hides its own priority.
    ask_fenced: bool
    guarantors: tuple[Queue, ...]  # On the victim's side.

    def rank(self, priority: int) -> float:
        """The lowest priority that an ask needs in order to evict an allocation of this one."""
        rank = self.offset if self.victim_fenced else self.offset + priority
        if self.ask_fenced:
            return -inf if rank <= 0 else inf
        return rank


def _carry(side: Sequence[Queue]) -> tuple[int, bool]:
    offset, fenced = 0, False
    for queue in side:
        if queue.settings.priority_fence:
            offset, fenced = 0, True
        offset += queue.settings.priority_offset
    return offset, fenced


def _side(leaf: Queue, other: Queue) -> list[Queue]:
    return [queue for queue in leaf.lineage if queue not in other.lineage]


def standing(ask_leaf: Queue, victim_leaf: Queue) -> Standing:
    victim_side = _side(victim_leaf, ask_leaf)
    ask_offset, ask_fenced = _carry(_side(ask_leaf, victim_leaf))
    victim_offset, victim_fenced = _carry(victim_side)
    guarantors = tuple(queue for queue in victim_side if queue.guaranteed is not None)
    return Standing(victim_offset - ask_offset, victim_fenced, ask_fenced, guarantors)


def scope_of(leaf: Queue, size: Vector) -> Queue:
    """Victims come from below the first queue that is fenced, or that the ask would take over its max."""
    for queue in leaf.lineage:
        if queue.settings.preemption_policy == "fence" or (queue.max and not size.fits_under(queue.max, queue.claim)):
            return queue
    return leaf.lineage[-1]


def is_entitled(side: Sequence[Queue], size: Vector) -> bool:
    """A guarantee on the ask's side covers it. The leaf's own, if it has one, is the only one that counts."""
    counted = side[:1] if side[0].guaranteed else side
    guarantees = [(queue.guaranteed, queue.claim) for queue in counted if queue.guaranteed]
    return any(guaranteed.mask & size.mask for guaranteed, _ in guarantees) and all(
        size.fits_under(guaranteed, claim) for guaranteed, claim in guarantees
    )


def donors(leaf: Queue, size: Vector, scope: Queue) -> list[Queue]:
    """The leaves in scope that the ask is entitled to take from, and that hold something."""
    leaves: list[Queue] = []
    for height in range(1, leaf.lineage.index(scope) + 1):
        if is_entitled(leaf.lineage[:height], size):
            below = [child for child in leaf.lineage[height].children.values() if child is not leaf.lineage[height - 1]]
            for queue in below:
                if queue.allocated != queue.preempting:
                    below.extend(queue.children.values())
                    if queue.settings.leaf and queue.settings.preemption_policy != "disabled":
                        leaves.append(queue)
    return leaves


def queue_shortfall(state: State, leaf: Queue, size: Vector) -> int:
    """What must be freed for the ask to fit under every max on its path."""
    lanes = state.lanes
    shortfall = only(lanes.shortfall(size, state.capacity - leaf.lineage[-1].claim), state.capacity_mask)
    for queue in leaf.capped:
        assert queue.max is not None
        over = only(lanes.shortfall(size, queue.max.packed - queue.claim), queue.max.mask)
        shortfall = lanes.larger(shortfall, over)
    return shortfall


def spare_types(lanes: Lanes, guarantors: Sequence[Queue], taken: dict[Queue, int], amount: int) -> int:
    """The guaranteed types in which every guarantee still holds without `amount` and what is `taken`."""
    named, holding = 0, -1
    for queue in guarantors:
        assert queue.guaranteed is not None
        left = queue.net - taken.get(queue, 0) - amount - queue.guaranteed.packed
        named |= queue.guaranteed.mask
        holding &= lanes.not_negative(left) | ~queue.guaranteed.mask
    return named & holding


def can_spare_any(lanes: Lanes, towards: Standing, size: Vector) -> bool:
    """Whether a leaf is above its guarantees at all, in a type that the ask wants."""
    one_of_each = sum(1 << shift for shift, _ in size.lanes)
    return not towards.guarantors or bool(spare_types(lanes, towards.guarantors, {}, one_of_each) & size.mask)


class Sparing:
    """Lets victims be taken, one after another, while their queues stay at their guarantees."""

    def __init__(self, lanes: Lanes, standings: dict[Queue, Standing], size: Vector, priority: int) -> None:
        self._lanes, self._standings, self._size, self._priority = lanes, standings, size, priority
        self._taken: dict[Queue, int] = {}

    def take(self, victim: Ask) -> bool:
        standing, size, taken = self._standings[victim.app.queue], victim.size, self._taken
        if standing.rank(victim.priority) > self._priority:
            return False
        if standing.guarantors:
            if not spare_types(self._lanes, standing.guarantors, taken, size.packed) & size.mask & self._size.mask:
                return False
            for queue in standing.guarantors:
                taken[queue] = taken.get(queue, 0) + size.packed
        return True
