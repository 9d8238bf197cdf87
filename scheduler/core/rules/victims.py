"""Says which allocations can be victims, in what order they go, and which set of victims is the cheapest.

For a guarantee, victims are selected on each node that the ask may use. Where a node has room and only quota is
lacking, they are selected from all nodes. The lowest `score_of` wins, and among equals the first node by name.

There are three orders of eviction: `victim_order` for a guarantee, the one in `for_required_node`, and the one in
`quota_preemption`. An order picks the victims on one node, but `score_of` alone compares the nodes. So a preference
that must hold across nodes goes in the score too, and in its bound in `index/preemption/bounds.py`.
"""

from collections.abc import Callable, Iterable
from typing import Final

from ..state import ALLOCATED, Ask, Node
from ..vectors import ResourceLayout, Vector

TIER: Final = 1 << 40  # This outweighs any number of victims.

VictimRank = tuple[bool, bool, int, int]


def can_be_victim(ask: Ask) -> bool:
    """An allocation is safe if it requires its node or is already on its way out, as a swapping placeholder is."""
    return ask.state == ALLOCATED and ask.required_node is None and ask.release_requested is None


def victim_order(ask: Ask) -> VictimRank:
    """For a guarantee, preemptible work goes first, then work that drives no application, then the youngest.

    Priority decides who may be a victim, and plays no part here. The index finds a victim again by this key, so the
    key may read only what stays the same while the ask is allocated.
    """
    return not ask.preemptible, ask.originator, -ask.created_at, -ask.seq


def select(
    layout: ResourceLayout, candidates: Iterable[Ask], need: int, take: Callable[[Ask], bool] = lambda victim: True
) -> list[Ask] | None:
    """Takes candidates in order until they cover `need`, then gives back those it can do without.

    An early victim may turn out to be needless once a larger one is taken. They are given back from the last to the
    first, so that those which the order most wants to spare are spared first.
    """
    taken: list[Ask] = []
    lacking = layout.positive(need)
    for victim in candidates:
        if victim.size.mask & lacking and take(victim):
            taken.append(victim)
            need -= victim.size.packed
            if not (lacking := layout.positive(need)):
                break
    if lacking:
        return None
    kept: list[Ask] = []
    for victim in reversed(taken):
        if layout.positive(need + victim.size.packed):
            kept.append(victim)
        else:
            need += victim.size.packed
    return kept[::-1]


def for_required_node(layout: ResourceLayout, node: Node, size: Vector, priority: int) -> list[Ask] | None:
    """Returns the victims that make room for an ask that can run nowhere else. Queues and guarantees play no part."""

    def order(victim: Ask) -> tuple[int, int, int, list[int], int]:
        reluctance = 2 if victim.originator else 0 if victim.preemptible else 1
        amounts = [victim.size.amounts.get(name, 0) for name in layout.shifts]
        return reluctance, victim.priority, -victim.created_at, amounts, -victim.seq

    candidates = [ask for ask in node.asks if can_be_victim(ask) and ask.priority <= priority]
    return select(layout, sorted(candidates, key=order), layout.shortfall(size, node.free))


def tier_of(victim: Ask) -> int:
    """Says how unwelcome a victim is. It adds 2 if it opted out of preemption, and 1 if it drives its application."""
    return (0 if victim.preemptible else 2) | victim.originator


def score_of(victims: list[Ask]) -> int:
    """Scores a plan, and lower is better: no victim that opted out, then no originator, then few victims."""
    tier = 0
    for victim in victims:
        tier |= tier_of(victim)
    return tier * TIER + len(victims)
