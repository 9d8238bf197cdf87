"""Corrects the log's state where the records alone are not enough: at each state dump, and after a gap."""

from collections.abc import Collection, Container, Iterator, Sequence
from itertools import chain, takewhile
from typing import Final

from ....scheduler.core import ALLOCATED, COMPLETED, FAILED, NEW, PENDING, REPLACING, Ask
from ....schemas import events as ev
from . import records as yk
from .dumps import Dump, DumpedAsk, positive
from .reconciled_state import UNKNOWN, ReconciledState, replaceable
from .records import EventCode, EventRecord
from .scratch import Positions
from .translation import foresee_queue


def _amounts(size: ev.Resources) -> str:
    return ", ".join(f"{name}={amount}" for name, amount in size.items()) or "nothing"


def _place(node: str) -> str:
    return f"on {node}" if node else "pending"


class Reconciler:
    """Reports where the log differs from a state dump, and then makes the log follow the dump.

    A dump is not atomic, so whatever the `racing` records touch is left to them. Unless `strict`, history is known
    to be missing and a difference is no finding. `resized` are the queues in which an allocation may have changed
    size unseen; None means any.
    """

    def __init__(
        self,
        reconciled: ReconciledState,
        dump: Dump,
        racing: Sequence[EventRecord],
        strict: bool,
        resized: Container[str] | None,
    ) -> None:
        self.reconciled, self.state, self.dump = reconciled, reconciled.state, dump
        self.strict, self.resized = strict, resized
        self.quiet = not racing
        self.busy_keys = {record.key for record in racing}
        self.busy_apps = {record.app for record in racing}
        self.busy_nodes = {record.name for record in racing if record.kind[0] == yk.NODE and not record.key}
        self.busy_queues = {record.name for record in racing if record.kind[0] == yk.QUEUE and not record.app}

    def run(self) -> None:
        """Adds from the outside in and removes from the inside out, so that each event finds what it refers to."""
        self._queues()
        self._nodes()
        self._apps()
        for key in [key for key in self.state.asks if key not in self.dump.asks]:
            self._absent_ask(self.state.asks[key])
        for ask in self.dump.asks.values():
            self._ask(ask)
        self._swaps()
        self._foreign()
        self._app_states()
        self._leavers()
        if self.quiet:
            self._totals()

    def _found(self, text: str, **names: str | None) -> None:
        if self.strict:
            self.reconciled.writer.record(ev.Discrepancy(text, **names))  # pyright: ignore[reportArgumentType]

    def _queues(self) -> None:
        """Takes the dump's queues. A reload sends almost no events, so settings that differ are no discrepancy."""
        for path in self.dump.queues:
            if path not in self.busy_queues or path not in self.state.queues:
                self.reconciled.queues.put(self.reconciled.queues.described(path, self.dump), self.dump)

    def _nodes(self) -> None:
        reconciled = self.reconciled
        for name, dumped in self.dump.nodes.items():
            if name in self.busy_nodes:
                continue
            capacity, node = positive(dumped.capacity), self.state.nodes.get(name)
            if node is None:
                self._found(f"The dump has node {name}, but the events do not.", node=name)
                reconciled.add_node(name, capacity, not dumped.schedulable, inferred=True)
                continue
            if node.declared.amounts != capacity:
                text = f"Node {name} has {_amounts(capacity)} in the dump, but {_amounts(node.declared.amounts)}"
                self._found(f"{text} by the events.", node=name)
                reconciled.update_node(name, capacity, inferred=True)
            if node.cordoned == dumped.schedulable:
                self._found(f"The dump and the events differ on whether node {name} is cordoned.", node=name)
                reconciled.cordon(node, not dumped.schedulable, inferred=True)
            if dumped.attributes and node.labels != dumped.attributes:
                reconciled.writer.record(ev.NodeUpdated(name, labels=dict(sorted(dumped.attributes.items()))))

    def _apps(self) -> None:
        for name, dumped in self.dump.apps.items():
            if name in self.busy_apps:
                continue
            app = self.state.apps.get(name)
            if app is None:
                self._found(f"The dump has application {name}, but the events do not.", app=name)
            elif app.queue.path != dumped.queue_name and dumped.queue_name in self.state.queues:
                text = (
                    f"Application {name} is in {dumped.queue_name} in the dump, but in {app.queue.path} by the events."
                )
                self._found(text, app=name, queue=dumped.queue_name)
                self.reconciled.end_app(app, inferred=True)
            self.reconciled.app(name, dumped.queue_name)

    def _absent_ask(self, ask: Ask) -> None:
        """Ends an ask that the dump lacks. A dump may leave out a real ask during its swap, so such an ask stays."""
        key, app, node = ask.key, ask.app.name, placed_on(ask)
        if key in self.busy_keys or (app in self.busy_apps and app not in self.dump.apps):
            return
        if not node and not ask.placeholder and self.dump.has_placeholders(app):  # In mid-swap.
            if ask.state == REPLACING or key in self.dump.swapping or self.reconciled.begin_swap(ask, None):
                return
            if replaceable(ask) or not any(each.placeholder for each in ask.app.asks):
                return
        text = f"The events have {key} of {app} {_place(node)}, but the dump does not have it."
        self._found(text, app=app, key=key, node=node or None, queue=ask.app.queue.path)
        self.reconciled.end(ask, inferred=True)

    def _ask(self, dumped: DumpedAsk) -> None:
        key, app, node = dumped.allocation_key, dumped.application_id, dumped.node_id
        if key in self.busy_keys or app not in self.state.apps:
            return
        ask, queue = self.state.asks.get(key), self.state.apps[app].queue.path
        names = {"app": app, "key": key, "node": node or None, "queue": queue}
        if ask is None or ask.app.name != app:
            self._found(f"The dump has {key} of {app} {_place(node)}, but the events do not have it.", **names)
        elif placed_on(ask) not in (node, UNKNOWN):
            self._found(f"{key} is {_place(node)} in the dump, but {_place(placed_on(ask))} by the events.", **names)
        elif node and ask.size.amounts != dumped.size and self.resized is not None and queue not in self.resized:
            text = f"{key} holds {_amounts(dumped.size)} in the dump, but {_amounts(ask.size.amounts)} by the events."
            self._found(text, **names)
        elif ask.state == REPLACING:
            self.reconciled.undo_swap(ask, "placeholder-released")
        put_dumped(self.reconciled, dumped)

    def _swaps(self) -> None:
        for key, dumped in self.dump.swapping.items():
            if key not in self.busy_keys and dumped.application_id in self.state.apps:
                ask = self.state.asks.get(key) or self.reconciled.submit(
                    dumped.application_id, key, dumped.size, inferred=True
                )
                if ask.state == PENDING and not self.reconciled.begin_swap(ask, dumped.node_id):
                    self.reconciled.reserve(ask, dumped.node_id, "no-room", inferred=True)
                    self.quiet = False  # Its room on the node cannot be booked.

    def _foreign(self) -> None:
        """Takes the dump's foreign pods. They are resized with no event, so a size that differs is no discrepancy."""
        for key, node in list(self.state.foreign.items()):
            if key not in self.dump.foreign and key not in self.busy_keys and node.name not in self.busy_nodes:
                text = f"The events have the foreign pod {key} on {node.name}, but the dump does not have it."
                self._found(text, key=key, node=node.name)
                self.reconciled.end_foreign(key, inferred=True)
        for key, dumped in self.dump.foreign.items():
            if key not in self.busy_keys and key not in self.state.asks:
                if key not in self.state.foreign and key != yk.occupied_key(dumped.node_id):  # The first is not sent.
                    text = f"The dump has the foreign pod {key} on {dumped.node_id}, but the events do not have it."
                    self._found(text, key=key, node=dumped.node_id)
                self.reconciled.put_foreign(key, dumped.node_id, dumped.size, inferred=True)

    def _app_states(self) -> None:
        for name, dumped in self.dump.apps.items():
            state = dumped.application_state
            if name in self.state.apps and name not in self.busy_apps and state in yk.APP_STATES.values():
                self.reconciled.writer.change_state(name, state, inferred=True)

    def _leavers(self) -> None:
        """Removes the applications, nodes and queues that the dump lacks, each child before its parent."""
        reconciled, dump = self.reconciled, self.dump
        ends = {app.name: app.application_state for app in dump.all_apps}
        for name, app in list(self.state.apps.items()):
            if name not in dump.apps and name not in self.busy_apps:
                if app.state != NEW or self.resized is not None:
                    self._found(f"The events have application {name} as {app.state}, but the dump does not.", app=name)
                reconciled.end_app(app, ends[name] if ends.get(name) in (COMPLETED, FAILED) else None, inferred=True)
        for name, node in list(self.state.nodes.items()):
            if name not in dump.nodes and name not in self.busy_nodes:
                if name != UNKNOWN:
                    self._found(f"The events have node {name}, but the dump does not.", node=name)
                reconciled.remove_node(node, inferred=True)
        for path in sorted(self.state.queues.keys() - dump.queues.keys() - self.busy_queues, reverse=True):
            reconciled.queues.remove(path, inferred=True)

    def _totals(self) -> None:
        """Checks the dump's totals. The allocations agree by now, so a difference is YuniKorn's own error."""
        state, record = self.state, self.reconciled.writer.record
        for path, queue in self.dump.queues.items():
            if text := self._total(path, queue.allocated_resource, state.queues[path].allocated):
                record(ev.Discrepancy(f"Queue {text}", queue=path))
        for name, node in self.dump.nodes.items():
            if text := self._total(name, node.allocated, state.nodes[name].allocated):
                record(ev.Discrepancy(f"Node {text}", node=name))

    def _total(self, name: str, stated: ev.Resources | None, packed: int) -> str | None:
        total = {kind: amount for kind, amount in sorted((stated or {}).items()) if amount}
        summed = self.state.layout.unpack(packed)
        if total == summed:
            return None
        return f"{name} has {_amounts(total)} allocated in the dump, but its allocations add up to {_amounts(summed)}."


_LIFE: Final = frozenset({yk.ASKED, yk.ALLOCATED, *yk.RELEASES})
_NOT_YET_OR_NO_LONGER: Final = (yk.APP_NEW, yk.APP_REJECTED, yk.APP_GONE, yk.LEFT, yk.APP_EXPIRED)


class GapRecovery:
    """Rebuilds the state at the end of a gap. `end` is the index of the first record after the dump."""

    def __init__(self, reconciled: ReconciledState, dump: Dump | None, end: int) -> None:
        self.reconciled, self.lookahead, self.state = reconciled, reconciled.lookahead, reconciled.state
        self.dump, self.end = dump, end

    def _first(self, index: Positions, name: str, kinds: Container[EventCode] | None = None) -> EventRecord | None:
        """Returns the first record about a thing between the gap and the dump. It shows whether the thing existed."""
        records = (self.lookahead.records[place] for place in takewhile(self.end.__gt__, index.after(name)))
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
        for name in _either(dump.nodes if dump else (), lookahead.nodes):
            self._add_node(name)
        for name in _either(dump.apps if dump else (), lookahead.apps):
            first = self._first(lookahead.apps, name)
            if first.kind not in _NOT_YET_OR_NO_LONGER if first else dump and name in dump.apps:
                self.reconciled.app(name)
        for key in lookahead.keys:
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
        """Restores an allocation whose first record is its release, since it must have been running."""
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


def _either(dumped: Collection[str], recorded: Positions) -> Iterator[str]:
    return chain(dumped, (name for name in recorded if name not in dumped))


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
