"""An agenda that also holds each application's asks, and skips all those of a kind that is known to be stuck.

Three things keep a walk short. A line's cursor stays past what was stuck in this epoch. Each line counts the kinds
below it, so that testing a few kinds, or their families' floors, rules out many members. And a line whose kinds are
all stuck for long sleeps outside the tree, until one of their epochs ends or it gets another ask.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from ..state import App, Ask, Queue
from ..vectors import ResourceLayout
from .agenda import Agenda, Decision, Visit
from .epochs import FOREVER, Epoch, Epochs
from .families import MANY_FAMILIES, Families, Family
from .kinds import Kind
from .lines import Line
from .ranking import KIND, Rank, Ranking

Judge: TypeAlias = Callable[[Kind], Decision | None]  # The action, then its arguments after the ask.

_MANY_KINDS: Final = 4
_TEST_KINDS_EVERY: Final = 16  # Stuck asks of one application.


def _no_judge(kind: Kind) -> Decision | None:
    raise AssertionError("No pass walks this backlog.")


class Backlog(Agenda):
    """An ask's rank starts with its negated priority, and ends with its kind, then itself."""

    def __init__(self, root: Queue, ranking: Ranking, epochs: Epochs, lanes: ResourceLayout) -> None:
        super().__init__(root, ranking, epochs)
        self.ranks: dict[Ask, Rank] = {}
        self.judge: Judge = _no_judge
        self._lanes = lanes
        self._uncounted: dict[Ask, Line] = {}  # Not yet in their lines' kinds. Most are placed before that matters.
        self._anywhere = Line(root, None)  # Only for its kinds: those of `top` without their selectors.
        self._asleep_in: dict[App, list[Epoch]] = {}  # A leaf sleeps under the name of its first application.
        self._walk = object()  # Tells a verdict of this walk from an older one.
        self._streak = 0  # Of walks that found something.

    def file(self, ask: Ask, kind: Kind) -> Line:
        """Adds an ask or changes its kind. Returns its application's line."""
        line = self.lines.get(ask.app) or self.add(ask.app)
        old, ranks = self.ranks.get(ask), line.ranks
        rank = self.ranks[ask] = (-ask.priority, ask.created_at, ask.seq, kind, ask)
        if old is None and (not ranks or ranks[-1] < rank):
            ranks.append(rank)
        elif old is None:
            line.move(None, rank)
        else:
            at = bisect_left(ranks, old)
            ranks[at] = rank
            if at < line.cursor:
                line.cursor = at
            if ask not in self._uncounted:
                self._uncount(line, old[KIND])
        self._uncounted[ask] = line
        if kind.stuck is not FOREVER:
            self._untried[ask.app] = None
        return line

    def remove(self, ask: Ask) -> Line:
        rank, line = self.ranks.pop(ask), self.lines[ask.app]
        line.move(rank, None)
        if self._uncounted.pop(ask, None) is None:
            self._uncount(line, rank[KIND])
        if not line.ranks:
            self.drop(ask.app)
            if ask.app in self._asleep_in:
                self._forget_sleep(ask.app)
        return line

    def kinds_in(self, leaf: Queue) -> list[Kind]:
        self._count()
        return list(self._queue_lines[leaf].kinds)

    def first_decision(self, visit: Visit) -> Decision | None:
        self._walk = object()
        if len(self.ranks) == 1:  # No order to keep.
            (line,) = self.lines.values()
            line.cursor = 0
            return visit(line)
        # Among asks that were stuck before, testing each kind is cheaper than putting the tree in order.
        if (
            self._streak < 2
            and 2 * len(self._uncounted) <= len(self.ranks)
            and not self._anything_may_move(roughly=True)
        ):
            decision = None
        else:
            decision = self.first(visit)
        self._streak = 0 if decision is None else self._streak + 1
        return decision

    def first_ask(self, line: Line) -> Decision | None:
        ranks = line.ranks
        while line.cursor < len(ranks):
            rank = ranks[line.cursor]
            if not rank[KIND].stuck.is_current and (verdict := self.verdict(rank[KIND])) is not None:
                return verdict[0], rank[-1], *verdict[1:]
            line.cursor += 1
            if line.cursor % _TEST_KINDS_EVERY == 0:
                self._count()
                if not self._may_move(line):
                    line.cursor = len(ranks)
        return None

    def verdict(self, kind: Kind) -> Decision | None:
        """Asks the judge at most once a walk, and not while the kind is stuck. The judge may say for how long."""
        if kind.judged_in is self._walk:
            return kind.verdict
        if kind.stuck.is_current:
            return None
        kind.judged_in = self._walk
        verdict = kind.verdict = self.judge(kind)
        if verdict is None and not kind.stuck.is_current:
            kind.stuck = self._epochs.any
        return verdict

    def _count(self) -> None:
        """Counts each kind in its application and leaf, and its loose kind at the top."""
        for ask, line in self._uncounted.items():
            kind: Any = self.ranks[ask][KIND]
            leaf: Any = line.parent
            if line.add_kind(kind) and leaf.add_kind(kind) and kind.loose and self.top.add_kind(kind.loose):
                self._anywhere.add_kind(kind.loose.anywhere)
        self._uncounted.clear()

    def _uncount(self, line: Line, kind: Any) -> None:
        leaf: Any = line.parent
        if line.drop_kind(kind) and leaf.drop_kind(kind) and kind.loose and self.top.drop_kind(kind.loose):
            self._anywhere.drop_kind(kind.loose.anywhere)

    def _anything_may_move(self, roughly: bool = False) -> bool:
        """Tests the loose kinds; without their selectors if they are many, and not at all if they still are."""
        if self._uncounted:
            self._count()
        line = self.top
        if line.families is not None and len(line.families.by_key) > MANY_FAMILIES:
            line = self._anywhere
            if line.families is not None and len(line.families.by_key) > MANY_FAMILIES:
                return True
        if line.epoch is not self._epochs.any:
            line.epoch, line.cursor, line.untested = self._epochs.any, 0, None
        return line.untested != [] and self._may_move(line, roughly)

    def _is_hopeless(self, line: Line) -> bool:
        if line.is_app or line is self.top:
            return False
        return _worth_testing(line, len(line.ranks) - line.cursor) and not self._may_move(line)

    def _pass_over(self, stuck: Line, parent: Line, wary: bool) -> bool:
        """A line that only a change to some quotas or nodes can help leaves the tree until then."""
        may_go_on = wary or self._anything_may_move()
        if not stuck.ranks:
            stuck.leave()
        elif _worth_testing(stuck, len(stuck.ranks)) and (epochs := _lasting_epochs(stuck)) is not None:
            app: App = stuck.owner if stuck.is_app else stuck.ranks[0][-1].owner
            self._forget_sleep(app)
            self._asleep_in[app] = epochs
            for epoch in epochs:
                epoch.wake_at_end(app, self.retry)
            stuck.leave()
        else:
            parent.cursor += 1
        return may_go_on

    def _forget_sleep(self, app: App) -> None:
        for epoch in self._asleep_in.pop(app, ()):
            epoch.forget(app, self.retry)

    def _may_move(self, line: Line, roughly: bool = False) -> bool:
        """`roughly` takes a floor's word for its family."""
        if line.untested is None:
            if line.families is None and len(line.kinds) > _MANY_KINDS:
                line.families = Families(line.kinds)
            line.untested = list(line.kinds if line.families is None else line.families.by_key.values())
        untested = line.untested
        while untested:
            top = untested[-1]
            if isinstance(top, Kind):
                if top in line.kinds and self.verdict(top) is not None:
                    return True
            elif (
                top.kinds and self.verdict(top.floor(self._lanes)) is not None and (roughly or self._any_can_move(top))
            ):
                return True
            untested.pop()
        return False

    def _any_can_move(self, family: Family) -> bool:
        if family.tested_in is not self._epochs.any:
            family.tested_in, family.untested = self._epochs.any, list(family.kinds)
        left = family.untested
        while left and not (left[-1] in family.kinds and self.verdict(left[-1]) is not None):
            left.pop()
        if not left:
            family.raise_floor()
        return bool(left)


def _worth_testing(line: Line, members: int) -> bool:
    """Whether testing its kinds is cheaper than trying so many members."""
    tests = len(line.kinds if line.families is None else line.families.by_key)
    return bool(line.kinds) and tests <= _MANY_KINDS * members


def _lasting_epochs(line: Line) -> list[Epoch] | None:
    """Those in which the line's kinds are stuck, if all are and none is likely to end soon."""
    epochs: list[Epoch] = []
    for kind in line.kinds if line.families is None else line.families.witnesses():
        if kind.stuck.sleepers is None or not kind.stuck.is_current:
            return None
        epochs.append(kind.stuck)
    return epochs
