"""Shows that no ask can move without checking each of many dominance groups again after every release."""

from collections.abc import Callable, Hashable

from ..rules.asks import SchedulingKey
from ..vectors import ResourceLayout, Vector
from .classes import MANY_GROUPS, DominanceGroup
from .retry import Retry


def _only_a_node_helps(key: SchedulingKey) -> bool:
    """Says whether such an ask stays where it is for as long as no open node will do."""
    is_special = key.lapsed or key.expired or key.context.backs_off_after
    return not is_special and key.priority is None and key.required_node is None


class BlockedGroups:
    """Puts a blocked group aside until its token ends or, if it only lacks a node, until a node may have room."""

    def __init__(self, groups: dict[Hashable, DominanceGroup], retry: Retry, layout: ResourceLayout) -> None:
        self._groups, self._retry, self._layout = groups, retry, layout
        self._untested = dict.fromkeys(groups)
        self._restless: dict[Hashable, None] = {}  # Nearly any event may help these, so they are tested every time.
        self._without_node: dict[Hashable, None] = {}
        self._least: Vector | None = None  # None of those is smaller,
        self._reserves = False  # and whether any of them would reserve a node that has no room.
        self._arrivals = retry.nodes.arrivals()

    def changed(self, key: Hashable) -> None:
        """Follows a group that has gained a class, has lost one, or whose token has ended."""
        for keys in self._untested, self._restless, self._without_node:
            keys.pop(key, None)
        if key in self._groups:
            self._untested[key] = None

    def may_move(self, test: Callable[[DominanceGroup], bool]) -> bool:
        """Says no only if every group is blocked."""
        if len(self._restless) > MANY_GROUPS or self._node_may_help():
            return True
        self._untested.update(self._restless)
        self._restless.clear()
        while self._untested:
            if test(group := self._groups[key := next(reversed(self._untested))]):
                return True
            self._untested.popitem()
            self._put_aside(key, group)
            if len(self._restless) > MANY_GROUPS:
                return True
        return False

    def came_to_rest(self) -> None:
        """Starts again if a node has room that no ask took, since it would otherwise seem to help for ever."""
        if self._node_may_help():
            self._untested.update(self._without_node)
            self._without_node, self._least, self._reserves = {}, None, False

    def _node_may_help(self) -> bool:
        return self._least is not None and self._arrivals.any_fits(None if self._reserves else self._least)

    def _put_aside(self, key: Hashable, group: DominanceGroup) -> None:
        bound = group.lower_bound(self._layout)
        token, wants = bound.blocked_while, bound.key
        if token.is_current and token.parked is not None:
            token.wake_at_end(key, self.changed)
        elif _only_a_node_helps(wants) and self._retry.find_node(wants) is None:
            if self._least is None:
                self._least, self._arrivals = wants.size, self._retry.nodes.arrivals()
            elif not self._least.fits(wants.size.packed):
                self._least = self._layout.of_packed(self._layout.smaller(self._least.packed, wants.size.packed))
            self._without_node[key] = None
            self._reserves |= wants.may_reserve
        else:
            self._restless[key] = None
