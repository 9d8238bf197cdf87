"""Rebuilds the writer's state from its log, and checks that this writer may continue it."""

from collections.abc import Iterable

from ...common.errors import SchedlogError
from ...journal import Cycle, Store, read_cycles
from ...schemas.events import Clock, Event
from ..core import State, apply
from .gc_tuning import infrequent_gc
from .snapshots import Snapshots

_COMMAND_FOR = {"wall": "serve", "virtual": "run"}


class UnfoldableLog(SchedlogError):
    """The chain holds, but an event contradicts those before it."""

    def __init__(self, event: Event, cause: Exception) -> None:
        super().__init__(
            f"Event #{event.seq} ({event.type}) cannot follow from the events before it ({brief(cause)}). "
            "The hashes hold, so the log was written this way, or changed and hashed again."
        )
        self.event = event


def brief(cause: Exception) -> str:
    return f"{type(cause).__name__}: {str(cause)[:200]}".removesuffix(": ")


def fold(state: State, events: Iterable[Event]) -> None:
    for event in events:
        try:
            apply(state, event)
        except Exception as error:  # `apply` trusts its events, so a forged one can fail in any way.
            raise UnfoldableLog(event, error) from error


def check_continuable(store: Store, clock: Clock, partition: str | None) -> None:
    """Reads only the opening, so that a writer with the wrong log is turned away before it fences the right one."""
    first = next(iter(read_cycles(store)), None) if store.exists() else None
    if first is None:
        return
    state = State()
    fold(state, first.events()[:1])
    opening = state.opening
    assert opening is not None
    if opening.origin == "imported":
        raise SchedlogError(f"{store.location} is imported history, which no scheduler can continue. Name a new log.")
    if opening.origin == "derived" and first.commit.engine is None:
        raise SchedlogError(f"{store.location} is a redacted copy, which no scheduler can continue. Name a new log.")
    if opening.clock != clock:
        raise SchedlogError(
            f"{store.location} runs on the {opening.clock} clock, and a log keeps its clock. "
            f"Continue it with `schedlog {_COMMAND_FOR[opening.clock]}`, or name a new log."
        )
    if partition not in (None, opening.partition):
        chosen = f"for partition {opening.partition}" if opening.partition else "without --partition"
        raise SchedlogError(f"{store.location} was opened {chosen}, and one log is one partition. Name a new log.")


class Recovery:
    """A state, and the commit that it stands at. It starts from the newest snapshot that the log still holds."""

    def __init__(self, store: Store, use_snapshots: bool = True) -> None:
        self._store = store
        with infrequent_gc():
            snapshot = Snapshots(store).newest() if use_snapshots else None
        self.state, self.position = snapshot or (State(), None)

    def catch_up(self) -> None:
        """Folds the rest of the log, if there is a log."""
        if self._store.exists():
            with infrequent_gc():
                self.take(read_cycles(self._store, self.position))

    def take(self, cycles: Iterable[Cycle]) -> None:
        last = None
        try:
            for cycle in cycles:
                fold(self.state, cycle.events())
                last = cycle
        finally:  # After an outage, reading goes on from here.
            if last is not None:
                self.position = last.position
