"""Defines the events that record a configuration's effective values, so that no reader has to parse queues.yaml.

A load logs only what it changes, and ends with `PartitionConfigured`.
"""

from typing import TypedDict

from .base import Decision, Resources


class PlacementRule(TypedDict):
    """One rule, normalised. A filter side has exact names or an RE2 pattern; `filtered` says if either was given."""

    name: str
    value: str
    create: bool
    deny: bool
    filtered: bool
    filter_users: list[str]
    filter_groups: list[str]
    user_pattern: str | None
    group_pattern: str | None


class QueueConfigured(Decision):
    """A queue is created or changed, and now has exactly these settings.

    A resource that is missing from `max` is unlimited, and a `max_apps` of 0 means no limit. The `submit_` and `admin_`
    lists are the queue's own ACLs, without those of its ancestors. The user `*` stands for everyone.
    """

    queue: str
    leaf: bool = True
    dynamic: bool = False
    draining: bool = False
    max: Resources = {}
    guaranteed: Resources = {}
    max_apps: int = 0
    properties: dict[str, str] = {}
    sort_policy: str = "fifo"
    sort_by_priority: bool = True
    priority_fence: bool = False
    priority_offset: int = 0
    preemption_policy: str = "default"
    preemption_delay_ms: int = 30_000
    quota_delay_ms: int | None = None
    backoff_asks: int = 0
    backoff_delay_ms: int = 30_000
    submit_users: list[str] = []
    submit_groups: list[str] = []
    admin_users: list[str] = []
    admin_groups: list[str] = []


class TemplateSet(Decision):
    """Sets what new dynamic leaf queues below a queue start with. If all is empty, the queue has no template."""

    queue: str
    max: Resources = {}
    guaranteed: Resources = {}
    max_apps: int = 0
    properties: dict[str, str] = {}


class LimitSet(Decision):
    """Sets a limit for one user or group on a queue and those below it. `rank` orders the queue's group limits."""

    queue: str
    user: str | None = None
    charged_group: str | None = None
    max: Resources = {}
    max_apps: int = 0
    rank: int = 0


class LimitRemoved(Decision):
    """The user or group no longer has a limit of its own on the queue."""

    queue: str
    user: str | None = None
    charged_group: str | None = None


class QueueRemoved(Decision):
    """An empty dynamic or draining queue is deleted."""

    queue: str


class PartitionConfigured(Decision):
    """The settings of the whole partition.

    `node_weights` are whole numbers in the ratio of the file's. Each item of `placement_rules` is a rule followed by
    its parent rule, that one's parent, and so on.
    """

    partition: str
    node_sort: str
    node_weights: dict[str, int]
    preemption_enabled: bool
    quota_preemption_enabled: bool
    placement_rules: list[list[PlacementRule]]
