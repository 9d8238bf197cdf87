"""What a configuration meant: effective values, logged so that no reader has to parse queues.yaml.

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
    """A queue exists with exactly these settings. A type missing from `max` is unlimited; 0 applications is too.

    The `submit_` and `admin_` lists are its own ACLs, not its ancestors'; a user `*` admits everyone.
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
    """What new dynamic leaves below a queue start with. All empty means that the queue has no template."""

    queue: str
    max: Resources = {}
    guaranteed: Resources = {}
    max_apps: int = 0
    properties: dict[str, str] = {}


class LimitSet(Decision):
    """One user's or one group's allowance over a queue's subtree. `rank` is a group's place among that queue's."""

    queue: str
    user: str | None = None
    charged_group: str | None = None
    max: Resources = {}
    max_apps: int = 0
    rank: int = 0


class LimitRemoved(Decision):
    """The user or group no longer has an allowance of its own on the queue."""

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
