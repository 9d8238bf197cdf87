"""The applications that one pass has to look at, in scheduling order, and how far it has already looked in vain."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from ..state import App, Queue
from .epochs import Epochs
from .lines import Line
from .ranking import Ranking

Decision: TypeAlias = tuple[Any, ...]  # An action, then its arguments after the recorder.
Visit: TypeAlias = Callable[[Line], Decision | None]  # Given an application's line.


class Agenda:
    """A tree of lines. It is put in order only when it is walked, so one that is not costs next to nothing."""

    def __init__(self, root: Queue, ranking: Ranking, epochs: Epochs) -> None:
        self.top = Line(root, None)
        self.lines: dict[App, Line] = {}
        self._queue_lines = {root: self.top}
        self._ranking, self._epochs = ranking, epochs
        self._changes_seen = len(ranking.changes)
        self._scale = ranking.scale
        self._untried: dict[App, None] = {}  # To be placed at the next walk, as those that the ranking lists are.

    def add(self, app: App) -> Line:
        self._untried[app] = None
        line = self.lines[app] = Line(app, self._queue_lines.get(app.queue) or self._add_queue(app.queue), True)
        return line

    def drop(self, app: App) -> None:
        self.lines.pop(app).leave()
        self._untried[app] = None  # Its queues may now be empty.

    def retry(self, app: App) -> None:
        self._untried[app] = None

    def drop_queue(self, queue: Queue) -> None:
        if queue in self._queue_lines:
            self._queue_lines.pop(queue).leave()

    def first(self, visit: Visit) -> Decision | None:
        """The first decision that a depth-first walk finds."""
        self.catch_up()
        line, epoch, wary = self.top, self._epochs.any, False
        while True:
            if line.epoch is not epoch:
                line.epoch, line.cursor, line.untested = epoch, 0, None
            if wary and self._is_hopeless(line):  # Once one member has been stuck, the next probably is too.
                line.cursor = len(line.ranks)
            elif line.is_app:
                if (decision := visit(line)) is not None:
                    return decision
            elif line.cursor < len(line.ranks):
                line = line.ranks[line.cursor][-1]
                continue
            if line.parent is None or not self._pass_over(line, line.parent, wary):
                return None
            line, wary = line.parent, True

    def _is_hopeless(self, line: Line) -> bool:
        return False

    def _pass_over(self, stuck: Line, parent: Line, wary: bool) -> bool:
        """False if nothing at all can move."""
        parent.cursor += 1
        return True

    def in_order(self, queue: Queue, skips: Callable[[Queue], bool]) -> Iterator[App]:
        """`skips` is asked before each application, and leaves out the rest of its leaf."""
        for *_, member in self._queue_lines[queue].ranks:
            if not member.is_app:
                yield from self.in_order(member.owner, skips)
            elif skips(queue):
                return
            else:
                yield member.owner

    def catch_up(self, restart: bool = False) -> None:
        """With `restart`, the ranking is about to forget its changes."""
        ranking = self._ranking
        changes = ranking.changes[self._changes_seen :]
        self._changes_seen = 0 if restart else self._changes_seen + len(changes)
        if self._untried:
            changes += self._untried
            self._untried.clear()
        if changes and changes.count(changes[0]) == len(changes):
            self._place_queues(self._place_app(changes[0]))
        elif self.lines or self.top.ranks:
            for leaf in dict.fromkeys(map(self._place_app, dict.fromkeys(changes))):
                self._place_queues(leaf)
        if self._scale is not ranking.scale:
            self._scale = ranking.scale
            for line in [line for line in self._queue_lines.values() if line.rank is not None]:
                self._place_queues(line)

    def _add_queue(self, queue: Queue) -> Line:
        assert queue.parent is not None
        line = Line(queue, self._queue_lines.get(queue.parent) or self._add_queue(queue.parent))
        self._queue_lines[queue] = line
        return line

    def _place_app(self, app: App) -> Line:
        """Returns the nearest line whose queue's rank depends on the application."""
        line = self.lines.get(app)
        if line is None:
            queue: Any = app.queue
            while queue not in self._queue_lines:
                queue = queue.parent
            return self._queue_lines[queue]
        leaf: Any = line.parent
        rank = self._ranking.rank_app(app, line)
        if leaf.cursor or rank != line.rank:
            leaf.move(line.rank, rank)
            line.rank = rank
        return leaf

    def _place_queues(self, line: Line) -> None:
        """Moves a queue and its ancestors. One that is alone in its line is not ranked until another joins it."""
        rank_queue = self._ranking.rank_queue
        while (parent := line.parent) is not None:
            ranks = parent.ranks
            if not line.ranks:
                line.leave()
            elif len(ranks) > 1 or (ranks and line.rank is None):
                if len(ranks) == 1:
                    alone: Line = ranks[0][-1]
                    ranks[0] = alone.rank = rank_queue(alone.owner, alone)
                old = line.rank
                line.rank = rank_queue(line.owner, line)
                parent.move(old, line.rank)
            else:
                line.rank = (line,)
                parent.ranks, parent.cursor = [line.rank], 0
            line = parent
