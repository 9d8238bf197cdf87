"""Plays inputs into a log and keeps count of what came of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..common.times import iso_time
from ..scheduler.driver.virtual import VirtualWriter
from ..schemas.events import Allocated, CycleCommitted, Event, Ignored, Input, Rejected
from .tally import CountsByCause


@dataclass(frozen=True, slots=True)
class Written:
    """What one command added to a log. `head`, `seq` and `time` are where the log ends now."""

    log: str
    head: str | None
    seq: int
    time: str
    inputs: int
    events: int
    cycles: int
    allocations: int
    rejected: int
    ignored: int
    rejected_by_reason: CountsByCause
    ignored_by_reason: CountsByCause


class Player:
    """Gives inputs to a virtual writer, and counts the events that result for the command's summary."""

    def __init__(self, writer: VirtualWriter) -> None:
        self.writer = writer
        self.inputs = self._events = self._cycles = self._allocations = 0
        self._refusals: dict[type[Event], CountsByCause] = {Rejected: CountsByCause(), Ignored: CountsByCause()}

    def play(self, time_ms: int, inputs: Iterable[Input]) -> list[Event]:
        events = self.writer.play(time_ms, map(self._count_input, inputs))
        self._count(events)
        return events

    def feed(self, time_ms: int, inputs: list[Input]) -> None:
        """Plays the inputs but keeps no events, so a long wait before them takes no memory."""
        for events in self.writer.cycles(time_ms, inputs):
            self._count(events)
        self.inputs += len(inputs)

    def _count_input(self, request: Input) -> Input:
        self.inputs += 1
        return request

    def _count(self, events: list[Event]) -> None:
        self._events += len(events)
        for event in events:
            if type(event) is Allocated:
                self._allocations += 1
            elif type(event) is CycleCommitted:
                self._cycles += 1
            elif type(event) is Rejected or type(event) is Ignored:
                self._refusals[type(event)].add_refusal(event)

    def written(self, log: str) -> Written:
        position, state = self.writer.position, self.writer.state
        return Written(
            log=log,
            head=position.head if position else None,
            seq=state.seq,
            time=iso_time(state.time),
            inputs=self.inputs,
            events=self._events,
            cycles=self._cycles,
            allocations=self._allocations,
            rejected=self._refusals[Rejected].total,
            ignored=self._refusals[Ignored].total,
            rejected_by_reason=self._refusals[Rejected],
            ignored_by_reason=self._refusals[Ignored],
        )
