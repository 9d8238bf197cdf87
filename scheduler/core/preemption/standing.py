"""The rules of guarantee preemption that concern queues: who may take from whom, and how much.

For an ask and a victim, each one's *side* is its leaf and that leaf's ancestors below the one that they share.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Final, NamedTuple

from msgspec import Struct

from ..state import Ask, Queue, State
from ..vectors import ResourceLayout, Vector, only


class Standing(Struct, frozen=True):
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


NEIGHBOURS: Final = Standing(0, False, False, ())  # Of two asks in one leaf.


def _carry(side: Iterable[Queue], offset: int = 0, fenced: bool = False) -> tuple[int, bool]:
    for queue in side:
        if queue.settings.priority_fence:
            offset, fenced = 0, True
        offset += queue.settings.priority_offset
    return offset, fenced


class Outlook(NamedTuple):
    """All that a standing depends on in the ask's leaf. Many leaves have the same one."""

    offset: int
    fenced: bool
    ancestors: tuple[Queue, ...]  # Without those that add nothing to a side.

    def towards(self, victim_leaf: Queue) -> Standing:
        victim_side = [queue for queue in victim_leaf.lineage if queue not in self.ancestors]
        ask_side = [queue for queue in self.ancestors if queue not in victim_leaf.lineage]
        ask_offset, ask_fenced = _carry(ask_side, self.offset, self.fenced)
        victim_offset, victim_fenced = _carry(victim_side)
        guarantors = tuple(queue for queue in victim_side if queue.guaranteed is not None)
        return Standing(victim_offset - ask_offset, victim_fenced, ask_fenced, guarantors)


def shifts_priority(queue: Queue) -> bool:
    return queue.settings.priority_fence or queue.settings.priority_offset != 0


def outlook_of(leaf: Queue) -> Outlook:
    ancestors = tuple(queue for queue in leaf.lineage[1:] if queue.guaranteed or shifts_priority(queue))
    return Outlook(leaf.settings.priority_offset, leaf.settings.priority_fence, ancestors)


def scope_of(leaf: Queue, size: Vector) -> Queue:
    """Victims come from below the first queue that is fenced, or that the ask would take over its max."""
    for queue in leaf.lineage:
        if queue.settings.preemption_policy == "fence" or (queue.max and not size.fits_under(queue.max, queue.claim)):
            return queue
    return leaf.lineage[-1]


# An ask may take from the leaves that are below the first queue, and not below the second.
Reach = tuple[Queue, Queue | None]


def reach_of(leaf: Queue, size: Vector) -> Reach | None:
    """As far as guarantees on the ask's side cover it. The leaf's own, if it has one, is the only one that counts."""
    if (guaranteed := leaf.guaranteed) is not None:
        if not (guaranteed.mask & size.mask and size.fits_under(guaranteed, leaf.claim)):
            return None
        scope = scope_of(leaf, size)
        return None if scope is leaf else (scope, leaf)
    scope, entitling = scope_of(leaf, size), None
    for queue in leaf.lineage:
        guaranteed = queue.guaranteed
        if queue is scope or (guaranteed and not size.fits_under(guaranteed, queue.claim)):
            return entitling and (queue, entitling)
        if entitling is None and guaranteed and guaranteed.mask & size.mask:
            entitling = queue
    return None


class Standings(dict[Queue, Standing | None]):
    """By leaf, each worked out when it is first wanted. None if the leaf gives the ask no victims."""

    def __init__(self, outlook: Outlook, reach: Reach) -> None:
        self.outlook, self._reach = outlook, reach

    def __missing__(self, leaf: Queue) -> Standing | None:
        top, own = self._reach
        gives = top in leaf.lineage and own not in leaf.lineage and leaf.settings.preemption_policy != "disabled"
        standing = self[leaf] = self.outlook.towards(leaf) if gives else None
        return standing


def queue_shortfall(state: State, leaf: Queue, size: Vector) -> int:
    """What must be freed for the ask to fit under every max on its path."""
    lanes = state.layout
    shortfall = only(lanes.shortfall(size, state.capacity - leaf.lineage[-1].claim), state.capacity_mask)
    for queue in leaf.capped:
        assert queue.max is not None
        over = only(lanes.shortfall(size, queue.max.packed - queue.claim), queue.max.mask)
        shortfall = lanes.larger(shortfall, over)
    return shortfall


def surplus(lanes: ResourceLayout, queue: Queue, net: int) -> int:
    """How far `net` is above the queue's guarantee, in the types that it names."""
    assert queue.guaranteed is not None
    return only(lanes.at_least_zero(net - queue.guaranteed.packed), queue.guaranteed.mask)


def spare(lanes: ResourceLayout, guarantors: Sequence[Queue], taken: Mapping[Queue, int]) -> int:
    """For each guaranteed type, how much more than `taken` can go with every guarantee still holding."""
    named = least = 0
    for queue in guarantors:
        assert queue.guaranteed is not None
        above = surplus(lanes, queue, queue.net - taken.get(queue, 0))
        least += above - only(lanes.larger(least, above), named & queue.guaranteed.mask) if named else above
        named |= queue.guaranteed.mask
    return least


def is_within(spare: int, victim: Vector, wanted: int) -> bool:
    """One type is enough, of those that the victim holds and that `wanted` guards."""
    return (spare + victim.need) & victim.mask & wanted != 0


class Sparing:
    """Lets victims be taken, one after another, while their queues stay at their guarantees."""

    def __init__(self, lanes: ResourceLayout, standings: Standings, size: Vector, priority: int) -> None:
        self._lanes, self._standings, self._wanted, self._priority = lanes, standings, size.mask, priority
        self.freed = 0
        self.taken: dict[Queue, int] = {}  # From below each guarantor.
        self.refused: list[tuple[Standing, Vector]] = []  # For the sake of a guarantee.

    def allows(self, leaf: Queue, priority: int, size: Vector) -> Standing | None:
        standing = self._standings[leaf]
        if standing is None or standing.rank(priority) > self._priority:
            return None
        if standing.guarantors and not is_within(
            spare(self._lanes, standing.guarantors, self.taken), size, self._wanted
        ):
            self.refused.append((standing, size))
            return None
        return standing

    def take(self, victim: Ask) -> bool:
        standing = self.allows(victim.app.queue, victim.priority, victim.size)
        if standing is None:
            return False
        self.freed += victim.size.packed
        for queue in standing.guarantors:
            self.taken[queue] = self.taken.get(queue, 0) + victim.size.packed
        return True
