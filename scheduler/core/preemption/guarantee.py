"""Guarantee preemption: finds the node where an ask that is within its queue's guarantee costs the least to run."""

from collections.abc import Collection
from typing import NamedTuple

from ..constraints import Constraints
from ..index.nodes import NodeIndex
from ..state import Ask, Node, Queue, State
from ..vectors import Lanes, Vector
from .bounds import Bounds, score_of
from .lineup import Lineup
from .standing import NEIGHBOURS, Outlook, Sparing, queue_shortfall, reach_of
from .survey import Survey, Surveys
from .tree import BEST
from .victims import select


class Plan(NamedTuple):
    node: Node
    victims: list[Ask]


def find_plan(
    state: State, nodes: NodeIndex, leaf: Queue, size: Vector, constraints: Constraints, priority: int
) -> Plan | None:
    reach = reach_of(leaf, size)
    if reach is None:
        return None
    surveys = nodes.watcher(Surveys, Surveys)
    surveys.catch_up()
    survey = surveys.survey(leaf, reach, size.mask)
    if survey.is_plainly_empty():
        return None
    lanes, shortfall = state.lanes, queue_shortfall(state, leaf, size)
    room = _Room(state, nodes, leaf, surveys.outlook(leaf), size, constraints, priority)
    plan = to_beat = None
    # Where a node has room and only quota is lacking, victims may run anywhere. They are the same for all such nodes.
    if shortfall and (roomy := surveys.rooms.best(room)):
        sparing = Sparing(lanes, survey.standings, size, priority)
        if victims := _victims_anywhere(lanes, surveys.lineup(reach[0]), sparing, shortfall):
            plan, to_beat = Plan(roomy[1], victims), (score_of(victims), roomy[1])
    eviction = _Eviction(lanes, room, survey, shortfall)
    found = survey.tree.best(eviction, to_beat)
    return plan if found is None else Plan(found[1], eviction.victims)


def _victims_anywhere(lanes: Lanes, lineup: Lineup, sparing: Sparing, need: int) -> list[Ask] | None:
    def may_give(leaf: Queue, priority: int, least: Vector) -> object:
        return least.mask & lanes.positive(need - sparing.freed) and sparing.allows(leaf, priority, least)

    return select(lanes, lineup.walk(may_give), need, sparing.take)


class _Room:
    """Asks for a node that the ask may choose, and that has room for it."""

    def __init__(
        self,
        state: State,
        nodes: NodeIndex,
        leaf: Queue,
        outlook: Outlook,
        size: Vector,
        constraints: Constraints,
        priority: int,
    ) -> None:
        self._state, self._nodes, self._leaf, self._outlook = state, nodes, leaf, outlook
        self.size, self._constraints, self.priority = size, constraints, priority
        # Only a priority fence makes the leaf's own reservations stand otherwise than those of a leaf like it.
        self.key = (size, constraints, priority, leaf if outlook.fenced else outlook)

    def few_nodes(self) -> Collection[Node] | None:
        if not self._constraints.selector:
            return None
        members = self._nodes.possible_members(self._constraints)
        return members if 4 * len(members) <= len(self._state.nodes) else None

    def hope(self, free: int) -> int | None:
        return BEST if self.size.fits(free) else None

    def score(self, node: Node) -> int | None:
        return BEST if self.may_choose(node) else None

    def may_choose(self, node: Node) -> bool:
        """A reservation gives way if its ask would lose to this one as a victim."""
        for holder in node.reservations:
            leaf = holder.app.queue
            if (NEIGHBOURS if leaf is self._leaf else self._outlook.towards(leaf)).rank(
                holder.priority
            ) > self.priority:
                return False
        return self.size.fits(node.capacity) and node.meets(self._constraints)


class _Eviction:
    """Asks for the node that lacks room, and where the victims on the node itself score best."""

    def __init__(self, lanes: Lanes, room: _Room, survey: Survey, queue_shortfall: int) -> None:
        self._lanes, self._room, self._survey, self._queue_shortfall = lanes, room, survey, queue_shortfall
        self.key = (room.key, queue_shortfall)
        self.victims: list[Ask] = []  # On the node that was scored last.

    def few_nodes(self) -> Collection[Node] | None:
        return self._room.few_nodes()

    def hope(self, bounds: Bounds) -> int | None:
        return bounds.best_score(self._lanes, self._room.size, self._room.priority, self._queue_shortfall)

    def score(self, node: Node) -> int | None:
        lanes, room = self._lanes, self._room
        if not room.may_choose(node):
            return None
        need = lanes.larger(lanes.shortfall(room.size, node.free), self._queue_shortfall)
        self.victims = self._survey.victims_on(node, need, room.size, room.priority) or []
        return score_of(self.victims) if self.victims else None
