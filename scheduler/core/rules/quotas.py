"""Says whether quotas let an ask run. Each check returns all that is in the way."""

from collections.abc import Sequence

from msgspec import Struct

from ..state import ACCEPTED, FAILING, RESUMING, App, Holder, Queue, State, UsageTracker
from ..vectors import Vector


class QuotaContext(Struct, frozen=True, gc=False, cache_hash=True):
    """All that quotas need to know of an application. Applications with equal contexts get the same answers."""

    queue: Queue
    trackers: tuple[UsageTracker, ...] = ()
    needs_slot: bool = False  # It has not started, and a queue limits running applications.
    needs_user_slot: bool = False  # It has not started, and its user or group has a limit.
    halted: bool = False  # Its gang timed out, and it gets nothing until its placeholders are gone.
    backing_off: bool = False

    @property
    def has_quota(self) -> bool:
        """Says whether anything but the cluster's capacity limits its resources."""
        return bool(self.queue.capped or self.trackers)

    @property
    def backs_off_after(self) -> int:
        """Returns how many asks without a node make an application back off, or 0 for never."""
        return self.queue.settings.backoff_asks if self.queue.settings.leaf else 0


def quota_context(app: App, queue: Queue) -> QuotaContext:
    """Describes an application to the checks. `queue` is its leaf, or an ancestor with the same quotas."""
    starting = app.state == ACCEPTED
    return QuotaContext(
        queue,
        app.trackers,
        starting and not app.has_slot and bool(queue.app_limited),
        starting and not app.has_user_slot and bool(app.trackers),
        app.state in (RESUMING, FAILING),
        app.backing_off,
    )


def full_of_apps(context: QuotaContext) -> list[Holder]:
    """Returns the queues, user and group that already run as many applications as they may."""
    full: list[Holder] = []
    if context.needs_slot:
        full += [queue for queue in context.queue.app_limited if queue.slots_taken >= queue.settings.max_apps]
    if context.needs_user_slot:
        full += [tracker for tracker in context.trackers if 0 < tracker.limit.max_apps <= tracker.running_apps]
    return full


def is_held(context: QuotaContext) -> bool:
    """Says whether the application can get nothing at all, whatever the size of the ask."""
    return context.halted or ((context.needs_slot or context.needs_user_slot) and bool(full_of_apps(context)))


def over_limit(context: QuotaContext, size: Vector) -> Sequence[UsageTracker]:
    """Returns the user and group limits that the ask would exceed."""
    return context.trackers and [
        tracker for tracker in context.trackers if not size.fits_under(tracker.limit.max, tracker.allocated)
    ]


def limiter(context: QuotaContext, size: Vector) -> Holder | None:
    """Returns a quota that no preemption can free: a count of applications, or a user's or group's limit."""
    full = ((context.needs_slot or context.needs_user_slot) and full_of_apps(context)) or over_limit(context, size)
    return full[0] if full else None


def over_max(state: State, leaf: Queue, size: Vector, waiting: bool) -> list[Queue]:
    """Returns the queues that the ask would take over their max. Root's max is the cluster's capacity.

    Quota that victims free is kept for the asks that wait for it, so other asks see less.
    """
    over: list[Queue] = []
    for queue in leaf.capped:
        assert queue.max is not None
        if not size.fits_under(queue.max, queue.allocated if waiting else queue.allocated + queue.waiting):
            over.append(queue)
    root = leaf.lineage[-1]
    mask = size.mask & state.capacity_mask
    if (state.capacity - root.allocated + size.need) & mask != mask:
        over.append(root)
    return over


def exceeded_types(state: State, queue: Queue, used: int) -> dict[str, int]:
    """Returns by how much `used` is above the queue's max."""
    if queue.max is None:
        return {}
    excess = state.layout.unpack(used - queue.max.packed)
    return {name: excess[name] for name in queue.max.amounts if excess.get(name, 0) > 0}


def choose_group(leaf: Queue, groups: list[str]) -> str | None:
    """Picks the one group that an application's usage counts against: the first that the nearest queue limits."""
    for queue in leaf.lineage:
        if limits := queue.group_limits:
            named = [(limits[group].rank, group) for group in groups if group in limits]
            if named:
                return min(named)[1]
            if "*" in limits:
                return "*"
    return None
