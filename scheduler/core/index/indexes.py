"""Keeps the indexes in step with the state: notes what each event touches, and catches up before each decision."""

from functools import partial
from typing import Any, Final, Self

from ....schemas import events as ev
from ..recorder import Observer
from ..rules.asks import has_sent_placeholders
from ..state import ACCEPTED, COMPLETED, COMPLETING, FAILED, PENDING, App, Ask, Node, Queue, State
from .backfill import BackfillIndex
from .nodes import NodeIndex
from .pending import PendingIndex
from .preemption.index import PreemptionIndex
from .ranking import Ranking
from .swaps import SwapIndexes
from .tokens import Tokens

_MAX_UNUSED: Final = 4_096  # The backfill index is dropped once it lags by half of the asks and this many more.


class Indexes:
    """All the indexes of one configuration. A reload makes new ones.

    An observer is named for what its event does to other asks. One that relaxes frees room or quota, so blocked
    classes must be checked again. One that tightens only uses them up, so what was blocked stays blocked. That is
    why a long run of allocations does not go through the backlog again for each.
    """

    def __init__(self, state: State, now: int) -> None:
        self.state = state
        self.nodes = NodeIndex(state)
        self.ranking = Ranking(state)
        self.tokens = Tokens()
        self.swaps = SwapIndexes()
        self.pending_index = PendingIndex(state, self.ranking, self.tokens, now)
        self._changes, self._unreported = self.ranking.changes, self.pending_index.unreported
        self._preemption: PreemptionIndex | None = None
        self._backfill: BackfillIndex | None = None
        self._barred = {app for app in state.apps.values() if app.gang_barrier}  # As last seen.
        # For each gang that has not started, whether its members were placeholders when it was last seen.
        gangs = (app for app in state.apps.values() if app.gang_total is not None and not app.gang_started)
        self._members = {app: has_sent_placeholders(app) for app in gangs if app.asks}

    @classmethod
    def refreshed(cls, state: State, now: int) -> Self:
        indexes = cls(state, now)
        indexes.refresh()
        return indexes

    @property
    def now(self) -> int:
        return self.pending_index.now

    def preemption(self) -> PreemptionIndex:
        """Returns preemption's indexes. They are made on first use, and again once they are mostly of what has gone."""
        if self._preemption and self._preemption.departures > len(self.state.nodes) + len(self.state.queues):
            self._drop_preemption()
        if self._preemption is None:
            self._preemption = PreemptionIndex(self.state, self.tokens)
        self._preemption.catch_up()
        return self._preemption

    def backfill(self) -> BackfillIndex:
        """Returns the backfill pass's index. It is made on first use."""
        if self._backfill is None:
            self._backfill = BackfillIndex(self.state)
            self.pending_index.refiled = self._backfill.stale_asks
        self._backfill.catch_up(self.now)
        return self._backfill

    def _drop_preemption(self) -> None:
        if self._preemption is not None:
            self._preemption.hopeless.clear()
        self._preemption = None

    def observers(self) -> dict[type[ev.Event], Observer]:
        """Covers every event whose reducer returns something, except timers and the end of a reload."""
        observers: dict[type[ev.Event], Observer] = {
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
            ev.AskUpdated: self._updated,
            ev.Allocated: self._placed,
            ev.Reserved: self._reserved,
            ev.ReplacementStarted: self._placed,
            ev.ReleaseRequested: self._release_requested,
            ev.Resized: self._relaxed,
            ev.AskWithdrawn: self._relaxed,
            ev.Released: self._released,
            ev.ReplacementReversed: self._relaxed,
            ev.Unreserved: self._unreserved,
            ev.PreemptionStarted: self._tightened,
            ev.PreemptionLapsed: self._relaxed,
            ev.DemandReported: self._demand_reported,
            ev.ProtectionChanged: self._protection_changed,
            ev.StartPlanned: self._plan_changed,
            ev.PlanDropped: self._plan_changed,
        }
        if self.state.policy == ev.BACKFILL:
            return {kind: partial(self._under_backfill, observer) for kind, observer in observers.items()}
        return observers

    def _under_backfill(self, observer: Observer, event: Any, touched: Any) -> None:
        observer(event, touched)
        if type(touched) is Ask:
            app = touched.app
            if app.gang_total is not None and (not app.gang_started or app in self._members):
                self.gang_changed(app)
        if (backfill := self._backfill) is not None:
            backfill.note(event, touched)
            if self.state.plans or type(event) is ev.PlanDropped:
                self.tokens.rearranged = True  # A swap may wait for a plan, which any event can change.
            if len(backfill.stale_asks) > len(self.state.asks) // 2 + _MAX_UNUSED:
                self._backfill = self.pending_index.refiled = None

    def gang_changed(self, app: App) -> None:
        """Files an application's asks again if others among them now wait for its gang, as `is_gathering` says."""
        members = None if app.gang_started else has_sent_placeholders(app)
        if self._members.get(app) is not members:
            self.pending_index.stale.update(dict.fromkeys(self.pending_index.asks_of(app)))
        if members is None or not app.asks:
            self._members.pop(app, None)
        else:
            self._members[app] = members

    def refresh(self) -> None:
        """Ends the tokens that the last events have made void, and files the asks that they have made stale."""
        tokens, pending_index = self.tokens, self.pending_index
        if self._preemption is not None and self._preemption.hopeless.classes:
            self.preemption()
        if tokens.relaxed or tokens.rearranged:
            tokens.renew()
        elif not pending_index.stale:
            return
        self.ranking.check_scale()
        if pending_index.stale:
            pending_index.file_stale()

    def app_changed(self, app: App) -> None:
        self._changes.append(app)
        if self._unreported.asks:
            self._unreported.touched[app] = None
        self.pending_index.check_context(app)

    def check_barrier(self, app: App) -> None:
        """Lets a gang's real asks swap or run, if its barrier has just been lifted."""
        if app in self._barred and not app.gang_barrier:
            self._barred.remove(app)
            self.tokens.rearranged = True
            for group in app.task_groups.values():
                self.pending_index.stale.update(group.pending_real)
                self.pending_index.swappable.check(app, group)

    def _app_left(self, event: Any, app: App) -> None:
        self._barred.discard(app)
        self.swaps.pop(app, None)
        self.app_changed(app)
        self.tokens.relax(app.queue, app)

    def _app_state_changed(self, event: ev.AppStateChanged, app: App) -> None:
        self.app_changed(app)
        if event.state in (COMPLETING, COMPLETED, FAILED):
            self.tokens.relax(app.queue, app)

    def _queue_configured(self, event: Any, queue: Queue) -> None:
        """A dynamic queue was made, or tags changed its quotas."""
        self.tokens.relax(queue)
        self.ranking.queue_changed(queue)
        if queue.apps:  # Its allocations may have gained or lost a guarantee.
            self._drop_preemption()
        for app in queue.apps.values():
            self.app_changed(app)
            self.pending_index.stale.update((ask, None) for ask in app.asks if ask.state == PENDING)

    def _queue_removed(self, event: Any, queue: Queue) -> None:
        self.tokens.relax(queue)
        self.ranking.drop_queue(queue)
        self.pending_index.drop_queue(queue)
        if self._preemption is not None:
            self._preemption.drop_queue(queue)

    def _node_redefined(self, event: Any, node: Node) -> None:
        """Follows a node that came, went or changed."""
        self._node_relaxed(event, node)
        self.nodes.redefined(node)
        if self._preemption is not None and isinstance(event, ev.NodeLeft):
            self._preemption.departures += 1

    def _node_relaxed(self, event: Any, node: Node) -> None:
        self.tokens.relaxed = True
        self._node_changed(node)
        self._offer_placeholders(node)

    def _offer_placeholders(self, node: Node) -> None:
        """Tells the swap indexes that the node may now suit real asks that it did not."""
        if self.swaps:
            for ask in node.asks:
                self.swaps.changed(ask)

    def _foreign_changed(self, event: Any, nodes: list[Node]) -> None:
        for node in nodes:
            self._node_relaxed(event, node)

    def _node_changed(self, node: Node, charged: Queue | None = None) -> None:
        """`charged` is the leaf whose usage has changed with it."""
        self.nodes.changed(node)
        if (preemption := self._preemption) is not None:
            preemption.stale[node] = None
            if charged is not None:
                preemption.charged[charged] = None
        if node.reservations and node.ordinary_reservations:
            self.pending_index.stale.update(node.reservations)  # Their classes say whether they fit.

    def _submitted(self, event: Any, ask: Ask) -> None:
        """Notes a new ask. A task group's first placeholder makes its real asks wait, which changes their keys."""
        self.pending_index.stale[ask] = None
        self._changes.append(ask.app)
        if ask.held is not None:  # It is never filed, but its creation time may move its application ahead of others.
            self.app_changed(ask.app)
        if (group := ask.task_group) is not None:
            self.swaps.changed(ask)
            if ask.app.gang_barrier:
                self._barred.add(ask.app)
            if not ask.placeholder:
                self.pending_index.swappable.check(ask.app, group)
            elif group.open == 1:
                self.pending_index.stale.update(group.pending_real)

    def _updated(self, event: Any, ask: Ask) -> None:
        """Files the ask anew, unless it is held. Those behind it may now be first to swap, or count as demand."""
        self.pending_index.remove(ask)
        self._relaxed(event, ask)
        if ask.reservation is not None:  # The ports that it had may have been kept for it.
            self._offer_placeholders(ask.reservation)

    def _placed(self, event: ev.Allocated | ev.ReplacementStarted, ask: Any) -> None:
        self.pending_index.remove(ask)
        if ask.task_group is not None:
            self.pending_index.swappable.check(ask.app, ask.task_group)
            if ask.placeholder:
                self.swaps.changed(ask)
            self.check_barrier(ask.app)
        self._changes.append(ask.app)
        self._took_room(event, ask.app, ask.node)

    def _release_requested(self, event: ev.ReleaseRequested, ask: Any) -> None:
        if event.reason == ev.PREEMPTED_BY_SCHEDULER:
            self.tokens.promise(ask.app.queue)
        if ask.placeholder:
            self.pending_index.swappable.check(ask.app, ask.task_group)
            self._changes.append(ask.app)  # Another pair may now be its first.
        if ask.constraints.ports:  # An ask that requires the node may now reserve it.
            self.tokens.rearranged = True
        self._took_room(event, ask.app, ask.node)

    def _protection_changed(self, event: Any, ask: Ask) -> None:
        """The order of victims changes, and with it which of them a guarantee can still spare."""
        if ask.node is not None and self._preemption is not None:
            self._preemption.stale[ask.node] = None
            self.tokens.rearranged = True

    def _plan_changed(self, event: Any, plan: Any) -> None:
        """No index depends on a plan."""

    def _reserved(self, event: ev.Reserved, ask: Ask) -> None:
        """A reservation makes no victim and changes no usage, so unlike an allocation it helps no blocked class."""
        rearranged = self.tokens.rearranged
        self._tightened(event, ask)
        self.tokens.rearranged = rearranged

    def _tightened(self, event: Any, ask: Ask) -> None:
        self.pending_index.stale[ask] = None
        self._took_room(event, ask.app, self.state.nodes[event.node])

    def _took_room(self, event: ev.Decision, app: App, node: Node) -> None:
        """Follows an event that used up quota or a node, which as a rule helps no other ask."""
        if self._unreported.asks:
            self._unreported.touched[app] = None
        if app.state == ACCEPTED:  # It may have taken a slot.
            self.pending_index.check_context(app)
        self._node_changed(node, app.queue)
        # What an input causes is unchecked: it can land on a reserved node, or grow a draining one.
        if event.cause_seq is not None:
            self.tokens.relaxed = True
        elif self.tokens.allocation_may_help:
            self.tokens.rearranged = True

    def _unreserved(self, event: ev.Unreserved, ask: Ask) -> None:
        """An ask that was waiting for victims frees quota, unless it is being placed."""
        if event.reason == "placed":  # Its `Allocated` follows, perhaps on another node.
            self._node_changed(self.state.nodes[event.node])
        elif event.reason in ("displaced", "moved"):
            self._tightened(event, ask)
            self.tokens.promise(ask.app.queue)  # If it was waiting for victims, its queues now claim less.
        else:
            self._relaxed(event, ask)
        if ask.constraints.ports:  # They may have been kept for it.
            self._offer_placeholders(self.state.nodes[event.node])
        self.tokens.rearranged = True

    def _released(self, event: ev.Released, ask: Any) -> None:
        self._loosened(ask, ask.node)

    def _relaxed(self, event: Any, ask: Ask) -> None:
        if ask.state == PENDING:
            self.pending_index.stale[ask] = None
        else:
            self.pending_index.remove(ask)
        if ask.task_group is not None:
            self.pending_index.swappable.check(ask.app, ask.task_group)
            self.swaps.changed(ask)
            self.check_barrier(ask.app)
        self._loosened(ask, self.state.nodes.get(getattr(event, "node", None) or "") or ask.reservation)

    def _loosened(self, ask: Ask, node: Node | None) -> None:
        """Follows an event that freed quota or a node, which may help any ask that shares them."""
        app = ask.app
        self.tokens.relax(app.queue, app)
        self._changes.append(app)
        if self._unreported.asks:
            self._unreported.touched[app] = None
        if node is not None:
            self._node_changed(node, app.queue)
            if ask.constraints.ports:
                self._offer_placeholders(node)
        if ask.preemptor is not None and ask.preemptor.state == PENDING:
            self.pending_index.stale[ask.preemptor] = None
        if ask.placeholder and (group := ask.task_group) is not None and group.pending_real:
            self.pending_index.swappable.check(app, group)
            if not group.open:
                self.pending_index.stale.update(group.pending_real)

    def _demand_reported(self, event: Any, ask: Ask) -> None:
        self._unreported.discard(ask, self.pending_index.pending.asks[ask].ask_class)
