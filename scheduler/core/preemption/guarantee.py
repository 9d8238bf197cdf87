"""Guarantee preemption: finds the node where an ask that is within its queue's guarantee costs the least to run."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

from msgspec import Struct

from ..constraints import Constraints
from ..index.indexes import Indexes
from ..index.nodes import NodeIndex
from ..state import Ask, Node, Queue, State
from ..vectors import Vector
from .bounds import Bounds, score_of
from .standing import NEIGHBOURS, Sparing, queue_shortfall, reach_of
from .survey import Survey, Surveys, View
from .tree import BEST
from .victims import select


class Plan(NamedTuple):
    node: Node
    victims: list[Ask]


def find_plan(indexes: Indexes, leaf: Queue, size: Vector, constraints: Constraints, priority: int) -> Plan | None:
    claim = _claim(indexes, leaf, size, constraints, priority)
    if claim is None:
        return None
    shortfall = queue_shortfall(indexes.state, leaf, size)
    plan = to_beat = None
    # Where a node has room and only quota is lacking, victims may run anywhere. They are the same for all such nodes.
    if shortfall and (roomy := claim.first_with_room()) and (victims := claim.victims_anywhere(shortfall)):
        plan, to_beat = Plan(roomy, victims), (score_of(victims), roomy)
    eviction = _Eviction(claim, shortfall)
    found = claim.survey.tree.best(eviction, to_beat)
    return plan if found is None else Plan(found[1], eviction.victims)


def may_find_plan(indexes: Indexes, leaf: Queue, least: Vector, constraints: Constraints, priority: int) -> bool:
    """False only if there is no plan for `least`, nor for any larger size of the same types."""
    claim = _claim(indexes, leaf, least, constraints, priority)
    if claim is None:
        return False
    return bool(claim.survey.tree.best(_Prospect(claim)) or (claim.first_with_room() and claim.has_victim_anywhere()))


class _Claim(Struct):
    """An entitled ask, with what is known of its victims."""

    state: State
    nodes: NodeIndex
    surveys: Surveys
    survey: Survey
    view: View
    leaf: Queue
    size: Vector
    constraints: Constraints
    priority: int
    key: Hashable  # Claims with equal keys have the same nodes and victims to choose from.

    def few_nodes(self) -> Collection[Node] | None:
        if not self.constraints.selector:
            return None
        members = self.nodes.possible_members(self.constraints)
        return members if 4 * len(members) <= len(self.state.nodes) else None

    def may_choose(self, node: Node) -> bool:
        """A reservation gives way if its ask would lose to this one as a victim."""
        for holder in node.reservations:
            leaf = holder.app.queue
            standing = NEIGHBOURS if leaf is self.leaf else self.view.standings.outlook.towards(leaf)
            if standing.rank(holder.priority) > self.priority:
                return False
        return self.size.fits(node.capacity) and node.meets(self.constraints)

    def first_with_room(self) -> Node | None:
        found = self.surveys.rooms.best(_Room(self))
        return found and found[1]

    def sparing(self) -> Sparing:
        return Sparing(self.state.layout, self.view.standings, self.size, self.priority)

    def has_victim_anywhere(self) -> bool:
        return any(self.surveys.lineup(self.view.top).walk(self.sparing().allows))

    def victims_anywhere(self, need: int) -> list[Ask] | None:
        lanes, sparing = self.state.layout, self.sparing()

        def may_give(leaf: Queue, priority: int, least: Vector) -> object:
            return least.mask & lanes.positive(need - sparing.freed) and sparing.allows(leaf, priority, least)

        return select(lanes, self.surveys.lineup(self.view.top).walk(may_give), need, sparing.take)


def _claim(indexes: Indexes, leaf: Queue, size: Vector, constraints: Constraints, priority: int) -> _Claim | None:
    reach = reach_of(leaf, size)
    if reach is None:
        return None
    surveys = indexes.surveys()
    view = surveys.view(leaf, reach)
    survey = surveys.survey(view, size.mask)
    if survey.is_plainly_empty():
        return None
    # Only a priority fence makes the leaf's own reservations stand otherwise than those of a leaf like it.
    key = (size, constraints, priority, view, leaf if leaf.settings.priority_fence else None)
    return _Claim(indexes.state, indexes.nodes, surveys, survey, view, leaf, size, constraints, priority, key)


class _Question:
    def __init__(self, claim: _Claim) -> None:
        self._claim = claim
        self.key: Hashable = claim.key

    def few_nodes(self) -> Collection[Node] | None:
        return self._claim.few_nodes()


class _Room(_Question):
    """Asks for a node that has room."""

    def hope(self, free: int) -> int | None:
        return BEST if self._claim.size.fits(free) else None

    def score(self, node: Node) -> int | None:
        return BEST if self._claim.may_choose(node) else None


class _Prospect(_Question):
    """Asks for a node that has victims, and would have room without all of them."""

    def hope(self, bounds: Bounds) -> int | None:
        return BEST if bounds.may_make_room(self._claim.size, self._claim.priority) else None

    def score(self, node: Node) -> int | None:
        claim = self._claim
        reachable = node.free + claim.survey.evictable_on(node, claim.priority)
        return BEST if claim.size.fits(reachable) and claim.may_choose(node) else None


class _Eviction(_Question):
    """Asks for the node that lacks room, and where the victims on the node itself score best."""

    def __init__(self, claim: _Claim, queue_shortfall: int) -> None:
        self._claim, self._queue_shortfall = claim, queue_shortfall
        self.key = (claim.key, queue_shortfall)
        self.victims: list[Ask] = []  # On the node that was scored last.

    def hope(self, bounds: Bounds) -> int | None:
        claim = self._claim
        return bounds.best_score(claim.state.layout, claim.size, claim.priority, self._queue_shortfall)

    def score(self, node: Node) -> int | None:
        claim, lanes = self._claim, self._claim.state.layout
        if not claim.may_choose(node):
            return None
        need = lanes.larger(lanes.shortfall(claim.size, node.free), self._queue_shortfall)
        self.victims = claim.survey.victims_on(node, need, claim.sparing()) or []
        return score_of(self.victims) if self.victims else None
