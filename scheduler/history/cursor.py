"""A state that moves along a log."""

from collections.abc import Iterable

from ...journal import Cycle, Store, read_cycles
from ..core import State
from .gc_tuning import infrequent_gc
from .recovery import fold
from .snapshots import Snapshots


class StateCursor:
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
