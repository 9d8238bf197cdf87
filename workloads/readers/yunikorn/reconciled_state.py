"""Holds the changes that records and state dumps make to the log. Each leaves the state consistent."""

import re
from collections import Counter
from typing import Any, Final

from ....scheduler.core import (
    ACCEPTED,
    ALLOCATED,
    FAILED,
    PENDING,
    REPLACING,
    ROOT,
    RUNNING,
    STOPPING,
    App,
    Ask,
    Node,
    ask_events,
)
from ....schemas import events as ev
from ...importing.import_writer import ImportWriter
from ...importing.options import Imported
from . import records as yk
from .dumps import DumpedApp, DumpedAsk, positive
from .lookahead import Lookahead
from .queues import Queues

UNKNOWN: Final = "unknown"
_POSSIBLE_SWAP: Final = "ended where a swap may have begun unreported, so whether one was reversed is unknown"


class ReconciledState:
    """Changes the log's state to match YuniKorn's, and first infers whatever a change needs that was never seen.

    All that lasts from one record to the next is in `state`, so an import can resume at any commit.
    """

    def __init__(self, writer: ImportWriter, imported: Imported, live: bool) -> None:
        self.live = live
        self.writer, self.state, self.imported = writer, writer.state, imported
        self.queues = Queues(writer, imported)
        self.lookahead = Lookahead([], [])
        self.nanos = 0

    def at(self, nanos: int) -> None:
        self.nanos = nanos
        self.writer.at(nanos // yk.NANOS_PER_MS)

    def add_node(self, name: str, capacity: ev.Resources, cordoned: bool, inferred: bool | None = None) -> None:
        self.writer.ensure_queue(ROOT, inferred=True)
        labels = next((dump.nodes[name].attributes for dump in self.lookahead.dumps if name in dump.nodes), None)
        labels = dict(sorted(labels.items())) if labels else None
        self.writer.record(ev.NodeAdded(name, capacity, labels, cordoned=cordoned, inferred=inferred))

    def node(self, name: str) -> Node:
        """Returns the node, and first adds it if its registration was lost. A dump may give its capacity."""
        if name not in self.state.nodes:
            dumped = next((dump.nodes[name] for dump in self.lookahead.dumps if name in dump.nodes), None)
            if dumped is None:
                self.imported.adjusted.add("a node of unknown capacity; a state dump would give it", name)
            self.add_node(name, positive(dumped and dumped.capacity), False, inferred=True)
        return self.state.nodes[name]

    def update_node(self, name: str, capacity: ev.Resources, inferred: bool | None = None) -> None:
        if self.node(name).declared.amounts != capacity:
            self.writer.record(ev.NodeUpdated(name, capacity, inferred=inferred))

    def cordon(self, node: Node, cordoned: bool, inferred: bool | None = None) -> None:
        if node.cordoned != cordoned:
            self.writer.record((ev.NodeCordoned if cordoned else ev.NodeUncordoned)(node.name, inferred=inferred))

    def start_removal(self, node: Node, inferred: bool | None = None) -> None:
        if node.state != STOPPING:
            self.writer.record(ev.NodeRemoved(node.name, inferred=inferred))

    def remove_node(self, node: Node, inferred: bool | None = None) -> None:
        """Ends all that is still on the node and then the node, since a log lets only an empty node leave."""
        self.start_removal(node, inferred)
        for ask in list(node.reservations):
            self.writer.unreserve(ask, "node-changed")
        for ask in [ask for ask in node.asks if ask.state == REPLACING]:
            self.undo_swap(ask, "node-removed")
        for ask in list(node.asks):
            self.end(ask, detail="node-removed", inferred=True)
        self.writer.record(ev.NodeLeft(node.name, "removed", inferred=inferred))

    def put_foreign(self, key: str, node: str, size: ev.Resources, inferred: bool | None = None) -> None:
        held = self.node(node).foreign.get(key)
        if held is None or held.amounts != size:
            self.writer.record(ev.ForeignAllocationReported(key, node, size, inferred=inferred))

    def end_foreign(self, key: str, inferred: bool | None = None) -> None:
        self.writer.record(ev.ReleaseReported(None, key, ev.STOPPED_BY_RM, inferred=inferred))

    def app(self, name: str, queue: str | None = None, inferred: bool | None = True) -> App:
        """Returns the application, and first submits it if need be.

        Its own records name no user, groups or gang, so these come from a dump or from its later usage.
        """
        if name in self.state.apps:
            return self.state.apps[name]
        dumped = self.lookahead.dumped_app(name, self.nanos) or DumpedApp(name)
        user, charged_queue = self.lookahead.owner(name)
        queue = queue or dumped.queue_name or charged_queue
        if not queue or not queue.startswith(f"{ROOT}."):
            self.imported.adjusted.add(f"an application of unknown queue, put in {ROOT}.{UNKNOWN}", name)
            queue = f"{ROOT}.{UNKNOWN}"
        if not (user := dumped.user or user):
            self.imported.adjusted.add("an application of unknown user", name)
        total = Counter[str]()
        for group in dumped.placeholder_data or ():
            total.update({kind: amount * group.count for kind, amount in positive(group.min_resource).items()})
        self.writer.ensure_queue(queue, inferred=True)
        return self.writer.submit_app(
            name, user or UNKNOWN, queue, groups=dumped.groups, gang_total=positive(total) or None, inferred=inferred
        )

    def end_app(self, app: App, final_state: str | None = None, inferred: bool | None = None) -> None:
        for ask in list(app.asks):
            self.undo_swap(ask, "app-removed")
            if final_state == FAILED and ask.placeholder:  # The state comes just before the release that caused it.
                self.end(ask, ev.TIMEOUT, inferred=inferred)
        self.writer.end_app(app.name, final_state, inferred=inferred)

    def submit(
        self, app: str, key: str, size: ev.Resources, *, node: str | None = None, inferred: bool | None = None
    ) -> Ask:
        """Submits an ask. Whatever still has its key must have ended unseen, and is ended first."""
        if key in self.state.foreign:
            self.end_foreign(key, inferred=True)
        if key in self.state.asks:
            self.end(self.state.asks[key], inferred=True)
        owner = self.app(app)
        dumped = self.lookahead.dumped_ask(app, key)
        fields = _dumped_fields(dumped, inferred) if dumped else self._guessed_fields(owner, key, size)
        guessed = inferred or (dumped is None and fields.get("placeholder")) or None
        return self.writer.submit_ask(app, key, size, node=node, inferred=guessed, **fields)

    def _guessed_fields(self, app: App, key: str, size: ev.Resources) -> dict[str, Any]:
        """Tells from an ask's later fate whether it is a placeholder, and to which task group it belongs."""
        lookahead = self.lookahead
        if lookahead.is_placeholder(key) or self._is_unplaced_placeholder(app, key):
            real = lookahead.partner(key, yk.REPLACED)
            dumped = lookahead.dumped_ask(app.name, real.key) if real else None
            return {"placeholder": True, "task_group": (dumped and dumped.task_group_name) or self._group(app, size)}
        if replaced := lookahead.partner(key, yk.ALLOCATED):
            held = self.state.asks.get(replaced.key)
            return {"task_group": (held and held.group_name) or self._group(app, replaced.size)}
        if app.task_groups and lookahead.is_charged_without_allocation(key):
            sizes = {group.name: group.size.amounts for group in app.task_groups.values() if group.size}
            fitting = [name for name, room in sizes.items() if Counter(size) <= Counter(room)]
            return {"task_group": min(fitting, key=lambda name: sizes[name] != size, default=None)}
        return {}

    def _is_unplaced_placeholder(self, app: App, key: str) -> bool:
        """Tells whether an ask that times out is a placeholder. Real asks time out too, but they come later."""
        if not self.lookahead.next_of_key(key, [yk.ASK_TIMED_OUT]):
            return False
        dumped = self.lookahead.dumped_app(app.name, self.nanos)
        counted = sum(group.count for group in (dumped and dumped.placeholder_data) or ())
        return dumped is None or sum(group.asked for group in app.task_groups.values()) < counted

    def _group(self, app: App, size: ev.Resources) -> str:
        """Finds the task group by the size of its placeholders, which are all equal, or makes up a name."""
        dumped = self.lookahead.dumped_app(app.name, self.nanos)
        names = [
            g.task_group_name for g in (dumped and dumped.placeholder_data) or () if positive(g.min_resource) == size
        ]
        names += [group.name for group in app.task_groups.values() if group.size and group.size.amounts == size]
        return names[0] if names else f"group-{len(app.task_groups) + 1}"

    def restore(self, app: str, key: str, size: ev.Resources, node: str, inferred: bool | None = None) -> None:
        """Records work that was already running."""
        self.node(node)
        self.submit(app, key, size, node=node, inferred=inferred)
        self.writer.allocate(key, node, reason="restored", advance=bool(inferred), inferred=inferred)

    def allocate(self, ask: Ask, node: str, inferred: bool | None = None) -> None:
        self.node(node)
        self.undo_swap(ask, "placeholder-released")
        self.writer.unreserve(ask, "placed")
        self.writer.allocate(ask.key, node, advance=False, inferred=inferred)
        self._infer_running(ask)

    def _infer_running(self, placed: Ask) -> None:
        """Makes the application Running, since the record that said so may have been lost."""
        if not placed.placeholder and placed.app.state == ACCEPTED:
            self.writer.change_state(placed.app.name, RUNNING, inferred=True)

    def end(
        self, ask: Ask, reason: str = ev.STOPPED_BY_RM, detail: str = "reported", inferred: bool | None = None
    ) -> None:
        why = "placeholder-released" if ask.state == ALLOCATED else "ask-withdrawn"
        self.undo_swap(ask, why if detail == "reported" else detail)
        self.writer.end(ask.key, reason, detail, inferred=inferred)

    def resize(self, ask: Ask, size: ev.Resources) -> None:
        """Records a resize. It is always inferred, because YuniKorn never says which ask was resized."""
        if ask.size.amounts != size:
            self.undo_swap(ask, "placeholder-released")
            self.writer.resize(ask, size, inferred=True)

    def reserve(self, ask: Ask, node: str, reason: str, inferred: bool | None = None) -> None:
        if ask.reservation is not self.node(node):
            self.writer.unreserve(ask, "moved")
            self.writer.record(ask_events.about(ev.Reserved, ask, node, ask.size.amounts, reason), inferred)

    def request_release(
        self, ask: Ask, reason: str, detail: str, served: Ask | None = None, inferred: bool | None = None
    ) -> None:
        if ask.state == ALLOCATED and ask.node is not None and ask.release_requested is None:
            event = ask_events.allocation_step(ev.ReleaseRequested, ask, ask.node.name, served, reason, detail)
            self.writer.record(event, inferred)

    def preempt(self, victim: Ask, preemptor: Ask | None, mechanism: str) -> None:
        """Requests a victim's release. In a log a preemptor first reserves a node, so that is inferred."""
        if preemptor is None or preemptor.state != PENDING or victim.node is None:
            self.request_release(victim, ev.PREEMPTED_BY_SCHEDULER, mechanism)
            return
        if preemptor.victims is None:
            reserved = self.lookahead.next_of_key(preemptor.key, [yk.RESERVED])
            node = reserved[1].name if reserved else (preemptor.reservation or victim.node).name
            self.reserve(preemptor, node, "preemption", inferred=True)
            started = ask_events.about(ev.PreemptionStarted, preemptor, node, preemptor.size.amounts, mechanism)
            self.writer.record(started)
        self.request_release(victim, ev.PREEMPTED_BY_SCHEDULER, mechanism, preemptor)

    def begin_swap(self, real: Ask, node: str | None) -> bool:
        """Records a swap's start, in place if there is no `node`. Returns False if its placeholder is unknown.

        A placeholder is claimed for good, so one is guessed only if no record can come to say otherwise.
        """
        lookahead = self.lookahead
        if replaced := lookahead.partner(real.key, yk.ALLOCATED):
            held = self.state.asks.get(replaced.key)
            options = [held] if held and held.placeholder and held.state == ALLOCATED else []
        elif self.live or any(lookahead.after(lookahead.keys, real.key)):
            return False
        else:
            options = [ask for ask in replaceable(real) if not any(lookahead.after(lookahead.keys, ask.key))]
        if options:
            self._pair(real, options[0], node)
        return bool(options)

    def begin_reversed_swap(self, real: Ask, node: str) -> bool:
        """Records the start of a swap that will be reversed. Returns False if no placeholder can be its other side.

        No record names the placeholder. YuniKorn has asked for its release, so it is taken to be the first that ends
        without being replaced.
        """
        lookahead = self.lookahead
        ends: list[tuple[int, Ask]] = []
        for ask in replaceable(real) if lookahead.complete else ():
            release = lookahead.next_of_key(ask.key, yk.RELEASES)
            if release is None or lookahead.partner_at(release[0]) is None:
                ends.append((release[0] if release else len(lookahead.records), ask))
        if ends:
            self._pair(real, min(ends, key=lambda end: end[0])[1], node)
        return bool(ends)

    def note_possible_swap(self, ending: Ask) -> None:
        """Counts an ask that may be ending in a swap on one node, whose start YuniKorn does not report."""
        app = ending.app
        if ending.placeholder:
            waiting = (ask for ask in reversed(app.asks) if ask.state == PENDING and not ask.placeholder)
            possible = app.pending and any(_can_replace(real, ending) for real in waiting)
        else:  # The placeholders of a task group are all of one size, so the first stands for them all.
            free = (next(iter(group.free)) for group in app.task_groups.values() if group.free)
            possible = ending.state == PENDING and any(_can_replace(ending, ask) for ask in free)
        if possible:
            self.imported.adjusted.add(_POSSIBLE_SWAP, f"{ending.key} of {app.name}")

    def _pair(self, real: Ask, placeholder: Ask, node: str | None) -> Ask:
        """Starts the swap, after undoing any other of either side. Returns the real ask, which may be new."""
        assert placeholder.node is not None
        target = self.node(node) if node else placeholder.node
        if real.partner is placeholder and real.node is target:
            return real
        self.undo_swap(real, "placeholder-released")
        self.undo_swap(placeholder, "placeholder-released")
        self.writer.unreserve(real, "swap")
        if real.group_name != placeholder.group_name:  # It was logged before its task group was known.
            self.end(real, inferred=True)
            same: dict[str, Any] = {"priority": real.priority, "created_at": real.created_at, "inferred": True}
            real = self.writer.submit_ask(
                real.app.name, real.key, real.size.amounts, task_group=placeholder.group_name, **same
            )
        self.writer.start_swap(real, placeholder, target.name)
        return real

    def swap(self, real: Ask, placeholder: Ask, node: str | None) -> None:
        """Writes a whole swap in the order that the engine would, including its start if that is not logged yet."""
        assert placeholder.node is not None
        node = node or placeholder.node.name
        if not placeholder.placeholder:  # Logged as ordinary work, which no swap can take: only the key links them.
            self.end(placeholder, ev.PLACEHOLDER_REPLACED)
            self.undo_swap(real, "placeholder-released")
            self.writer.unreserve(real, "swap")
            event = ask_events.allocation_step(ev.Allocated, real, self.node(node).name, None, "scheduled")
            event.partner_key = placeholder.key
            self.writer.record(event, inferred=True)
            return
        real = self._pair(real, placeholder, node)
        self.writer.finish_swap(real, placeholder, advance=False)
        self._infer_running(real)

    def undo_swap(self, side: Ask, reason: str) -> None:
        if side.partner is not None:
            real, placeholder = (side, side.partner) if side.state == REPLACING else (side.partner, side)
            event = ask_events.swap_step(ev.ReplacementReversed, real, real.node, placeholder, reason)
            self.writer.record(event, inferred=True)


def replaceable(real: Ask) -> list[Ask]:
    """Returns the placeholders that a swap for this ask could take."""
    return [ask for ask in real.app.asks if _can_replace(real, ask)]


def _can_replace(real: Ask, ask: Ask) -> bool:
    is_free = ask.placeholder and ask.state == ALLOCATED and not ask.release_requested
    return is_free and real.group_name in (None, ask.group_name) and real.size.fits(ask.size.packed)


def _dumped_fields(ask: DumpedAsk, late: bool | None) -> dict[str, Any]:
    """Returns the fields of AskSubmitted that a dump gives. `late` means that the submission itself was not seen."""
    return {
        "placeholder": ask.placeholder,
        "task_group": ask.task_group_name or (UNKNOWN if ask.placeholder else None),
        "priority": int(ask.priority) if re.fullmatch(r"-?[0-9]{1,10}", ask.priority) else 0,
        "required_node": ask.required_node_id or None,
        "originator": ask.originator,
        "tags": dict(sorted(ask.allocation_tags.items())) if ask.allocation_tags else None,
        "created_at": ask.created // yk.NANOS_PER_MS if late and ask.created > 0 else None,
    }
