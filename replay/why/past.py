"""The log up to the moment that was asked about. All of `why`'s reading goes through here."""

from functools import cached_property
from typing import Final

from ...common.moments import AtSeq, AtTime, When
from ...common.times import to_datetime
from ...scheduler.core import State
from ...scheduler.history.recovery import fold
from ...schemas import events as ev
from ..folding import state_at
from ..selection import Names, filters_for, select_events
from ..timeline import Timeline

_FOLD_REACH: Final = 10_000  # Events. Beyond this, starting from a snapshot is as quick.
_NODE_CHANGES: Final = [name for name in ev.EVENT_TYPES if name.startswith("Node")]


class Past:
    def __init__(self, timeline: Timeline, when: When | None) -> None:
        self.timeline = timeline
        self.state = state_at(timeline, when)
        self.seq = self.state.seq
        moment = timeline.resolve(when)
        self.now = moment.time_ms if isinstance(moment, AtTime) else self.state.time
        self._by_seq = isinstance(moment, AtSeq)
        self._earlier: State | None = None
        self._causes: dict[int, ev.Event] = {}

    def events(self, *, types: Names = None, app: Names = None, key: Names = None, start: int = 1) -> list[ev.Event]:
        return list(select_events(self.timeline, filters_for(types, app, key, None, None), start, self.seq))

    @cached_property
    def imported(self) -> bool:
        """Also true of a redacted copy of an import. One of a decided log keeps its budgets."""
        commit = self.timeline.first.commit
        return commit.engine is None and commit.budget is None

    @cached_property
    def node_changes(self) -> list[ev.Event]:
        return self.events(types=_NODE_CHANGES)

    @cached_property
    def quota_changes(self) -> list[ev.Event]:
        return self.events(types="QueueConfigured,QueueRemoved,LimitSet")

    @cached_property
    def rest_of_cycle(self) -> list[ev.Event]:
        """What follows, if the moment is in the middle of a cycle."""
        events: list[ev.Event] = []
        for event in select_events(self.timeline, [], self.seq, None) if self._by_seq else ():
            events.append(event)
            if isinstance(event, ev.CycleCommitted):
                break
        return events[1:]

    def cause_of(self, event: ev.Decision) -> ev.Event | None:
        seq = event.cause_seq
        if seq is not None and seq not in self._causes:
            self._causes.update((found.seq, found) for found in select_events(self.timeline, [], seq, seq))
        return self._causes.get(seq or 0)

    def state_until(self, event: ev.Event) -> State:
        """As the last cycle before the event's time left it. Good until the next call of this or `state_before`."""
        self._earlier = state_at(self.timeline, to_datetime(event.time - 1))
        return self._earlier

    def state_before(self, event: ev.Event) -> State:
        state, seq = self._earlier, event.seq - 1
        if state is None or not 0 <= seq - state.seq <= _FOLD_REACH:
            state = self._earlier = state_at(self.timeline, seq)
        elif state.seq < seq:
            fold(state, select_events(self.timeline, [], state.seq + 1, seq))
        return state
