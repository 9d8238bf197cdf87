"""The pending asks that may yet be reported as demand, and where that may have changed."""

from collections import Counter
from collections.abc import Callable, Iterable

from ..rules.quotas import QuotaContext
from ..state import App, Ask, Queue, UsageTracker
from ..vectors import Vector
from .classes import AskClass
from .tokens import Tokens


def quota_root_of(queue: Queue) -> Queue | None:
    """Returns the highest queue above it with any quota. Asks under different ones take no quota from each other."""
    for member in reversed(queue.lineage):
        if member.max is not None or member.settings.max_apps or member.user_limits or member.group_limits:
            return member
    return None


class UnreportedDemand:
    """Holds the unreported asks by class, and parks the classes that a quota holds back."""

    def __init__(self) -> None:
        self.asks: dict[AskClass, dict[Ask, None]] = {}
        self.apps: Counter[App] = Counter()
        # By quota root, the classes that no quota is known to hold back.
        self.active: dict[Queue | None, dict[AskClass, None]] = {}
        self.touched: dict[Queue, None] = {}  # The leaves where anything happened since demand was last worked out.
        self._quota_roots: dict[AskClass, Queue | None] = {}
        self._scale: object = None

    def add(self, ask: Ask, ask_class: AskClass) -> None:
        if ask_class not in self.asks:
            self.asks[ask_class] = {}
            self._quota_roots[ask_class] = quota_root_of(ask.app.queue) if ask_class.key.context.has_quota else None
            self._wake(ask_class)
        self.asks[ask_class][ask] = None
        self.apps[ask.app] += 1

    def discard(self, ask: Ask, ask_class: AskClass) -> None:
        asks = self.asks.get(ask_class)
        if asks is None or ask not in asks:
            return
        del asks[ask]
        self.apps[ask.app] -= 1
        if not self.apps[ask.app]:
            del self.apps[ask.app]
        if not asks:
            self._park(ask_class)
            del self.asks[ask_class], self._quota_roots[ask_class]
            if not self.asks:
                self.touched.clear()

    def touch(self, leaves: Iterable[Queue], scale: object) -> None:
        """Marks leaves as changed. With a new scale of ranks, queues may have changed places in every quota root."""
        self.touched.update(dict.fromkeys(leaves))
        if scale is not self._scale:
            self._scale = scale
            self.touched.update(
                (quota_root, None) for quota_root in self.active if quota_root is not None and quota_root.children
            )

    def within_quota(
        self,
        quota_root: Queue | None,
        refuser: Callable[[QuotaContext, Vector, bool], Queue | UsageTracker | None],
        tokens: Tokens,
    ) -> list[AskClass]:
        """Returns the classes that no quota refuses, and parks the others until their quota may have room."""
        admitted: list[AskClass] = []
        for ask_class in list(self.active[quota_root]):
            key = ask_class.key
            if key.context.backing_off or key.context.halted:
                self._park(ask_class)
            elif (holder := refuser(key.context, key.size, key.waiting)) is None:
                admitted.append(ask_class)
            elif (token := tokens.of(holder)).parked is not None:
                self._park(ask_class)
                token.wake_at_end(ask_class, self._wake)
        return admitted

    def _park(self, ask_class: AskClass) -> None:
        """Leaves a class out of the search for demand. Its asks are kept, so that `_wake` can bring it back."""
        if (classes := self.active.get(self._quota_roots[ask_class])) is not None:
            classes.pop(ask_class, None)
            if not classes:
                del self.active[self._quota_roots[ask_class]]

    def _wake(self, ask_class: AskClass) -> None:
        if ask_class in self.asks:
            self.active.setdefault(self._quota_roots[ask_class], {})[ask_class] = None
