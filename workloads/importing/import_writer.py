"""Writes history that another scheduler decided, in the shapes of a decided log."""

from collections import Counter
from typing import Any, Final, TypeVar

from msgspec import structs

from ...journal import Appender, Store
from ...scheduler.core import (
    ACCEPTED,
    COMPLETED,
    COMPLETING,
    DEFAULT_PLACEHOLDER_TIMEOUT_S,
    NEW,
    ROOT,
    RUNNING,
    App,
    Ask,
    State,
    apply,
    ask_events,
)
from ...scheduler.core.config import DEFAULT_PARTITION
from ...schemas import events as ev
from ...schemas.formats import opening

E = TypeVar("E", bound=ev.Event)

RECORDER_PREFIX: Final = "recorded:"  # Sets a recorder's source apart from the instance id of a YuniKorn.
_CYCLE_EVENTS: Final = 20_000  # Past this, `at` ends a cycle even though the time stands still.


def recorded_source(inbox_id: str | None) -> str | None:
    """Returns what an observed log records, given a commit's `inbox_id`. Any other log gives None."""
    return inbox_id.removeprefix(RECORDER_PREFIX) if inbox_id and inbox_id.startswith(RECORDER_PREFIX) else None


class ImportWriter:
    """Appends imported events to a log. Each is stamped and applied at once, so `state` is always up to date.

    Every commit carries `source`, which is the source's instance and its last record. An importer that wants to resume
    from there sets it after each record, because `at` commits too.
    """

    def __init__(self, journal: Appender, state: State, partition: str | None = None, log: Store | None = None) -> None:
        self.log = log  # Where to read what was written before, if an import of files continues a log.
        self.state = state
        self.now = state.time
        self.partition = partition
        self.source: tuple[str, int] | None = None
        self.counts = Counter[type[ev.Event]]()  # Of the events committed.
        self._journal = journal
        self._events: list[ev.Event] = []

    def at(self, time_ms: int) -> None:
        """Moves the clock, which ends the cycle. Sources are not always in order, so it never moves back."""
        if time_ms > self.now or len(self._events) >= _CYCLE_EVENTS:
            self.commit()
            self.now = max(self.now, time_ms)

    def record(self, event: E, inferred: bool | None = None) -> E:
        """Stamps and applies an event, and marks it as a guess if it is `inferred`."""
        state = self.state
        if not state.seq and not isinstance(event, ev.LogOpened):
            self.record(opening("virtual", "imported", partition=self.partition))
        event.seq, event.time = state.seq + 1, self.now
        if inferred is not None:
            event.inferred = inferred
        apply(state, event)
        self._events.append(event)
        return event

    def commit(self, source: tuple[str, int] | None = None) -> None:
        """Ends the cycle, if it has events or the source has moved on."""
        self.source = source or self.source
        state = self.state
        if self._events or (source and state.seq and source != (state.inbox_id, state.inbox_position)):
            inbox_id, position = self.source or (None, None)
            self.record(ev.CycleCommitted(inbox_id=inbox_id, inbox_position=position))
            self._journal.append(self._events)
            self.counts.update(map(type, self._events))
            self._events = []

    def mark(self, source_id: str, position: int) -> None:
        """Ends the cycle with a commit that names the source. The commits after it do not repeat that."""
        self.commit((source_id, position))
        self.source = None

    def sync(self) -> None:
        """Makes what is committed durable."""
        self._journal.sync()

    def finish(self) -> None:
        self.commit()
        self.sync()

    def ensure_queue(self, path: str, *, leaf: bool = True, inferred: bool | None = None) -> None:
        """Makes the queue and its ancestors if they are missing. The partition's settings come with the root."""
        if path in self.state.queues:
            return
        if parent := path.rpartition(".")[0]:
            self.ensure_queue(parent, leaf=False, inferred=inferred)
            if (settings := self.state.queues[parent].settings).leaf:
                self.record(structs.replace(settings, leaf=False, inferred=True))
        self.record(ev.QueueConfigured(path, leaf=leaf and path != ROOT, inferred=inferred))
        if self.state.partition is None:
            name, weights = self.partition or DEFAULT_PARTITION, {"memory": 1, "vcore": 1}
            self.record(ev.PartitionConfigured(name, "fair", weights, True, False, [], inferred=True))

    def submit_app(
        self,
        app: str,
        user: str,
        queue: str,
        *,
        groups: list[str] | None = None,
        tags: dict[str, str] | None = None,
        gang_total: ev.Resources | None = None,
        time_limit_s: float | None = None,
        inferred: bool | None = None,
    ) -> App:
        """Submits and accepts an application, in a queue that is made if need be. Its state is then New."""
        self.ensure_queue(queue, inferred=inferred)
        request = ev.AppSubmitted(app, user, queue, groups, tags, gang_total, time_limit_s=time_limit_s)
        return self.accept_app(request, queue, inferred)

    def accept_app(self, request: ev.AppSubmitted, queue: str, inferred: bool | None = None) -> App:
        """Records a submission, and its acceptance in a queue that exists."""
        self.record(request, inferred)
        timeout_s = request.placeholder_timeout_s or DEFAULT_PLACEHOLDER_TIMEOUT_S
        gang = (request.gang_total, request.gang_style or "Soft", timeout_s)
        accepted = ev.AppAccepted(request.app, queue, request.user, request.groups or [], None, *gang)
        accepted.cause_seq, accepted.time_limit_s = request.seq, request.time_limit_s
        self.record(accepted, inferred)
        return self.state.apps[request.app]

    def change_state(self, app: str, state: str, *, inferred: bool | None = None) -> None:
        """Does nothing if the application is in that state."""
        live = self.state.apps[app]
        if live.state != state:
            self.record(ev.AppStateChanged(app, live.queue.path, live.user, state, inferred=inferred))

    def submit_ask(self, app: str, key: str, resources: ev.Resources, *, advance: bool = True, **fields: Any) -> Ask:
        """Records an ask with any more `fields` of AskSubmitted. With `advance`, a New application becomes Accepted."""
        self.record(ev.AskSubmitted(app, key, resources, ask_seq=self.state.seq + 1, **fields))
        ask = self.state.asks[key]
        if advance and ask.app.state == NEW:
            self.change_state(app, ACCEPTED, inferred=fields.get("inferred"))
        return ask

    def allocate(
        self,
        key: str,
        node: str,
        *,
        reason: str = "scheduled",
        replaced: Ask | None = None,
        advance: bool = True,
        inferred: bool | None = None,
    ) -> None:
        """Records an allocation. With `advance`, a real ask makes its application Running."""
        ask = self.state.asks[key]
        self.record(ask_events.allocation_step(ev.Allocated, ask, node, replaced, reason), inferred)
        if advance and not ask.placeholder and ask.app.state in (ACCEPTED, COMPLETING):
            self.change_state(ask.app.name, RUNNING, inferred=inferred)

    def start_swap(self, real: Ask, placeholder: Ask, node: str) -> None:
        """Pairs the two, and requests the placeholder's release unless that has been done."""
        assert placeholder.node is not None
        self.record(ask_events.swap_step(ev.ReplacementStarted, real, self.state.nodes[node], placeholder), True)
        if placeholder.release_requested is None:
            why = ev.PLACEHOLDER_REPLACED, "swap"
            self.record(
                ask_events.allocation_step(ev.ReleaseRequested, placeholder, placeholder.node.name, real, *why), True
            )

    def finish_swap(self, real: Ask, placeholder: Ask, *, advance: bool = True) -> None:
        """Releases the placeholder, and places the real ask. No source reports these steps, so they are inferred."""
        assert real.node is not None
        self.end(placeholder.key, ev.PLACEHOLDER_REPLACED)
        self.record(ask_events.swap_step(ev.ReplacementConfirmed, real, real.node, placeholder), inferred=True)
        self.allocate(real.key, real.node.name, reason="swap", replaced=placeholder, advance=advance, inferred=True)

    def resize(self, ask: Ask, size: ev.Resources, inferred: bool | None = None) -> None:
        cause = self.record(ev.AskResized(ask.app.name, ask.key, size), inferred)
        event = ask_events.resized(ask, size)
        event.cause_seq = cause.seq
        self.record(event, inferred)

    def end(
        self,
        key: str,
        reason: str = ev.STOPPED_BY_RM,
        detail: str = "reported",
        *,
        inferred: bool | None = None,
        comment: str | None = None,
    ) -> None:
        """Releases an allocation or withdraws a pending ask. The detail `reported` puts a ReleaseReported first."""
        ask, cause_seq = self.state.asks[key], None
        if detail == "reported":
            cause_seq = self.record(
                ev.ReleaseReported(ask.app.name, key, reason, ask.seq, comment=comment), inferred
            ).seq
        self._end(ask, reason, detail, cause_seq, inferred)

    def _end(self, ask: Ask, reason: str, detail: str, cause_seq: int | None, inferred: bool | None) -> None:
        self.unreserve(ask, "withdrawn", inferred)
        event = ask_events.ended(ask, reason, detail)
        event.cause_seq = cause_seq
        self.record(event, inferred)

    def unreserve(self, ask: Ask, reason: str, inferred: bool | None = None) -> None:
        if ask.reservation is not None:
            self.record(ask_events.about(ev.Unreserved, ask, ask.reservation.name, reason), inferred)

    def end_app(self, app: str, final_state: str | None = None, *, inferred: bool | None = None) -> None:
        """Ends its asks, none of which may be in a swap. With no final state, the application is removed."""
        live, cause_seq = self.state.apps[app], None
        if final_state is None:
            cause_seq = self.record(ev.AppRemoved(app, inferred=inferred)).seq
        elif live.asks:
            cause_seq = self.record(ev.ReleaseReported(app, None, ev.STOPPED_BY_RM, inferred=inferred)).seq
        for ask in list(live.asks):
            self._end(ask, ev.STOPPED_BY_RM, "reported" if final_state else "app-removed", cause_seq, inferred)
        if final_state is None:
            self.record(ev.AppLeft(app, live.queue.path, live.user, cause_seq=cause_seq, inferred=inferred))
            return
        if final_state == COMPLETED:
            self.change_state(app, COMPLETING, inferred=inferred)
        self.change_state(app, final_state, inferred=inferred)
