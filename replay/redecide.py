"""Replays a log's cycles from their inputs, and compares the decisions with the logged ones."""

from collections.abc import Callable, Iterator
from copy import copy
from itertools import pairwise, zip_longest
from typing import Final, cast

from ..common.times import MAX_TIME_MS, any_time
from ..journal import Checkpoint, Cycle, reading_checkpoint
from ..journal.chain import record_pattern
from ..scheduler.core import DEFAULT_BUDGET, ENGINE_VERSION, MIN_LIVE_BUDGET, Engine, State
from ..scheduler.history.folding import brief, fold
from ..schemas import events as ev
from ..schemas.formats import FORMAT, schema_text
from .inputs import GIVEN_TYPES, as_given, copy_cut_quotes, copy_library_wording, copy_store_fields, inbox_of, is_cut
from .retries import Unconfirmed, WokeLate
from .verdict import LATE_MS, Finding, FindingError, FindingKind, Loss, Remark, Tally

RELEASE_OF_ENGINE: Final = {1: "0.1"}  # For each engine version, this is the last release that decides by it.
_GIVEN: Final = record_pattern(GIVEN_TYPES)


def decide_same_bytes(
    engine: Engine, cycle: Cycle, commit: ev.CycleCommitted, give: Callable[[ev.Event], ev.Event]
) -> None:
    """Replays a cycle without decoding its decisions, by encoding the engine's own and comparing the bytes.

    Encoding costs less than decoding. Equal bytes prove equal events. Anything else proves nothing, so it raises
    Unconfirmed, and the caller replays the log again comparing decoded values. `give` turns a logged event into what
    the engine was given.
    """
    data, codec, is_given = cycle.data, cycle.codec, _GIVEN.match
    bodies: list[bytes] = []

    def inputs() -> Iterator[ev.Event]:
        # Each input starts where the events so far end. The first event that is no input starts the scheduling.
        events, at, encode = engine.events, 0, codec.encode
        while True:
            for event in events[len(bodies) :]:
                bodies.append(body := encode(event))
                at += len(body)
            if not is_given(data, at):
                return
            yield give(codec.decode(data, at)[0])

    events = engine.cycle(commit.time, inputs(), commit.budget or 0, inbox_of(commit))
    copy_store_fields(commit, cast(ev.CycleCommitted, events[-1]))
    bodies += codec.encode_joined(events[len(bodies) : -1])[0], cycle.commit_body
    if events[-1] != commit or b"".join(bodies) != data:
        raise Unconfirmed


def _found(kind: FindingKind, events: list[ev.Event], fault: str) -> FindingError:
    first = events[0].seq
    return FindingError(Finding(kind, f"The cycle #{first} to #{events[-1].seq} {fault}.", first))


def _first_difference(recorded: list[ev.Event], replayed: list[ev.Event]) -> FindingError:
    # Both end with their only commit, so they differ before the record runs out.
    ours, theirs = next(pair for pair in zip_longest(recorded, replayed) if pair[0] != pair[1])
    message = f"Event #{ours.seq} is not what the engine decides from the logged inputs."
    return FindingError(Finding("difference", message, ours.seq, ours, theirs))


class Replayer:
    """Takes a log's cycles in order, and raises `FindingError` or `UnfoldableLog` at the first that does not hold."""

    def __init__(self, state: State, start: Checkpoint | None, late_at: int | None) -> None:
        """`state` is that of the checkpoint `start`, or an empty one. `late_at` is the seq of an earlier `WokeLate`."""
        self.state = state
        self.events: list[ev.Event] = []  # Of the cycle last taken.
        self._engine: Engine | None = None
        self._follows_own_cycle = False  # Another engine may have had other wake-ups.
        self._format = 0
        self._put_off: int | None = None  # The last commit, if an unusually small budget cut its cycle short.
        self._woke_late = late_at is not None
        self.tally = Tally()
        if late_at is not None:
            self.tally.remarks.add(Remark.WOKE_LATE, late_at)
        if start:
            with reading_checkpoint(start.place, start.header.seq):
                self._resume(start.header.position().commit, start.header.log_schema)

    def _resume(self, commit: ev.CycleCommitted, schema: str) -> None:
        """Recovers what the cycles before a checkpoint would have left here, so that a cut there hides nothing."""
        self._follows_own_cycle = commit.engine == ENGINE_VERSION
        if self._follows_own_cycle:
            self._note_budget(commit)
        self._format = next((number for number in range(1, FORMAT + 1) if schema_text(number) == schema), 0)
        if not self._format:
            self._format = FORMAT
            self.tally.remarks.add(Remark.OTHER_SCHEMA, commit.seq)

    def take(self, events: list[ev.Event]) -> None:
        """Decides one cycle again and compares it. A cycle of another engine version is only folded."""
        commit = cast(ev.CycleCommitted, events[-1])
        self.events = events
        self._check_time(events, commit)
        if commit.engine != ENGINE_VERSION:
            self._fold(events, commit)
        elif self._is_journals_own(events, commit):
            self._note(events[0], events[0].seq)
            fold(self.state, events)
            self.tally.redecided_events += len(events)
        elif cut := self._cut_request_behind_builtin(events):
            self._take_on_trust(events, commit)
            self.tally.remarks.add(Remark.CUT_SHORT, cut.seq)
        else:
            self._redecide(events, commit)
        self._follows_own_cycle = commit.engine == ENGINE_VERSION

    def take_by_bytes(self, cycle: Cycle) -> None:
        """Works like `take`, but faster. Where that would find something, this may raise `Unconfirmed` instead."""
        engine, commit = self._engine, cycle.commit
        if engine is None or not self._is_routine(commit):
            return self.take(cycle.events())
        try:
            self._run_wakeups(engine, commit, commit.budget or 0)
            self._check_put_off(commit.time > self.state.time)
            decide_same_bytes(engine, cycle, commit, lambda event: self._give(event, commit))
        except WokeLate:
            raise
        except Exception as error:
            raise Unconfirmed from error
        self.events = engine.events
        self._count(self.events, commit)
        return None

    def _is_journals_own(self, events: list[ev.Event], commit: ev.CycleCommitted) -> bool:
        """Tells whether the journal wrote this cycle by itself, so that no engine saw it."""
        first, state = events[0], self.state
        unmoved = first.time == commit.time == state.time and commit.at_rest == state.at_rest
        return type(first) in (ev.FormatChanged, ev.LossAccepted) and len(events) == 2 and unmoved

    def _cut_request_behind_builtin(self, events: list[ev.Event]) -> ev.Refusal | None:
        """Finds a log's first request if only its start is quoted.

        It loaded the built-in config, and that cannot be repeated without the whole request.
        """
        for before, event in pairwise(events if self.state.partition is None else ()):
            if type(before) is ev.PartitionConfigured:
                return event if isinstance(event, ev.Refusal) and is_cut(event) and before.cause_seq is None else None
        return None

    def _is_routine(self, commit: ev.CycleCommitted) -> bool:
        """Tells whether the cycle needs none of the checks that only `take` makes."""
        state = self.state
        in_time = commit.time == state.time or (state.time < commit.time <= MAX_TIME_MS and state.at_rest)
        return in_time and commit.engine == ENGINE_VERSION and (commit.budget or 0) > 0 and state.partition is not None

    def _on_virtual_clock(self) -> bool:
        return self.state.opening is not None and self.state.opening.clock == "virtual"

    def _check_time(self, events: list[ev.Event], commit: ev.CycleCommitted) -> None:
        state, time_ms = self.state, commit.time
        if not 0 <= time_ms <= MAX_TIME_MS:
            raise _found("time", events, f"is at {any_time(time_ms)}, outside the years 1970 to 9000")
        if time_ms < state.time:
            raise _found("time", events, f"goes back in time, from {any_time(state.time)} to {any_time(time_ms)}")
        if time_ms > state.time and not state.at_rest and self._on_virtual_clock():
            raise _found("time", events, "moves the virtual clock on before the scheduler had come to rest")

    def _take_on_trust(self, events: list[ev.Event], commit: ev.CycleCommitted) -> None:
        if any(event.time != commit.time for event in events):
            raise _found("time", events, "has events of more than one time")
        for event in events:
            self._note(event, event.seq)
        fold(self.state, events)
        self._engine = None

    def _fold(self, events: list[ev.Event], commit: ev.CycleCommitted) -> None:
        self._take_on_trust(events, commit)
        if commit.engine is None:
            self.tally.imported = commit.budget is None
            if self.state.opening is not None and self.state.opening.origin == "decided":
                raise _found("malformed", events, "names no engine version, though the log says an engine decided it")
        elif commit.engine < ENGINE_VERSION and commit.engine not in RELEASE_OF_ENGINE:
            raise _found("malformed", events, f"names engine version {commit.engine}, which no release has had")
        self.tally.add_folded(commit.engine, len(events), events[0].seq, commit.seq)

    def _note(self, event: ev.Event, seq: int) -> None:
        """Looks at what a writer says about the log itself, which the engine does not check."""
        if type(event) is ev.LogOpened and seq != 1:
            raise FindingError(Finding("malformed", f"Event #{seq} opens a log that is open already.", seq))
        if isinstance(event, ev.LogOpened | ev.FormatChanged):
            self._format = max(self._format, event.format)
            if not 0 < event.format <= FORMAT or event.text != schema_text(event.format):
                self.tally.remarks.add(Remark.OTHER_SCHEMA, seq)
        elif type(event) is ev.LossAccepted:
            last_lost = event.first_lost_seq + event.lost - 1
            self.tally.losses.append(Loss(seq, event.first_lost_seq, last_lost, event.lost_head))

    def _give(self, logged: ev.Event, commit: ev.CycleCommitted) -> ev.Event:
        """Returns what the engine was given for a logged event.

        It looks at the state, so call it only when the engine asks for its next input.
        """
        given, seq = as_given(logged), self.state.seq + 1
        if self._put_off is not None:
            self._check_put_off(isinstance(given, ev.Input))
        if isinstance(given, ev.Refusal):
            from .refusals import check_refusal  # It loads pydantic, which is slow.

            given, remark = check_refusal(given, self.state, commit, self._format)
            if remark:
                self.tally.remarks.add(remark, seq)
        elif not isinstance(given, ev.Input):
            self._note(given, seq)
        if commit.inbox_id is None and self.state.keys and isinstance(given, ev.Input):
            self._note_own(given, seq)
        return given

    def _note_own(self, request: ev.Input, seq: int) -> None:
        """Looks at an input that came from no inbox, and so needed no signature. A forger could claim that of any."""
        if isinstance(request, ev.ConfigLoaded | ev.PolicyChanged | ev.LogTrimmed):
            self.tally.remarks.add(Remark.WRITERS_OWN, seq)
        elif type(request) is not ev.CheckpointRequested:
            message = f"Event #{seq} is unsigned, as the writer's own, but no writer sends {request.type}."
            raise FindingError(Finding("malformed", message, seq))

    def _check_put_off(self, overtaken: bool) -> None:
        """Remarks on decisions that a small budget delayed. A forger could use that to let a later request go first."""
        if overtaken and self._put_off is not None:
            self.tally.remarks.add(Remark.SMALL_BUDGET, self._put_off)
            self._put_off = None

    def _redecide(self, events: list[ev.Event], commit: ev.CycleCommitted) -> None:
        if commit.budget is None or commit.budget < 1:
            raise _found("malformed", events, "has no budget of decisions")
        inputs = (self._give(copy(event), commit) for event in events if type(event) in GIVEN_TYPES)
        self._check_put_off(commit.time > self.state.time)
        try:
            if self._engine is None:
                self._engine = Engine(self.state)
            if self._follows_own_cycle:
                self._run_wakeups(self._engine, events[0], commit.budget)
            replayed = self._engine.cycle(commit.time, inputs, commit.budget, inbox_of(commit))
        except (FindingError, WokeLate):
            raise
        except Exception as error:  # The engine trusts that its inputs came through `parse_request`.
            raise _found("unfoldable", events, f"has inputs that no writer accepts ({brief(error)})") from error
        if replayed and isinstance(last := replayed[-1], ev.CycleCommitted):
            copy_store_fields(commit, last)
        if replayed != events:
            copy_cut_quotes(events, replayed)
            copy_library_wording(events, replayed)
            if replayed != events:
                raise _first_difference(events, replayed)
        self._count(events, commit)

    def _note_budget(self, commit: ev.CycleCommitted) -> None:
        # A live writer ends a slow cycle early. On the wall clock it also chooses which cycle a request joins, so
        # such a budget gives a forger little more.
        usual = DEFAULT_BUDGET if self._on_virtual_clock() else MIN_LIVE_BUDGET
        self._put_off = None if commit.at_rest or (commit.budget or 0) >= usual else commit.seq

    def _count(self, events: list[ev.Event], commit: ev.CycleCommitted) -> None:
        self.tally.redecided_events += len(events)
        if self._put_off is not None or not commit.at_rest:
            self._note_budget(commit)
        # Timers fire before any input, so the wall clock lets one be late but never be left out.
        if type(first := events[0]) is ev.TimerFired and commit.time - first.deadline > LATE_MS:
            self.tally.remarks.add(Remark.LATE_TIMER, first.seq)

    def _run_wakeups(self, engine: Engine, logged: ev.Event, budget: int) -> None:
        """Checks that each wake-up before the next logged cycle decides nothing, since a virtual clock stops at all.

        A what-if wakes late wherever its live source did. In a derived log that is therefore no finding. But a forger
        could claim the same, so it takes the proof away.
        """
        if self._woke_late or not self._on_virtual_clock():
            return
        seq, opening = self.state.seq + 1, self.state.opening
        while (wakeup_ms := engine.next_wakeup()) is not None and wakeup_ms < logged.time:
            if missing := engine.cycle(wakeup_ms, [], budget):
                if opening and opening.origin == "derived":
                    raise WokeLate(seq)
                message = f"The log skips a cycle at {any_time(wakeup_ms)}, which is due before event #{seq}."
                raise FindingError(Finding("difference", message, seq, logged, missing[0]))
