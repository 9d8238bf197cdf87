"""What one simulation came to, counted from its events, from a given time on."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ...schemas import events as ev
from ..lifetimes import Lifetime
from .casualties import Endings
from .extraction import fingerprint


@dataclass(slots=True)
class Fate(Lifetime):
    queue: str | None = None
    asked: bool = False
    setback: str | None = None


class Integral:
    """Amounts times milliseconds."""

    def __init__(self) -> None:
        self._levels: dict[str, int] = defaultdict(int)
        self._offsets: dict[str, int] = defaultdict(int)

    def add(self, resources: ev.Resources, sign: int, time_ms: int) -> None:
        for name, amount in resources.items():
            self._levels[name] += sign * amount
            self._offsets[name] += sign * amount * time_ms

    def until(self, time_ms: int) -> Counter[str]:
        return +Counter({name: level * time_ms - self._offsets[name] for name, level in self._levels.items()})


class QueueBooks:
    def __init__(self) -> None:
        self.used, self.held = Integral(), Integral()  # By real asks, and by placeholders.
        self.ask_waits_ms = array("q")
        self.preemptions = self.ended_early = 0
        self.unplaced: dict[str, int] = {}  # When each ask that has got no room was submitted.


class Ledger:
    def __init__(self, from_ms: int) -> None:
        self.from_ms = from_ms
        self.end_ms = from_ms
        self.fates: dict[str, Fate] = {}
        self.queues: dict[str, QueueBooks] = defaultdict(QueueBooks)
        self.endings = Endings()
        self.capacity = Integral()
        self.allocations = array("q")
        self.refused_config: str | None = None
        self.nodes_at_start: dict[str, None] = {}
        self._nodes: dict[str, ev.Resources] = {}
        self._handlers: dict[type[ev.Event], Callable[[Any], None]] = {
            ev.AppAccepted: self._on_accepted,
            ev.AppStateChanged: self._on_state_changed,
            ev.AppLeft: self._on_left,
            ev.Rejected: self._on_rejected,
            ev.AskSubmitted: self._on_ask,
            ev.Allocated: self._on_allocated,
            ev.Released: self._on_released,
            ev.AskWithdrawn: self._on_withdrawn,
            ev.Resized: self._on_resized,
            ev.ReleaseRequested: self._on_release_requested,
            ev.NodeAdded: self._on_node,
            ev.NodeUpdated: self._on_node,
            ev.NodeLeft: self._on_node_left,
            ev.ForeignAllocationReported: self.endings.on_foreign,
            ev.ReleaseReported: self.endings.on_reported,
        }

    def observe(self, time_ms: int, events: Iterable[ev.Event]) -> None:
        self.end_ms = max(self.from_ms, time_ms)
        handler_of = self._handlers.get
        for event in events:
            if handler := handler_of(type(event)):
                handler(event)

    def _on_accepted(self, event: ev.AppAccepted) -> None:
        fate = self.fates.setdefault(event.app, Fate(event.time))
        fate.queue, fate.ended_ms = event.queue, None
        self.endings.on_accepted(event)

    def _on_state_changed(self, event: ev.AppStateChanged) -> None:
        fate = self.fates[event.app]
        fate.follow(event)
        if event.state in ("Failing", "Resuming"):
            fate.setback = "its placeholders timed out"

    def _on_left(self, event: ev.AppLeft) -> None:
        self.fates[event.app].follow(event)

    def _on_rejected(self, event: ev.Rejected) -> None:
        if event.request_type == ev.AppSubmitted.__name__ and event.app is not None:
            self.fates.setdefault(event.app, Fate(event.time, ended_ms=event.time, setback=f"rejected: {event.text}"))
            self.endings.on_app_rejected(event.app, event.text)
        elif event.request_type == ev.ConfigLoaded.__name__:
            self.refused_config = event.text

    def _on_ask(self, event: ev.AskSubmitted) -> None:
        if event.ask_seq == event.seq:
            fate = self.fates[event.app]
            fate.asked = True
            if not event.placeholder:
                self.queues[fate.queue or ""].unplaced[event.key] = event.time

    def _on_allocated(self, event: ev.Allocated) -> None:
        self.allocations.append(fingerprint(event.key, event))
        self.endings.on_allocated(event)
        books = self.queues[event.queue]
        (books.held if event.placeholder else books.used).add(event.resources, 1, self.end_ms)
        asked_ms = books.unplaced.pop(event.key, None)
        if asked_ms is not None and event.time >= self.from_ms and event.reason != "restored":
            books.ask_waits_ms.append(event.time - asked_ms)

    def _on_released(self, event: ev.Released) -> None:
        books = self.queues[event.queue]
        (books.held if event.placeholder else books.used).add(event.resources, -1, self.end_ms)
        if self.endings.on_released(event) and event.time >= self.from_ms:
            books.ended_early += 1

    def _on_withdrawn(self, event: ev.AskWithdrawn) -> None:
        if event.time < self.from_ms:
            self.queues[event.queue].unplaced.pop(event.key, None)

    def _on_resized(self, event: ev.Resized) -> None:
        if event.node is not None:
            books = self.queues[event.queue]
            integral = books.held if event.placeholder else books.used
            integral.add(event.old_resources, -1, self.end_ms)
            integral.add(event.resources, 1, self.end_ms)

    def _on_release_requested(self, event: ev.ReleaseRequested) -> None:
        if event.reason == ev.PREEMPTED_BY_SCHEDULER:
            self.endings.on_preempted(event)
            self.queues[event.queue].preemptions += event.time >= self.from_ms

    def _on_node_left(self, event: ev.NodeLeft) -> None:
        self.endings.on_node_left(event)
        self._on_node(event)

    def _on_node(self, event: ev.NodeAdded | ev.NodeUpdated | ev.NodeLeft) -> None:
        size = {} if isinstance(event, ev.NodeLeft) else event.resources
        if size is None:
            return
        self.capacity.add(self._nodes.get(event.node, {}), -1, self.end_ms)
        self.capacity.add(size, 1, self.end_ms)
        self._nodes[event.node] = size
        if event.time < self.from_ms:
            self.nodes_at_start[event.node] = None
            if isinstance(event, ev.NodeLeft):
                del self.nodes_at_start[event.node]
