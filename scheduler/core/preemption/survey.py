"""What is known of the possible victims on each node. It is gathered as searches need it, and kept up to date."""

from collections.abc import Sized
from functools import partial
from math import inf
from typing import Final

from ..state import Ask, Node, Queue, State
from ..vectors import Vector
from .bounds import Bounds, bounds_of, merge
from .lineup import Lineup
from .standing import Outlook, Reach, Sparing, Standings, is_within, outlook_of
from .surpluses import Surpluses
from .tree import Roster, Tree
from .victims import can_be_victim, select, turn_of

_MAX_SURVEYS: Final = 64
_MAX_LINEUPS: Final = 64
_QUICK_REFUSALS: Final = 64  # After so many, looking at every node once is cheaper than at every queue again.


class Survey:
    """For the asks with one outlook and reach that want the same types, whatever their size and priority."""

    def __init__(self, state: State, roster: Roster, standings: Standings, wanted: int) -> None:
        self._state, self._lanes, self._wanted = state, state.lanes, wanted
        self.standings = standings
        self.stale: dict[Node, None] = {}
        self.tree = Tree(roster, self._look, partial(merge, state.lanes))
        self._surpluses = Surpluses(state.lanes)
        self._victims: dict[Node, list[Ask]] = {}
        self._sorted: set[Node] = set()
        self._quick_refusals = _QUICK_REFUSALS

    def catch_up(self) -> None:
        if self.stale:  # No queue's usage changes without a node's.
            self.tree.renew(self.stale)
            self.stale.clear()
            if self._surpluses:
                self.tree.renew(self._surpluses.catch_up())

    def is_plainly_empty(self) -> bool:
        """Whether the queues alone show that there is no victim."""
        if not self._quick_refusals:
            return False
        for leaf in self._state.queues.values():
            if leaf.apps and leaf.net and (standing := self.standings[leaf]):
                spare = self._surpluses.spare_in(leaf, standing)
                if not standing.guarantors or self._lanes.positive(spare) & self._wanted:
                    self._quick_refusals = 0
                    return False
        self._quick_refusals -= 1
        return True

    def victims_on(self, node: Node, need: int, size: Vector, priority: int) -> list[Ask] | None:
        """Only for a node that the tree has looked at."""
        victims = self._victims[node]
        if node not in self._sorted:
            victims.sort(key=turn_of)
            self._sorted.add(node)
        sparing = Sparing(self._lanes, self.standings, size, priority)
        chosen = select(self._lanes, victims, need, sparing.take)
        if sparing.taken or sparing.refused:
            self._surpluses.note_plan(node, sparing)
            if sparing.refused:  # Its bounds may count on a surplus that has gone.
                self._surpluses.spares.clear()
                self.tree.look_again(node)
        return chosen

    def _look(self, node: Node) -> Bounds | None:
        standings, surpluses = self.standings, self._surpluses
        victims = self._victims[node] = []
        self._sorted.discard(node)
        lowest_rank = inf
        protectors: set[Queue] = set()
        protected: set[int] = set()
        for ask in node.asks:
            leaf = ask.app.queue
            standing = standings[leaf]
            if standing is None or not can_be_victim(ask):
                continue
            if standing.guarantors:
                spare = surpluses.spares.get(leaf)
                if not is_within(
                    surpluses.spare_in(leaf, standing) if spare is None else spare, ask.size, self._wanted
                ):
                    protectors.update(standing.guarantors)
                    protected.add(ask.size.packed)
                    continue
            victims.append(ask)
            if (rank := standing.rank(ask.priority)) < lowest_rank:
                lowest_rank = rank
        if protected:
            surpluses.note_refusals(node, protectors, protected)
        return bounds_of(self._lanes, node.free, victims, lowest_rank) if victims else None


class Surveys:
    """The node index marks the nodes that change as stale, and drops all this when the set of nodes changes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.stale: dict[Node, None] = {}
        self._roster = Roster(state.nodes)
        self.rooms = Tree(self._roster, lambda node: node.free, state.lanes.larger)
        self._outlooks: dict[Queue, Outlook] = {}
        self._surveys: dict[tuple[Outlook, Reach, int], Survey] = {}  # The last one used comes last.
        self._lineups: dict[Queue, Lineup] = {}

    def catch_up(self) -> None:
        if stale := self.stale:
            self.rooms.renew(stale)
            for survey in self._surveys.values():
                survey.stale.update(stale)
            for lineup in self._lineups.values():
                lineup.stale.update(stale)
            stale.clear()

    def outlook(self, leaf: Queue) -> Outlook:
        outlook = self._outlooks.get(leaf)
        if outlook is None:
            if self._has_outlived_queues(self._outlooks):
                self._outlooks.clear()
            outlook = self._outlooks[leaf] = outlook_of(leaf)
        return outlook

    def survey(self, leaf: Queue, reach: Reach, wanted: int) -> Survey:
        if reach[1] is leaf:
            # Being under its guarantee, the leaf has nothing to spare. Not naming it lets others share its survey.
            reach = (reach[0], None)
        outlook = self.outlook(leaf)
        key = (outlook, reach, wanted)
        survey = self._surveys.pop(key, None)
        if survey is None or self._has_outlived_queues(survey.standings):
            survey = Survey(self._state, self._roster, Standings(outlook, reach), wanted)
            if len(self._surveys) >= _MAX_SURVEYS:
                del self._surveys[next(iter(self._surveys))]
        self._surveys[key] = survey
        survey.catch_up()
        return survey

    def lineup(self, top: Queue) -> Lineup:
        lineup = self._lineups[top] = self._lineups.pop(top, None) or Lineup(self._state, top)
        if len(self._lineups) > _MAX_LINEUPS:
            del self._lineups[next(iter(self._lineups))]
        return lineup

    def _has_outlived_queues(self, cache: Sized) -> bool:
        """Dynamic queues come and go."""
        return len(cache) > 2 * len(self._state.queues)
