"""How long "this cannot move" stays true, so that nothing is tried twice in vain."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Final, TypeVar

from ..state import App, Queue, UsageTracker

Subject = TypeVar("Subject", bound=Hashable)


class Epoch:
    """A stretch in which nothing happens that could let a stuck ask move."""

    __slots__ = ("is_current", "sleepers")

    def __init__(self, is_current: bool = True, lasting: bool = False) -> None:
        self.is_current = is_current
        # Only a lasting one is worth putting things aside for. Each is kept with what brings it back.
        self.sleepers: dict[tuple[Callable[[Any], None], Any], None] | None = {} if lasting else None

    def end(self) -> None:
        self.is_current = False
        if self.sleepers:
            for wake, sleeper in self.sleepers:
                wake(sleeper)
            self.sleepers.clear()

    def wake_at_end(self, sleeper: Any, wake: Callable[[Any], None]) -> None:
        if self is not FOREVER and self.sleepers is not None:
            self.sleepers[wake, sleeper] = None

    def forget(self, sleeper: Any, wake: Callable[[Any], None]) -> None:
        if self.sleepers:
            self.sleepers.pop((wake, sleeper), None)


PAST: Final = Epoch(is_current=False)
FOREVER: Final = Epoch(lasting=True)  # Of asks that cannot move until they are of another kind.


class LastingEpochs(dict[Subject, Epoch]):
    """For each subject, an epoch that starts when it is first wanted and lasts until the subject changes."""

    def __missing__(self, subject: Subject) -> Epoch:
        epoch = self[subject] = Epoch(lasting=True)
        return epoch

    def end(self, changed: Iterable[Subject]) -> None:
        for subject in changed:
            if subject in self:
                self.pop(subject).end()

    def end_all(self) -> None:
        self.end(list(self))


class Epochs:
    def __init__(self) -> None:
        self.any = Epoch()  # Ends with whatever may help any ask.
        self._cluster = Epoch()  # Ends when the cluster may have more headroom.
        self._quotas = LastingEpochs[Queue | UsageTracker]()
        self.relaxed = False  # Both of the first two end before the next decision.
        self.reshuffled = False  # Only the first does.
        self.any_change_reshuffles = False  # Set when even an allocation might help.

    def of(self, holder: Queue | UsageTracker) -> Epoch:
        """Until a queue, user or group may have more quota left."""
        if isinstance(holder, Queue) and holder.parent is None:
            return self._cluster
        return self._quotas[holder]

    def relax(self, leaf: Queue, app: App | None = None) -> None:
        self.relaxed = True
        if self._quotas:
            self._quotas.end(leaf.lineage if app is None else (*leaf.lineage, *app.meters))

    def turn(self) -> None:
        if self.relaxed:
            self._cluster.is_current = False
            self._cluster = Epoch()
        self.any.is_current = False
        self.any = Epoch()
        self.relaxed = self.reshuffled = self.any_change_reshuffles = False
