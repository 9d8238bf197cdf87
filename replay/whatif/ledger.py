"""Adds up what one simulation came to, from its events. Only what happens from a given time on is counted."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ...schemas import events as ev
from ...workloads.simulator.outcomes import AppOutcome, ended_with_node
from .casualties import EndedAsk, ended_ask
from .record import fingerprint


@dataclass(slots=True)
class SimulatedApp(AppOutcome):
    """Adds to an outcome what explains why the application did not start, or was cut off."""

    asked: bool = False
    setback: str | None = None
    turned_away: str | None = None  # Why it was rejected when it came back with more asks.


class Integral:
    """Integrates amounts over time: a change at time t adds amount * (end - t), so two sums serve for any end."""

    def __init__(self) -> None:
        self._levels: dict[str, int] = defaultdict(int)
        self._offsets: dict[str, int] = defaultdict(int)

    def add(self, resources: ev.Resources, sign: int, time_ms: int) -> None:
        for name, amount in resources.items():
            self._levels[name] += sign * amount
            self._offsets[name] += sign * amount * time_ms

    def level(self, name: str) -> int:
        return self._levels.get(name, 0)

    def until(self, time_ms: int) -> Counter[str]:
        return +Counter({name: level * time_ms - self._offsets[name] for name, level in self._levels.items()})


class QueueTotals:
    def __init__(self) -> None:
        self.used, self.held = Integral(), Integral()  # By real asks, and by placeholders.
        self.ask_waits_ms = array("q")
        self.preemptions = self.ended_early = 0
        self.unplaced: dict[str, int] = {}  # When each ask that has got no room was submitted.


class Ledger:
    def __init__(self, from_ms: int, first_ms: int, prologue: Sequence[ev.Event]) -> None:
        self.from_ms, self._first_ms = from_ms, first_ms
        # An import's waiting asks are submitted again just before the start, but have waited since these times.
        placed = {event.key for event in prologue if isinstance(event, ev.Allocated)}
        waiting = [event for event in prologue if isinstance(event, ev.AskSubmitted) and event.key not in placed]
        self._asked_ms = {ask.key: ask.time for ask in waiting}
        self._app_asked_ms = {ask.app: ask.time for ask in waiting}  # For a job that is presented with other keys.
        self.end_ms = from_ms
        self.outcomes: dict[str, SimulatedApp] = {}
        self.queues: dict[str, QueueTotals] = defaultdict(QueueTotals)
        self.ended_early: dict[tuple[str | None, str], EndedAsk] = {}  # By application and key.
        self.capacity = Integral()
        self.allocations = array("q")
        self.settings: dict[str, ev.QueueConfigured] = {}  # The first of each queue.
        self.refused_config: str | None = None
        self.nodes_at_start: dict[str, None] = {}
        self._gang_totals: dict[str, ev.Resources] = {}
        self._nodes: dict[str, ev.Resources] = {}
        self._placed_ms: dict[str, int] = {}  # Real asks only: placeholders do no work that could be lost.
        self._preempted: set[str] = set()
        self._foreign: dict[str, tuple[int, ev.ForeignAllocationReported]] = {}  # Since when, and the last report.
        self._foreign_keys: dict[str, list[str]] = defaultdict(list)  # All that were reported on each node.
        self._handlers: dict[type[ev.Event], Callable[[Any], None]] = {
            ev.AppSubmitted: self._on_submitted,
            ev.AppAccepted: self._on_accepted,
            ev.AppStateChanged: self._on_state_changed,
            ev.AppLeft: self._on_state_changed,
            ev.Rejected: self._on_rejected,
            ev.QueueConfigured: self._on_queue,
            ev.AskSubmitted: self._on_ask,
            ev.Allocated: self._on_allocated,
            ev.Released: self._on_released,
            ev.AskWithdrawn: self._on_withdrawn,
            ev.Resized: self._on_resized,
            ev.ReleaseRequested: self._on_release_requested,
            ev.NodeAdded: self._on_node,
            ev.NodeUpdated: self._on_node,
            ev.NodeLeft: self._on_node_left,
            ev.ForeignAllocationReported: self._on_foreign,
            ev.ReleaseReported: self._on_reported,
        }

    def observe(self, time_ms: int, events: Iterable[ev.Event]) -> None:
        self.end_ms = max(self.from_ms, time_ms)
        handler_of = self._handlers.get
        for event in events:
            if handler := handler_of(type(event)):
                handler(event)

    def too_large(self, app: str) -> tuple[ev.Resources, ev.Resources] | None:
        """Returns what a gang needs and what the nodes have now, for each resource of which they have too little."""
        needs = self._gang_totals.get(app, {})
        have = {name: amount for name, need in needs.items() if (amount := self.capacity.level(name)) < need}
        return ({name: needs[name] for name in have}, have) if have else None

    def _on_submitted(self, event: ev.AppSubmitted) -> None:
        if event.gang_total:
            self._gang_totals[event.app] = event.gang_total

    def _on_queue(self, event: ev.QueueConfigured) -> None:
        self.settings.setdefault(event.queue, event)

    def _on_accepted(self, event: ev.AppAccepted) -> None:
        self.outcomes.setdefault(event.app, SimulatedApp(event.time)).follow(event)

    def _on_state_changed(self, event: ev.AppStateChanged | ev.AppLeft) -> None:
        outcome = self.outcomes[event.app]
        outcome.follow(event)
        if outcome.state in ("Failing", "Resuming"):
            outcome.setback = "its placeholders timed out"

    def _on_rejected(self, event: ev.Rejected) -> None:
        if event.request_type == ev.AppSubmitted.__name__ and event.app is not None:
            rejected = SimulatedApp(event.time, ended_ms=event.time, setback=f"rejected: {event.text}")
            if (outcome := self.outcomes.setdefault(event.app, rejected)).queue:
                outcome.turned_away = event.text
        elif event.request_type == ev.ConfigLoaded.__name__:
            self.refused_config = event.text

    def _on_ask(self, event: ev.AskSubmitted) -> None:
        if event.ask_seq == event.seq:
            outcome = self.outcomes[event.app]
            outcome.asked = True
            if not event.placeholder:
                self.queues[outcome.queue or ""].unplaced[event.key] = self._asked_at(event)

    def _asked_at(self, ask: ev.AskSubmitted) -> int:
        if ask.time >= self._first_ms:
            return ask.time
        return self._asked_ms.get(ask.key, self._app_asked_ms.get(ask.app, ask.time))

    def _on_allocated(self, event: ev.Allocated) -> None:
        if event.time >= self._first_ms:
            self.allocations.append(fingerprint(event.key, event))
        if not event.placeholder:
            self._placed_ms[event.key] = event.time
        totals = self.queues[event.queue]
        (totals.held if event.placeholder else totals.used).add(event.resources, 1, self.end_ms)
        asked_ms = totals.unplaced.pop(event.key, None)
        was_waiting = event.app in self._app_asked_ms and event.time == self._first_ms - 1
        placed_ms = self._first_ms if was_waiting else event.time
        if asked_ms is not None and placed_ms >= self.from_ms and event.reason != "restored":
            totals.ask_waits_ms.append(placed_ms - asked_ms)

    def _on_released(self, event: ev.Released) -> None:
        totals = self.queues[event.queue]
        (totals.held if event.placeholder else totals.used).add(event.resources, -1, self.end_ms)
        if event.placeholder:
            return
        placed_ms = self._placed_ms.pop(event.key)
        if ended_with_node(event) or event.key in self._preempted:
            cause = event.detail if ended_with_node(event) else "preempted"
            self._preempted.discard(event.key)
            self.ended_early[event.app, event.key] = ended_ask(event, cause, placed_ms, event.time)
            totals.ended_early += event.time >= self.from_ms

    def _on_withdrawn(self, event: ev.AskWithdrawn) -> None:
        if event.time < self.from_ms:
            self.queues[event.queue].unplaced.pop(event.key, None)

    def _on_resized(self, event: ev.Resized) -> None:
        if event.node is not None:
            totals = self.queues[event.queue]
            integral = totals.held if event.placeholder else totals.used
            integral.add(event.old_resources, -1, self.end_ms)
            integral.add(event.resources, 1, self.end_ms)

    def _on_release_requested(self, event: ev.ReleaseRequested) -> None:
        if event.reason == ev.PREEMPTED_BY_SCHEDULER:
            if not event.placeholder:  # It is remembered, because the confirmation need not repeat the reason.
                self._preempted.add(event.key)
            self.queues[event.queue].preemptions += event.time >= self.from_ms

    def _on_foreign(self, event: ev.ForeignAllocationReported) -> None:
        since_ms, _ = self._foreign.get(event.key, (event.time, event))
        self._foreign[event.key] = since_ms, event
        self._foreign_keys[event.node].append(event.key)

    def _on_reported(self, event: ev.ReleaseReported) -> None:
        if event.app is None:
            self._foreign.pop(event.key or "", None)

    def _on_node_left(self, event: ev.NodeLeft) -> None:
        cause = "node-removed" if event.reason == "removed" else "drained"
        for key in self._foreign_keys.pop(event.node, ()):
            if key in self._foreign and self._foreign[key][1].node == event.node:
                since_ms, work = self._foreign.pop(key)
                self.ended_early[None, key] = ended_ask(work, cause, since_ms, event.time)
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
