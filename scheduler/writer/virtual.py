"""The writer on a virtual clock: time jumps from one input or deadline to the next, and waits for rest."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from ...journal import Journal, Position, Store, StoreFailure
from ...schemas.errors import SchedlogError
from ...schemas.events import Event, LogOpened, Origin
from ...schemas.formats import opening
from ..core.engine import DEFAULT_BUDGET, Engine
from ..core.state import State
from .collector import seldom_collecting
from .recovery import Recovery, check_continuable


class VirtualWriter:
    def __init__(self, journal: Journal, state: State, first_event: LogOpened, budget: int = DEFAULT_BUDGET) -> None:
        self.engine = Engine(state)
        self.state = state
        self._journal, self._first_event, self._budget = journal, first_event, budget

    @property
    def position(self) -> Position | None:
        return self._journal.position

    def play(self, time_ms: int, inputs: Sequence[Event]) -> list[Event]:
        """Journals all that happens up to rest at `time_ms`, and returns it."""
        events: list[Event] = []
        if not self.state.seq:
            inputs = [self._first_event, *inputs]
        while (wakeup := self.engine.next_wakeup()) is not None and (wakeup < time_ms or not self.state.at_rest):
            events += self._cycle(wakeup, ())
        events += self._cycle(time_ms, inputs)
        while not self.state.at_rest:
            events += self._cycle(time_ms, ())
        return events

    def _cycle(self, time_ms: int, inputs: Sequence[Event]) -> list[Event]:
        events = self.engine.cycle(time_ms, inputs, self._budget)
        if events:
            self._journal.append(events)
        return events


@contextmanager
def open_virtual(
    store: Store, partition: str | None = None, origin: Origin = "decided", budget: int = DEFAULT_BUDGET
) -> Generator[VirtualWriter]:
    """What was played stays in the log, also if bad input or Ctrl-C ends the block."""
    check_continuable(store, "virtual", partition)
    with seldom_collecting(), Journal(store) as journal:
        recovery = Recovery(store, use_snapshots=False)  # Nothing is urgent here, so the whole chain is checked.
        if journal.position:
            recovery.catch_up()
        try:
            yield VirtualWriter(journal, recovery.state, opening("virtual", origin, partition=partition), budget)
        except (SchedlogError, KeyboardInterrupt) as error:
            if not isinstance(error, StoreFailure):
                journal.sync()
            raise
