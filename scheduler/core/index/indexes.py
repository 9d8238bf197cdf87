"""Keeps the indexes in step with the state: notes what each event touches, and catches up before each decision."""

from typing import Any

from ....schemas import events as ev
from ..quotas import Gate, gate_fields
from ..recorder import Observer
from ..state import COMPLETED, COMPLETING, FAILED, PENDING, ROOT, App, Ask, Node, Queue, State, TaskGroup
from .agenda import Agenda, Backlog
from .alarms import Alarms
from .kinds import Epoch, Kind, Kinds
from .nodes import NodeIndex
from .ranking import Ranking


class Indexes:
    """Made for one configuration: a reload makes new ones."""

    def __init__(self, state: State, now: int) -> None:
        root = state.queues[ROOT]
        self.state = state
        self.now = now
        self.nodes = NodeIndex(state)
        self.ranking = Ranking(state)
        self.pending = Backlog(root, state.lanes)
        self.reserved = Backlog(root, state.lanes)
        self.swappable = Agenda(root, state.lanes)
        self.reserved.epoch = self.swappable.epoch = self.pending.epoch
        self.swappable_groups: dict[App, dict[TaskGroup, None]] = {}
        self.unreported: dict[Kind, dict[Ask, None]] = {}  # Asks that may yet be reported as demand.
        self.ageing = Alarms[Ask]()
        self.relaxed = False  # Something happened that may let a stuck ask move.
        self.reshuffled = False  # The same, but it cannot have helped one that a quota holds back.
        self.any_change_reshuffles = False  # Set when even an allocation might help.
        self.quota_epoch = Epoch()
        self._kinds = Kinds(state)
        self._gates: dict[App, Gate] = {}
        self._fresh: dict[Ask, Kind] = {}  # Filed in this cycle. Most are placed before it ends.
        self._ranked_for = (state.capacity, state.lanes.shifts)
        self._stale_asks: dict[Ask, None] = {ask: None for ask in state.asks.values() if ask.state == PENDING}
        self._stale_apps: dict[App, None] = {}
        self._stale_queues: dict[Queue, None] = {}
        for ask in self._stale_asks:
            if ask.task_group is not None:
                self._check_swappable(ask.app, ask.task_group)

    def observers(self) -> dict[type[ev.Event], Observer]:
        """For every event whose folder returns something, but timers and the end of a reload."""
        return {
            ev.QueueConfigured: self._queue_configured,
            ev.QueueRemoved: self._queue_removed,
            ev.NodeAdded: self._node_redefined,
            ev.NodeUpdated: self._node_redefined,
            ev.NodeLeft: self._node_redefined,
            ev.NodeCordoned: self._node_relaxed,
            ev.NodeUncordoned: self._node_relaxed,
            ev.NodeDecommissionRequested: self._node_relaxed,
            ev.NodeRecommissioned: self._node_relaxed,
            ev.NodeRemoved: self._node_relaxed,
            ev.ForeignAllocationReported: self._foreign_changed,
            ev.ReleaseReported: self._foreign_changed,
            ev.AppStateChanged: self._app_state_changed,
            ev.AppLeft: self._app_left,
            ev.AskSubmitted: self._submitted,
            ev.Allocated: self._tightened,
            ev.Reserved: self._tightened,
            ev.ReplacementStarted: self._tightened,
            ev.ReleaseRequested: self._tightened,
            ev.Resized: self._relaxed,
            ev.AskWithdrawn: self._relaxed,
            ev.Released: self._relaxed,
            ev.ReplacementReversed: self._relaxed,
            ev.Unreserved: self._unreserved,
            ev.PreemptionStarted: self._preemption_started,
            ev.PreemptionLapsed: self._relaxed,
            ev.DemandReported: self._demand_reported,
        }

    def advance(self, now: int) -> None:
        self.now = now
        for ask in self.ageing.due(now):
            self._stale_asks[ask] = None

    def refresh(self) -> None:
        state = self.state
        if self.relaxed or self.reshuffled:
            if self.relaxed:
                self.quota_epoch = self.quota_epoch.next()
            self.relaxed = self.reshuffled = self.any_change_reshuffles = False
            self.pending.epoch = self.reserved.epoch = self.swappable.epoch = self.pending.epoch.next()
            if self._ranked_for != (state.capacity, state.lanes.shifts):
                self._rank_queues_again()
        elif self._ranked_for[1] is not state.lanes.shifts:
            self._rank_queues_again()
        for app in self._stale_apps:
            self._check_gate(app)
        for ask in self._stale_asks:
            self._file(ask)
        self._stale_asks.clear()
        for app in self._stale_apps:
            self._place_app(app)
        self._stale_apps.clear()
        if self._stale_queues:
            self._place_queues()

    def settle(self) -> None:
        """At the end of a cycle, does the bookkeeping that only asks that stay pending need."""
        self.refresh()
        for ask, kind in self._fresh.items():
            if not (ask.demand_reported or kind.awaits_swap or ask.required_node is not None):
                self.unreported.setdefault(kind, {})[ask] = None
            age_matters = not kind.awaits_swap or ask.reservation is not None
            if age_matters and (changes_at := self._kinds.next_change(ask, self.now)) is not None:
                self.ageing.set(ask, changes_at, ask.seq)
        self._fresh.clear()

    # Noting what changed.

    def app_changed(self, app: App) -> None:
        if app in self._gates:
            self._stale_apps[app] = None

    def _app_left(self, event: Any, app: App) -> None:
        self.relaxed = True

    def _app_state_changed(self, event: ev.AppStateChanged, app: App) -> None:
        self.app_changed(app)
        if event.state in (COMPLETING, COMPLETED, FAILED):
            self.relaxed = True

    def _queue_configured(self, event: Any, queue: Queue) -> None:
        """A dynamic queue was made, or tags changed its quotas."""
        self.relaxed = True
        self.ranking.forget_divisors()
        if queue.apps:  # Its allocations may have gained or lost a guarantee.
            self.nodes.drop_watchers()
        self._stale_asks.update((ask, None) for app in queue.apps.values() for ask in app.asks)
        self._stale_apps.update(dict.fromkeys(queue.apps.values()))
        if queue.parent is not None and len(queue.parent.children) == 2:
            self._stale_queues.update(dict.fromkeys(queue.parent.children.values()))

    def _queue_removed(self, event: Any, queue: Queue) -> None:
        self.ranking.forget_divisors()

    def _node_redefined(self, event: Any, node: Node) -> None:
        self._node_relaxed(event, node)
        self.nodes.redefined(node)

    def _node_relaxed(self, event: Any, node: Node) -> None:
        self.relaxed = True
        self._node_changed(node)

    def _foreign_changed(self, event: Any, nodes: list[Node]) -> None:
        for node in nodes:
            self._node_relaxed(event, node)

    def _node_changed(self, node: Node) -> None:
        self.nodes.changed(node)
        if node.reservations:
            holder = next(iter(node.reservations))
            if holder.required_node is None:  # Its kind says whether it fits.
                self._stale_asks[holder] = None

    def _submitted(self, event: Any, ask: Ask) -> None:
        self._stale_asks[ask] = None
        if (group := ask.task_group) is not None:
            if ask.placeholder and group.open == 1:
                self._stale_asks.update(group.pending_real)
            self._check_swappable(ask.app, group)

    def _tightened(self, event: Any, ask: Ask) -> None:
        self._stale_asks[ask] = self._stale_apps[ask.app] = None
        self._node_changed(self.state.nodes[event.node])
        if ask.task_group is not None:
            self._check_swappable(ask.app, ask.task_group)
        # What an input causes is unchecked: it can land on a reserved node, or grow a draining one.
        if event.cause_seq is not None:
            self.relaxed = True
        elif self.any_change_reshuffles:
            self.reshuffled = True

    def _preemption_started(self, event: ev.PreemptionStarted, ask: Ask) -> None:
        self._tightened(event, ask)
        self.reshuffled = True

    def _unreserved(self, event: ev.Unreserved, ask: Ask) -> None:
        """One that was waiting frees quota, unless it is being placed. A displaced or moved one was not waiting."""
        if event.reason in ("placed", "displaced", "moved"):
            self._tightened(event, ask)
            self.reshuffled = True
        else:
            self._relaxed(event, ask)

    def _relaxed(self, event: Any, ask: Ask) -> None:
        self.relaxed = True
        self._stale_asks[ask] = self._stale_apps[ask.app] = None
        node = self.state.nodes.get(getattr(event, "node", None) or "") or ask.reservation
        if node is not None:
            self._node_changed(node)
        if ask.preemptor is not None:
            self._stale_asks[ask.preemptor] = None
        if (group := ask.task_group) is not None:
            if ask.placeholder and not group.open:
                self._stale_asks.update(group.pending_real)
            self._check_swappable(ask.app, group)

    def _demand_reported(self, event: Any, ask: Ask) -> None:
        self._drop_unreported(ask, self.pending.ranks[ask][-2])

    def _check_swappable(self, app: App, group: TaskGroup) -> None:
        if group.free and group.pending_real:
            self.swappable_groups.setdefault(app, {})[group] = None
        elif (groups := self.swappable_groups.get(app)) is not None:
            groups.pop(group, None)
            if not groups:
                del self.swappable_groups[app]

    # Catching up.

    def _check_gate(self, app: App) -> None:
        gate = self._gates.get(app)
        if gate is not None and gate != gate_fields(app):
            del self._gates[app]
            if (line := self.pending.lines.get(app)) is not None:
                self._stale_asks.update((rank[-1], None) for rank in line.ranks)

    def _file(self, ask: Ask) -> None:
        pending, app = self.pending, ask.app
        old = pending.ranks.get(ask)
        if old is not None and self._fresh.pop(ask, None) is None:
            self.ageing.cancel(ask)
            self._drop_unreported(ask, old[-2])
        if ask.state != PENDING:
            if old is not None:
                pending.file(ask, None)
                if self.reserved.ranks:
                    self.reserved.file(ask, None)
            return
        self._stale_apps[app] = None
        gate = self._gates.get(app) or self._gates.setdefault(app, Gate(*gate_fields(app)))
        kind = self._fresh[ask] = self._kinds.for_normal_pass(ask, gate, self.now)
        pending.file(ask, (-ask.priority, ask.created_at, ask.seq, kind, ask))
        if ask.reservation is not None:
            kind = self._kinds.for_reserved_pass(ask, gate, self.now)
            self.reserved.file(ask, (kind.own_node is None, -ask.priority, ask.created_at, ask.seq, kind, ask))
        elif old is not None and self.reserved.ranks:
            self.reserved.file(ask, None)

    def _drop_unreported(self, ask: Ask, kind: Kind) -> None:
        if (asks := self.unreported.get(kind)) is not None:
            asks.pop(ask, None)
            if not asks:
                del self.unreported[kind]

    def _place_app(self, app: App) -> None:
        leaf, line = app.queue, self.pending.lines.get(app)
        if line is None:
            self._gates.pop(app, None)
        rank = self.ranking.rank_app(app, None if line is None else -line.ranks[0][0])
        self.pending.place(app, leaf, rank)
        if self.reserved.ranks:
            self.reserved.place(app, leaf, rank if app in self.reserved.lines else None)
        if app in self.swappable_groups or self.swappable.ranks:
            self.swappable.place(app, leaf, rank if app in self.swappable_groups else None)
        if self.pending.ranks:
            self._stale_queues[leaf] = None

    def _rank_queues_again(self) -> None:
        """Shares depend on the cluster's capacity."""
        self._ranked_for = (self.state.capacity, self.state.lanes.shifts)
        self.ranking.forget_divisors()
        queues = [self.pending.root]
        for queue in queues:
            if not queue.settings.leaf and queue in self.pending.lines:
                queues.extend(rank[-1] for rank in self.pending.lines[queue].ranks)
        self._stale_queues.update(dict.fromkeys(queues))

    def _place_queues(self) -> None:
        stale = self._stale_queues
        if len(stale) == 1:
            deepest_first = next(iter(stale)).lineage
        else:
            lineages = {member: None for queue in stale for member in queue.lineage}
            deepest_first = sorted(lineages, key=lambda queue: -len(queue.lineage))
        stale.clear()
        agendas = [agenda for agenda in (self.pending, self.reserved, self.swappable) if agenda.ranks]
        for queue in deepest_first:
            if (parent := queue.parent) is not None:
                rank = self.ranking.rank_queue(queue, parent)
                for agenda in agendas:
                    agenda.place(queue, parent, rank if queue in agenda.lines else None)
