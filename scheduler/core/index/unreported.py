"""The pending asks that may yet be reported as demand, by kind."""

from ..state import Ask
from .epochs import Epoch
from .kinds import Kind


class Unreported:
    def __init__(self) -> None:
        self.asks: dict[Kind, dict[Ask, None]] = {}
        self.awake: dict[Kind, None] = {}  # Those that no quota is known to hold back.

    def add(self, ask: Ask, kind: Kind) -> None:
        if kind not in self.asks:
            self.asks[kind] = {}
            self.awake[kind] = None
        self.asks[kind][ask] = None

    def discard(self, ask: Ask, kind: Kind) -> None:
        if (asks := self.asks.get(kind)) is not None:
            asks.pop(ask, None)
            if not asks:
                del self.asks[kind]
                self.awake.pop(kind, None)

    def put_aside(self, kind: Kind, epoch: Epoch) -> None:
        if epoch.sleepers is not None:
            del self.awake[kind]
            epoch.wake_at_end(kind, self._wake)

    def _wake(self, kind: Kind) -> None:
        if kind in self.asks:
            self.awake[kind] = None
