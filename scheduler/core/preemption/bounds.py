"""How plans are scored, and bounds on the scores that a node, or a group of nodes, can give."""

from collections.abc import Sequence
from functools import reduce
from typing import Final

from msgspec import Struct

from ..state import Ask
from ..vectors import AMOUNT, ResourceLayout, Vector

_TIER: Final = 1 << 40  # Outweighs any number of victims.
_TIERS: Final = range(4)


def _reluctance(victim: Ask) -> int:
    return (0 if victim.preemptible else 2) | victim.originator


def score_of(victims: list[Ask]) -> int:
    """Lower is better: no victim that opted out, then no originator, then few victims."""
    tier = 0
    for victim in victims:
        tier |= _reluctance(victim)
    return tier * _TIER + len(victims)


class Bounds(Struct, frozen=True, gc=False):
    lowest_rank: float
    least_free: int
    most_free: int
    # For each tier of plans, or once for all four: the biggest victim, all victims, and those with the free room.
    offers: tuple[int, ...]

    def may_make_room(self, size: Vector, priority: int) -> bool:
        return self.lowest_rank <= priority and size.fits(self.offers[-1])

    def best_score(self, lanes: ResourceLayout, size: Vector, priority: int, queue_shortfall: int) -> int | None:
        """No plan of victims on the node itself scores better. None if there is no such plan."""
        if self.lowest_rank > priority or size.fits(self.least_free):
            return None
        need, offers = lanes.larger(lanes.shortfall(size, self.most_free), queue_shortfall), self.offers
        for tier in range(len(offers) // 3):
            biggest, evictable, reachable = offers[3 * tier : 3 * tier + 3]
            if not size.fits(reachable):
                continue
            if not lanes.positive(need - biggest):
                return tier * _TIER + 1
            if not lanes.positive(need - evictable):
                counts = [-(-(need >> at & AMOUNT) // (biggest >> at & AMOUNT or 1)) for at, _ in size.lanes]
                return tier * _TIER + max(counts)
        return None


def bounds_of(lanes: ResourceLayout, free: int, victims: Sequence[Ask], lowest_rank: float) -> Bounds:
    sizes = [victim.size.packed for victim in victims if victim.preemptible and not victim.originator]
    biggest, evictable = reduce(lanes.larger, set(sizes)) if sizes else 0, sum(sizes)
    if len(sizes) == len(victims):
        return Bounds(lowest_rank, free, free, (biggest, evictable, free + evictable))
    offers = [biggest, evictable, free + evictable] * len(_TIERS)
    for victim in victims:
        if reluctance := _reluctance(victim):
            for tier in {reluctance, _TIERS[-1]}:
                offers[3 * tier] = lanes.larger(offers[3 * tier], victim.size.packed)
                offers[3 * tier + 1] += victim.size.packed
                offers[3 * tier + 2] += victim.size.packed
    return Bounds(lowest_rank, free, free, tuple(offers))


def merge(lanes: ResourceLayout, first: Bounds, second: Bounds) -> Bounds:
    shorter, longer = sorted((first.offers, second.offers), key=len)
    return Bounds(
        min(first.lowest_rank, second.lowest_rank),
        lanes.smaller(first.least_free, second.least_free),
        lanes.larger(first.most_free, second.most_free),
        tuple(map(lanes.larger, shorter * (len(longer) // len(shorter)), longer)),
    )
