"""Tells how long "this ask cannot move" stays true, so that nothing is checked twice in vain."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Final, TypeVar

from ..state import App, Holder, Queue

Subject = TypeVar("Subject", bound=Hashable)


class Token:
    """An invalidation token. It is current until something happens that could let the asks that hold it move.

    Many classes hold the same token, so ending it unblocks them all without visiting any.
    """

    __slots__ = ("is_current", "parked")

    def __init__(self, is_current: bool = True, lasting: bool = False) -> None:
        self.is_current = is_current
        # Only a lasting one is worth putting things aside for. Each is kept with what brings it back.
        self.parked: dict[tuple[Callable[[Any], None], Any], None] | None = {} if lasting else None

    def end(self) -> None:
        self.is_current = False
        if self.parked:
            for wake, item in self.parked:
                wake(item)
            self.parked.clear()

    def wake_at_end(self, item: Any, wake: Callable[[Any], None]) -> None:
        """Calls `wake` with the item when this token ends. A token that never ends need not remember it."""
        if self is not FOREVER and self.parked is not None:
            self.parked[wake, item] = None

    def forget(self, item: Any, wake: Callable[[Any], None]) -> None:
        if self.parked:
            self.parked.pop((wake, item), None)


PAST: Final = Token(is_current=False)
FOREVER: Final = Token(lasting=True)  # Such asks cannot move until they change class.


class LastingTokens(dict[Subject, Token]):
    """Gives each subject a token that starts when it is first wanted and lasts until the subject changes."""

    def __missing__(self, subject: Subject) -> Token:
        token = self[subject] = Token(lasting=True)
        return token

    def end(self, changed: Iterable[Subject]) -> None:
        for subject in changed:
            if subject in self:
                self.pop(subject).end()

    def end_all(self) -> None:
        self.end(list(self))


class Tokens:
    """The current tokens of the cluster and of each quota."""

    def __init__(self) -> None:
        self.any = Token()  # This ends with whatever may help any ask.
        self._cluster = Token()  # This ends when the cluster may have more headroom.
        self._quotas = LastingTokens[Holder]()
        self.relaxed = False  # Something was freed, so both `any` and `_cluster` end before the next decision.
        self.rearranged = False  # Nothing was freed, so only `any` ends.
        self.allocation_may_help = False  # Some blocked class may move after an allocation, so that too ends `any`.

    def of(self, holder: Holder) -> Token:
        """Returns a token that ends when the queue, user or group may have more quota left."""
        if isinstance(holder, Queue) and holder.parent is None:
            return self._cluster
        return self._quotas[holder]

    def relax(self, leaf: Queue, app: App | None = None) -> None:
        """Notes that the quotas above a leaf, and those of an application's user and group, may have more room."""
        self.relaxed = True
        if self._quotas:
            self._quotas.end(leaf.lineage if app is None else (*leaf.lineage, *app.trackers))

    def promise(self, leaf: Queue) -> None:
        """Notes that the leaf claims less, because a victim there is to go or a preemptor has stopped waiting."""
        if self._quotas:
            self._quotas.end(leaf.lineage)

    def renew(self) -> None:
        """Ends the short-lived tokens. This is done once before a decision, however many events called for it."""
        if self.relaxed:
            self._cluster.is_current = False
            self._cluster = Token()
        self.any.is_current = False
        self.any = Token()
        self.relaxed = self.rearranged = self.allocation_may_help = False
