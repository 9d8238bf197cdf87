"""After a gap, works out what was alive where the records take up again: backwards from them and the next dump."""

from collections.abc import Container
from typing import Final

from ....scheduler.core import ALLOCATED, Ask
from . import records as yk
from .dumps import Dump, DumpedAsk, positive
from .reconciled_state import UNKNOWN, ReconciledState
from .records import EventCode, EventRecord
from .translation import foresee_queue

_LIFE: Final = frozenset({yk.ASKED, yk.ALLOCATED, *yk.RELEASES})
_NOT_YET_OR_NO_LONGER: Final = (yk.APP_NEW, yk.APP_REJECTED, yk.APP_GONE, yk.LEFT, (yk.APP, yk.SET, 212))


class GapRecovery:
    """Rebuilds the state at the end of a gap. `end` is the index of the first record after the dump."""

    def __init__(self, reconciled: ReconciledState, dump: Dump | None, end: int) -> None:
        self.reconciled, self.lookahead, self.state, self.dump, self.end = (
            reconciled,
            reconciled.lookahead,
            reconciled.state,
            dump,
            end,
        )

    def _first(
        self, index: dict[str, list[int]], name: str, kinds: Container[EventCode] | None = None
    ) -> EventRecord | None:
        records = (self.lookahead.records[place] for place in index.get(name, ()) if place < self.end)
        return next((record for record in records if kinds is None or record.kind in kinds), None)

    def drop_what_ended(self) -> None:
        """Ends whatever neither the records nor the dump mention, since it must have ended in the gap."""
        reconciled, lookahead, state, dump = self.reconciled, self.lookahead, self.state, self.dump
        for app in list(state.apps.values()):
            if not self._first(lookahead.apps, app.name) and not (dump and app.name in dump.apps):
                reconciled.end_app(app, inferred=True)
        for key, ask in list(state.asks.items()):
            if not self._first(lookahead.keys, key) and not (dump and (key in dump.asks or key in dump.swapping)):
                reconciled.end(ask, inferred=True)
        for key in list(state.foreign):
            if not self._first(lookahead.keys, key) and not (dump and key in dump.foreign):
                reconciled.end_foreign(key, inferred=True)
        for node in list(state.nodes.values()):
            if not self._first(lookahead.nodes, node.name) and not (dump and node.name in dump.nodes):
                reconciled.remove_node(node, inferred=True)

    def add_what_began(self) -> None:
        """Adds whatever the records or the dump mention with no record of its start, since it began in the gap."""
        lookahead, dump = self.lookahead, self.dump
        for path in dump.queues if dump else ():
            born = self._first(lookahead.queues, path, (yk.QUEUE_NEW, yk.DYNAMIC_QUEUE_NEW))
            if path not in self.state.queues and not born:
                foresee_queue(self.reconciled, path)
        for name in dict.fromkeys([*(dump.nodes if dump else ()), *lookahead.nodes]):
            self._add_node(name)
        for name in dict.fromkeys([*(dump.apps if dump else ()), *lookahead.apps]):
            first = self._first(lookahead.apps, name)
            if first.kind not in _NOT_YET_OR_NO_LONGER if first else dump and name in dump.apps:
                self.reconciled.app(name)
        for key in list(lookahead.keys):
            self._add_released(key)
        if dump:
            self._add_dumped(dump)

    def _add_node(self, name: str) -> None:
        nodes, dumped = self.lookahead.nodes, self.dump.nodes.get(name) if self.dump else None
        first = self._first(nodes, name, (yk.NODE_NEW, yk.NODE_GONE, yk.NODE_CAPACITY, yk.PLACED, yk.FREED))
        if first.kind == yk.NODE_NEW if first else not dumped:
            return
        switch = self._first(nodes, name, [yk.NODE_SCHEDULABLE])
        node = self.reconciled.node(name)
        if dumped:
            self.reconciled.cordon(node, switch.says_true if switch else not dumped.schedulable, inferred=True)
            if not self._first(nodes, name, [yk.NODE_CAPACITY]):
                self.reconciled.update_node(name, positive(dumped.capacity), inferred=True)

    def _add_released(self, key: str) -> None:
        first = self._first(self.lookahead.keys, key, _LIFE)
        if first is None or first.kind not in yk.RELEASES:
            return
        if (held := self.state.asks.get(key)) is None or held.state != ALLOCATED:
            put_dumped(self.reconciled, DumpedAsk(key, first.app, self.lookahead.node_of(key) or UNKNOWN, first.size))

    def _add_dumped(self, dump: Dump) -> None:
        reconciled, keys = self.reconciled, self.lookahead.keys
        for key, ask in dump.asks.items():
            if not self._first(keys, key, _LIFE):
                put_dumped(self.reconciled, ask)
        for key, ask in dump.swapping.items():
            if key not in self.state.asks and not self._first(keys, key, _LIFE):
                reconciled.submit(ask.application_id, key, ask.size, inferred=True)
        for key, ask in dump.foreign.items():
            if not self._first(keys, key):
                reconciled.put_foreign(key, ask.node_id, ask.size, inferred=True)


def put_dumped(reconciled: ReconciledState, dumped: DumpedAsk) -> None:
    """Makes the log's ask what the dump says it is."""
    app, key, node = dumped.application_id, dumped.allocation_key, dumped.node_id
    ask = reconciled.state.asks.get(key)
    if ask is not None and ask.app.name == app and placed_on(ask) in ("", node):
        reconciled.resize(ask, dumped.size)
        if node and ask.state != ALLOCATED:
            reconciled.allocate(ask, node, inferred=True)
    elif node:
        reconciled.restore(app, key, dumped.size, node, inferred=True)
    else:
        reconciled.submit(app, key, dumped.size, inferred=True)


def placed_on(ask: Ask) -> str:
    return ask.node.name if ask.node and ask.state == ALLOCATED else ""
