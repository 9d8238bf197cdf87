"""The reserved pass: asks that hold a reservation go first, to their own node or to any other that has room."""

from ....schemas.events import PreemptionLapsed
from .. import actions
from ..index.agenda import Decision
from ..index.indexes import Indexes
from ..index.kinds import Kind
from ..preemption.victims import for_required_node
from ..quotas import is_held, over_limit, over_max
from ..recorder import Recorder
from ..state import App, Ask, Node


def _stop_waiting(recorder: Recorder, ask: Ask) -> None:
    recorder.decide(PreemptionLapsed(*actions.identity(ask)))


class ReservedPass:
    def __init__(self, indexes: Indexes) -> None:
        self._indexes, self._state, self._backlog = indexes, indexes.state, indexes.reserved

    def decide(self) -> Decision | None:
        return self._backlog.first(self._visit, self._judge)

    def _visit(self, app: App) -> Decision | None:
        return self._backlog.first_ask(app, self._judge)

    def _judge(self, kind: Kind) -> Decision | None:
        verdict = None if is_held(kind.gate) else self._place(kind)
        return verdict or ((_stop_waiting,) if kind.lapsed else None)

    def _place(self, kind: Kind) -> Decision | None:
        gate, size, node = kind.gate, kind.size, kind.own_node
        if over_limit(gate, size) or over_max(self._state, gate.queue, size, kind.waiting):
            if kind.expired:
                return actions.unreserve, "expired"
            if not kind.lapsed:
                kind.stuck = self._indexes.quota_epoch
            return None
        if kind.expired:
            self._indexes.any_change_reshuffles = True  # An allocation may push it out of its quota.
        if node is None:
            node = self._indexes.nodes.pool(kind.constraints).first_fit(size)
        elif not size.fits(node.free):
            return self._make_room(kind, node)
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
