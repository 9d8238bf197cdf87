"""The reserved pass: asks that hold a reservation go first, to their own node or to any other that has room."""

from ....schemas.events import PreemptionLapsed
from .. import actions
from ..index.agenda import Decision
from ..index.indexes import Indexes
from ..index.kinds import Kind
from ..preemption.victims import for_required_node
from ..quotas import is_held, limiter, over_max
from ..recorder import Recorder
from ..state import Ask


def _stop_waiting(recorder: Recorder, ask: Ask) -> None:
    recorder.decide(PreemptionLapsed(*actions.identity(ask)))


def _take_reserved_node(recorder: Recorder, ask: Ask) -> None:
    assert ask.reservation is not None
    actions.allocate(recorder, ask, ask.reservation)


class ReservedPass:
    def __init__(self, indexes: Indexes) -> None:
        self._indexes, self._state, self._epochs = indexes, indexes.state, indexes.epochs
        self._ready, self._unready = indexes.waiting.ready, indexes.waiting.unready
        self._ready.judge = self._unready.judge = self._judge

    def decide(self) -> Decision | None:
        """Within an application, asks that try their own node go first."""
        ready = self._ready.first_decision(self._ready.first_ask) if self._ready.ranks else None
        unready = self._unready.first_decision(self._unready.first_ask) if self._unready.ranks else None
        if ready is None or unready is None:
            return ready or unready
        return min(ready, unready, key=lambda decision: self._indexes.ranking.place_of(decision[1].app))

    def _judge(self, kind: Kind) -> Decision | None:
        return self._place(kind) or ((_stop_waiting,) if kind.lapsed else None)

    def _place(self, kind: Kind) -> Decision | None:
        gate, size = kind.gate, kind.size
        if gate.halted:
            return None
        holder = limiter(gate, size) if gate.meters or gate.needs_slot else None
        if over := [holder] if holder else over_max(self._state, gate.queue, size, kind.waiting):
            if kind.expired and not is_held(gate):
                return actions.unreserve, "expired"
            if not kind.lapsed:
                kind.stuck = self._epochs.of(over[0])
                if over[0] is gate.queue.lineage[-1] and (kind.required or kind.constraints.selector):
                    self._find_node(kind)  # As in the normal pass.
            return None
        if kind.expired:
            self._epochs.any_change_reshuffles = True  # An allocation may push it out of its quota.
        return self._find_node(kind)

    def _find_node(self, kind: Kind) -> Decision | None:
        nodes, size, node = self._indexes.nodes, kind.size, kind.required
        if kind.fits_own_node or (node is not None and size.fits(node.free)):
            return (_take_reserved_node,)
        if node is None:
            watched = nodes.pool(kind.constraints)
            if (other := watched.first_fit(size)) is not None:
                return actions.allocate, other
        else:
            watched = node.name
            if kind.priority is not None:
                victims = for_required_node(self._state.layout, node, size, kind.priority)
                if victims is not None:
                    return actions.preempt, node, victims, "required-node"
        if not (kind.expired or kind.lapsed) and (node is not None or kind.constraints.selector):
            kind.stuck = nodes.until_change(watched)
        return None
