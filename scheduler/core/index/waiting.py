"""Files each pending ask, by its kind, in the backlogs of the passes that may move it."""

from collections.abc import Callable, Iterator
from typing import Final

from ..quotas import GateFields
from ..state import PENDING, ROOT, App, Ask, Queue, State
from .agenda import Agenda
from .alarms import Alarms
from .backlog import Backlog
from .epochs import Epochs
from .kinds import Kind, Kinds
from .ranking import KIND, Ranking
from .swappable import Swappable
from .unreported import Unreported

_MAX_CHANGES: Final = 4_096


class Waiting:
    def __init__(self, state: State, ranking: Ranking, epochs: Epochs, now: int) -> None:
        self._root = root = state.queues[ROOT]
        self._ranking, self._epochs, self._kinds = ranking, epochs, Kinds(state)
        self.now = now
        self.pending = Backlog(root, ranking, epochs, state.layout)
        self.ready = Backlog(root, ranking, epochs, state.layout)  # Reserved asks that try their own node,
        self.unready = Backlog(root, ranking, epochs, state.layout)  # and those that it has no room for.
        self.swappable = Swappable(root, ranking, epochs)
        self.unreported = Unreported()
        self.ageing = Alarms[Ask]()
        self.stale: dict[Ask, None] = {ask: None for ask in state.asks.values() if ask.state == PENDING}
        self._everyone: Agenda | None = None  # Unlike `pending`, it puts no one aside.
        self._gates: dict[App, GateFields] = {}
        self._fresh: dict[Ask, Kind] = {}  # Not yet in `ageing` or `unreported`. Most are placed before they must be.
        for ask in self.stale:
            if ask.task_group is not None:
                self.swappable.check(ask.app, ask.task_group)

    def asks_of(self, app: App) -> list[Ask]:
        return [rank[-1] for rank in self.pending.lines[app].ranks]

    def apps_in_order(
        self, under: Queue | None = None, skips: Callable[[Queue], bool] = lambda leaf: False
    ) -> Iterator[App]:
        if self._everyone is None:
            self._everyone = Agenda(self._root, self._ranking, self._epochs)
            for app in self.pending.lines:
                self._everyone.add(app)
        self._everyone.catch_up()
        return self._everyone.in_order(under or self._root, skips)

    def lone(self) -> tuple[Ask, Kind] | None:
        """An ask that has just arrived and has no rival, and so no order to keep."""
        if len(self.stale) != 1 or self.pending.ranks or self.swappable.lines:
            return None
        (ask,) = self.stale
        return None if ask.reservation else (ask, self._kinds.for_normal_pass(ask, self._kinds.gate(ask.app), self.now))

    def advance(self, now: int) -> None:
        if self._fresh and now != self.now:
            self.settle()
        self.now = now
        if self.ageing.earliest is not None and self.ageing.earliest <= now:
            self.stale.update(dict.fromkeys(self.ageing.take_due(now)))
        if len(self._ranking.changes) > _MAX_CHANGES:
            self._forget_changes()

    def file_stale(self) -> None:
        """Files the asks that are new or whose kind may have changed. A reserved one is in two backlogs."""
        pending, ranking, now = self.pending, self._ranking, self.now
        for ask in self.stale:
            app = ask.app
            gate = self._gates.get(app) or self._admit(app)
            kind = self._fresh[ask] = self._kinds.for_normal_pass(ask, gate, now)
            if (rank := pending.ranks.get(ask)) is not None:
                if self.unreported.asks:
                    self.unreported.discard(ask, rank[KIND])  # `settle` adds it again.
                if kind is not (old := rank[KIND]):
                    pending.file(ask, kind)
                    if old.reserved and not kind.reserved:
                        self._unfile_reserved(ask)
            else:
                if pending.file(ask, kind).ranks[0][-1] is ask:  # The first ask gives the application its priority.
                    ranking.show(app, ask.priority)
                if self.swappable.starts and not ask.placeholder:
                    self.swappable.starts.pop(app, None)
            if kind.reserved:
                self._file_reserved(ask, self._kinds.for_reserved_pass(ask, gate, now))
        self.stale.clear()

    def remove(self, ask: Ask) -> None:
        """Of an ask that is no longer pending."""
        self.stale.pop(ask, None)
        if (rank := self.pending.ranks.get(ask)) is None:
            return
        self._fresh.pop(ask, None)
        if self.ageing.earliest is not None:
            self.ageing.cancel(ask)
        if self.unreported.asks:
            self.unreported.discard(ask, rank[KIND])
        if rank[KIND].reserved:
            self._unfile_reserved(ask)
        ranks = self.pending.remove(ask).ranks
        if not ranks:
            self._dismiss(ask.app)
        elif ranks[0][0] > rank[0]:
            self._ranking.show(ask.app, -ranks[0][0])

    def settle(self) -> None:
        """Does the bookkeeping that only asks that stay pending need."""
        for ask, kind in self._fresh.items():
            if not (ask.demand_reported or kind.awaits_swap or ask.required_node is not None):
                self.unreported.add(ask, kind)
            age_matters = kind.reserved or not kind.awaits_swap
            if age_matters and (changes_at := self._kinds.next_change(ask, self.now)) is not None:
                self.ageing.set(ask, changes_at, ask.seq)
            else:
                self.ageing.cancel(ask)
        if self.unreported.asks:
            self.unreported.touch((ask.app.queue for ask in self._fresh), self._ranking.scale)
        self._fresh.clear()

    def check_gate(self, app: App) -> None:
        if app in self._gates and (gate := self._kinds.gate(app)) != self._gates[app]:
            self._gates[app] = gate
            self.stale.update(dict.fromkeys(self.asks_of(app)))

    def drop_queue(self, queue: Queue) -> None:
        for agenda in self._agendas():
            agenda.drop_queue(queue)

    def _agendas(self) -> list[Agenda]:
        return [self.pending, self.ready, self.unready, self.swappable, *filter(None, [self._everyone])]

    def _forget_changes(self) -> None:
        self.file_stale()
        self._ranking.check_scale()
        for agenda in self._agendas():
            agenda.catch_up(restart=True)
        self._ranking.changes.clear()

    def _admit(self, app: App) -> GateFields:
        if self._everyone is not None:
            self._everyone.add(app)
        return self._gates.setdefault(app, self._kinds.gate(app))

    def _dismiss(self, app: App) -> None:
        if self._everyone is not None:
            self._everyone.drop(app)
        del self._gates[app]
        self.swappable.starts.pop(app, None)
        self._ranking.show(app, None)

    def _file_reserved(self, ask: Ask, kind: Kind) -> None:
        is_ready = kind.fits_own_node or kind.required is not None
        backlog, other = (self.ready, self.unready) if is_ready else (self.unready, self.ready)
        if ask in other.ranks:
            other.remove(ask)
        backlog.file(ask, kind)

    def _unfile_reserved(self, ask: Ask) -> None:
        for backlog in self.ready, self.unready:
            if ask in backlog.ranks:
                backlog.remove(ask)
