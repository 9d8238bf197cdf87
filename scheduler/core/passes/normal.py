"""The normal pass: allocate the first ask that fits; failing that, reserve a node or preempt for it."""

from typing import Final

from .. import actions
from ..index.agenda import Decision
from ..index.indexes import Indexes
from ..index.kinds import Kind
from ..index.nodes import Pool
from ..preemption.guarantee import find_plan
from ..quotas import is_held, over_limit, over_max
from ..recorder import Recorder
from ..state import ACTIVE, BACKOFF_TIMER, App, Ask, Node
from ..timers import set_timer

_NO_NODE: Final[Decision] = (None,)  # Counts towards a back-off.


def _back_off(recorder: Recorder, app: App) -> None:
    set_timer(recorder, BACKOFF_TIMER, app.name, recorder.now + app.queue.settings.backoff_delay_ms)


def _reserve_closest(recorder: Recorder, ask: Ask, pool: Pool) -> None:
    actions.reserve(recorder, ask, pool.closest_fit(ask.size))


def _claim_required_node(recorder: Recorder, ask: Ask, node: Node) -> None:
    holder = next(iter(node.reservations), None)
    if holder is not None and holder.required_node is None:
        actions.unreserve(recorder, holder, "displaced")
    if not node.reservations and ask.size.fits(node.free):
        actions.allocate(recorder, ask, node)
    else:
        actions.reserve(recorder, ask, node, "required-node")


class NormalPass:
    def __init__(self, indexes: Indexes) -> None:
        self._indexes, self._state, self._backlog = indexes, indexes.state, indexes.pending

    def decide(self) -> Decision | None:
        return self._backlog.first(self._visit, self._judge)

    def _visit(self, app: App) -> Decision | None:
        patience = app.queue.settings.backoff_asks
        if not patience:
            return self._backlog.first_ask(app, self._judge)
        ranks = self._backlog.lines[app].ranks
        for *_, kind, ask in ranks:
            if not patience:
                return _back_off, app
            verdict = self._backlog.verdict(kind, self._judge)
            if verdict is _NO_NODE:
                patience -= 1
            elif verdict is not None:
                return verdict[0], ask, *verdict[1:]
        return None

    def _judge(self, kind: Kind) -> Decision | None:
        gate, size = kind.gate, kind.size
        if kind.awaits_swap or gate.backing_off or is_held(gate) or (gate.meters and over_limit(gate, size)):
            kind.stuck = self._indexes.quota_epoch
            return None
        if over_max(self._state, gate.queue, size, kind.waiting):
            if kind.priority is None:
                kind.stuck = self._indexes.quota_epoch
            return self._preempt(kind)
        if kind.required_node is not None:
            node = self._state.nodes.get(kind.required_node)
            usable = node and node.state == ACTIVE and size.fits(node.capacity) and node.meets(kind.constraints)
            return (_claim_required_node, node) if usable and kind.may_reserve else None
        pool = self._indexes.nodes.pool(kind.constraints)
        if (node := pool.first_fit(size)) is not None:
            return actions.allocate, node
        if kind.may_reserve and pool.has_capacity_for(size):
            return _reserve_closest, pool
        counts = gate.queue.settings.backoff_asks and gate.queue.parent is not None
        return self._preempt(kind) or (_NO_NODE if counts else None)

    def _preempt(self, kind: Kind) -> Decision | None:
        if kind.priority is None:
            return None
        indexes = self._indexes
        plan = find_plan(self._state, indexes.nodes, kind.gate.queue, kind.size, kind.constraints, kind.priority)
        if plan is None:
            indexes.any_change_reshuffles = True  # An allocation elsewhere may be, or make, a victim.
            return None
        return actions.preempt, plan.node, plan.victims, "guarantee"
