"""One level of an agenda: its members in order, and the kinds of ask among them."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any

from ..state import App, Queue
from .epochs import PAST
from .families import Families, Family
from .kinds import Kind
from .ranking import Rank


class Line:
    """The asks of an application, the applications of a leaf or the children of a parent."""

    __slots__ = ("cursor", "epoch", "families", "is_app", "kinds", "owner", "parent", "rank", "ranks", "untested")

    def __init__(self, owner: App | Queue, parent: Line | None, is_app: bool = False) -> None:
        self.owner: Any = owner
        self.is_app = is_app
        self.parent = parent
        self.rank: Rank | None = None  # Its place in the parent, while it has one.
        self.ranks: list[Rank] = []
        self.epoch = PAST  # Of the cursor and `untested`.
        self.cursor = 0  # All before it are stuck.
        self.kinds: dict[Kind, int] = {}  # Of the asks below; not kept for parents other than root.
        self.families: Families | None = None  # Kept once there have been many kinds to test.
        self.untested: list[Kind | Family] | None = None  # What is not known to be stuck.

    def move(self, old: Rank | None, new: Rank | None) -> None:
        """A member that is put in counts as untried."""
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

    def leave(self) -> None:
        if self.rank is not None and self.parent is not None:
            self.parent.move(self.rank, None)
            self.rank = None

    def add_kind(self, kind: Kind) -> bool:
        """True if it is new here."""
        kinds = self.kinds
        if kind in kinds:
            kinds[kind] += 1
            return False
        kinds[kind] = 1
        if self.families is not None:
            self.families.add(kind)
        if self.untested is not None:
            self.untested.append(kind)
            if len(self.untested) > 2 * len(kinds) + 8:
                self.untested = None
        return True

    def drop_kind(self, kind: Kind) -> bool:
        """True if it was the last."""
        kinds = self.kinds
        if kinds[kind] > 1:
            kinds[kind] -= 1
            return False
        del kinds[kind]
        if self.families is not None:
            self.families.drop(kind)
        return True
