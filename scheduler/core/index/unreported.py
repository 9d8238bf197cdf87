"""The pending asks that may yet be reported as demand, and where that may have changed."""

from collections import Counter
from collections.abc import Iterable

from ..state import App, Ask, Queue
from .epochs import Epoch
from .kinds import Kind


def realm_of(queue: Queue) -> Queue | None:
    """The highest queue above it with any quota. Asks in different realms take no quota from each other."""
    for member in reversed(queue.lineage):
        if member.max is not None or member.settings.max_apps or member.user_limits or member.group_limits:
            return member
    return None


class Unreported:
    def __init__(self) -> None:
        self.asks: dict[Kind, dict[Ask, None]] = {}
        self.apps: Counter[App] = Counter()
        self.awake: dict[Queue | None, dict[Kind, None]] = {}  # By realm, those that no quota is known to hold back.
        self.touched: dict[Queue, None] = {}  # The leaves where anything happened since demand was last worked out.
        self._realms: dict[Kind, Queue | None] = {}
        self._scale: object = None

    def add(self, ask: Ask, kind: Kind) -> None:
        if kind not in self.asks:
            self.asks[kind] = {}
            self._realms[kind] = realm_of(ask.app.queue) if kind.gate.has_quota else None
            self._wake(kind)
        self.asks[kind][ask] = None
        self.apps[ask.app] += 1

    def discard(self, ask: Ask, kind: Kind) -> None:
        asks = self.asks.get(kind)
        if asks is None or ask not in asks:
            return
        del asks[ask]
        self.apps[ask.app] -= 1
        if not self.apps[ask.app]:
            del self.apps[ask.app]
        if not asks:
            self._sleep(kind)
            del self.asks[kind], self._realms[kind]
            if not self.asks:
                self.touched.clear()

    def touch(self, leaves: Iterable[Queue], scale: object) -> None:
        """With a new scale of ranks, queues may have changed places in every realm."""
        self.touched.update(dict.fromkeys(leaves))
        if scale is not self._scale:
            self._scale = scale
            self.touched.update((realm, None) for realm in self.awake if realm is not None and realm.children)

    def put_aside(self, kind: Kind, epoch: Epoch) -> None:
        if epoch.sleepers is not None:
            self._sleep(kind)
            epoch.wake_at_end(kind, self._wake)

    def _sleep(self, kind: Kind) -> None:
        if (kinds := self.awake.get(self._realms[kind])) is not None:
            kinds.pop(kind, None)
            if not kinds:
                del self.awake[self._realms[kind]]

    def _wake(self, kind: Kind) -> None:
        if kind in self.asks:
            self.awake.setdefault(self._realms[kind], {})[kind] = None
