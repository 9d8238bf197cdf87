"""Tells an engine that is busy from one that goes round in circles, before its cycles fill the log."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Final, cast

from ...common.errors import SchedlogError
from ...schemas.events import EVENT_TYPES, CycleCommitted, Event, Input, Refusal, TimerFired

MAX_REPEATS: Final = 100
WINDOW_MS: Final = 5_000
ANSWERS: Final = frozenset(cls for cls in EVENT_TYPES.values() if issubclass(cls, Input | Refusal))


class Livelock(SchedlogError):
    """The engine takes the same step again and again."""


def _steps(events: Sequence[Event]) -> Iterator[tuple[Hashable, Event]]:
    """Yields what the engine did by itself after the cycle's last request, each with a key that a repeat shares."""
    for event in reversed(events):
        if type(event) in ANSWERS:
            return
        if type(event) is TimerFired:
            yield (event.reason, event.app, event.node, event.queue), event
        elif ask_seq := getattr(event, "ask_seq", None):
            yield (type(event), ask_seq, getattr(event, "node", None)), event


class LivelockGuard:
    """Counts how often each step is taken for one ask or timer. A sound engine repeats one only when time has passed.

    The counts start again when the engine has answered a request and come to rest, or has rested and some seconds have
    passed. An ordinary cycle is of the first kind, and so costs no counting.
    """

    def __init__(self) -> None:
        self._counts: dict[Hashable, int] = {}
        self._since_ms = 0
        self._rested = True

    def check(self, events: Sequence[Event], had_inputs: bool) -> None:
        """Counts a cycle's steps, or raises Livelock. A cycle that raises is not counted, since it is not journaled."""
        commit = cast(CycleCommitted, events[-1])
        if had_inputs and commit.at_rest:
            self._counts.clear()
        else:
            if self._rested and commit.time - self._since_ms > WINDOW_MS:
                self._counts.clear()
            if not self._counts:
                self._since_ms = commit.time
            self._count(events)
        self._rested = commit.at_rest

    def _count(self, events: Sequence[Event]) -> None:
        counts: dict[Hashable, int] = {}
        for key, event in _steps(events):
            count = counts[key] = (counts.get(key) or self._counts.get(key, 0)) + 1
            if count > MAX_REPEATS:
                names = (getattr(event, field, None) for field in ("key", "app", "node", "queue"))
                raise Livelock(
                    f"The scheduler makes no progress: it has decided {event.type} for {next(filter(None, names))!r} "
                    f"{MAX_REPEATS} times in a row."
                )
        self._counts.update(counts)
