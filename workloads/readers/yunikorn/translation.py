"""Turns each of YuniKorn's records into the events that say the same.

YuniKorn reports one step as several records, each about one object. An allocation is a charge to a node, a rise in
the user's usage, and a record on the application, and none of them names all three. So one record of each step
writes the events, and it finds the others through `lookahead`.

Any record may be the first after a gap. A handler therefore makes what it needs if that is missing, and does nothing
if the thing that it would end is already gone.
"""

import re
from collections.abc import Callable
from hashlib import sha256
from itertools import takewhile
from typing import Final

from msgspec import structs

from ....scheduler.core import ALLOCATED, COMPLETED, FAILED, PENDING, REPLACING, ROOT, Ask
from ....schemas import events as ev
from . import records as yk
from .dumps import Dump
from .reconciled_state import UNKNOWN, ReconciledState
from .records import EventCode, EventRecord

Handler = Callable[[ReconciledState, EventRecord], str | None]  # Returns why the record could not be used, if so.

_PREEMPTED_BY: Final = re.compile(r"Preempted by (\S+) from application ")
_RELEASE_REASONS: Final[dict[EventCode, str]] = {yk.PREEMPTED: ev.PREEMPTED_BY_SCHEDULER, yk.TIMED_OUT: ev.TIMEOUT}
_EXPLAINS: Final = "YuniKorn's remarks on why work waits"
_NO_VALUE: Final = "limits and group links, which come with no values"
UNEXPLAINED_RESIZE: Final = "a resize that names no allocation"


def translate(reconciled: ReconciledState, record: EventRecord) -> str | None:
    """Returns the cause under which the record is skipped, if it is."""
    if handler := _HANDLERS.get(record.kind):
        needs_key = record.kind[0] in (yk.APP, yk.NODE) and record.kind[2] in _KEYED_DETAILS
        return handler(reconciled, record) if record.name and (record.key or not needs_key) else "names nothing"
    subject, change, detail = record.kind
    return _UNUSED.get((subject, detail)) or f"unknown code: type {subject}, change {change}, detail {detail}"


def _read_elsewhere(reconciled: ReconciledState, record: EventRecord) -> None:
    """Does nothing, because the record is looked up from the one that it goes with."""


def _ask(reconciled: ReconciledState, record: EventRecord) -> Ask | None:
    """Returns the live ask that the record is about. A node's records name no application, so the key must do."""
    ask = reconciled.state.asks.get(record.key)
    return ask if ask and record.app in ("", ask.app.name) else None


def _app_new(reconciled: ReconciledState, record: EventRecord) -> None:
    """Submits the application, unless a later record rejects it. Its queue comes from a later record too."""
    later = reconciled.lookahead.after(reconciled.lookahead.apps, record.name, [yk.APP_NEW])
    outcome = next((each for _, each in later if each.kind in (yk.JOINED, yk.APP_REJECTED)), None)
    if outcome is None or outcome.kind == yk.JOINED:
        reconciled.app(record.name, outcome.name if outcome else None, inferred=None)


def _app_rejected(reconciled: ReconciledState, record: EventRecord) -> None:
    """Records the refusal. YuniKorn does not keep the request, so the event quotes an empty one."""
    reconciled.writer.ensure_queue(ROOT, inferred=True)
    text = record.message or "YuniKorn rejected the application."
    original = (b"", 0, sha256().hexdigest())
    reconciled.writer.record(ev.Rejected("rejected-by-yunikorn", text, *original, "AppSubmitted", app=record.name))


def _app_state(reconciled: ReconciledState, record: EventRecord) -> None:
    if app := reconciled.state.apps.get(record.name):
        state = yk.APP_STATES[record.kind]
        if state in (COMPLETED, FAILED):
            reconciled.end_app(app, state)
        else:
            reconciled.writer.change_state(app.name, state)


def _app_gone(reconciled: ReconciledState, record: EventRecord) -> None:
    if app := reconciled.state.apps.get(record.name):
        reconciled.end_app(app)


def _asked(reconciled: ReconciledState, record: EventRecord) -> None:
    """Submits an ask. If the key is already allocated, it has been used again and the old ask must have ended."""
    ask = _ask(reconciled, record)
    if ask is None or ask.state == ALLOCATED:
        reconciled.submit(record.app, record.key, record.size)


def _placed(reconciled: ReconciledState, record: EventRecord) -> None:
    """Handles a charge to a node. An allocation follows at once, unless this starts a swap or the pod is foreign.

    An ordinary allocation is left to `_allocated`. A charge with no ask and no allocation to come is a foreign pod.
    A charge for a pending ask is the start of a swap on another node. If its placeholder is unknown, a reservation
    stands for the room that it holds.
    """
    lookahead, ask = reconciled.lookahead, _ask(reconciled, record)
    following = lookahead.next_of_key(record.key, [yk.ALLOCATED, yk.PLACED, yk.FREED])
    allocated = following[0] if following and following[1].kind == yk.ALLOCATED else None
    if ask is None:
        if allocated is None:
            reconciled.put_foreign(record.key, record.name, record.size)
    elif ask.state != ALLOCATED and (allocated is None or lookahead.partner_at(allocated)):
        reconciled.undo_swap(ask, "node-removed")
        until = takewhile(lambda found: found[0] < (allocated or 0), lookahead.after(lookahead.nodes, record.name))
        if following is None:  # The ask is never allocated. With no record of it at all, the swap is still going on.
            is_reversed = any(lookahead.after(lookahead.keys, record.key))
        else:
            is_reversed = allocated is None or any(each.kind == yk.NODE_GONE for _, each in until)
        begin = reconciled.begin_reversed_swap if is_reversed else reconciled.begin_swap
        if not begin(ask, record.name):
            reconciled.reserve(ask, record.name, "no-room", inferred=True)  # Keeps the node for the allocation to come.


def _destination(reconciled: ReconciledState, key: str, ask: Ask | None) -> str | None:
    """Returns the node that was last charged for the key.

    An allocation's own record names no node. If the charge was lost, the node that the log keeps for the ask is
    used.
    """
    earlier = reconciled.lookahead.before(reconciled.lookahead.keys, key)
    last = next((record for _, record in earlier if record.kind in (yk.PLACED, yk.FREED, yk.ASKED)), None)
    node = last.name if last and last.kind == yk.PLACED else None
    if node in reconciled.state.nodes or (node and ask is None):
        return node
    kept = ask and (ask.node or ask.reservation)
    kept = kept or reconciled.state.foreign.get(key)
    return kept.name if kept else None


def _allocated(reconciled: ReconciledState, record: EventRecord) -> None:
    """Completes a swap, allocates a pending ask, or restores work whose ask was never seen.

    It is a swap if the release of a replaced placeholder came just before. Where no record gives the node, it is
    guessed from a dump or from the later release, and the event is marked as inferred.
    """
    lookahead, ask = reconciled.lookahead, _ask(reconciled, record)
    replaced = lookahead.partner_at(lookahead.at)
    if ask and ask.state == ALLOCATED and replaced is not None:
        _release_replaced(reconciled, replaced)
        return
    node = _destination(reconciled, record.key, ask)
    placeholder = None if replaced is None else _ask(reconciled, replaced)
    if placeholder and placeholder.state == ALLOCATED:
        if ask and ask.state == REPLACING and ask.partner and ask.node is ask.partner.node:
            node = None  # A swap in place, perhaps with another placeholder than was guessed.
        elif ask and ask.reservation and not _charged_here(reconciled, ask):
            node = None
        ask = ask or reconciled.submit(record.app, record.key, record.size, inferred=True)
        reconciled.resize(ask, record.size)
        reconciled.swap(ask, placeholder, node)
        return
    dumped = lookahead.dumped_ask(record.app, record.key)
    guessed = None if node else True
    node = node or (dumped and dumped.node_id) or lookahead.node_of(record.key) or UNKNOWN
    if ask and ask.state != ALLOCATED:
        reconciled.resize(ask, record.size)
        reconciled.allocate(ask, node, guessed)
    elif ask and ask.node and ask.node.name == node:  # Announced afresh after a restart.
        reconciled.resize(ask, record.size)
    else:
        reconciled.restore(record.app, record.key, record.size, node, guessed)


def _charged_here(reconciled: ReconciledState, ask: Ask) -> bool:
    """Tells whether the ask's reservation stands for a swap's target, and is not one that YuniKorn will drop."""
    return reconciled.lookahead.next_of_key(ask.key, [yk.UNRESERVED]) is None


def _release_replaced(reconciled: ReconciledState, record: EventRecord) -> None:
    """Ends a placeholder as an ordinary release: its replacement was lost, and a log cannot hold half a swap."""
    if ask := _ask(reconciled, record):
        reconciled.end(ask, inferred=True)


def _replaced(reconciled: ReconciledState, record: EventRecord) -> None:
    """Leaves a complete swap to be written when its real ask is allocated."""
    if reconciled.lookahead.partner_at(reconciled.lookahead.at) is None:
        _release_replaced(reconciled, record)


def _released(reconciled: ReconciledState, record: EventRecord) -> None:
    """Ends the allocation. A removed application's releases come after it has gone, and find nothing.

    A log has a request before each release that the scheduler wanted. If no record gave one, it is inferred here.
    """
    if (ask := _ask(reconciled, record)) is None:
        return
    if record.kind in (yk.STOPPED, yk.LOST_WITH_NODE):
        reconciled.note_possible_swap(ask)
    if record.kind == yk.LOST_WITH_NODE and ask.node is not None:
        reconciled.start_removal(ask.node)
        reconciled.end(ask, detail="node-removed")
        return
    if record.kind == yk.TIMED_OUT:
        reconciled.request_release(ask, ev.TIMEOUT, "placeholder-timeout", inferred=True)
    elif record.kind == yk.PREEMPTED:
        reconciled.request_release(ask, ev.PREEMPTED_BY_SCHEDULER, "guarantee", inferred=True)
    reconciled.end(ask, _RELEASE_REASONS.get(record.kind, ev.STOPPED_BY_RM))


def _ask_ended(reconciled: ReconciledState, record: EventRecord) -> None:
    """Withdraws a pending ask. YuniKorn also sends this for a placed ask, and then it frees nothing."""
    if (ask := _ask(reconciled, record)) is None:
        return
    if record.kind == yk.ASK_CANCELLED:
        if ask.state != ALLOCATED:
            reconciled.note_possible_swap(ask)
            reconciled.end(ask)
    elif ask.state != ALLOCATED:
        reconciled.end(ask, ev.TIMEOUT, "placeholder-timeout")
    elif ask.placeholder and not reconciled.lookahead.next_of_key(ask.key, [yk.REPLACED]):
        reconciled.request_release(ask, ev.TIMEOUT, "placeholder-timeout")


def _freed(reconciled: ReconciledState, record: EventRecord) -> None:
    """Handles room that a node gets back. An allocation has its own release, so this ends a foreign pod or a swap."""
    ask = _ask(reconciled, record)
    if record.key in reconciled.state.foreign:
        reconciled.end_foreign(record.key)
    elif ask and ask.state == REPLACING and ask.node and ask.node.name == record.name:
        reconciled.undo_swap(ask, "placeholder-released")


def _reservation(reconciled: ReconciledState, record: EventRecord) -> None:
    """Makes or drops a reservation. YuniKorn gives no reason for either, so the likeliest is written."""
    if (ask := _ask(reconciled, record)) is None or ask.state != PENDING:
        return
    if record.kind == yk.RESERVED:
        reconciled.reserve(ask, record.name, "required-node" if ask.required_node else "no-room")
    elif ask.reservation and ask.reservation.name == record.name:
        reconciled.writer.unreserve(ask, "expired")


def _note(reconciled: ReconciledState, record: EventRecord) -> str | None:
    """Reads a preemption from the remark on its victim, which is the only record that names the preemptor."""
    victim = reconciled.state.asks.get(record.key)
    if not record.message.startswith("Preempted by") or victim is None:
        return _EXPLAINS
    named = _PREEMPTED_BY.match(record.message)
    preemptor = reconciled.state.asks.get(named[1]) if named else None
    mechanism = "quota" if not named else "required-node" if preemptor and preemptor.required_node else "guarantee"
    reconciled.preempt(victim, preemptor, mechanism)
    return None


def _usage_up(reconciled: ReconciledState, record: EventRecord) -> str | None:
    """Takes a rise in usage with no allocation for a resize, of the ask whose size later differs by that much."""
    lookahead = reconciled.lookahead
    if not lookahead.resizes.get(lookahead.at):
        return None
    queue, dump = reconciled.state.queues.get(record.reference), lookahead.next_dump(record.nanos)
    for ask in (ask for app in (queue.apps.values() if queue else ()) for ask in app.asks if ask.state == ALLOCATED):
        size = dict(ask.size.amounts)
        size.update({name: size.get(name, 0) + change for name, change in record.amounts})
        size = {name: amount for name, amount in sorted(size.items()) if amount}
        if size != ask.size.amounts and size == _later_size(reconciled, ask, dump):
            reconciled.resize(ask, size)
            return None
    return UNEXPLAINED_RESIZE


def _later_size(reconciled: ReconciledState, ask: Ask, dump: Dump | None) -> ev.Resources | None:
    """Returns the size that the ask has in the next dump, or else when it is released."""
    if dump and ask.key in dump.asks:
        return dump.asks[ask.key].size
    release = reconciled.lookahead.release_of(ask, len(reconciled.state.asks))
    return release.size if release else None


def _node_new(reconciled: ReconciledState, record: EventRecord) -> str | None:
    """Adds a node, with the cordon that was reported just before it.

    A known node is announced again after a restart, and also when a second registration is refused. Only in the
    first case does the root queue's max change with it.
    """
    lookahead = reconciled.lookahead
    # Up to 1.5 a node may come with its pods.
    earlier = next(
        (found for found in lookahead.before(lookahead.nodes, record.name) if found[1].kind != yk.PLACED), None
    )
    cordoned = earlier is not None and earlier[1].kind == yk.NODE_SCHEDULABLE and not earlier[1].says_true
    if (node := reconciled.state.nodes.get(record.name)) is None:
        reconciled.add_node(record.name, record.size, cordoned)
    elif earlier and any(each.kind == yk.QUEUE_MAX for each in lookahead.records[earlier[0] : lookahead.at]):
        reconciled.update_node(record.name, record.size)  # The cluster grew, so it was taken: a restart.
        reconciled.cordon(node, cordoned)
    else:
        return "a node registered twice"
    return None


def _node_schedulable(reconciled: ReconciledState, record: EventRecord) -> None:
    """Cordons or uncordons a node, unless the record belongs to a registration that `_node_new` will read."""
    following = next(reconciled.lookahead.after(reconciled.lookahead.nodes, record.name), None)
    if (node := reconciled.state.nodes.get(record.name)) and not (following and following[1].kind == yk.NODE_NEW):
        reconciled.cordon(node, not record.says_true)


def _node_occupied(reconciled: ReconciledState, record: EventRecord) -> None:
    """Keeps the total that others occupy on a node as one foreign allocation, since no pod is named."""
    if record.size:
        reconciled.put_foreign(record.key, record.name, record.size)
    elif record.key in reconciled.state.foreign:
        reconciled.end_foreign(record.key)


def _node_gone(reconciled: ReconciledState, record: EventRecord) -> None:
    if node := reconciled.state.nodes.get(record.name):
        reconciled.remove_node(node)


def foresee_queue(reconciled: ReconciledState, path: str, dynamic: bool = False) -> None:
    """Makes a queue with the settings of the next dump, less those that are known to change before it."""
    lookahead = reconciled.lookahead
    dump = lookahead.next_dump(reconciled.nanos)
    if dump is None or path not in dump.queues:
        template = (parent := reconciled.state.queues.get(path.rpartition(".")[0])) and dynamic and parent.template
        settings = ev.QueueConfigured(path, path != ROOT, dynamic)
        if template:
            settings.max, settings.guaranteed = template.max, template.guaranteed
        reconciled.queues.put(settings, inferred=True if template else None)
        return
    settings = structs.replace(reconciled.queues.described(path, dump), draining=False)
    changes = {each.kind for _, each in lookahead.after(lookahead.queues, path) if each.nanos <= dump.nanos}
    settings.max = {} if yk.QUEUE_MAX in changes else settings.max
    settings.guaranteed = {} if yk.QUEUE_GUARANTEED in changes else settings.guaranteed
    reconciled.queues.put(settings, dump, inferred=True)


def _queue_changed(reconciled: ReconciledState, record: EventRecord) -> str | None:
    """Makes, changes or removes a queue. One that is unknown was made before the records begin."""
    path, kind = record.name, record.kind
    if path.partition(".")[0] != ROOT:
        return "a queue that is not under root"
    if kind in (yk.QUEUE_GONE, yk.DYNAMIC_QUEUE_GONE):
        return None if reconciled.queues.remove(path) else "the removal of a queue that is unknown or in use"
    if path not in reconciled.state.queues:
        foresee_queue(reconciled, path, kind == yk.DYNAMIC_QUEUE_NEW)
    if path == ROOT:  # Its max is the capacity of the nodes.
        return None
    if kind == yk.QUEUE_MAX:
        reconciled.queues.change(path, max={name: max(0, amount) for name, amount in record.amounts})
    elif kind == yk.QUEUE_GUARANTEED:
        reconciled.queues.change(path, guaranteed=record.size)
    elif kind == yk.QUEUE_TYPE:
        reconciled.queues.change(path, leaf=record.says_true)
    return None


_KEYED_DETAILS: Final = frozenset({100, 102, 200, 201, 303, 306, 500, 501, 502, 503, 504})
_HANDLERS: Final[dict[EventCode, Handler]] = {
    yk.NOTE: _note,
    yk.APP_NEW: _app_new,
    yk.APP_REJECTED: _app_rejected,
    yk.APP_GONE: _app_gone,
    **dict.fromkeys(yk.APP_STATES, _app_state),
    yk.ASKED: _asked,
    yk.ALLOCATED: _allocated,
    **dict.fromkeys((yk.ASK_CANCELLED, yk.ASK_TIMED_OUT), _ask_ended),
    **dict.fromkeys(yk.RELEASES - {yk.REPLACED}, _released),
    yk.REPLACED: _replaced,
    yk.NODE_NEW: _node_new,
    yk.NODE_GONE: _node_gone,
    yk.NODE_SCHEDULABLE: _node_schedulable,
    yk.NODE_CAPACITY: lambda reconciled, record: reconciled.update_node(record.name, record.size),
    yk.NODE_OCCUPIED: _node_occupied,
    yk.PLACED: _placed,
    yk.FREED: _freed,
    **dict.fromkeys((yk.RESERVED, yk.UNRESERVED), _reservation),
    **dict.fromkeys((yk.QUEUE_NEW, yk.DYNAMIC_QUEUE_NEW, yk.QUEUE_GONE, yk.DYNAMIC_QUEUE_GONE), _queue_changed),
    **dict.fromkeys((yk.QUEUE_TYPE, yk.QUEUE_MAX, yk.QUEUE_GUARANTEED), _queue_changed),
    **dict.fromkeys((yk.JOINED, yk.LEFT, yk.USAGE_DOWN), _read_elsewhere),
    yk.USAGE_UP: _usage_up,
}
_UNUSED: Final = {
    **{(yk.APP, detail): _EXPLAINS for detail in (213, 214, 215, 216)},
    **{(yk.USER, detail): _NO_VALUE for detail in (600, 601, 602)},
    (yk.USER, 604): "usage by group, which repeats usage by user",
    (yk.APP, 212): "the expiry of an application that had ended",
    (yk.NODE, 301): "a node's readiness",
    (yk.QUEUE, 407): "the summary of a quota preemption",
}
