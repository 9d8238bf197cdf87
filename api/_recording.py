"""Records what another scheduler decides, as it happens, in an imported log."""

from collections.abc import Collection, Generator
from contextlib import ExitStack, contextmanager
from copy import copy
from pathlib import Path
from typing import Final, NamedTuple

from ..common.errors import BadRequest, SchedlogError
from ..common.times import MAX_TIME_MS
from ..journal import Store, open_store, opening_of
from ..scheduler.core import ACCEPTED, COMPLETED, COMPLETING, ROOT, RUNNING, App, Ask, Node, ask_events
from ..scheduler.core.config import is_queue_name
from ..scheduler.history.cursor import StateCursor
from ..scheduler.writer.checkpointing import Schedule
from ..schemas import events as ev
from ..workloads.importing.import_writer import RECORDER_PREFIX, ImportWriter
from ._requests import pack
from ._staging import is_vacant
from ._upkeep import Upkeep
from ._views import ask_view

_COMPLETING_MS: Final = 30_000  # As in a decided log.
_MAX_DEPTH: Final = 15  # Of a queue, so that its path is always a valid name.


class RecordedAsk(NamedTuple):
    """A live ask. `node` is None while it is pending."""

    app: str
    node: str | None
    resources: ev.Resources
    placeholder: bool
    task_group: str | None
    preempted: bool


class RecordedApp(NamedTuple):
    """A live application. `oldest_key` is that of its oldest live ask, if it has any."""

    queue: str
    user: str
    oldest_key: str | None


class Recorder:
    """Writes each fact in the events that a decided log has for it. `open_recorder` makes one.

    A call that contradicts the log raises BadRequest and records nothing. One thread at a time may use it.
    """

    def __init__(self, writer: ImportWriter, upkeep: Upkeep) -> None:
        self._writer, self._state, self._upkeep = writer, writer.state, upkeep
        self._inferred: bool | None = None
        # When each application without asks ends, earliest first.
        self._ending = {app.name: writer.now + _COMPLETING_MS for app in self._state.apps.values() if not app.asks}

    @property
    def seq(self) -> int:
        """The last event, or 0 in a new log."""
        return self._state.seq

    @property
    def time_ms(self) -> int:
        return self._writer.now

    @property
    def nodes(self) -> Collection[str]:
        return self._state.nodes.keys()

    @property
    def keys(self) -> Collection[str]:
        """The keys of the asks that are pending or allocated."""
        return self._state.asks.keys()

    def labels(self, node: str) -> dict[str, str]:
        return dict(self._node(node).labels)

    def ask(self, key: str) -> RecordedAsk | None:
        if (ask := self._state.asks.get(key)) is None:
            return None
        node, preempted = ask.node and ask.node.name, ask.release_requested is not None
        return RecordedAsk(ask.app.name, node, dict(ask.size.amounts), ask.placeholder, ask.group_name, preempted)

    def app(self, name: str) -> RecordedApp | None:
        app = self._state.apps.get(name)
        return app and RecordedApp(app.queue.path, app.user, next((ask.key for ask in app.asks), None))

    def at(self, time_ms: int, *, inferred: bool = False) -> None:
        """Dates what follows, and says whether it is a guess. The clock never moves back."""
        if not 0 <= time_ms <= MAX_TIME_MS:
            raise BadRequest(f"{time_ms} is not a time in milliseconds since 1970.")
        while self._ending and (first := next(iter(self._ending.items())))[1] <= time_ms:
            self._writer.at(first[1])
            self.end_app(first[0])
        self._writer.at(int(time_ms))
        self._inferred = inferred or None

    def gap(self, reason: str, text: str) -> None:
        """Says that history is missing from here. `reason` is a short code."""
        self._writer.record(ev.Gap(reason, text))

    def put_node(self, request: ev.NodeAdded) -> None:
        """Adds a node, or records in what it differs from the log's."""
        writer, node = self._writer, self._state.nodes.get(request.node)
        labels, taints = request.labels or {}, request.taints or []
        if node is None or (request.resources, labels, taints) != (node.declared.amounts, node.labels, node.taints):
            pack(request)
            self._require_room(request.resources, self._state.total_declared - (node.declared.packed if node else 0))
            writer.ensure_queue(ROOT, inferred=True)
            change = ev.NodeUpdated(request.node, request.resources, labels, taints) if node else copy(request)
            writer.record(change, self._inferred)
        if node and node.cordoned != request.cordoned:
            writer.record((ev.NodeCordoned if request.cordoned else ev.NodeUncordoned)(node.name), self._inferred)

    def remove_node(self, name: str) -> list[str]:
        """Removes a node and ends what runs on it. Returns the keys that ended."""
        asks = list(self._node(name).asks)
        self._writer.record(ev.NodeRemoved(name), self._inferred)
        for ask in asks:
            self._writer.end(ask.key, _reason(ask), "node-removed", inferred=self._inferred)
            self._note_if_idle(ask.app)
        self._writer.record(ev.NodeLeft(name, "removed"), self._inferred)
        return [ask.key for ask in asks]

    def submit(self, app: ev.AppSubmitted, ask: ev.AskSubmitted) -> None:
        """Records an ask, and first its application and queue unless they are live. With `node`, it already runs.

        An application ends by itself 30 seconds after its last ask.
        """
        writer, inferred = self._writer, self._inferred
        pack(ask)
        if ask.key in self._state.asks or ask.app != app.app or (ask.placeholder and not ask.task_group):
            raise BadRequest(
                f"{ask.key} must be new, belong to {app.app}, and have a task group if it is a placeholder."
            )
        if ask.node is not None:
            self._node(ask.node)
        self._require_room(ask.resources, self._state.total_asked)
        if (live := self._state.apps.get(app.app)) is None:
            live = self._accept(app, ask.resources)
        self._ending.pop(app.app, None)
        ask = copy(ask)
        ask.ask_seq = self._state.seq + 1
        writer.record(ask, inferred)
        if live.state != RUNNING:
            writer.change_state(app.app, RUNNING if live.has_run else ACCEPTED, inferred=inferred)
        if ask.node is not None:
            writer.allocate(ask.key, ask.node, reason="restored", inferred=inferred)

    def _accept(self, app: ev.AppSubmitted, first_ask: ev.Resources) -> App:
        pack(app)
        self._require_room(first_ask | (app.gang_total or {}), 0)
        queue = queue_path(app.queue or "")
        if queue is None:
            raise BadRequest(f"{app.queue!r} is not the name of a queue below {ROOT}.")
        self._writer.ensure_queue(queue, inferred=True)
        return self._writer.accept_app(copy(app), queue, self._inferred or app.inferred)

    def allocate(self, key: str, node: str, *, replacing: Collection[str] = ()) -> str | None:
        """Places a pending ask. `replacing` names placeholders that have been given up, the likeliest first.

        The ask takes the place of the first one that a swap could take, whose key is returned.
        """
        ask = self._ask(key)
        if ask.node is not None:
            raise BadRequest(f"{key} already runs on {ask.node.name}.")
        self._node(node)
        for placeholder in map(self._ask, replacing):
            if _may_replace(ask, placeholder):
                self._writer.start_swap(ask, placeholder, node)
                self._writer.finish_swap(ask, placeholder)
                return placeholder.key
        self._writer.allocate(key, node, inferred=self._inferred)
        return None

    def resize(self, key: str, resources: ev.Resources) -> None:
        """Does nothing if the ask has that size."""
        ask = self._ask(key)
        if ask.size.amounts != resources:
            pack(ev.AskResized(ask.app.name, key, resources))
            self._require_room(resources, self._state.total_asked - ask.size.packed)
            self._writer.resize(ask, resources, self._inferred)

    def update(self, request: ev.AskUpdated) -> None:
        """Replaces the constraints of a pending ask. Does nothing if it has these."""
        ask = self._ask(request.key)
        if ask.node is not None or ask.app.name != request.app:
            raise BadRequest(f"{request.key} is not a pending ask of {request.app}.")
        if not ask_view(ask).has_constraints_of(request):
            pack(request)
            self._writer.record(copy(request), self._inferred)

    def preempt(self, key: str) -> None:
        """Says that the scheduler has told an allocation to stop. It is charged until `end`."""
        ask = self._ask(key)
        if ask.node is None:
            raise BadRequest(f"{key} is pending, so it cannot be preempted.")
        if ask.release_requested is None:
            why = ev.PREEMPTED_BY_SCHEDULER, "priority"
            event = ask_events.allocation_step(ev.ReleaseRequested, ask, ask.node.name, None, *why)
            self._writer.record(event, self._inferred)

    def end(self, key: str, comment: str | None = None) -> None:
        """Releases an allocation or withdraws a pending ask. `comment` says why."""
        ask = self._ask(key)
        pack(ev.ReleaseReported(ask.app.name, key, comment=comment))
        self._writer.end(key, _reason(ask), inferred=self._inferred, comment=comment)
        self._note_if_idle(ask.app)

    def end_app(self, name: str) -> None:
        """Ends an application now, with any asks that it has."""
        if name not in self._state.apps:
            raise BadRequest(f"The log has no live application {name}.")
        self._ending.pop(name, None)
        self._writer.end_app(name, COMPLETED)

    def sync(self) -> None:
        """Makes all that is recorded durable, up to the time of the last `at`.

        Call it about once a second, even if nothing happens: it also serves `checkpoint` and `trim`.
        """
        if self._state.seq and self._writer.now > self._state.time:
            self._writer.record(ev.TimePassed())
        self._upkeep.tend(self._writer)

    def _note_if_idle(self, app: App) -> None:
        if not app.asks:
            self._writer.change_state(app.name, COMPLETING, inferred=self._inferred)
            self._ending[app.name] = self._writer.now + _COMPLETING_MS

    def _ask(self, key: str) -> Ask:
        if (ask := self._state.asks.get(key)) is None:
            raise BadRequest(f"The log has no live ask {key}.")
        return ask

    def _node(self, name: str) -> Node:
        if (node := self._state.nodes.get(name)) is None:
            raise BadRequest(f"The log has no node {name}.")
        return node

    def _require_room(self, amounts: ev.Resources, total: int) -> None:
        layout = self._state.layout
        if min(amounts.values(), default=0) < 0:
            raise BadRequest("An amount cannot be negative.")
        if not layout.has_room_for(amounts):
            raise BadRequest("The log has as many resource types as it can hold.")
        if name := layout.overflowing(total, amounts):
            raise BadRequest(f"The total of {name} would be too large.")


def queue_path(name: str) -> str | None:
    """Returns the full path of a queue below the root, in lower case, or None if no queue can have this name."""
    parts = name.lower().removeprefix(f"{ROOT}.").split(".")
    valid = name.lower() != ROOT and len(parts) <= _MAX_DEPTH and all(map(is_queue_name, parts))
    return ".".join([ROOT, *parts]) if valid else None


def _reason(ask: Ask) -> str:
    return ask.release_requested or ev.STOPPED_BY_RM


def _may_replace(real: Ask, placeholder: Ask) -> bool:
    is_free = placeholder.placeholder and placeholder.node is not None and placeholder.release_requested is None
    same_group = not real.placeholder and real.task_group is placeholder.task_group
    return is_free and same_group and real.size.fits(placeholder.size.packed)


@contextmanager
def open_recorder(
    log: str | Path,
    source: str,
    *,
    registry: str | None = None,
    checkpoint_events: int | None = None,
    checkpoint_hours: float = 24,
) -> Generator[Recorder]:
    """Becomes the writer of an imported log, which is made if it is missing, for the length of a `with` block.

    `source` names what is recorded, and a log of anything else is refused. The other options are those of `serve`.
    """
    schedule = Schedule(checkpoint_events, checkpoint_hours)
    with open_store(log, registry) as store, ExitStack() as stack:
        _require_source(str(log), store, source)  # First, because opening a log on Kafka fences its writer.
        upkeep = Upkeep(store, stack, schedule)
        cursor = StateCursor(store)
        if upkeep.journal.position:
            _require_source(str(log), store, source)
            upkeep.journal.adopt_current_format()
            cursor.catch_up()
        writer = ImportWriter(upkeep.journal, cursor.state)
        writer.source = (RECORDER_PREFIX + source, 0)
        recorder = Recorder(writer, upkeep)
        yield recorder
        recorder.sync()


def _require_source(log: str, store: Store, source: str) -> None:
    """Every commit of a recorder names the source, so the last one tells."""
    store.require_writable()
    if not store.exists():
        if not is_vacant(log, store):
            raise SchedlogError(f"{store.location} holds something other than a log. Name a new log.")
    elif (end := store.end_position()) and (opening := opening_of(store)):
        found = end.commit.inbox_id or ""
        if opening.origin != "imported" or not found.startswith(RECORDER_PREFIX):
            raise SchedlogError(f"{store.location} is not a recording of {source}. Name a new log.")
        if found != RECORDER_PREFIX + source:
            other = found.removeprefix(RECORDER_PREFIX)
            raise SchedlogError(f"{store.location} records {other}, and this is {source}. Name a new log.")
