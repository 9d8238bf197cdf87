"""What one pass has to look at, kept in scheduling order, and how far it has already looked in vain."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any, Final, TypeAlias

from ..state import App, Ask, Queue
from ..vectors import Lanes
from .families import Families, Family
from .kinds import PAST, Epoch, Kind
from .ranking import Rank

Decision: TypeAlias = tuple[Any, ...]  # An action, then its arguments after the recorder.
Judge: TypeAlias = Callable[[Kind], Decision | None]  # The action, then its arguments after the ask.

_MANY_KINDS: Final = 6


class Line:
    """The asks of an application, the applications of a leaf or the children of a parent."""

    __slots__ = ("cursor", "epoch", "families", "kinds", "ranks", "untested")

    def __init__(self) -> None:
        self.ranks: list[Rank] = []
        self.epoch = PAST  # Of the cursor and `untested`.
        self.cursor = 0  # All before it are stuck.
        self.kinds: dict[Kind, int] = {}  # Of the asks below; not kept for parents other than root.
        self.families: Families | None = None  # Kept once there have been many kinds to test.
        self.untested: list[Kind | Family] | None = None  # What is not known to be stuck.

    def move(self, old: Rank | None, new: Rank | None) -> None:
        ranks = self.ranks
        if old is not None:
            at = 0 if ranks[0] is old else bisect_left(ranks, old)
            del ranks[at]
            if at < self.cursor:
                self.cursor -= 1
        if new is not None:
            at = bisect_left(ranks, new)
            ranks.insert(at, new)
            if at < self.cursor:
                self.cursor = at

    def add_kind(self, kind: Kind) -> bool:
        """True if it is new here."""
        count = self.kinds[kind] = self.kinds.get(kind, 0) + 1
        if count > 1:
            return False
        if self.families is not None:
            self.families.add(kind)
        if self.untested is not None:
            self.untested.append(kind)
            if len(self.untested) > 2 * len(self.kinds) + 8:
                self.untested = None
        return True

    def drop_kind(self, kind: Kind) -> bool:
        """True if it was the last."""
        count = self.kinds.pop(kind) - 1
        if count:
            self.kinds[kind] = count
        elif self.families is not None:
            self.families.drop(kind)
        return not count


class Agenda:
    """Applications, under their queues."""

    def __init__(self, root: Queue, lanes: Lanes) -> None:
        self._lanes = lanes
        self.root = root
        self.top = Line()
        self.lines: dict[App | Queue, Line] = {root: self.top}
        self.ranks: dict[Ask | App | Queue, Rank] = {}
        self.epoch = Epoch()
        self._walks = 0
        self._failed_in = -1  # The last walk that met a stuck member,
        self._anything_may_move = True  # and what it then found.

    def place(self, member: App | Queue, queue: Queue, rank: Rank | None) -> None:
        """Moves a member in its queue's line, where it counts as untried. No rank takes it out."""
        old = self.ranks.pop(member, None)
        if rank is not None:
            self.ranks[member] = rank
        elif old is None:
            return
        line = self.lines.get(queue) or self.lines.setdefault(queue, Line())
        line.move(old, rank)
        if not line.ranks and not line.kinds and line is not self.top:
            del self.lines[queue]

    def first(self, visit: Callable[[App], Decision | None], judge: Judge | None = None) -> Decision | None:
        """The first decision that a depth-first walk finds."""
        self._walks += 1
        return self._first_in(self.top, False, visit, judge)

    def _first_in(
        self, line: Line, is_leaf: bool, visit: Callable[[App], Decision | None], judge: Judge | None
    ) -> Decision | None:
        if line.epoch is not self.epoch:
            line.epoch, line.cursor, line.untested = self.epoch, 0, None
        ranks = line.ranks
        if self._failed_in == self._walks and judge and line.kinds and not self._may_move(line, judge):
            line.cursor = len(ranks)  # Once one member has been stuck, the next probably is too.
        while line.cursor < len(ranks):
            member = ranks[line.cursor][-1]
            if is_leaf:
                decision = visit(member)
            else:
                decision = self._first_in(self.lines[member], member.settings.leaf, visit, judge)
            if decision is not None:
                return decision
            self._pass_over(line, judge)
        return None

    def _pass_over(self, line: Line, judge: Judge | None) -> None:
        """Steps past a stuck member, and past all the rest if no kind of ask among them can move."""
        line.cursor += 1
        if judge is None or line.cursor == len(line.ranks):
            return
        if self._failed_in != self._walks:
            self._failed_in, self._anything_may_move = self._walks, self._may_move(self.top, judge)
        if not self._anything_may_move or (line.kinds and not self._may_move(line, judge)):
            line.cursor = len(line.ranks)

    def _may_move(self, line: Line, judge: Judge) -> bool:
        if line.untested is None:
            if line.families is None and len(line.kinds) > _MANY_KINDS:
                line.families = Families(self._lanes, line.kinds)
            line.untested = list(line.kinds if line.families is None else line.families.by_key.values())
        untested = line.untested
        while untested:
            top = untested[-1]
            if isinstance(top, Kind):
                if top in line.kinds and self._can_move(top, judge):
                    return True
            elif self._any_can_move(top, judge):
                return True
            untested.pop()
        return False

    def _any_can_move(self, family: Family, judge: Judge) -> bool:
        if not family.kinds or not self._can_move(family.floor(self._lanes), judge):
            return False
        if family.tested_in is not self.epoch:
            family.tested_in, family.untested = self.epoch, list(family.kinds)
        left = family.untested
        while left and not (left[-1] in family.kinds and self._can_move(left[-1], judge)):
            left.pop()
        return bool(left)

    def _can_move(self, kind: Kind, judge: Judge) -> bool:
        if kind.movable_in != self._walks and self.verdict(kind, judge) is None:
            return False
        kind.movable_in = self._walks
        return True

    def verdict(self, kind: Kind, judge: Judge) -> Decision | None:
        """Asks the judge unless the kind is known to be stuck. The judge may name a longer epoch for that."""
        if kind.stuck.is_current:
            return None
        verdict = judge(kind)
        if verdict is None and not kind.stuck.is_current:
            kind.stuck = self.epoch
        return verdict


class Backlog(Agenda):
    """An agenda that also holds each application's asks. An ask's rank ends with its kind, then itself."""

    def file(self, ask: Ask, rank: Rank | None) -> None:
        old = self.ranks.pop(ask, None)
        if rank is not None:
            self.ranks[ask] = rank
        elif old is None:
            return
        app, lines = ask.app, self.lines
        line = lines.get(app) or lines.setdefault(app, Line())
        leaf_line = lines.get(app.queue) or lines.setdefault(app.queue, Line())
        line.move(old, rank)
        if rank is not None and line.add_kind(kind := rank[-2]) and leaf_line.add_kind(kind):
            self.top.add_kind(kind.loose)
        if old is not None and line.drop_kind(kind := old[-2]) and leaf_line.drop_kind(kind):
            self.top.drop_kind(kind.loose)
        if not line.ranks:
            del lines[app]

    def app_lines(self, queue: Queue | None = None) -> Iterator[Line]:
        """In scheduling order."""
        queue = queue or self.root
        for rank in self.lines[queue].ranks:
            if queue.settings.leaf:
                yield self.lines[rank[-1]]
            else:
                yield from self.app_lines(rank[-1])

    def first_ask(self, app: App, judge: Judge) -> Decision | None:
        line, epoch = self.lines[app], self.epoch
        if line.epoch is not epoch:
            line.epoch, line.cursor, line.untested = epoch, 0, None
        ranks = line.ranks
        while line.cursor < len(ranks):
            rank = ranks[line.cursor]
            if (verdict := self.verdict(rank[-2], judge)) is not None:
                return verdict[0], rank[-1], *verdict[1:]
            self._pass_over(line, judge)
        return None
