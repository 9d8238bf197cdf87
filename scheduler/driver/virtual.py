"""The writer on a virtual clock: time jumps from one input or deadline to the next, and waits for rest."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from ...journal import Appender, Journal, Position, Store, read_cycles, require_known_format
from ...schemas.events import Event, LogOpened
from ...schemas.formats import opening
from ..core import DEFAULT_BUDGET, Engine, State
from ..history.cursor import StateCursor
from ..history.folding import fold
from ..history.gc_tuning import infrequent_gc
from ..history.snapshots import SnapshotStore
from ..history.start import check_continuable
from .livelock import ANSWERS, LivelockGuard


class VirtualWriter:
    """Gives the engine inputs at stated times, and appends its cycles to a journal, if there is one.

    Without a `state` it starts a new log with `first_event`. `adopt_format` moves an existing log on to this release's
    format. It is called only when something is played, so that an empty run leaves the log as it was.

    Cycles are journaled once they add up to `batch` events, and until then their commits have no hash. Deciding many
    and then encoding many is quicker than taking turns, since each keeps its code in the processor's caches.
    """

    def __init__(
        self,
        journal: Appender | None,
        first_event: LogOpened,
        state: State | None = None,
        budget: int = DEFAULT_BUDGET,
        adopt_format: Callable[[], list[Event]] = list,
        batch: int = 1,
    ) -> None:
        self.state = state or State()
        self.engine = Engine(self.state)
        self._journal, self._first_event, self._budget = journal, first_event, budget
        self._adopt_format = adopt_format
        self._has_played = False
        self._guard = LivelockGuard()
        self._batch, self._flushed_seq = batch, self.state.seq
        self._unwritten: list[list[Event]] = []

    @property
    def position(self) -> Position | None:
        self.flush()
        return self._journal.position if self._journal else None

    def flush(self) -> None:
        """Journals the cycles that wait. If that is interrupted the rest are dropped, so none is written twice."""
        cycles, self._unwritten, self._flushed_seq = self._unwritten, [], self.state.seq
        if self._journal:
            for events in cycles:
                self._journal.append(events)

    def play(self, time_ms: int, inputs: Iterable[Event]) -> list[Event]:
        """Journals all that happens up to rest at `time_ms`, and returns it."""
        played: list[Event] = []
        for events in self.cycles(time_ms, inputs):
            played += events
        return played

    def cycles(self, time_ms: int, inputs: Iterable[Event]) -> Iterator[list[Event]]:
        """Like `play`, a cycle at a time: timers can fill a long wait with more of them than memory holds."""
        state = self.state
        if not state.seq:
            inputs = chain([self._first_event], inputs)
        elif not self._has_played and (change := self._adopt_format()):
            fold(state, change)
            yield change
        self._has_played = True
        while (wakeup := self.engine.next_wakeup()) is not None and (wakeup < time_ms or not state.at_rest):
            yield self._cycle(wakeup, ())
        yield self._cycle(time_ms, inputs)
        while not state.at_rest:
            yield self._cycle(time_ms, ())

    def _cycle(self, time_ms: int, inputs: Iterable[Event]) -> list[Event]:
        events = self.engine.cycle(time_ms, inputs, self._budget)
        if events:
            self._guard.check(events, not ANSWERS.isdisjoint(map(type, events)))
            self._unwritten.append(events)
            if self.state.seq - self._flushed_seq >= self._batch:
                self.flush()
        return events


def _state_at_end(store: Store) -> State:
    """Folds the log and leaves a snapshot, so that a log played in many parts is not folded from its start for each."""
    cursor = StateCursor(store)
    if SnapshotStore(store).newest_seq():  # Nothing is urgent here, so the chain before the snapshot is checked too.
        for _ in read_cycles(store):
            pass
    cursor.catch_up()
    cursor.save_if_due()
    return cursor.state


@contextmanager
def open_virtual(
    store: Store, partition: str | None = None, budget: int = DEFAULT_BUDGET, batch: int = 1
) -> Generator[VirtualWriter]:
    """Opens a log for playing on the virtual clock. What was played stays, even if bad input or Ctrl-C ends it."""
    check_continuable(store, "virtual", partition)
    require_known_format(store)
    with infrequent_gc(), Journal(store) as journal:
        state = _state_at_end(store) if journal.position else None
        with journal.keeping_progress():
            first_event = opening("virtual", partition=partition)
            writer = VirtualWriter(journal, first_event, state, budget, journal.adopt_current_format, batch)
            try:
                yield writer
            finally:
                writer.flush()
