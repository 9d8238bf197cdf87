"""Groups pending asks into equivalence classes, and classes into dominance groups, so that one check answers many."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from ..decisions import Outcome
from ..rules.asks import SchedulingKey
from ..rules.quotas import QuotaContext, quota_context
from ..state import App
from ..vectors import NOTHING, ResourceLayout
from .tokens import FOREVER, PAST, Token

_MAX_CLASSES: Final = 50_000


class AskClass(Struct, eq=False):
    """The asks that share a scheduling key, and what is known of them."""

    key: SchedulingKey
    relaxed: AskClass | None = None  # The same with no quota but the cluster's. If that is blocked, so is this.
    anywhere: AskClass | None = None  # For a relaxed class, the same with no selector and no ports either.
    group: Hashable = None  # It shares this with the classes that can move whenever a larger one of them can.
    is_counted: bool = True  # Branches need not count a class that neither moves nor takes quota from demand.
    blocked_while: Token = PAST  # It is blocked for as long as this is current.
    checked_in: object = None  # The walk that last checked it,
    outcome: Outcome | None = None  # and the result, if that could not be kept as a token.


def shared_context(app: App) -> QuotaContext:
    """Names the nearest queue with a quota, so that leaves with no rules of their own share their classes."""
    leaf = app.queue
    if leaf.guarantors or leaf.settings.backoff_asks:
        return quota_context(app, leaf)
    if not leaf.capped and not leaf.app_limited:
        return quota_context(app, leaf.lineage[-1])
    return quota_context(app, next(queue for queue in leaf.lineage if queue.max is not None or queue.settings.max_apps))


class AskClasses(dict[SchedulingKey, AskClass]):
    """Gives the class of each key, and makes it when it is first wanted."""

    def __missing__(self, key: SchedulingKey) -> AskClass:
        """Makes a class, and links it to the looser classes whose failure would imply its own.

        Many classes differ only in their quotas, selectors or ports. When the cluster is full, one check of the
        looser class rules them all out.
        """
        if len(self) >= _MAX_CLASSES:
            self.clear()
        ask_class = self[key] = AskClass(key)
        if key.never_moves:
            ask_class.blocked_while = FOREVER  # It needs no dominance group and no relaxed class.
            ask_class.is_counted = key.context.has_quota or key.context.queue.parent is not None  # Tags may add one.
            return ask_class
        # These can move because they are blocked, so neither a smaller ask nor a looser quota says anything of them.
        is_special = key.lapsed or key.expired or key.context.backs_off_after
        if key.constraints.ports and (group := _group_by_ports(key)) is not None:
            ask_class.group = group
        else:
            ask_class.group = ask_class if is_special or key.required else (key.size.mask, replace(key, size=NOTHING))
        ask_class.relaxed = ask_class.anywhere = ask_class
        if not is_special and key.priority is None:  # An ask that may preempt can move despite its quotas.
            if key.context != (loosest := QuotaContext(key.context.queue.lineage[-1])):
                ask_class.relaxed = self[replace(key, context=loosest)]
            elif ((wanted := key.constraints).selector or wanted.terms or wanted.ports) and key.required_node is None:
                ask_class.anywhere = self[replace(key, constraints=wanted._replace(selector=(), terms=(), ports=()))]
        return ask_class


def _group_by_ports(key: SchedulingKey) -> SchedulingKey | None:
    """Returns the key without its ports, if each job may have such ports of its own and they can only deny it nodes.

    A port at every address is often in use on all nodes, and then a lower bound without it would rule out nothing.
    """
    if key.priority is not None or key.required_node is not None or key.context.backs_off_after:
        return None
    has_addresses = all(port.address for port in key.constraints.ports)
    return replace(key, constraints=key.constraints.without_ports()) if has_addresses else None


# Past this many, testing each after every change costs more than putting those that are blocked aside.
MANY_GROUPS: Final = 32


class DominanceGroup:
    """Classes that differ only in size, or only in ports. If an ask that wants the least is blocked, they all are."""

    def __init__(self) -> None:
        self.classes: dict[AskClass, None] = {}
        self.untested: list[AskClass] = []  # Members not known to be blocked,
        self.tested_in = PAST  # in this token.
        self._lower_bound: AskClass | None = None
        self.has_lost = False  # A member has left since the lower bound was found, so it may be lower than need be.

    def lower_bound(self, layout: ResourceLayout) -> AskClass:
        """Returns a class that is no larger than any member."""
        if len(self.classes) == 1:
            return next(iter(self.classes))
        if self._lower_bound is None:
            least = reduce(layout.smaller, (ask_class.key.size.packed for ask_class in self.classes))
            size, member = layout.of_packed(least), next(iter(self.classes))
            # A group by ports is named by a key that has none.
            wanted = (member.group if isinstance(member.group, SchedulingKey) else member.key).constraints
            self._lower_bound = AskClass(replace(member.key, size=size, constraints=wanted, is_lower_bound=True))
            self.has_lost = False
        return self._lower_bound

    def witnesses(self) -> Iterable[AskClass]:
        """Returns the classes whose tokens show that all members are blocked."""
        bound = self._lower_bound
        return (bound,) if bound is not None and bound.blocked_while.is_current else self.classes

    def note(self, ask_class: AskClass) -> None:
        """Forgets the lower bound if a class that joins is below it."""
        if self._lower_bound is not None and not self._lower_bound.key.size.fits(ask_class.key.size.packed):
            self._lower_bound = None

    def raise_lower_bound(self) -> None:
        """Forgets a lower bound that may be too low. That pays once the bound could move and no member could."""
        if self.has_lost:
            self._lower_bound = None


class DominanceGroups:
    """Sorts the classes of one branch into dominance groups."""

    def __init__(self, classes: Iterable[AskClass]) -> None:
        self.by_key: dict[Hashable, DominanceGroup] = {}
        for ask_class in classes:
            self.add(ask_class)

    def add(self, ask_class: AskClass) -> None:
        if ask_class.group is None:
            return
        group = self.by_key.get(ask_class.group) or self.by_key.setdefault(ask_class.group, DominanceGroup())
        group.classes[ask_class] = None
        group.tested_in = PAST
        group.note(ask_class)

    def drop(self, ask_class: AskClass) -> None:
        if ask_class.group is None:
            return
        group = self.by_key[ask_class.group]
        del group.classes[ask_class]
        group.has_lost = True
        if not group.classes:
            del self.by_key[ask_class.group]

    def witnesses(self) -> Iterator[AskClass]:
        for group in self.by_key.values():
            yield from group.witnesses()
