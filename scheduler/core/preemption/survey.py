"""What is known of the possible victims on each node. It is gathered as searches need it, and kept up to date."""

from collections.abc import Sized
from functools import partial
from math import inf
from typing import Final

from ..state import Ask, Node, Queue, State
from .bounds import Bounds, bounds_of, merge
from .lineup import Lineup
from .standing import Outlook, Reach, Sparing, Standings, is_within, outlook_of, shifts_priority
from .surpluses import Surpluses
from .tree import Roster, Tree
from .victims import can_be_victim, select, turn_of

_MAX_SURVEYS: Final = 64
_MAX_LINEUPS: Final = 64
_QUICK_REFUSALS: Final = 64  # After so many, looking at every node once is cheaper than at every queue again.


class View:
    """How every leaf stands towards the asks with one outlook and reach."""

    def __init__(self, outlook: Outlook, reach: Reach) -> None:
        self.standings = Standings(outlook, reach)
        top, own = reach
        # Views that differ only in which guarantors they are below share a survey.
        local = [queue for queue in outlook.ancestors if queue not in top.lineage and not shifts_priority(queue)]
        self.common = outlook._replace(ancestors=tuple(queue for queue in outlook.ancestors if queue not in local))
        self.common_reach: Reach = (top, own if own in self.common.ancestors else None)
        self.top = top
        self.shares = [queue for queue in local if own is None or queue in own.lineage[1:]]  # With some victims.


class Survey:
    """The victims of any ask that wants certain types and has one of some views, whatever its size and priority."""

    def __init__(self, state: State, roster: Roster, standings: Standings, wanted: int) -> None:
        self._state, self._lanes, self._wanted = state, state.layout, wanted
        self.standings = standings  # Those of an ask that shares no guarantee below the top of its reach.
        self._stale: dict[Node, None] = {}
        self.tree = Tree(roster, self._look, partial(merge, state.layout))
        self._surpluses = Surpluses(state.layout)
        self._victims: dict[Node, list[Ask]] = {}
        self._sorted: set[Node] = set()
        self._quick_refusals = _QUICK_REFUSALS

    def note_changes(self, nodes: dict[Node, None], guarantors: set[Queue]) -> None:
        self._stale.update(nodes)
        self._surpluses.note_charges(guarantors)

    def catch_up(self) -> None:
        if self._stale:
            self.tree.renew(self._stale)
            self._stale.clear()
        if self._surpluses.charged:
            self.tree.renew(self._surpluses.catch_up())

    def admit(self, view: View) -> None:
        for guarantor in view.shares:
            if guarantor not in self._surpluses.shared:
                doubted = self._surpluses.share(guarantor)
                if doubted and any(map(self._has_spare, guarantor.subtree())):
                    self.tree.renew(doubted)

    def is_plainly_empty(self) -> bool:
        """Whether the queues alone show that there is no victim."""
        if self._quick_refusals and not any(map(self._has_spare, self._state.queues.values())):
            self._quick_refusals -= 1
            return True
        self._quick_refusals = 0
        return False

    def _has_spare(self, queue: Queue) -> bool:
        if not (queue.apps and queue.net and (standing := self.standings[queue])):
            return False
        spare = self._surpluses.spare_in(queue, standing)
        return not standing.guarantors or self._lanes.positive(spare) & self._wanted != 0

    def evictable_on(self, node: Node, priority: int) -> int:
        """At most. Only for a node that the tree has looked at."""
        standings = ((self.standings[victim.app.queue], victim) for victim in self._victims[node])
        return sum(v.size.packed for standing, v in standings if standing and standing.rank(v.priority) <= priority)

    def victims_on(self, node: Node, need: int, sparing: Sparing) -> list[Ask] | None:
        """Only for a node that the tree has looked at."""
        victims = self._victims[node]
        if node not in self._sorted:
            victims.sort(key=turn_of)
            self._sorted.add(node)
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
    """Made for one set of nodes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.stale: dict[Node, None] = {}  # The nodes that have changed since the last catch-up,
        self.charged: dict[Queue, None] = {}  # and the queues whose usage has. No queue's does without a node's.
        self._roster = Roster(state.nodes)
        self.rooms = Tree(self._roster, lambda node: node.free, state.layout.larger)
        self._views: dict[tuple[Outlook, Reach], View] = {}
        self._views_from: dict[tuple[Queue, Reach], View] = {}
        self._surveys: dict[tuple[Outlook, Reach, int], Survey] = {}  # The last one used comes last.
        self._lineups: dict[Queue, Lineup] = {}

    def drop_queue(self, queue: Queue) -> None:
        """Its parent stands in for it."""
        if queue in self.charged and queue.parent is not None:
            self.charged[queue.parent] = self.charged.pop(queue)

    def catch_up(self) -> None:
        if stale := self.stale:
            guarantors = {guarantor for queue in self.charged for guarantor in queue.guarantors}
            self.rooms.renew(stale)
            for survey in self._surveys.values():
                survey.note_changes(stale, guarantors)
            for lineup in self._lineups.values():
                lineup.stale.update(stale)
            stale.clear()
            self.charged.clear()

    def view(self, leaf: Queue, reach: Reach) -> View:
        view = self._views_from.get((leaf, reach))
        if view is None:
            if self._has_outlived_queues(self._views_from):
                self._views, self._views_from = {}, {}
            # Being under its own guarantee, a leaf has nothing to spare. Not naming it lets others share its view.
            key = (outlook_of(leaf), (reach[0], None) if reach[1] is leaf else reach)
            view = self._views_from[leaf, reach] = self._views.get(key) or self._views.setdefault(key, View(*key))
        elif self._has_outlived_queues(view.standings):
            view.standings.clear()
        return view

    def survey(self, view: View, wanted: int) -> Survey:
        key = (view.common, view.common_reach, wanted)
        survey = self._surveys.pop(key, None)
        if survey is None or self._has_outlived_queues(survey.standings):
            survey = Survey(self._state, self._roster, Standings(view.common, view.common_reach), wanted)
            if len(self._surveys) >= _MAX_SURVEYS:
                del self._surveys[next(iter(self._surveys))]
        self._surveys[key] = survey
        survey.catch_up()
        survey.admit(view)
        return survey

    def lineup(self, top: Queue) -> Lineup:
        lineup = self._lineups[top] = self._lineups.pop(top, None) or Lineup(self._state, top)
        if len(self._lineups) > _MAX_LINEUPS:
            del self._lineups[next(iter(self._lineups))]
        return lineup

    def _has_outlived_queues(self, cache: Sized) -> bool:
        """Dynamic queues come and go."""
        return len(cache) > 4 * len(self._state.queues)
