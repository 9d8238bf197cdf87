"""Bounds the scores of the preemption plans that a node, or a group of nodes, can give."""

from collections.abc import Sequence
from functools import reduce
from typing import Final

from msgspec import Struct

from ...rules.victims import TIER, tier_of
from ...state import Ask
from ...vectors import AMOUNT, ResourceLayout, Vector

_TIERS: Final = range(4)


class Bounds(Struct, frozen=True, gc=False):
    """The most that the nodes of a group offer. No single node need offer all of it."""

    lowest_rank: float
    least_free: int
    most_free: int
    # There is an offer for each tier of plans, or one for all four. It has the size of the biggest victim, that of all
    # victims, and that of all victims with the free capacity.
    offers: tuple[tuple[int, int, int], ...]

    def may_make_room(self, size: Vector, priority: int) -> bool:
        _, _, reachable = self.offers[-1]
        return self.lowest_rank <= priority and size.fits(reachable)

    def best_score(self, layout: ResourceLayout, size: Vector, priority: int, queue_shortfall: int) -> int | None:
        """Returns a score that no plan with victims on the node itself beats, or None if there is no such plan."""
        if self.lowest_rank > priority or size.fits(self.least_free):
            return None
        need, offers = layout.larger(layout.shortfall(size, self.most_free), queue_shortfall), self.offers
        for tier, (biggest, evictable, reachable) in enumerate(offers):
            if not size.fits(reachable):
                continue
            if not layout.positive(need - biggest):
                return tier * TIER + 1
            if not layout.positive(need - evictable):
                counts = [-(-(need >> at & AMOUNT) // (biggest >> at & AMOUNT or 1)) for at, _ in size.lanes]
                return tier * TIER + max(counts)
        return None


def bounds_of(layout: ResourceLayout, free: int, victims: Sequence[Ask], lowest_rank: float) -> Bounds:
    sizes = [victim.size.packed for victim in victims if victim.preemptible and not victim.originator]
    biggest, evictable = reduce(layout.larger, set(sizes)) if sizes else 0, sum(sizes)
    if len(sizes) == len(victims):
        return Bounds(lowest_rank, free, free, ((biggest, evictable, free + evictable),))
    offers = [(biggest, evictable, free + evictable)] * len(_TIERS)
    for victim in victims:
        if reluctance := tier_of(victim):
            for tier in {reluctance, _TIERS[-1]}:
                (biggest, evictable, reachable), size = offers[tier], victim.size.packed
                offers[tier] = layout.larger(biggest, size), evictable + size, reachable + size
    return Bounds(lowest_rank, free, free, tuple(offers))


def merge(layout: ResourceLayout, first: Bounds, second: Bounds) -> Bounds:
    shorter, longer = sorted((first.offers, second.offers), key=len)
    pairs, larger = zip(shorter * (len(longer) // len(shorter)), longer, strict=True), layout.larger
    return Bounds(
        min(first.lowest_rank, second.lowest_rank),
        layout.smaller(first.least_free, second.least_free),
        layout.larger(first.most_free, second.most_free),
        tuple([(larger(a, x), larger(b, y), larger(c, z)) for (a, b, c), (x, y, z) in pairs]),
    )
