"""Everything that is live in the cluster. Only `apply` changes it.

A dict whose values are None is an ordered set.
"""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Final, NamedTuple, TypeAlias

from msgspec import Struct

from ...schemas.events import YUNIKORN, KeyTrusted, LogOpened, PartitionConfigured, QueueConfigured, TemplateSet
from .config.names import ROOT as ROOT
from .constraints import Constraints
from .host_ports import Port
from .vectors import ResourceLayout, Vector

Packed: TypeAlias = Annotated[int, "amounts"]  # Several amounts in one integer, as `vectors.py` explains.

# Node states.
ACTIVE: Final = "active"
DECOMMISSIONING: Final = "decommissioning"
STOPPING: Final = "stopping"

# Application states.
NEW: Final = "New"
ACCEPTED: Final = "Accepted"
RUNNING: Final = "Running"
COMPLETING: Final = "Completing"
COMPLETED: Final = "Completed"
RESUMING: Final = "Resuming"
FAILING: Final = "Failing"
FAILED: Final = "Failed"

# Ask states.
PENDING: Final = "pending"
REPLACING: Final = "replacing"
ALLOCATED: Final = "allocated"
ENDED: Final = "ended"

# Timers.
PLACEHOLDER_TIMER: Final = "placeholder"
COMPLETING_TIMER: Final = "completing"
BACKOFF_TIMER: Final = "backoff"
DECOMMISSION_TIMER: Final = "decommission"
QUOTA_TIMER: Final = "quota"


def _empty() -> dict[Any, Any]:
    return {}


class Entity:
    """Equal only to itself.

    Most are dataclasses, since Python sets a slot several times as fast as a `Struct`'s field. `Ask` is a `Struct`,
    which is far quicker to make.
    """

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]]  # Both kinds list their fields here.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {getattr(self, type(self).__match_args__[0])}>"


@dataclass(slots=True, eq=False, repr=False)
class Node(Entity):
    """A machine, with what runs on it and who has reserved it."""

    name: str
    declared: Vector  # The capacity it was given, which a drain leaves alone.
    labels: dict[str, str]
    taints: list[str]
    cordoned: bool
    state: str = ACTIVE
    drain_started_at: int | None = None
    capacity: Packed = 0  # While it drains, what is in use.
    allocated: Packed = 0
    occupied: Packed = 0
    free: Packed = 0
    # Allocations, and real asks that hold room while they swap in from another node.
    asks: dict[Ask, None] = field(default_factory=_empty)
    reservations: dict[Ask, None] = field(default_factory=_empty)
    foreign: dict[str, Vector] = field(default_factory=_empty)
    # Only what has host ports is in these two. A real ask holds its ports from the start of its swap.
    port_holders: dict[Ask, None] = field(default_factory=_empty)
    foreign_ports: dict[str, tuple[Port, ...]] = field(default_factory=_empty)

    @property
    def schedulable(self) -> bool:
        return self.state == ACTIVE and not self.cordoned

    @property
    def unused(self) -> int:
        """This is `free`, except that a drain does not hide it."""
        return self.declared.packed - self.allocated - self.occupied

    @property
    def ordinary_reservations(self) -> list[Ask]:
        """Lists the holders that could run elsewhere. Only the members of an evicting gang share a node with them."""
        first = next(iter(self.reservations), None)
        if first is None or (first.required_node is not None and first.app.gang_total is None):
            return []
        return [holder for holder in self.reservations if holder.required_node is None]


class Limit(NamedTuple):
    """What a user or a group may use in a queue's subtree."""

    max: Vector
    max_apps: int
    rank: int


@dataclass(slots=True, eq=False, repr=False)
class UsageTracker(Entity):
    """What one user or group uses in a queue's subtree. Kept only where a limit applies."""

    name: str
    kind: str  # user or group
    queue: Queue
    limit: Limit
    allocated: Packed = 0
    running_apps: int = 0
    apps: int = 0


@dataclass(slots=True, eq=False, repr=False)
class Queue(Entity):
    """A queue with its settings, and the totals of everything below it."""

    path: str
    parent: Queue | None
    settings: QueueConfigured
    template: TemplateSet | None = None
    max: Vector | None = None
    guaranteed: Vector | None = None
    user_limits: dict[str, Limit] = field(default_factory=_empty)
    group_limits: dict[str, Limit] = field(default_factory=_empty)
    trackers: dict[tuple[str, str], UsageTracker] = field(default_factory=_empty)
    children: dict[str, Queue] = field(default_factory=_empty)
    apps: dict[str, App] = field(default_factory=_empty)
    allocated: Packed = 0
    pending: Packed = 0
    held: Packed = 0  # The part of `pending` that is held.
    preempting: Packed = 0  # Victims that have not gone yet.
    waiting: Packed = 0  # Asks that wait for their victims.
    slots_taken: int = 0
    lineage: tuple[Queue, ...] = ()  # Itself, then its ancestors.
    capped: tuple[Queue, ...] = ()  # Those of the lineage with a max,
    app_limited: tuple[Queue, ...] = ()  # with a limit on applications,
    guarantors: tuple[Queue, ...] = ()  # and with a guarantee.

    @property
    def net(self) -> int:
        """Returns its usage once its victims are gone."""
        return self.allocated - self.preempting

    @property
    def claim(self) -> int:
        """Returns its usage once its victims are gone and its waiting asks run."""
        return self.allocated - self.preempting + self.waiting

    def subtree(self) -> list[Queue]:
        """Parents first."""
        queues: list[Queue] = [self]
        for queue in queues:
            queues.extend(queue.children.values())
        return queues


Holder: TypeAlias = Queue | UsageTracker  # Whatever has a quota.


@dataclass(slots=True, eq=False, repr=False)
class TaskGroup(Entity):
    """The members of a gang that can take each other's placeholders."""

    name: str
    size: Vector | None = None  # Of its first placeholder.
    asked: int = 0
    replaced: int = 0
    lost: int = 0
    free: dict[Ask, None] = field(default_factory=_empty)  # Placeholders that a swap can use, oldest allocation first.
    pending_real: dict[Ask, None] = field(default_factory=_empty)  # Without those that are held.

    @property
    def open(self) -> int:
        """Placeholders that are pending or allocated."""
        return self.asked - self.replaced - self.lost


@dataclass(slots=True, eq=False, repr=False)
class App(Entity):
    """An application that has been accepted and has not left its queue."""

    name: str
    seq: int
    queue: Queue
    user: str
    groups: list[str]
    charged_group: str | None
    submitted_at: int
    gang_total: Vector | None
    gang_style: str
    placeholder_timeout_s: float
    state: str = NEW
    has_run: bool = False
    has_slot: bool = False  # Counts towards its queues' limits on applications.
    has_user_slot: bool = False  # Counts towards its user's and its group's.
    backing_off: bool = False
    allocated: Packed = 0  # Real allocations only.
    placeholders: Packed = 0
    pending: Packed = 0
    swaps: int = 0
    held_asks: int = 0  # They count in `pending`.
    trackers: tuple[UsageTracker, ...] = ()
    asks: dict[Ask, None] = field(default_factory=_empty)  # In order of arrival.
    task_groups: dict[str, TaskGroup] = field(default_factory=_empty)
    gang_barrier: bool = False  # The real asks of its task groups must wait. Once lifted, it stays so.
    time_limit_ms: int | None = None  # For each real ask that has none of its own.
    plan_lapsed_at: int | None = None  # When its gang last lost a plan for making no progress.
    gang_started: bool = False  # Its gang has been whole or has given that up, so its later asks are ordinary ones.

    @property
    def gathered(self) -> int:
        """Returns what its gang holds: its placeholders and those replaced, or if it has sent none, its real work."""
        sent = [(group.size.packed, group.replaced) for group in self.task_groups.values() if group.size is not None]
        return self.placeholders + sum(size * replaced for size, replaced in sent) if sent else self.allocated


class Ask(Entity, Struct, eq=False):
    """A request for resources, which stays the same object when it becomes an allocation."""

    key: str
    seq: int
    app: App
    size: Vector
    priority: int
    created_at: int
    task_group: TaskGroup | None
    placeholder: bool
    required_node: str | None
    constraints: Constraints
    may_preempt: bool
    preemptible: bool
    originator: bool
    state: str = PENDING
    node: Node | None = None
    placed_seq: int = 0
    partner: Ask | None = None  # The other side of its swap.
    release_requested: str | None = None
    release_requested_at: int = 0
    reservation: Node | None = None
    reserved_at: int = 0
    victims: dict[Ask, None] | None = None  # Those not gone yet; None unless it is waiting.
    preemptor: Ask | None = None
    demand_reported: bool = False
    protected: bool = False  # A disruption budget protects it, so it is evicted last.
    held: str | None = None  # Why no pass may look at it. Only a pending ask is held.
    time_limit_ms: int | None = None
    ends_at: int | None = None  # When the allocation reaches its time limit.
    plan_lapsed_at: int | None = None  # When it last lost a plan for making no progress.

    @property
    def group_name(self) -> str | None:
        return None if self.task_group is None else self.task_group.name


@dataclass(slots=True, eq=False, repr=False)
class Plan(Entity):
    """The planned start of the first job in a leaf that cannot start. Only the backfill policy makes one."""

    seq: int  # Of the event that made it.
    app: App
    ask: Ask | None  # None if the job is the application's gang.
    size: Vector  # Of the whole job.
    start: int | None  # None if no end is known of the work in its way.
    nodes: tuple[str, ...]  # Those that it holds while it has no start.
    reason: str  # Of its last change,
    changed_at: int  # and the time of that.
    lacking: Packed = 0  # While it has no start, the least that it has lacked,
    nearer_at: int = 0  # and since when.

    def is_for(self, app: App, ask: Ask | None) -> bool:
        """Says whether the planned job is this ask or, with None, the application's gang."""
        return self.app is app and self.ask is ask


TimerKey = tuple[str, str]  # Its kind, and the name of the application, node or queue.


class Timer(NamedTuple):
    """A deadline, and the seq of the event that set it."""

    deadline: int
    seq: int


class Producer(NamedTuple):
    """The last batch of one signing client, and the time by which all its batches have expired."""

    sequence: int
    expires_at: int


@dataclass(slots=True, eq=False, repr=False)
class State(Entity):
    """The result of applying a log's events up to `seq`."""

    seq: int = 0
    time: int = 0
    at_rest: bool = True
    opening: LogOpened | None = None
    inbox_id: str | None = None
    inbox_position: int | None = None
    clock_offset_ms: int | None = None
    config_text: str | None = None
    config_uncommitted: bool = False  # The config was loaded in the cycle under way.
    config_file_text: str | None = None  # The last config that a writer took from its own file.
    policy: str = YUNIKORN
    policy_uncommitted: bool = False  # The policy was named in the cycle under way.
    writer_policy: str | None = None  # The last policy that a writer took from its own options.
    partition: PartitionConfigured | None = None
    layout: ResourceLayout = field(default_factory=ResourceLayout)
    nodes: dict[str, Node] = field(default_factory=_empty)
    queues: dict[str, Queue] = field(default_factory=_empty)
    apps: dict[str, App] = field(default_factory=_empty)
    asks: dict[str, Ask] = field(default_factory=_empty)
    foreign: dict[str, Node] = field(default_factory=_empty)
    timers: dict[TimerKey, Timer] = field(default_factory=_empty)
    plans: dict[Queue, Plan] = field(default_factory=_empty)  # By leaf, oldest first.
    request_seqs: OrderedDict[str, int] = field(default_factory=lambda: OrderedDict())  # The latest request ids.
    keys: dict[str, KeyTrusted] = field(default_factory=_empty)  # This and the next two are by the key's name.
    producers: dict[str, dict[str, Producer]] = field(default_factory=_empty)
    unused_digests: dict[str, dict[str, int]] = field(default_factory=_empty)  # Signed requests, with their expiry.
    capacity: Packed = 0  # The root queue's max.
    capacity_mask: int = 0
    # Inputs keep these three within 64 bits. That bounds every total that is logged, and the rest fit their lanes.
    total_declared: Packed = 0
    total_asked: Packed = 0
    total_occupied: Packed = 0
