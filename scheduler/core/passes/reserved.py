"""The reserved pass: asks that hold a reservation go first, to their own node or to any other that has room."""

from ....schemas.events import PreemptionLapsed
from .. import actions
from ..index.agenda import Decision
from ..index.indexes import Indexes
from ..index.kinds import Kind
from ..preemption.victims import for_required_node
from ..quotas import is_held, limiter, over_max
from ..recorder import Recorder
from ..state import Ask, Node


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
            return None
        if kind.expired:
            self._epochs.any_change_reshuffles = True  # An allocation may push it out of its quota.
        if kind.fits_own_node or (kind.required is not None and size.fits(kind.required.free)):
            return (_take_reserved_node,)
        if kind.required is not None:
            return self._make_room(kind, kind.required)
        node = self._indexes.nodes.pool(kind.constraints).first_fit(size)
        return None if node is None else (actions.allocate, node)

    def _make_room(self, kind: Kind, node: Node) -> Decision | None:
        version = self._indexes.nodes.versions.get(node, 0)
        if kind.priority is None or kind.no_victims_at == version:
            return None
        victims = for_required_node(self._state.lanes, node, kind.size, kind.priority)
        if victims is None:
            kind.no_victims_at = version
            return None
        return actions.preempt, node, victims, "required-node"
