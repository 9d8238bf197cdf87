"""What the three kinds of preemption share: who can be a victim, and how few of them will do."""

from collections.abc import Callable, Iterable

from ..state import ALLOCATED, Ask, Node
from ..vectors import ResourceLayout, Vector

Turn = tuple[bool, bool, int, int, Ask]


def can_be_victim(ask: Ask) -> bool:
    """A swapping placeholder has had its release requested, and the real side is not allocated yet."""
    return ask.state == ALLOCATED and ask.required_node is None and ask.release_requested is None


def turn_of(ask: Ask) -> Turn:
    """For a guarantee, the willing go first, then those that drive no application, then the youngest."""
    return not ask.preemptible, ask.originator, -ask.created_at, -ask.seq, ask


def select(
    lanes: ResourceLayout, candidates: Iterable[Ask], need: int, take: Callable[[Ask], bool] = lambda victim: True
) -> list[Ask] | None:
    """Takes candidates in order until they cover `need`, then gives back those it can do without."""
    taken: list[Ask] = []
    lacking = lanes.positive(need)
    for victim in candidates:
        if victim.size.mask & lacking and take(victim):
            taken.append(victim)
            need -= victim.size.packed
            if not (lacking := lanes.positive(need)):
                break
    if lacking:
        return None
    kept: list[Ask] = []
    for victim in reversed(taken):
        if lanes.positive(need + victim.size.packed):
            kept.append(victim)
        else:
            need += victim.size.packed
    return kept[::-1]


def for_required_node(lanes: ResourceLayout, node: Node, size: Vector, priority: int) -> list[Ask] | None:
    """The victims that make room for an ask that can run nowhere else. Queues and guarantees play no part."""

    def order(victim: Ask) -> tuple[int, int, int, list[int], int]:
        reluctance = 2 if victim.originator else 0 if victim.preemptible else 1
        amounts = [victim.size.amounts.get(name, 0) for name in lanes.shifts]
        return reluctance, victim.priority, -victim.created_at, amounts, -victim.seq

    candidates = [ask for ask in node.asks if can_be_victim(ask) and ask.priority <= priority]
    return select(lanes, sorted(candidates, key=order), lanes.shortfall(size, node.free))
