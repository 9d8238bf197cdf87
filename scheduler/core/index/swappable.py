"""The applications with a task group that has both a free placeholder and a pending real ask."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Final

from ..state import App, Ask, Queue, TaskGroup
from .agenda import Agenda
from .epochs import Epochs
from .ranking import Rank, Ranking

_WORTH_SKIPPING: Final = 16


class Swappable(Agenda):
    def __init__(self, root: Queue, ranking: Ranking, epochs: Epochs) -> None:
        super().__init__(root, ranking, epochs)
        self._groups: dict[App, dict[TaskGroup, None]] = {}
        # A place before which a group has no real ask. It holds until the application gets another pending one.
        self.starts: dict[App, dict[TaskGroup, Rank]] = {}

    def check(self, app: App, group: TaskGroup) -> None:
        groups = self._groups.get(app)
        if group.free and group.pending_real:
            if groups is None:
                groups = self._groups[app] = {}
                self.add(app)
            groups[group] = None
        elif groups is not None and group in groups:
            del groups[group]
            if not groups:
                del self._groups[app]
                self.drop(app)

    def real_asks(self, app: App, pending: list[Rank]) -> Iterator[tuple[Ask, TaskGroup]]:
        """Those of its pending asks that have a free placeholder in their group, in order."""
        groups, starts = self._groups[app], self.starts.get(app)
        start = 0 if starts is None else bisect_left(pending, min(starts.get(group, ()) for group in groups))
        is_first = True
        for at in range(start, len(pending)):
            ask = pending[at][-1]
            if not ask.placeholder and ask.task_group in groups:
                if is_first and at > start + _WORTH_SKIPPING:
                    self.starts.setdefault(app, {}).update(dict.fromkeys(groups, pending[at][:-2]))
                is_first = False
                yield ask, ask.task_group
