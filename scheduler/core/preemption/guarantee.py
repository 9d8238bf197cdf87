"""Guarantee preemption: finds the node where an ask that is within its queue's guarantee costs the least to run."""

from collections.abc import Iterable
from functools import cached_property
from heapq import heappop, heappush
from typing import Final, NamedTuple

from ..constraints import Constraints
from ..index.nodes import NodeIndex
from ..state import Ask, Node, Queue, State
from ..vectors import Vector
from .standing import Sparing, Standing, can_spare_any, donors, queue_shortfall, scope_of, standing
from .survey import Block, Bounds, Candidate, Score, Survey
from .victims import select

_MAX_UNANSWERED: Final = 256


class Plan(NamedTuple):
    node: Node
    victims: list[Ask]


def _score(victims: list[Ask]) -> Score:
    return any(not ask.preemptible for ask in victims), any(ask.originator for ask in victims), len(victims)


def find_plan(
    state: State, nodes: NodeIndex, leaf: Queue, size: Vector, constraints: Constraints, priority: int
) -> Plan | None:
    scope = scope_of(leaf, size)
    standings: dict[Queue, Standing] = {}
    for donor in donors(leaf, size, scope):
        towards = standing(leaf, donor)
        if can_spare_any(state.lanes, towards, size):
            standings[donor] = towards
    if not standings:
        return None
    # Asks from leaves with the same priority settings see much the same victims, so they share a survey.
    outlook = (scope, *((queue.settings.priority_offset, queue.settings.priority_fence) for queue in leaf.lineage))
    survey = nodes.watcher(outlook, Survey)
    survey.update(standings)
    return _Search(state, survey, standings, leaf, size, constraints, priority).best()


class _Search:
    """Best first: a block gives way to its nodes and a node to its plan, until a plan beats every bound left."""

    def __init__(
        self,
        state: State,
        survey: Survey,
        standings: dict[Queue, Standing],
        leaf: Queue,
        size: Vector,
        constraints: Constraints,
        priority: int,
    ) -> None:
        self._lanes, self._survey, self._standings = state.lanes, survey, standings
        self._leaf, self._size, self._constraints, self._priority = leaf, size, constraints, priority
        self._queue_shortfall = queue_shortfall(state, leaf, size)
        self._heap: list[tuple[Score, str, Block | Node | Plan]] = []

    def best(self) -> Plan | None:
        guarantors = [queue for towards in self._standings.values() for queue in towards.guarantors]
        spare = tuple((queue.net, queue.guaranteed) for queue in guarantors)
        question = (self._leaf, self._size, self._constraints, self._priority, self._queue_shortfall, spare)
        for block in self._survey.blocks:
            self._push(block, block.nodes[0].name, block.bounds, local=question not in block.unanswered)
        while self._heap:
            item = heappop(self._heap)[2]
            if isinstance(item, Plan):
                return item
            if isinstance(item, Block):
                for node in item.nodes:
                    self._push(node, node.name, self._survey.bounds[node])
            elif self._may_choose(item) and (victims := self._victims_for(item)):
                heappush(self._heap, (_score(victims), item.name, Plan(item, victims)))
        for block in self._survey.blocks:
            if len(block.unanswered) < _MAX_UNANSWERED:
                block.unanswered.add(question)
        return None

    def _push(self, item: Block | Node, name: str, bounds: Bounds | None, local: bool = True) -> None:
        if bounds is None:
            return
        score = bounds.best_score(self._lanes, self._size, self._priority, self._queue_shortfall) if local else None
        if self._size.fits(bounds.free) and (victims := self._victims_anywhere):
            score = min(score or _score(victims), _score(victims))
        if score is not None:
            heappush(self._heap, (score, name, item))

    def _may_choose(self, node: Node) -> bool:
        """A reservation gives way if its ask would lose to this one as a victim."""
        return (
            self._size.fits(node.capacity)
            and node.meets(self._constraints)
            and all(
                standing(self._leaf, ask.app.queue).rank(ask.priority) <= self._priority for ask in node.reservations
            )
        )

    def _victims_for(self, node: Node) -> list[Ask] | None:
        shortfall = self._lanes.shortfall(self._size, node.free)
        if not shortfall:
            return self._victims_anywhere
        return self._select(self._survey.candidates[node], self._lanes.larger(shortfall, self._queue_shortfall))

    @cached_property
    def _victims_anywhere(self) -> list[Ask] | None:
        """For a node that has room, where only quota is lacking."""
        return self._select(self._survey.everywhere(), self._queue_shortfall) if self._queue_shortfall else None

    def _select(self, candidates: Iterable[Candidate], need: int) -> list[Ask] | None:
        sparing = Sparing(self._lanes, self._standings, self._size, self._priority)
        return select(self._lanes, (candidate[-1] for candidate in candidates), need, sparing.take)
