"""Holds each application's pending asks in order, and skips all those of a class that is known to be blocked.

Three things keep a walk short. A branch's cursor stays past what was blocked under the current token. Each branch
counts the classes below it, so that checking a few classes, or their lower bounds, rules out many members. And a branch
whose classes are all blocked for long is parked outside the tree, until one of their tokens ends or it gets another
ask.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, Final

from ..decisions import Blocked, Choice, Move, Outcome
from ..rules.asks import SchedulingKey
from ..rules.order import ask_order
from ..state import App, Ask, Queue
from ..vectors import ResourceLayout
from .blocked_groups import BlockedGroups
from .classes import MANY_GROUPS, AskClass, DominanceGroup, DominanceGroups
from .ranking import Ranking
from .retry import Retry
from .scheduling_queue import RANK_OF, AppBranch, Branch, PendingAsk, QueueBranch, SchedulingQueue, Visit
from .tokens import FOREVER, Token, Tokens

_MANY_CLASSES: Final = 4
_TEST_CLASSES_EVERY: Final = 16  # After so many blocked asks of one application, its classes are checked instead.


class PendingQueue(SchedulingQueue):
    """A scheduling queue that also holds the asks."""

    def __init__(self, root: Queue, ranking: Ranking, tokens: Tokens, layout: ResourceLayout) -> None:
        super().__init__(root, ranking, tokens)
        self.asks: dict[Ask, PendingAsk] = {}
        self._layout = layout
        self._uncounted: dict[Ask, AppBranch] = {}  # Most asks are placed before their classes must be counted.
        self._anywhere: QueueBranch = Branch(root, None)  # It counts the classes of `top` without selectors or ports.
        self._blocked: BlockedGroups | None = None  # It is kept once `top` has had many groups.
        self._parked_under: dict[App, list[Token]] = {}  # A leaf is parked under the name of its first application.
        self._walk = object()  # Tells a result of this walk from an older one.
        self._streak = 0  # How many walks in a row have found a move.

    def serve(
        self,
        check: Callable[[SchedulingKey], Outcome],
        token_for: Callable[[SchedulingKey, Blocked], Token | None],
        retry: Retry,
    ) -> None:
        """Takes the check of the pass that walks this queue, and what tells how long a failed check holds."""
        self._check, self._token_for, self._retry = check, token_for, retry

    def file(self, ask: Ask, ask_class: AskClass) -> AppBranch:
        """Adds an ask or changes its class. Returns its application's branch."""
        branch = self.branches.get(ask.app) or self.add(ask.app)
        if (entry := self.asks.get(ask)) is None:
            entry = self.asks[ask] = PendingAsk(ask, ask_class)
            rank = ask_order(ask)
            if not branch.members or RANK_OF(branch.members[-1]) < rank:  # Most asks arrive in order.
                entry.rank = rank
                branch.members.append(entry)
            else:
                branch.move(entry, rank)
        else:
            if branch.cursor:
                branch.cursor = min(branch.cursor, bisect_left(branch.members, ask_order(ask), key=RANK_OF))
            if entry.ask_class.is_counted and self._uncounted.pop(ask, None) is None:
                self._uncount(branch, entry.ask_class)
            entry.ask_class = ask_class
        if ask_class.is_counted:
            self._uncounted[ask] = branch
            if ask_class.blocked_while is not FOREVER:
                self._untried[ask.app] = None
        return branch

    def remove(self, ask: Ask) -> AppBranch:
        entry, branch = self.asks.pop(ask), self.branches[ask.app]
        branch.move(entry, None)
        if entry.ask_class.is_counted and self._uncounted.pop(ask, None) is None:
            self._uncount(branch, entry.ask_class)
        if not branch.members:
            self.drop(ask.app)
            if ask.app in self._parked_under:
                self._unpark(ask.app)
        return branch

    def classes_in(self, leaf: Queue) -> list[AskClass]:
        self.count()
        return list(self._queue_branches[leaf].classes)

    def first_choice(self, visit: Visit) -> Choice | None:
        """Starts a new walk, and returns the first choice that `visit` finds in an application."""
        self._walk = object()
        if len(self.asks) == 1:  # No order to keep.
            (branch,) = self.branches.values()
            branch.cursor = 0
            return visit(branch)
        # Among asks that were blocked before, testing each class is cheaper than putting the tree in order.
        if (
            self._streak < 2
            and 2 * len(self._uncounted) <= len(self.asks)
            and not self._anything_may_move(roughly=True)
        ):
            choice = None
        else:
            choice = self.first(visit)
        if choice is None and self._blocked is not None:
            self._blocked.came_to_rest()
        self._streak = 0 if choice is None else self._streak + 1
        return choice

    def first_ask(self, branch: AppBranch) -> Choice | None:
        """Returns the application's first ask that can move, with its move."""
        members = branch.members
        while branch.cursor < len(members):
            entry = members[branch.cursor]
            if not entry.ask_class.blocked_while.is_current and (outcome := self.outcome(entry.ask_class)) is not None:
                assert isinstance(outcome, Move)
                return outcome, entry.ask
            branch.cursor += 1
            if branch.cursor % _TEST_CLASSES_EVERY == 0:
                self.count()
                if not self._may_move(branch):
                    branch.cursor = len(members)
        return None

    def outcome(self, ask_class: AskClass) -> Outcome | None:
        """Returns None for a class that can be skipped. A class is checked once a walk, and not while blocked."""
        if ask_class.checked_in is self._walk:
            return ask_class.outcome
        if ask_class.blocked_while.is_current:
            return None
        outcome = self._check(ask_class.key)
        if type(outcome) is Blocked and (token := self._token_for(ask_class.key, outcome)) is not None:
            ask_class.blocked_while, outcome = token if token.is_current else self._tokens.any, None
        ask_class.checked_in, ask_class.outcome = self._walk, outcome
        return outcome

    def count(self) -> None:
        """Counts each class in its application and leaf, and its relaxed class at the top."""
        for ask, branch in self._uncounted.items():
            ask_class, leaf = self.asks[ask].ask_class, branch.parent
            relaxed = ask_class.relaxed
            assert leaf is not None
            if branch.add_class(ask_class) and leaf.add_class(ask_class) and relaxed and self.top.add_class(relaxed):
                self._anywhere.add_class(relaxed.anywhere or relaxed)
                self._group_changed(relaxed)
        self._uncounted.clear()

    def _uncount(self, branch: AppBranch, ask_class: AskClass) -> None:
        leaf, relaxed = branch.parent, ask_class.relaxed
        assert leaf is not None
        if branch.drop_class(ask_class) and leaf.drop_class(ask_class) and relaxed and self.top.drop_class(relaxed):
            self._anywhere.drop_class(relaxed.anywhere or relaxed)
            self._group_changed(relaxed)

    def _group_changed(self, relaxed: AskClass) -> None:
        if self._blocked is not None:
            self._blocked.changed(relaxed.group)

    def _anything_may_move(self, roughly: bool = False) -> bool:
        """Checks the relaxed classes. If they are many it drops selectors and ports, and checks only a few."""
        if self._uncounted:
            self.count()
        groups, anywhere = self.top.groups, self._anywhere
        if groups is None or len(groups.by_key) <= MANY_GROUPS:
            return self._may_move_now(self.top, roughly)
        are_few = anywhere.groups is None or len(anywhere.groups.by_key) <= MANY_GROUPS
        if are_few and not self._may_move_now(anywhere, roughly):
            return False
        self._blocked = self._blocked or BlockedGroups(groups.by_key, self._retry, self._layout)
        return self._blocked.may_move(lambda group: self._group_may_move(group, roughly))

    def _may_move_now(self, branch: QueueBranch, roughly: bool) -> bool:
        if branch.token is not self._tokens.any:
            branch.token, branch.cursor, branch.untested = self._tokens.any, 0, None
        return branch.untested != [] and self._may_move(branch, roughly)

    def _can_prune(self, branch: Branch[Any, Any]) -> bool:
        if branch.is_app or branch is self.top:
            return False
        return _worth_testing(branch, len(branch.members) - branch.cursor) and not self._may_move(branch)

    def _has_failed(self, branch: Branch[Any, Any]) -> bool:
        self.count()
        return not branch.is_app or bool(branch.classes)

    def _pass_over(self, blocked: Branch[Any, Any], parent: QueueBranch, is_first_failure: bool) -> bool:
        """Parks a branch that only a change to certain quotas or nodes can help, or else moves the cursor past it."""
        may_go_on = not is_first_failure or self._anything_may_move()
        if not blocked.members:
            blocked.leave()
        elif _worth_testing(blocked, len(blocked.members)) and (tokens := _lasting_tokens(blocked)) is not None:
            app: App = blocked.owner if blocked.is_app else blocked.members[0].owner
            self._unpark(app)
            self._parked_under[app] = tokens
            for token in tokens:
                token.wake_at_end(app, self.retry)
            blocked.leave()
        else:
            parent.cursor += 1
        return may_go_on

    def _unpark(self, app: App) -> None:
        for token in self._parked_under.pop(app, ()):
            token.forget(app, self.retry)

    def _may_move(self, branch: Branch[Any, Any], roughly: bool = False) -> bool:
        """Says whether any class in the branch can move. With `roughly`, it is enough that a lower bound can."""
        if branch.untested is None:
            if branch.groups is None and len(branch.classes) > _MANY_CLASSES:
                branch.groups = DominanceGroups(branch.classes)
            branch.untested = list(branch.classes if branch.groups is None else branch.groups.by_key.values())
        untested = branch.untested
        while untested:
            top = untested[-1]
            if isinstance(top, AskClass):
                if top in branch.classes and self.outcome(top) is not None:
                    return True
            elif top.classes and self._group_may_move(top, roughly):
                return True
            untested.pop()
        return False

    def _group_may_move(self, group: DominanceGroup, roughly: bool) -> bool:
        return self.outcome(group.lower_bound(self._layout)) is not None and (roughly or self._any_can_move(group))

    def _any_can_move(self, group: DominanceGroup) -> bool:
        """Checks a group's classes one by one, after its lower bound has passed.

        If none can move, the bound was too low to be of use, so it is worked out again from the classes that are
        left.
        """
        if group.tested_in is not self._tokens.any:
            group.tested_in, group.untested = self._tokens.any, list(group.classes)
        left = group.untested
        while left and not (left[-1] in group.classes and self.outcome(left[-1]) is not None):
            left.pop()
        if not left:
            group.raise_lower_bound()
        return bool(left)


def _worth_testing(branch: Branch[Any, Any], members: int) -> bool:
    """Says whether checking the branch's classes is cheaper than trying so many members."""
    tests = len(branch.classes if branch.groups is None else branch.groups.by_key)
    is_parent = not branch.is_app and branch.owner.children  # It counts no classes.
    return not is_parent and tests <= _MANY_CLASSES * members


def _lasting_tokens(branch: Branch[Any, Any]) -> list[Token] | None:
    """Returns the tokens of the branch's classes, if all are blocked and no token is likely to end soon."""
    tokens: list[Token] = []
    for ask_class in branch.classes if branch.groups is None else branch.groups.witnesses():
        if ask_class.blocked_while.parked is None or not ask_class.blocked_while.is_current:
            return None
        tokens.append(ask_class.blocked_while)
    return tokens
