"""Plays a log's inputs in memory exactly as `run` would play them from a scenario file, and gives its lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import groupby
from operator import attrgetter
from typing import Any, Final, NamedTuple, TypeAlias

from ..common.times import iso_time
from ..scheduler.core import SENDER_REASONS
from ..scheduler.driver.virtual import VirtualWriter
from ..scheduler.history.checkpoints import state_in
from ..schemas.events import AppSubmitted, AskSubmitted, Event, Input, KeyTrusted, Refusal, ReleaseReported, TimePassed
from ..schemas.formats import opening
from ..schemas.rendering import request_json
from .inputs import GIVEN_TYPES, SIGNING_TYPES, without_signer
from .restatement import restated
from .timeline import Timeline

Batch: TypeAlias = tuple[int, list[Input]]  # The time and the inputs of one cycle.

_NO_ASK: Final = 1  # The seq of a log's opening.


class LoggedInput(NamedTuple):
    """Holds an input with the `seq` and `time` that it had in the log.

    Those with the same `cycle` are answered together.
    """

    cycle: int
    request: Input


class LeftOut(set[int]):
    """The seqs of the refusals that stand for no input, and whether the log has shown itself to have keys."""

    has_keys = False

    def covers(self, refusal: Refusal, request: Event) -> bool:
        if isinstance(request, (Refusal, *SIGNING_TYPES)) or refusal.reason in SENDER_REASONS:
            return True
        return refusal.cause_seq in self or (self.has_keys and refusal.reason == "duplicate-request")


def steps_of(events: Sequence[Event], left_out: LeftOut) -> Iterator[LoggedInput]:
    """Yields the inputs of one logged cycle, the refused ones included.

    `left_out` gathers, from cycle to cycle, the seqs of the refusals that stand for no input. A repeat of such a
    request is left out too, since with the first one gone it would be carried out. A scenario has no keys, so they
    and the signatures are dropped, with what was refused for its sender.
    """
    for event in events:
        if type(event) not in GIVEN_TYPES:
            continue
        request = without_signer(copy(event))
        left_out.has_keys |= type(event) is KeyTrusted or getattr(event, "signer", None) is not None
        if isinstance(event, Refusal) and left_out.covers(event, request):
            left_out.add(event.seq)
        elif isinstance(request, SIGNING_TYPES):
            if type(request) is KeyTrusted:  # As a log's first request, it brings in the built-in config.
                yield LoggedInput(event.seq, TimePassed(seq=event.seq, time=event.time))
        elif isinstance(request, Input):
            request.seq, request.time = event.seq, event.time
            if type(request) is AppSubmitted and request.gang_style not in (None, "Hard"):
                request.gang_style = "Soft"  # What the engine made of it. Today `run` would settle or refuse it.
            yield LoggedInput(events[0].seq, request)


def steps_before(timeline: Timeline) -> list[LoggedInput]:
    """Returns the inputs that stand for the checkpoint at which a log begins, or none if it begins at event 1."""
    if timeline.checkpoint is None:
        return []
    state = state_in(timeline.checkpoint, timeline.retained)
    return [LoggedInput(state.seq, request) for request in restated(state, timeline.retained)]


def waiting_until(time_ms: int) -> LoggedInput:
    return LoggedInput(0, TimePassed(time=time_ms))


def batches(steps: Iterable[LoggedInput]) -> Iterator[Batch]:
    """Groups the steps into cycles.

    A scenario's cycle ends at a new time or a TimePassed, so those are added or dropped.
    """
    time_ms = 0
    held: list[Input] = []
    for _, group in groupby(steps, attrgetter("cycle")):
        *others, last = (step.request for step in group)
        if held:
            needs_end = last.time == time_ms and type(held[-1]) is not TimePassed
            yield time_ms, [*held, TimePassed()] if needs_end else held
        time_ms, held = last.time, [*(other for other in others if type(other) is not TimePassed), last]
    if held:
        yield time_ms, held


class InMemoryReplay(VirtualWriter):
    """Replays inputs in memory, without changing them. No log is written, but `keep` is given each cycle."""

    def __init__(self, partition: str | None, keep: Callable[[list[Event]], object] | None = None) -> None:
        super().__init__(None, opening("virtual", partition=partition))
        self.now = 0
        self._keep = keep
        self._new_seqs: dict[int, int] = {}  # Of submitted asks, by their seq in the log.
        self._ask_seqs: dict[int, int] = {}  # What each release says here, by its seq in the log, if that differs.

    def play_all(self, steps: Iterable[LoggedInput]) -> None:
        for time_ms, inputs in batches(steps):
            self.play(time_ms, inputs)

    def lines(self, time_ms: int, inputs: Sequence[Input]) -> Iterator[dict[str, Any]]:
        """Yields the scenario's lines for a batch that has been played."""
        for request in inputs:
            line = {"at": iso_time(time_ms), **request_json(request)}
            if request.seq in self._ask_seqs:
                line["ask_seq"] = self._ask_seqs[request.seq]
            yield line

    def _cycle(self, time_ms: int, inputs: Iterable[Event]) -> list[Event]:
        self.now = time_ms
        events = self.engine.cycle(time_ms, self._renumbered(inputs), self._budget)
        if events and self._keep:
            self._keep(events)
        return events

    def _renumbered(self, inputs: Iterable[Event]) -> Iterator[Event]:
        """Yields copies of the inputs, in which each release names its ask by the seq that it has in this replay."""
        for request in inputs:
            given = copy(request)
            given.seq = 0
            if type(given) is ReleaseReported and (logged := given.ask_seq) is not None:
                live = self.state.asks.get(given.key or "")
                given.ask_seq = self._new_seqs.get(logged) or (_NO_ASK if live and live.seq == logged else logged)
                if given.ask_seq != logged:
                    self._ask_seqs[request.seq] = given.ask_seq
            yield given
            if type(given) is AskSubmitted and given.seq:
                self._new_seqs[request.seq] = given.seq
