"""Finds the asks that only lack cluster capacity: those that quotas would let run, all together."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Final

from ..index.classes import AskClass
from ..index.indexes import Indexes
from ..index.rivals import Rivalry, Rivals
from ..index.scheduling_queue import AppBranch
from ..index.unreported import Claim
from ..rules.order import ask_order
from ..rules.quotas import QuotaContext, full_of_apps
from ..state import App, Ask, Holder, Queue
from ..vectors import ResourceLayout, Vector

_CLASSES_A_CLAIM: Final = 16  # With more, testing the claims is much cheaper than testing the classes.


class _Quotas:
    """Headroom below root, less the asks counted so far."""

    def __init__(self, layout: ResourceLayout) -> None:
        self._layout = layout
        self._counted: dict[Holder, int] = {}

    def refuser(self, context: QuotaContext, size: Vector, waiting: bool) -> Holder | None:
        counted = self._counted
        for queue in context.queue.capped:
            if not self._has_room(queue, size, waiting):
                return queue
        for tracker in context.trackers:
            if not size.fits_under(tracker.limit.max, tracker.allocated + counted.get(tracker, 0)):
                return tracker
        return next(iter(full_of_apps(context)), None) if context.needs_slot or context.needs_user_slot else None

    def admit(self, context: QuotaContext, size: Vector, waiting: bool) -> bool:
        """Says whether there is a quota, and room in it."""
        return (
            context.has_quota
            and not (context.backing_off or context.halted)
            and self.refuser(context, size, waiting) is None
        )

    def take(self, context: QuotaContext, size: Vector, waiting: bool) -> bool:
        """Counts the size if it is admitted. Queues keep quota for a waiting ask already."""
        if admitted := self.admit(context, size, waiting):
            for holder in context.trackers if waiting else (*context.queue.capped, *context.trackers):
                self._counted[holder] = self._counted.get(holder, 0) + size.packed
        return admitted

    def admitted(self, branch: AppBranch, listed: bool) -> Iterator[tuple[AskClass, Ask]]:
        """Counts an application's asks: all at once, if they fit and need not be `listed`."""
        app, context = branch.owner, branch.members[0].ask_class.key.context
        at_once = not (listed or app.queue.waiting or app.held_asks)  # `pending` includes the asks that are held.
        if at_once and self.take(context, self._layout.of_packed(app.pending), False):
            return
        fitting = dict.fromkeys(branch.classes)
        for entry in branch.members:
            ask_class = entry.ask_class
            if ask_class in fitting and self.take(context, ask_class.key.size, ask_class.key.waiting):
                yield ask_class, entry.ask
            else:
                fitting.pop(ask_class, None)
                if not fitting:
                    return

    def refuse_all(self, classes: list[AskClass]) -> bool:
        """Drops those that it refuses from the end of the list."""
        while classes and not self.admit((key := classes[-1].key).context, key.size, key.waiting):
            classes.pop()
        return not classes

    def refuse_claims(self, claims: list[Claim]) -> bool:
        """Does the same for claims."""
        while claims:
            queue, size, waiting = claims[-1]
            if queue is None or self._has_room(queue, size, waiting):
                return False
            claims.pop()
        return True

    def _has_room(self, queue: Queue, size: Vector, waiting: bool) -> bool:
        used = queue.allocated + (0 if waiting else queue.waiting) + self._counted.get(queue, 0)
        return queue.max is None or size.fits_under(queue.max, used)


def unreported_demand(indexes: Indexes) -> list[Ask]:
    """Returns the asks to report now, in scheduling order."""
    unreported = indexes.pending_index.unreported
    rivals = Rivals(indexes.pending_index, indexes.state.layout)
    found: dict[Ask, None] = {}
    for quota_root in {None: None} | unreported.touched_roots(rivals.has_room_for_all):
        if quota_root in unreported.active:
            found.update(dict.fromkeys(_demand_in(indexes, quota_root, rivals)))
    demand = list(found)
    if len(demand) > 1:
        place_of = cache(indexes.ranking.place_of)
        demand.sort(key=lambda ask: (place_of(ask.app), ask_order(ask)))
    return demand


def _demand_in(indexes: Indexes, quota_root: Queue | None, rivals: Rivals) -> Iterator[Ask]:
    """Asks ahead use quota up, reported or not. Only those that share a quota with too little room can matter."""
    unreported, layout = indexes.pending_index.unreported, indexes.state.layout
    if quota_root is not None and (demand := _until_full(indexes, quota_root, rivals)) is not None:
        yield from demand
        return
    contenders = unreported.within_quota(quota_root, _Quotas(layout).refuser, indexes.tokens)
    crowded: list[AskClass] = []
    walked: set[Rivalry] = set()
    in_demand: set[AskClass] = set()
    for ask_class in contenders:
        if quota_root is None or (scarce := rivals.scarce(ask_class.key.context)) is None:
            yield from unreported.asks[ask_class]
        elif (rivalry := rivals.around(scarce)) is None:
            crowded.append(ask_class)
        else:
            if rivalry not in walked:
                walked.add(rivalry)
                quotas, apps = _Quotas(layout), rivalry.apps
                for app in sorted(apps, key=indexes.ranking.place_of) if len(apps) > 1 else apps:
                    for admitted_class, ask in _unreported_in(indexes, app, quotas):
                        in_demand.add(admitted_class)
                        yield ask
            # A cycle may end before all demand is reported, so a class that has any is looked at once more.
            if ask_class not in in_demand and rivalry.depends_on:
                unreported.settle(ask_class, rivalry.depends_on)
    if quota_root is not None and crowded:
        yield from _walk(indexes, quota_root, crowded)


def _unreported_in(indexes: Indexes, app: App, quotas: _Quotas) -> Iterator[tuple[AskClass, Ask]]:
    """Counts an application's asks, and yields those that are admitted and not yet reported."""
    pending_index, unreported = indexes.pending_index, indexes.pending_index.unreported
    pending_index.pending.count()  # `admitted` reads the branch's classes.
    for ask_class, ask in quotas.admitted(pending_index.pending.branches[app], listed=app in unreported.apps):
        if ask in unreported.asks.get(ask_class, ()):
            yield ask_class, ask


def _until_full(indexes: Indexes, quota_root: Queue, rivals: Rivals) -> list[Ask] | None:
    """Spares a look at each of many classes, if the first few applications use up the max that is above them all.

    Returns None if they do not.
    """
    pending_index, quotas = indexes.pending_index, _Quotas(indexes.state.layout)
    classes, counted = pending_index.unreported.active[quota_root], pending_index.unreported.claims[quota_root]
    if len(classes) <= _CLASSES_A_CLAIM * len(counted):
        return None
    if any(queue is None or rivals.has_room_for_all(queue) for queue, _, _ in counted):
        return None
    claims = list(counted)
    demand: list[Ask] = []
    for app in islice(pending_index.apps_in_order(quota_root), len(classes)):
        demand += (ask for _, ask in _unreported_in(indexes, app, quotas))
        if quotas.refuse_claims(claims):
            return demand
    return None


def _walk(indexes: Indexes, quota_root: Queue, contenders: list[AskClass]) -> Iterator[Ask]:
    """Goes through a whole quota root, until no quota is left for any of the contenders."""
    pending_index, quotas = indexes.pending_index, _Quotas(indexes.state.layout)
    classes_in = cache(pending_index.pending.classes_in)
    for app in pending_index.apps_in_order(quota_root, skips=lambda leaf: quotas.refuse_all(classes_in(leaf))):
        yield from (ask for _, ask in _unreported_in(indexes, app, quotas))
        if quotas.refuse_all(contenders):
            return
