"""Bounds the scores of the preemption plans that a node, or a group of nodes, can give."""

from bisect import bisect_right
from functools import reduce
from typing import Final

from msgspec import Struct

from ...rules.victims import TIER, tier_of
from ...vectors import AMOUNT, ResourceLayout, Vector
from .victims import Ranked

_TIERS: Final = range(4)


class Bounds(Struct, frozen=True, gc=False):
    """The most that the nodes of a group offer. No single node need offer all of it."""

    ranks: tuple[float, ...]  # The lowest priority that may evict one victim from a node, two victims, and so on.
    least_free: int
    most_free: int
    # There is an offer for each tier of plans, or one for all four. It has the size of the biggest victim, that of all
    # victims, and that of all victims with the free capacity.
    offers: tuple[tuple[int, int, int], ...]

    def may_make_room(self, layout: ResourceLayout, size: Vector, priority: int) -> bool:
        biggest, _, reachable = self.offers[-1]
        if self.ranks[0] > priority or not size.fits(reachable):
            return False
        return _fewest(size, layout.shortfall(size, self.most_free), biggest) <= bisect_right(self.ranks, priority)

    def best_score(self, layout: ResourceLayout, size: Vector, priority: int, queue_shortfall: int) -> int | None:
        """Returns a score that no plan with victims on the node itself beats, or None if there is no such plan."""
        if self.ranks[0] > priority or size.fits(self.least_free):
            return None
        need, offers = layout.larger(layout.shortfall(size, self.most_free), queue_shortfall), self.offers
        for tier, (biggest, evictable, reachable) in enumerate(offers):
            if size.fits(reachable) and not layout.positive(need - evictable):
                count = _fewest(size, need, biggest)
                if count <= bisect_right(self.ranks, priority):
                    return tier * TIER + count
        return None


def _fewest(size: Vector, need: int, biggest: int) -> int:
    """Returns how many victims it takes at least to cover the need, in the types of the size."""
    count = 1
    for at, _ in size.lanes:
        count = max(count, -(-(need >> at & AMOUNT) // (biggest >> at & AMOUNT or 1)))
    return count


def bounds_of(layout: ResourceLayout, free: int, victims: Ranked) -> Bounds:
    ranks = tuple(sorted([rank for rank, _ in victims]))
    sizes = [victim.size.packed for _, victim in victims if victim.preemptible and not victim.originator]
    biggest, evictable = reduce(layout.larger, set(sizes)) if sizes else 0, sum(sizes)
    if len(sizes) == len(victims):
        return Bounds(ranks, free, free, ((biggest, evictable, free + evictable),))
    offers = [(biggest, evictable, free + evictable)] * len(_TIERS)
    for _, victim in victims:
        if reluctance := tier_of(victim):
            for tier in {reluctance, _TIERS[-1]}:
                (biggest, evictable, reachable), size = offers[tier], victim.size.packed
                offers[tier] = layout.larger(biggest, size), evictable + size, reachable + size
    return Bounds(ranks, free, free, tuple(offers))


def merge(layout: ResourceLayout, first: Bounds, second: Bounds) -> Bounds:
    shorter, longer = sorted((first.offers, second.offers), key=len)
    pairs, larger = zip(shorter * (len(longer) // len(shorter)), longer, strict=True), layout.larger
    few, many = sorted((first.ranks, second.ranks), key=len)
    return Bounds(
        many if few == many else (*map(min, few, many), *many[len(few) :]),
        layout.smaller(first.least_free, second.least_free),
        layout.larger(first.most_free, second.most_free),
        tuple([(larger(a, x), larger(b, y), larger(c, z)) for (a, b, c), (x, y, z) in pairs]),
    )
