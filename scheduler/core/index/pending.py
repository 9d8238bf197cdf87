"""Files each pending ask, by its class, in the queues of the passes that may move it."""

from collections.abc import Callable, Iterator
from typing import Final

from ....schemas.events import BACKFILL
from ..rules.asks import SchedulingKey, is_gathering, next_change, normal_key, reserved_key
from ..rules.quotas import QuotaContext
from ..state import PENDING, ROOT, App, Ask, Queue, State, UsageTracker
from ..timer_heap import TimerHeap
from .classes import AskClass, AskClasses, shared_context
from .pending_queue import PendingQueue
from .ranking import Ranking
from .scheduling_queue import PendingAsk, QueueBranch, SchedulingQueue, SwapQueue
from .tokens import Tokens
from .unreported import UnreportedDemand

_MAX_CHANGES: Final = 4_096


class PendingIndex:
    """Holds the passes' queues, and knows when age will change an ask's class."""

    def __init__(self, state: State, ranking: Ranking, tokens: Tokens, now: int) -> None:
        self._root = root = state.queues[ROOT]
        self._state, self._ranking, self._tokens, self._classes = state, ranking, tokens, AskClasses()
        self.now = now
        self.pending = PendingQueue(root, ranking, tokens, state.layout)
        self.ready = PendingQueue(root, ranking, tokens, state.layout)  # Reserved asks that try their own node,
        self.unready = PendingQueue(root, ranking, tokens, state.layout)  # and those that it has no room for.
        self.swappable = SwapQueue(root, ranking, tokens)
        self.unreported = UnreportedDemand()
        self.ageing = TimerHeap[Ask]()
        self.stale: dict[Ask, None] = {ask: None for ask in state.asks.values() if ask.state == PENDING}
        self.refiled: dict[Ask, None] | None = None  # If this is set, each ask that is filed is noted in it.
        self._everyone: SchedulingQueue | None = None  # Unlike `pending`, it puts no one aside.
        self.apps_under: dict[UsageTracker, dict[App, None]] = {}  # Those with pending asks, by user or group.
        self._contexts: dict[App, QuotaContext] = {}
        self._fresh: dict[Ask, AskClass] = {}  # These are not yet in `ageing` or `unreported`; see `settle`.
        for ask in self.stale:
            if ask.task_group is not None:
                self.swappable.check(ask.app, ask.task_group)

    def asks_of(self, app: App) -> list[Ask]:
        branch = self.pending.branches.get(app)  # It has none if all its pending asks are held.
        return [] if branch is None else [entry.ask for entry in branch.members]

    def apps_in_order(
        self, under: Queue | None = None, skips: Callable[[Queue], bool] = lambda leaf: False
    ) -> Iterator[App]:
        """Yields every application with pending asks in scheduling order, even those that the passes have parked.

        Only demand, backfill and `why` need that, so the tree for it is not kept until it is first wanted.
        """
        return self._sorted().in_order(under or self._root, skips)

    def leaves_in_order(self) -> Iterator[QueueBranch]:
        """Yields the leaves with pending asks in scheduling order, each with its applications in order."""
        branches: list[QueueBranch] = [self._sorted().top]
        while branches:
            branch = branches.pop()
            if branch.members and branch.members[0].is_app:
                yield branch
            else:
                branches += reversed(branch.members)

    def first(self) -> PendingAsk | None:
        """Returns the first pending ask in scheduling order."""
        members = self._sorted().top.members
        while members:
            if members[0].is_app:
                return self.pending.branches[members[0].owner].members[0]
            members = members[0].members
        return None

    def _sorted(self) -> SchedulingQueue:
        if self._everyone is None:
            self._everyone = SchedulingQueue(self._root, self._ranking, self._tokens)
            for app in self.pending.branches:
                self._everyone.add(app)
        self._everyone.catch_up()
        return self._everyone

    def lone(self) -> tuple[Ask, SchedulingKey] | None:
        """Returns an ask that has just arrived and has no rival. With no order to keep, it need not be filed first."""
        if len(self.stale) != 1 or self.pending.asks or self.swappable.branches:
            return None
        (ask,) = self.stale
        key = normal_key(self._state, ask, shared_context(ask.app), self.now)
        return None if key.reserved or key.never_moves or ask.held is not None else (ask, key)

    def advance(self, now: int) -> None:
        """Moves to a cycle's time, and marks the asks whose class has changed with age."""
        if self._fresh and now != self.now:
            self.settle()
        self.now = now
        if self.ageing.earliest is not None and self.ageing.earliest <= now:
            self.stale.update(dict.fromkeys(self.ageing.take_due(now)))
        if len(self._ranking.changes) > _MAX_CHANGES:
            self._forget_changes()

    def file_stale(self) -> None:
        """Files the asks that are new or whose class may have changed. A reserved one is in two backlogs.

        A held ask is in none, so that it gives its application no priority and stands in nobody's way.
        """
        pending, ranking, now = self.pending, self._ranking, self.now
        if self.refiled is not None:
            self.refiled.update(self.stale)
        for ask in self.stale:
            if ask.held is not None:
                continue
            app = ask.app
            context = self._contexts.get(app) or self._admit(app)
            ask_class = self._fresh[ask] = self._classes[normal_key(self._state, ask, context, now)]
            if (entry := pending.asks.get(ask)) is not None:
                if self.unreported.asks:
                    self.unreported.discard(ask, entry.ask_class)  # `settle` adds it again.
                if ask_class is not (old := entry.ask_class):
                    pending.file(ask, ask_class)
                    if old.key.reserved and not ask_class.key.reserved:
                        self._unfile_reserved(ask)
            else:
                if pending.file(ask, ask_class).members[0].ask is ask:  # It sets the application's priority.
                    ranking.show(app, ask.priority)
                if self.swappable.starts and not ask.placeholder:
                    self.swappable.starts.pop(app, None)
            if ask_class.key.reserved:
                if self._state.policy == BACKFILL and is_gathering(ask):  # It moves only with its whole gang.
                    self._unfile_reserved(ask)
                else:
                    self._file_reserved(ask, self._classes[reserved_key(ask, context, now)])
        self.stale.clear()

    def remove(self, ask: Ask) -> None:
        """Forgets an ask that is no longer pending."""
        self.stale.pop(ask, None)
        if (entry := self.pending.asks.get(ask)) is None:
            return
        self._fresh.pop(ask, None)
        if self.ageing.earliest is not None:
            self.ageing.cancel(ask)
        if self.unreported.asks:
            self.unreported.discard(ask, entry.ask_class)
        if entry.ask_class.key.reserved:
            self._unfile_reserved(ask)
        members = self.pending.remove(ask).members
        if not members:
            self._dismiss(ask.app)
        elif members[0].ask.priority != ask.priority:
            self._ranking.show(ask.app, members[0].ask.priority)

    def settle(self) -> bool:
        """Does the bookkeeping that only asks that stay pending need, and returns whether there was any.

        Most asks are placed in the cycle in which they arrive, and so never get a timer or a place among the demand.
        """
        for ask, ask_class in self._fresh.items():
            if not (ask.demand_reported or ask_class.key.awaits_swap or ask.required_node is not None):
                self.unreported.add(ask, ask_class)
            age_matters = ask_class.key.reserved or not ask_class.key.awaits_swap
            if age_matters and (changes_at := next_change(self._state, ask, self.now)) is not None:
                self.ageing.set(ask, changes_at, ask.seq)
            else:
                self.ageing.cancel(ask)
        if self.unreported.asks:
            self.unreported.touch((ask.app for ask in self._fresh), self._ranking.scale)
        was_any = bool(self._fresh)
        self._fresh.clear()
        return was_any

    def check_context(self, app: App) -> None:
        """Marks an application's asks for filing again if its quota context has changed."""
        if app in self._contexts and (context := shared_context(app)) != self._contexts[app]:
            self._contexts[app] = context
            self.stale.update(dict.fromkeys(self.asks_of(app)))

    def drop_queue(self, queue: Queue) -> None:
        for scheduling_queue in self._scheduling_queues():
            scheduling_queue.drop_queue(queue)

    def _scheduling_queues(self) -> list[SchedulingQueue]:
        return [self.pending, self.ready, self.unready, self.swappable, *filter(None, [self._everyone])]

    def _forget_changes(self) -> None:
        """Clears the shared list of changes once every queue has seen it. An idle queue would let it grow for ever."""
        self.file_stale()
        self._ranking.check_scale()
        for scheduling_queue in self._scheduling_queues():
            scheduling_queue.catch_up(restart=True)
        self._ranking.changes.clear()

    def _admit(self, app: App) -> QuotaContext:
        if self._everyone is not None:
            self._everyone.add(app)
        for tracker in app.trackers:
            self.apps_under.setdefault(tracker, {})[app] = None
        return self._contexts.setdefault(app, shared_context(app))

    def _dismiss(self, app: App) -> None:
        if self._everyone is not None:
            self._everyone.drop(app)
        for tracker in self._contexts.pop(app).trackers:
            del self.apps_under[tracker][app]
            if not self.apps_under[tracker]:
                del self.apps_under[tracker]
        self.swappable.starts.pop(app, None)
        self._ranking.show(app, None)

    def _file_reserved(self, ask: Ask, ask_class: AskClass) -> None:
        """Files a reserved ask by whether it tries its own node, because those that do go first."""
        is_ready = ask_class.key.fits_own_node or ask_class.key.required is not None
        pending, other = (self.ready, self.unready) if is_ready else (self.unready, self.ready)
        if ask in other.asks:
            other.remove(ask)
        pending.file(ask, ask_class)

    def _unfile_reserved(self, ask: Ask) -> None:
        for pending in self.ready, self.unready:
            if ask in pending.asks:
                pending.remove(ask)
