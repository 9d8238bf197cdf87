"""Reads the log up to the moment that was asked about. All of `why`'s reading goes through here.

A log may be years long, so no search begins at event 1. The *horizon* lies a fixed number of events before the
moment. Of what came up to it, an answer uses only what was still live there, which any earlier checkpoint retains. The
horizon does not depend on where the checkpoints are, and so neither does the answer.
"""

from functools import cached_property
from typing import Final

from ...common.moments import AtSeq, AtTime, When
from ...common.times import to_datetime
from ...journal.vouching import latest_vouched
from ...scheduler.core import Explainer, State
from ...scheduler.history.cursor import StateCursor
from ...scheduler.history.folding import fold
from ...scheduler.history.serialization import deserialize, serialize
from ...scheduler.history.skip_index import SkipIndex
from ...schemas import events as ev
from ..folding import state_at
from ..selection import Filter, Names, filters_for, is_key_of_pod, naming, naming_or_pod, select_events
from ..timeline import Timeline
from .ask_history import AskHistory, histories_in, last_of, last_refusal

HORIZON_EVENTS = 1_000_000

_NODE_CHANGES: Final = [name for name in ev.EVENT_TYPES if name.startswith("Node")]
_ARRIVALS: Final = ("AskSubmitted", "ForeignAllocationReported", "Rejected")
_OF_APP: Final = ev.AppSubmitted | ev.AppAccepted | ev.AppStateChanged | ev.AppRemoved


class Past:
    """Holds the state at the moment that was asked about, and the events that led to it."""

    def __init__(self, timeline: Timeline, when: When | None) -> None:
        self.timeline = timeline
        self.state = state_at(timeline, when)
        self.seq, self.imported = self.state.seq, timeline.is_import
        self.horizon = max(0, self.seq - HORIZON_EVENTS)
        self.complete_after = max(self.horizon, timeline.start_seq)  # Every later event is taken into account.
        if not timeline.store.checkpoint_seqs():
            SkipIndex(timeline.store).fill_gaps(timeline.cycles, self.seq)  # An answer takes several searches.
        moment = timeline.resolve(when)
        self.now = moment.time_ms if isinstance(moment, AtTime) else self.state.time
        self._by_seq = isinstance(moment, AtSeq)
        self._cursor = StateCursor(timeline.store)  # For earlier states, since `state` must stay as it is.
        self._causes: dict[int, ev.Event] = {}

    @cached_property
    def _base(self) -> tuple[int, list[ev.Event]]:
        """The seq and the retained events of the last checkpoint up to the horizon, or of the log's start."""
        timeline = self.timeline
        found = latest_vouched(timeline.store, lambda header: header.seq <= self.horizon, timeline.start_seq)
        return (found.header.seq, found.events()) if found else (timeline.start_seq, timeline.retained)

    def _search(self, filters: list[Filter], first: int, last: int) -> list[ev.Event]:
        """Returns the events in a range. Before the log's start there are only the retained ones."""
        start = self.timeline.start_seq
        found = _passing(self.timeline.retained, filters) if first <= start else []
        found = [event for event in found if first <= event.seq <= last]
        if (first := max(first, start + 1)) <= last:
            found += select_events(self.timeline, filters, first, last)
        return found

    def _recent(self, filters: list[Filter]) -> list[ev.Event]:
        """Returns all events after the horizon and, of the earlier ones, at least those that were live there."""
        seq, retained = self._base
        return _passing(retained, filters) + self._search(filters, seq + 1, self.seq)

    def knows_all_after(self, seq: int) -> bool:
        """Tells whether a count of the events after this seq is whole. If not, it is a lower bound."""
        return seq >= self.complete_after

    def events(self, types: Names, after: int = 0) -> list[ev.Event]:
        """Returns the events of these types since the horizon, or since a later seq."""
        return self._search(filters_for(types), max(after, self.horizon) + 1, self.seq)

    def in_force_before(self, event: ev.Event, types: Names) -> list[ev.Event]:
        """Returns earlier events of these types, with at least those that were still in force at `event`."""
        filters = filters_for(types)
        found = self._recent(filters) if event.seq > self.horizon else self._search(filters, 1, event.seq)
        return [each for each in found if each.seq < event.seq]

    def history_of(self, key: str | None, ask_seq: int, until: ev.Event) -> AskHistory | None:
        """Returns what another ask had been through by that event, unless the log no longer knows the ask."""
        filters = filters_for(key=key)
        events = self._recent(filters) if ask_seq <= self.horizon < until.seq else None
        events = events or self._search(filters, ask_seq, until.seq)
        return histories_in(event for event in events if event.seq <= until.seq).get(ask_seq)

    def events_of(self, name: str) -> tuple[list[ev.Event], list[ev.Event]]:
        """Returns the events with this name as their application, and those with it as their key.

        A name that is not live is searched for further and further back, until its latest use is whole.
        """
        filters, state = [naming(name)], self.state
        if name in state.apps or name in state.asks or name in state.foreign:
            return _split(self._live_at_horizon(name, self._recent(filters)), name)
        events: list[ev.Event] = []
        for last in range(self.seq, 0, -HORIZON_EVENTS):
            events = self._search(filters, max(1, last - HORIZON_EVENTS + 1), last) + events
            if _is_whole(*_split(events, name)):
                break
        return _split(events, name)

    def pods_named(self, name: str) -> list[str]:
        """Returns the keys NAMESPACE/NAME/UID that a pod's name has had, with the live or else the latest one last.

        Before the horizon it looks only if the name has not been used since.
        """
        state, filters = self.state, [naming_or_pod(name), *filters_for(_ARRIVALS)]
        live = [key for key in (*state.foreign, *state.asks) if is_key_of_pod(key, name)]
        keys: list[str] = []
        for last in range(self.seq, 0, -HORIZON_EVENTS):
            events = self._search(filters, max(1, last - HORIZON_EVENTS + 1), last)
            keys = [key for event in events if is_key_of_pod(key := getattr(event, "key", None) or "", name)]
            if keys or live:
                break
        return sorted(dict.fromkeys([*(key for key in live if key not in keys), *keys]), key=live.__contains__)

    def _live_at_horizon(self, name: str, events: list[ev.Event]) -> list[ev.Event]:
        """Drops what had ended by the horizon, which a checkpoint may or may not have retained."""
        early = [event for event in events if event.seq <= self.horizon]
        live = {seq: history for seq, history in histories_in(early).items() if not history.end}
        kinds = ev.AskUpdated, ev.ProtectionChanged, ev.ReplacementReversed
        in_force = {change.seq for history in live.values() for kind in kinds if (change := history.last(kind))}

        def counts(event: ev.Event) -> bool:
            if isinstance(event, ev.ForeignAllocationReported):
                return name in self.state.foreign
            if isinstance(event, kinds):
                return event.seq in in_force or getattr(event, "partner_seq", 0) in live
            return name in self.state.apps if isinstance(event, _OF_APP) else getattr(event, "ask_seq", 0) in live

        return [*filter(counts, early), *events[len(early) :]]

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.state, self.now)

    @cached_property
    def node_changes(self) -> list[ev.Event]:
        return self._recent(filters_for(_NODE_CHANGES))

    @cached_property
    def quota_changes(self) -> list[ev.Event]:
        return self._recent(filters_for("QueueConfigured,QueueRemoved,LimitSet,LimitRemoved"))

    @cached_property
    def rest_of_cycle(self) -> list[ev.Event]:
        """The events that follow in the same cycle, if the moment is in the middle of one."""
        events: list[ev.Event] = []
        may_be_within = self._by_seq and self.seq > self.timeline.start_seq
        for event in select_events(self.timeline, [], self.seq, None) if may_be_within else ():
            events.append(event)
            if isinstance(event, ev.CycleCommitted):
                break
        return events[1:]

    def plan_changes(self, app: str) -> list[ev.Event]:
        """Returns the changes to an application's plans, from where every one is known."""
        return self._search(filters_for("StartPlanned,PlanDropped", app=app), self.complete_after + 1, self.seq)

    def copy_between_cycles(self) -> State:
        """Returns a copy of the state on which an engine can start."""
        fold(state := deserialize(serialize(self.state)), self.rest_of_cycle)
        return state

    @cached_property
    def _policy_changes(self) -> list[ev.Event]:
        return self._recent(filters_for("PolicyChanged"))

    def policy_at(self, event: ev.Event) -> str:
        changes = self._policy_changes if event.seq > self.horizon else self.in_force_before(event, "PolicyChanged")
        change = last_of([each for each in changes if each.seq < event.seq], ev.PolicyChanged)
        return change.policy if change else ev.YUNIKORN

    def cause_of(self, event: ev.Decision) -> ev.Event | None:
        seq = event.cause_seq
        if seq is not None and seq not in self._causes:
            self._causes.update((found.seq, found) for found in self._search([], seq, seq))
        return self._causes.get(seq or 0)

    def state_until(self, event: ev.Event) -> State | None:
        """Returns the state just before the event's time, unless that is before the log's start.

        It is good until the next call of this or `state_before`.
        """
        if (start := self.timeline.start) and event.time <= start.time:
            return None
        return state_at(self.timeline, to_datetime(event.time - 1), self._cursor)

    def state_before(self, event: ev.Event) -> State | None:
        """Works like `state_until`, for the state just before the event itself."""
        return state_at(self.timeline, event.seq - 1, self._cursor) if event.seq > self.timeline.start_seq else None


def _passing(events: list[ev.Event], filters: list[Filter]) -> list[ev.Event]:
    for each in filters:
        events = list(filter(each.matches, events))
    return events


def _split(events: list[ev.Event], name: str) -> tuple[list[ev.Event], list[ev.Event]]:
    """A reversal has the real ask's key, but is also an event of its placeholder."""
    of_key = [
        each
        for each in events
        if getattr(each, "key", None) == name or (isinstance(each, ev.ReplacementReversed) and each.partner_key == name)
    ]
    return [each for each in events if getattr(each, "app", None) == name], of_key


def _is_whole(of_app: list[ev.Event], of_key: list[ev.Event]) -> bool:
    """Tells whether these events hold a use of the name, and the submission of each use that they show in part."""
    submitted, asked = last_of(of_app, ev.AppSubmitted), histories_in(of_key)
    if not submitted and not all(isinstance(event, ev.Refusal) for event in of_app):
        return False
    if not asked and any(isinstance(event, ev.Decision) and hasattr(event, "ask_seq") for event in of_key):
        return False
    refused = last_refusal(of_app, "AppSubmitted", 0) or last_refusal(of_key, "AskSubmitted", 0)
    return bool(submitted or asked or refused or last_of(of_key, ev.ForeignAllocationReported))
