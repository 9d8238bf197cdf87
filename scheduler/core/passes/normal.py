"""The normal pass: allocate the first ask that fits; failing that, reserve a node or preempt for it."""

from typing import Final

from .. import actions
from ..index.agenda import Decision
from ..index.epochs import FOREVER
from ..index.indexes import Indexes
from ..index.kinds import Kind
from ..index.lines import Line
from ..index.pool import Pool
from ..preemption.guarantee import find_plan, may_find_plan
from ..quotas import limiter, over_max
from ..recorder import Recorder
from ..state import ACTIVE, BACKOFF_TIMER, App, Ask, Node
from ..timers import set_timer

_NO_NODE: Final[Decision] = (None,)  # Counts towards a back-off.
_PERHAPS: Final[Decision] = (None, None)  # Of a floor: a member of its family may have a plan.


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
        self._indexes, self._state, self._epochs = indexes, indexes.state, indexes.epochs
        self._backlog = indexes.waiting.pending
        self._backlog.judge = self._judge

    def decide(self) -> Decision | None:
        return self._backlog.first_decision(self._visit)

    def decide_lone(self, ask: Ask, kind: Kind) -> Decision | None:
        verdict = None if kind.stuck is FOREVER else self._judge(kind)
        return None if verdict is None or verdict is _NO_NODE else (verdict[0], ask, *verdict[1:])

    def _visit(self, line: Line) -> Decision | None:
        patience = line.owner.queue.settings.backoff_asks
        if not patience:
            return self._backlog.first_ask(line)
        for *_, kind, ask in line.ranks:
            if not patience:
                return _back_off, line.owner
            verdict = self._backlog.verdict(kind)
            if verdict is _NO_NODE:
                patience -= 1
            elif verdict is not None:
                return verdict[0], ask, *verdict[1:]
        return None

    def _judge(self, kind: Kind) -> Decision | None:
        gate, size = kind.gate, kind.size
        if gate.backing_off:
            kind.stuck = FOREVER
            return None
        if (gate.meters or gate.needs_slot) and (holder := limiter(gate, size)) is not None:
            kind.stuck = self._epochs.of(holder)
            return None
        if over := over_max(self._state, gate.queue, size, kind.waiting):
            if kind.priority is None:
                kind.stuck = self._epochs.of(over[0])
                if over[0].parent is None and (kind.required_node or kind.constraints.selector):
                    self._find_node(kind)  # Its own nodes may be a more lasting obstacle than the whole cluster's room.
            return self._preempt(kind)
        if (verdict := self._find_node(kind)) is not None or kind.required_node is not None:
            return verdict
        return self._preempt(kind) or (_NO_NODE if gate.backs_off_after else None)

    def _find_node(self, kind: Kind) -> Decision | None:
        nodes, size = self._indexes.nodes, kind.size
        if kind.required_node is not None:
            node = self._state.nodes.get(kind.required_node)
            usable = node and node.state == ACTIVE and size.fits(node.capacity) and node.meets(kind.constraints)
            if usable and kind.may_reserve:
                return _claim_required_node, node
            kind.stuck = nodes.until_change(kind.required_node)
            return None
        pool = nodes.pool(kind.constraints)
        if (node := pool.first_fit(size)) is not None:
            return actions.allocate, node
        if kind.may_reserve and pool.has_capacity_for(size):
            return _reserve_closest, pool
        if kind.constraints.selector and kind.priority is None and not kind.gate.backs_off_after:
            kind.stuck = nodes.until_change(pool)
        return None

    def _preempt(self, kind: Kind) -> Decision | None:
        if kind.priority is None:
            return None
        ask = (self._indexes, kind.gate.queue, kind.size, kind.constraints, kind.priority)
        if kind.is_floor:
            if may_find_plan(*ask):
                return _PERHAPS
        elif (plan := find_plan(*ask)) is not None:
            return actions.preempt, plan.node, plan.victims, "guarantee"
        self._epochs.any_change_reshuffles = True  # An allocation elsewhere may be, or make, a victim.
        return None
