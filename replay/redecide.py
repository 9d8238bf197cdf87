"""Deciding a log's cycles again from their inputs, and comparing the outcome with the record."""

from itertools import zip_longest
from typing import Final, cast

from ..journal import Cycle
from ..scheduler.core.engine import ENGINE_VERSION, Engine
from ..scheduler.core.state import State
from ..scheduler.writer.recovery import brief, fold
from ..schemas.events import CycleCommitted, Event, FormatChanged, Input, LogOpened, Refusal
from ..schemas.times import MAX_TIME_MS
from .by_bytes import decide_same_bytes
from .documents import any_time
from .inputs import copy_store_fields, logged_inputs
from .verdict import Finding, FindingKind, Found, Unconfirmed

RELEASE_OF_ENGINE: Final = {1: "0.1"}
"""For each engine version, the last release that decides by it."""


def _found(kind: FindingKind, events: list[Event], fault: str) -> Found:
    first = events[0].seq
    return Found(Finding(kind, f"The cycle #{first} to #{events[-1].seq} {fault}.", first))


def _first_difference(recorded: list[Event], replayed: list[Event]) -> Found:
    # Both end with their only commit, so they differ before the record runs out.
    ours, theirs = next(pair for pair in zip_longest(recorded, replayed) if pair[0] != pair[1])
    message = f"Event #{ours.seq} is not what the engine decides from the logged inputs."
    return Found(Finding("difference", message, ours.seq, ours, theirs))


class Replayer:
    """Takes a log's cycles in order, and raises `Found` or `UnfoldableLog` at the first that does not hold."""

    def __init__(self) -> None:
        self.state = State()
        self._engine: Engine | None = None
        self._follows_own_cycle = False  # Another engine may have had other wake-ups.
        self.redecided_events = 0
        self.refusals_taken_as_given = 0
        self.only_folded: dict[int | None, tuple[int, int, int]] = {}  # By engine: events, first seq, last seq.

    def take(self, events: list[Event]) -> None:
        commit = cast(CycleCommitted, events[-1])
        self._check_time(events, commit)
        if commit.engine != ENGINE_VERSION:
            self._fold(events, commit)
        elif self._only_changes_format(events, commit):
            fold(self.state, events)
            self.redecided_events += len(events)
        else:
            self._redecide(events, commit)
        self._follows_own_cycle = commit.engine == ENGINE_VERSION

    def take_by_bytes(self, cycle: Cycle) -> None:
        """Like `take`, but faster. Where that would find something, this may raise `Unconfirmed` instead."""
        engine, commit = self._engine, cycle.commit
        if engine is None or not self._is_routine(commit):
            return self.take(cycle.events())
        try:
            if self._on_virtual_clock():
                self._run_wakeups(engine, [commit], commit.budget or 0)
            inputs = decide_same_bytes(engine, cycle, commit)
        except Exception as error:
            raise Unconfirmed from error
        self._count(inputs, len(engine.events))
        return None

    def _only_changes_format(self, events: list[Event], commit: CycleCommitted) -> bool:
        """The journal writes such a cycle by itself. Whatever the engine had left to decide comes in the next."""
        first, state = events[0], self.state
        unmoved = first.time == commit.time == state.time and commit.at_rest == state.at_rest
        return type(first) is FormatChanged and len(events) == 2 and unmoved

    def _is_routine(self, commit: CycleCommitted) -> bool:
        state = self.state
        in_time = commit.time == state.time or (state.time < commit.time <= MAX_TIME_MS and state.at_rest)
        return in_time and commit.engine == ENGINE_VERSION and (commit.budget or 0) > 0 and state.partition is not None

    def _on_virtual_clock(self) -> bool:
        return self.state.opening is not None and self.state.opening.clock == "virtual"

    def _check_time(self, events: list[Event], commit: CycleCommitted) -> None:
        state, time_ms = self.state, commit.time
        if not 0 <= time_ms <= MAX_TIME_MS:
            raise _found("time", events, f"is at {any_time(time_ms)}, outside the years 1970 to 9000")
        if time_ms < state.time:
            raise _found("time", events, f"goes back in time, from {any_time(state.time)} to {any_time(time_ms)}")
        if time_ms > state.time and not state.at_rest and self._on_virtual_clock():
            raise _found("time", events, "moves the virtual clock on before the scheduler had come to rest")

    def _fold(self, events: list[Event], commit: CycleCommitted) -> None:
        if any(event.time != commit.time for event in events):
            raise _found("time", events, "has events of more than one time")
        self._check_opening(events)
        fold(self.state, events)
        self._engine = None
        if commit.engine is None:
            if self.state.opening is not None and self.state.opening.origin == "decided":
                raise _found("malformed", events, "names no engine version, though the log says an engine decided it")
        elif commit.engine < ENGINE_VERSION and commit.engine not in RELEASE_OF_ENGINE:
            raise _found("malformed", events, f"names engine version {commit.engine}, which no release has had")
        count, first_seq, _ = self.only_folded.get(commit.engine, (0, events[0].seq, 0))
        self.only_folded[commit.engine] = (count + len(events), first_seq, commit.seq)

    @staticmethod
    def _check_opening(events: list[Event]) -> None:
        for event in events:
            if type(event) is LogOpened and event.seq != 1:
                raise Found(Finding("malformed", f"Event #{event.seq} opens a log that is open already.", event.seq))

    def _redecide(self, events: list[Event], commit: CycleCommitted) -> None:
        if commit.budget is None or commit.budget < 1:
            raise _found("malformed", events, "has no budget of decisions")
        inputs = logged_inputs(events)
        try:
            if self._engine is None:
                self._engine = Engine(self.state)
            if self._follows_own_cycle and self._on_virtual_clock():
                self._run_wakeups(self._engine, events, commit.budget)
            replayed = self._engine.cycle(commit.time, inputs, commit.budget)
        except Found:
            raise
        except Exception as error:  # The engine trusts that its inputs came through `parse_request`.
            raise _found("unfoldable", events, f"has inputs that no writer accepts ({brief(error)})") from error
        if replayed and isinstance(last := replayed[-1], CycleCommitted):
            copy_store_fields(commit, last)
        if replayed != events:
            raise _first_difference(events, replayed)
        self._count(inputs, len(events))

    def _count(self, inputs: list[Event], events: int) -> None:
        self.redecided_events += events
        for given in inputs:
            if not isinstance(given, Input):
                self._check_opening([given])
                self.refusals_taken_as_given += isinstance(given, Refusal)

    @staticmethod
    def _run_wakeups(engine: Engine, events: list[Event], budget: int) -> None:
        """A virtual clock stops at every wake-up, so one that is not in the log must have decided nothing."""
        while (wakeup_ms := engine.next_wakeup()) is not None and wakeup_ms < events[0].time:
            if missing := engine.cycle(wakeup_ms, [], budget):
                seq = events[0].seq
                message = f"The log skips a cycle at {any_time(wakeup_ms)}, which is due before event #{seq}."
                raise Found(Finding("difference", message, seq, events[0], missing[0]))
