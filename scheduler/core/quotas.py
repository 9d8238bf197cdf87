"""Whether quotas let an ask run. Each check returns all that is in the way."""

from collections.abc import Sequence
from typing import NamedTuple

from .state import ACCEPTED, FAILING, RESUMING, App, Queue, State, UsageTracker
from .vectors import Vector


class Gate(NamedTuple):
    """All that quotas need to know of an application. Applications with equal gates get the same answers."""

    queue: Queue
    meters: tuple[UsageTracker, ...] = ()
    needs_slot: bool = False
    needs_user_slot: bool = False
    halted: bool = False
    backing_off: bool = False

    @property
    def has_quota(self) -> bool:
        """Of resources, below the cluster's own."""
        return bool(self.queue.capped or self.meters)

    @property
    def backs_off_after(self) -> int:
        """How many asks without a node make an application back off; 0 for never."""
        return self.queue.settings.backoff_asks if self.queue.settings.leaf else 0


GateFields = tuple[Queue, tuple[UsageTracker, ...], bool, bool, bool, bool]  # Equal to its `Gate`, and cheaper to make.


def gate_fields(app: App, queue: Queue) -> GateFields:
    """`queue` is its leaf, or an ancestor with the same quotas."""
    starting = app.state == ACCEPTED
    return (
        queue,
        app.meters,
        starting and not app.has_slot and bool(queue.app_limited),
        starting and not app.has_user_slot and bool(app.meters),
        app.state in (RESUMING, FAILING),
        app.backing_off,
    )


def full_of_apps(gate: Gate) -> list[Queue | UsageTracker]:
    """The queues, user and group that already run as many applications as they may."""
    full: list[Queue | UsageTracker] = []
    if gate.needs_slot:
        full += [queue for queue in gate.queue.app_limited if queue.slots_taken >= queue.settings.max_apps]
    if gate.needs_user_slot:
        full += [meter for meter in gate.meters if 0 < meter.limit.max_apps <= meter.running_apps]
    return full


def is_held(gate: Gate) -> bool:
    return gate.halted or ((gate.needs_slot or gate.needs_user_slot) and bool(full_of_apps(gate)))


def over_limit(gate: Gate, size: Vector) -> Sequence[UsageTracker]:
    return gate.meters and [meter for meter in gate.meters if not size.fits_under(meter.limit.max, meter.allocated)]


def limiter(gate: Gate, size: Vector) -> Queue | UsageTracker | None:
    """One that holds the ask back by its count of applications, or by a user's or group's limit."""
    full = ((gate.needs_slot or gate.needs_user_slot) and full_of_apps(gate)) or over_limit(gate, size)
    return full[0] if full else None


def over_max(state: State, leaf: Queue, size: Vector, waiting: bool) -> list[Queue]:
    """Quota that victims free is kept for the asks that wait for it, so other asks see less."""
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
    """By how much `used` is above the queue's max."""
    if queue.max is None:
        return {}
    excess = state.layout.unpack(used - queue.max.packed)
    return {name: excess[name] for name in queue.max.amounts if excess.get(name, 0) > 0}


def choose_group(leaf: Queue, groups: list[str]) -> str | None:
    """The one group that an application's usage counts against: the first that the nearest queue limits."""
    for queue in leaf.lineage:
        if limits := queue.group_limits:
            named = [(limits[group].rank, group) for group in groups if group in limits]
            if named:
                return min(named)[1]
            if "*" in limits:
                return "*"
    return None
