"""Turns each of YuniKorn's records into the events that say the same."""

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
from .mirror import UNKNOWN, Mirror
from .records import Kind, Record

Handler = Callable[[Mirror, Record], str | None]  # Returns why the record could not be used, if so.

_PREEMPTED_BY: Final = re.compile(r"Preempted by (\S+) from application ")
_RELEASE_REASONS: Final[dict[Kind, str]] = {yk.PREEMPTED: ev.PREEMPTED_BY_SCHEDULER, yk.TIMED_OUT: ev.TIMEOUT}
_EXPLAINS: Final = "YuniKorn's remarks on why work waits"
_NO_VALUE: Final = "limits and group links, which come with no values"
UNEXPLAINED_RESIZE: Final = "a resize that names no allocation"


def translate(mirror: Mirror, record: Record) -> str | None:
    """Returns the cause under which the record is skipped, if it is."""
    if handler := _HANDLERS.get(record.kind):
        needs_key = record.kind[0] in (yk.APP, yk.NODE) and record.kind[2] in _KEYED_DETAILS
        return handler(mirror, record) if record.name and (record.key or not needs_key) else "names nothing"
    subject, change, detail = record.kind
    return _UNUSED.get((subject, detail)) or f"unknown code: type {subject}, change {change}, detail {detail}"


def _read_elsewhere(mirror: Mirror, record: Record) -> None:
    """It is looked up from the record that it goes with."""


def _ask(mirror: Mirror, record: Record) -> Ask | None:
    ask = mirror.state.asks.get(record.key)
    return ask if ask and record.app in ("", ask.app.name) else None


def _app_new(mirror: Mirror, record: Record) -> None:
    later = mirror.outlook.after(mirror.outlook.apps, record.name, [yk.APP_NEW])
    outcome = next((each for _, each in later if each.kind in (yk.JOINED, yk.APP_REJECTED)), None)
    if outcome is None or outcome.kind == yk.JOINED:
        mirror.app(record.name, outcome.name if outcome else None, inferred=None)


def _app_rejected(mirror: Mirror, record: Record) -> None:
    mirror.scribe.ensure_queue(ROOT, inferred=True)
    text = record.message or "YuniKorn rejected the application."
    original = (b"", 0, sha256().hexdigest())
    mirror.scribe.record(ev.Rejected("rejected-by-yunikorn", text, *original, "AppSubmitted", app=record.name))


def _app_state(mirror: Mirror, record: Record) -> None:
    if app := mirror.state.apps.get(record.name):
        state = yk.APP_STATES[record.kind]
        if state in (COMPLETED, FAILED):
            mirror.end_app(app, state)
        else:
            mirror.scribe.change_state(app.name, state)


def _app_gone(mirror: Mirror, record: Record) -> None:
    if app := mirror.state.apps.get(record.name):
        mirror.end_app(app)


def _asked(mirror: Mirror, record: Record) -> None:
    ask = _ask(mirror, record)
    if ask is None or ask.state == ALLOCATED:
        mirror.submit(record.app, record.key, record.size)


def _placed(mirror: Mirror, record: Record) -> None:
    """An allocation follows at once, unless this starts a swap or the pod is another scheduler's."""
    outlook, ask = mirror.outlook, _ask(mirror, record)
    following = outlook.next_of_key(record.key, [yk.ALLOCATED, yk.PLACED, yk.FREED])
    allocated = following[0] if following and following[1].kind == yk.ALLOCATED else None
    if ask is None:
        if allocated is None:
            mirror.put_foreign(record.key, record.name, record.size)
    elif ask.state != ALLOCATED and (allocated is None or allocated in outlook.partners):
        mirror.undo_swap(ask, "node-removed")
        until = takewhile(lambda found: found[0] < (allocated or 0), outlook.after(outlook.nodes, record.name))
        void = following is not None and (allocated is None or any(each.kind == yk.NODE_GONE for _, each in until))
        if void or not mirror.begin_swap(ask, record.name):
            mirror.reserve(ask, record.name, "no-room", inferred=True)  # Keeps the node for the allocation to come.


def _destination(mirror: Mirror, key: str, ask: Ask | None) -> str | None:
    """The node that was last charged for the key."""
    outlook, node = mirror.outlook, None
    for index in outlook.keys.get(key, ()):
        record = outlook.records[index]
        if index >= outlook.at:
            break
        if record.kind == yk.PLACED:
            node = record.name
        elif record.kind in (yk.FREED, yk.ASKED):
            node = None
    if node in mirror.state.nodes or (node and ask is None):
        return node
    kept = ask and (ask.node or ask.reservation)
    kept = kept or mirror.state.foreign.get(key)
    return kept.name if kept else None


def _allocated(mirror: Mirror, record: Record) -> None:
    outlook, ask = mirror.outlook, _ask(mirror, record)
    if ask and ask.state == ALLOCATED and outlook.at in outlook.partners:
        _release_replaced(mirror, outlook.records[outlook.partners[outlook.at]])
        return
    node = _destination(mirror, record.key, ask)
    placeholder = (
        _ask(mirror, outlook.records[outlook.partners[outlook.at]]) if outlook.at in outlook.partners else None
    )
    if placeholder and placeholder.state == ALLOCATED:
        if ask and ask.state == REPLACING and ask.partner and ask.node is ask.partner.node:
            node = None  # A swap in place, perhaps with another placeholder than was guessed.
        elif ask and ask.reservation and not _charged_here(mirror, ask):
            node = None
        ask = ask or mirror.submit(record.app, record.key, record.size, inferred=True)
        mirror.resize(ask, record.size)
        mirror.swap(ask, placeholder, node)
        return
    dumped = outlook.dumped_ask(record.app, record.key)
    guessed = None if node else True
    node = node or (dumped and dumped.node_id) or outlook.node_of(record.key) or UNKNOWN
    if ask and ask.state != ALLOCATED:
        mirror.resize(ask, record.size)
        mirror.allocate(ask, node, guessed)
    elif ask and ask.node and ask.node.name == node:  # Announced afresh after a restart.
        mirror.resize(ask, record.size)
    else:
        mirror.restore(record.app, record.key, record.size, node, guessed)


def _charged_here(mirror: Mirror, ask: Ask) -> bool:
    """Whether its reservation stands for a swap's target, and not for one that YuniKorn is about to drop."""
    return mirror.outlook.next_of_key(ask.key, [yk.UNRESERVED]) is None


def _release_replaced(mirror: Mirror, record: Record) -> None:
    """What replaced it is lost, and a log cannot hold half a swap."""
    if ask := _ask(mirror, record):
        mirror.end(ask, inferred=True)


def _replaced(mirror: Mirror, record: Record) -> None:
    """The swap is written when its real ask is allocated."""
    if mirror.outlook.at not in mirror.outlook.partners:
        _release_replaced(mirror, record)


def _released(mirror: Mirror, record: Record) -> None:
    """A removed application's releases come after it has gone, and find nothing."""
    if (ask := _ask(mirror, record)) is None:
        return
    if record.kind == yk.LOST_WITH_NODE and ask.node is not None:
        mirror.start_removal(ask.node)
        mirror.end(ask, detail="node-removed")
        return
    if record.kind == yk.TIMED_OUT:
        mirror.request_release(ask, ev.TIMEOUT, "placeholder-timeout", inferred=True)
    elif record.kind == yk.PREEMPTED:
        mirror.request_release(ask, ev.PREEMPTED_BY_SCHEDULER, "guarantee", inferred=True)
    mirror.end(ask, _RELEASE_REASONS.get(record.kind, ev.STOPPED_BY_RM))


def _ask_ended(mirror: Mirror, record: Record) -> None:
    """Also sent for an ask that is placed, which frees nothing."""
    if (ask := _ask(mirror, record)) is None:
        return
    if record.kind == yk.ASK_CANCELLED:
        if ask.state != ALLOCATED:
            mirror.end(ask)
    elif ask.state != ALLOCATED:
        mirror.end(ask, ev.TIMEOUT, "placeholder-timeout")
    elif ask.placeholder and not mirror.outlook.next_of_key(ask.key, [yk.REPLACED]):
        mirror.request_release(ask, ev.TIMEOUT, "placeholder-timeout")


def _freed(mirror: Mirror, record: Record) -> None:
    ask = _ask(mirror, record)
    if record.key in mirror.state.foreign:
        mirror.end_foreign(record.key)
    elif ask and ask.state == REPLACING and ask.node and ask.node.name == record.name:
        mirror.undo_swap(ask, "placeholder-released")


def _reservation(mirror: Mirror, record: Record) -> None:
    if (ask := _ask(mirror, record)) is None or ask.state != PENDING:
        return
    if record.kind == yk.RESERVED:
        mirror.reserve(ask, record.name, "required-node" if ask.required_node else "no-room")
    elif ask.reservation and ask.reservation.name == record.name:
        mirror.unreserve(ask, "expired")


def _note(mirror: Mirror, record: Record) -> str | None:
    victim = mirror.state.asks.get(record.key)
    if not record.message.startswith("Preempted by") or victim is None:
        return _EXPLAINS
    named = _PREEMPTED_BY.match(record.message)
    preemptor = mirror.state.asks.get(named[1]) if named else None
    mechanism = "quota" if not named else "required-node" if preemptor and preemptor.required_node else "guarantee"
    mirror.preempt(victim, preemptor, mechanism)
    return None


def _usage_up(mirror: Mirror, record: Record) -> str | None:
    """With no allocation it is a resize, of the one whose size is later seen to differ by just this much."""
    outlook = mirror.outlook
    if outlook.at not in outlook.resizes:
        return None
    queue, dump = mirror.state.queues.get(record.reference), outlook.next_dump(record.nanos)
    for ask in (ask for app in (queue.apps.values() if queue else ()) for ask in app.asks if ask.state == ALLOCATED):
        size = dict(ask.size.amounts)
        size.update({name: size.get(name, 0) + change for name, change in record.amounts})
        size = {name: amount for name, amount in sorted(size.items()) if amount}
        if size != ask.size.amounts and size == _later_size(mirror, ask, dump):
            mirror.resize(ask, size)
            return None
    return UNEXPLAINED_RESIZE


def _later_size(mirror: Mirror, ask: Ask, dump: Dump | None) -> ev.Resources | None:
    if dump and ask.key in dump.asks:
        return dump.asks[ask.key].size
    release = mirror.outlook.next_of_key(ask.key, yk.RELEASES)
    return release[1].size if release else None


def _node_new(mirror: Mirror, record: Record) -> str | None:
    outlook = mirror.outlook
    earlier = outlook.before(outlook.nodes, record.name, yk.PLACED)  # Up to 1.5 a node may come with its pods.
    cordoned = earlier is not None and earlier[1].kind == yk.NODE_SCHEDULABLE and not earlier[1].says_true
    if (node := mirror.state.nodes.get(record.name)) is None:
        mirror.add_node(record.name, record.size, cordoned)
    elif earlier and any(each.kind == yk.QUEUE_MAX for each in outlook.records[earlier[0] : outlook.at]):
        mirror.update_node(record.name, record.size)  # The cluster grew, so it was taken: a restart.
        mirror.cordon(node, cordoned)
    else:
        return "a node registered twice"
    return None


def _node_schedulable(mirror: Mirror, record: Record) -> None:
    following = next(mirror.outlook.after(mirror.outlook.nodes, record.name), None)
    if (node := mirror.state.nodes.get(record.name)) and not (following and following[1].kind == yk.NODE_NEW):
        mirror.cordon(node, not record.says_true)


def _node_occupied(mirror: Mirror, record: Record) -> None:
    if record.size:
        mirror.put_foreign(record.key, record.name, record.size)
    elif record.key in mirror.state.foreign:
        mirror.end_foreign(record.key)


def _node_gone(mirror: Mirror, record: Record) -> None:
    if node := mirror.state.nodes.get(record.name):
        mirror.remove_node(node)


def foresee_queue(mirror: Mirror, path: str, dynamic: bool = False) -> None:
    """Makes a queue with the settings of the next dump, less those that are known to change before it."""
    outlook = mirror.outlook
    dump = outlook.next_dump(mirror.nanos)
    if dump is None or path not in dump.queues:
        template = (parent := mirror.state.queues.get(path.rpartition(".")[0])) and dynamic and parent.template
        settings = ev.QueueConfigured(path, path != ROOT, dynamic)
        if template:
            settings.max, settings.guaranteed = template.max, template.guaranteed
        mirror.queues.put(settings, inferred=True if template else None)
        return
    settings = structs.replace(mirror.queues.described(path, dump), draining=False)
    changes = {each.kind for _, each in outlook.after(outlook.queues, path) if each.nanos <= dump.nanos}
    settings.max = {} if yk.QUEUE_MAX in changes else settings.max
    settings.guaranteed = {} if yk.QUEUE_GUARANTEED in changes else settings.guaranteed
    mirror.queues.put(settings, dump, inferred=True)


def _queue_changed(mirror: Mirror, record: Record) -> str | None:
    path, kind = record.name, record.kind
    if path.partition(".")[0] != ROOT:
        return "a queue that is not under root"
    if kind in (yk.QUEUE_GONE, yk.DYNAMIC_QUEUE_GONE):
        return None if mirror.queues.remove(path) else "the removal of a queue that is unknown or in use"
    if path not in mirror.state.queues:
        foresee_queue(mirror, path, kind == yk.DYNAMIC_QUEUE_NEW)
    if path == ROOT:  # Its max is the capacity of the nodes.
        return None
    if kind == yk.QUEUE_MAX:
        mirror.queues.change(path, max={name: max(0, amount) for name, amount in record.amounts})
    elif kind == yk.QUEUE_GUARANTEED:
        mirror.queues.change(path, guaranteed=record.size)
    elif kind == yk.QUEUE_TYPE:
        mirror.queues.change(path, leaf=record.says_true)
    return None


_KEYED_DETAILS: Final = frozenset({100, 102, 200, 201, 303, 306, 500, 501, 502, 503, 504})
_HANDLERS: Final[dict[Kind, Handler]] = {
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
    yk.NODE_CAPACITY: lambda mirror, record: mirror.update_node(record.name, record.size),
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
