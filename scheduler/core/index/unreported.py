"""The pending asks that may yet be reported as demand, and where that may have changed."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeAlias

from ..rules.quotas import QuotaContext
from ..state import App, Ask, Holder, Queue
from ..vectors import Vector
from .classes import AskClass
from .tokens import Tokens

Claim: TypeAlias = tuple[Queue | None, Vector, bool]  # A class's highest queue with a max, its size, and `waiting`.


def quota_root_of(queue: Queue) -> Queue | None:
    """Returns the highest queue above it with any quota. Asks under different ones take no quota from each other."""
    for member in reversed(queue.lineage):
        if member.max is not None or member.settings.max_apps or member.user_limits or member.group_limits:
            return member
    return None


class UnreportedDemand:
    """Holds the unreported asks by class, and parks the classes that a quota holds back.

    A class that a quota would admit, but for the asks ahead of it, is settled instead until one of those may change.
    """

    def __init__(self) -> None:
        self.asks: dict[AskClass, dict[Ask, None]] = {}
        self.apps: Counter[App] = Counter()
        # By quota root, the classes that no quota is known to hold back.
        self.active: dict[Queue | None, dict[AskClass, None]] = {}
        self.claims: dict[Queue | None, Counter[Claim]] = {}  # The same, counted by what they claim.
        self._claim_of: dict[AskClass, Claim] = {}
        self.touched: dict[App | Queue, None] = {}  # Where anything happened since demand was last worked out.
        # Each settled class with the quotas that it depends on, and for each whether it needs only room for all.
        self.settled: dict[AskClass, list[tuple[Holder, bool]]] = {}
        self._dependants: dict[tuple[Holder, bool], dict[AskClass, None]] = {}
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
            self._unsettle(ask_class)
            del self.asks[ask_class], self._quota_roots[ask_class]
            if not self.asks:
                self.touched.clear()

    def touch(self, apps: Iterable[App], scale: object) -> None:
        """Marks applications as changed. With a new scale of ranks, queues may change places in every quota root."""
        self.touched.update(dict.fromkeys(apps))
        if scale is not self._scale:
            self._scale = scale
            for ask_class in list(self.settled):
                self._wake(ask_class)
            self.touched.update(
                (quota_root, None) for quota_root in self.active if quota_root is not None and quota_root.children
            )

    def touched_roots(self, has_room_for_all: Callable[[Holder], bool]) -> dict[Queue | None, None]:
        """Returns the quota roots in which anything happened, and wakes the settled classes that it may concern."""
        queues = dict.fromkeys(each.queue if isinstance(each, App) else each for each in self.touched)
        if self.settled:
            apps = [each for each in self.touched if isinstance(each, App)]
            for holder in dict.fromkeys(holder for app in apps for holder in (*app.queue.lineage, *app.trackers)):
                woken = list(self._dependants.get((holder, False), ()))
                if (holder, True) in self._dependants and not has_room_for_all(holder):
                    woken += self._dependants[holder, True]
                for ask_class in woken:
                    self._wake(ask_class)
        return dict.fromkeys(map(quota_root_of, queues))

    def settle(self, ask_class: AskClass, depends_on: list[tuple[Holder, bool]]) -> None:
        self._park(ask_class)
        self.settled[ask_class] = depends_on
        for condition in depends_on:
            self._dependants.setdefault(condition, {})[ask_class] = None

    def _unsettle(self, ask_class: AskClass) -> None:
        for condition in self.settled.pop(ask_class, ()):
            del self._dependants[condition][ask_class]
            if not self._dependants[condition]:
                del self._dependants[condition]

    def within_quota(
        self,
        quota_root: Queue | None,
        refuser: Callable[[QuotaContext, Vector, bool], Holder | None],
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
        if (claim := self._claim_of.pop(ask_class, None)) is None:
            return
        quota_root = self._quota_roots[ask_class]
        classes, claims = self.active[quota_root], self.claims[quota_root]
        del classes[ask_class]
        claims[claim] -= 1
        if not claims[claim]:
            del claims[claim]
        if not classes:
            del self.active[quota_root], self.claims[quota_root]

    def _wake(self, ask_class: AskClass) -> None:
        if ask_class in self.asks and ask_class not in self._claim_of:
            self._unsettle(ask_class)
            quota_root, key = self._quota_roots[ask_class], ask_class.key
            capped = key.context.queue.capped
            claim = self._claim_of[ask_class] = capped[-1] if capped else None, key.size, key.waiting
            if quota_root not in self.active:
                self.active[quota_root], self.claims[quota_root] = {}, Counter()
            self.active[quota_root][ask_class] = None
            self.claims[quota_root][claim] += 1
