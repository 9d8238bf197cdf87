"""What a cluster or a client tells the scheduler."""

from .base import Input, Resources


class ConfigLoaded(Input):
    """A queues.yaml to apply."""

    text: str


class NodeAdded(Input):
    """A node joins the cluster."""

    node: str
    resources: Resources
    labels: dict[str, str] | None = None
    taints: list[str] | None = None
    cordoned: bool = False


class NodeUpdated(Input):
    """Each field given replaces the node's own, whole."""

    node: str
    resources: Resources | None = None
    labels: dict[str, str] | None = None
    taints: list[str] | None = None


class NodeCordoned(Input):
    """The node takes no new work, except asks that require it and swaps in place."""

    node: str


class NodeUncordoned(Input):
    """The node takes new work again."""

    node: str


class NodeDecommissionRequested(Input):
    """Drain the node. It leaves when empty or after `timeout_s` (an hour by default; negative means never)."""

    node: str
    timeout_s: float | None = None


class NodeRecommissioned(Input):
    """Call off a drain; the node gets back the capacity it had at the start."""

    node: str


class NodeRemoved(Input):
    """The node is gone, with whatever ran on it."""

    node: str


class AppSubmitted(Input):
    """An application asks to be placed in a queue."""

    app: str
    user: str
    queue: str | None = None
    groups: list[str] | None = None
    tags: dict[str, str] | None = None
    gang_total: Resources | None = None
    gang_style: str | None = None
    placeholder_timeout_s: float | None = None


class AppRemoved(Input):
    """The application is gone, with all its asks and allocations."""

    app: str


class AskSubmitted(Input):
    """An application asks for room or, with `node`, reports what already runs there.

    The writer stamps `ask_seq`: this event's own seq for a new ask, the first submission's for a repeated key.
    """

    app: str
    key: str
    resources: Resources
    task_group: str | None = None
    placeholder: bool = False
    priority: int = 0
    node: str | None = None
    required_node: str | None = None
    node_selector: dict[str, list[str]] | None = None
    tolerations: list[str] | None = None
    may_preempt: bool = True
    preemptible: bool = True
    originator: bool = False
    tags: dict[str, str] | None = None
    created_at: int | None = None
    ask_seq: int | None = None


class AskResized(Input):
    """A pending ask or an allocation changes size in place."""

    app: str
    key: str
    resources: Resources


class ForeignAllocationReported(Input):
    """Another scheduler's work takes room on a node. Repeating the key resizes or moves it."""

    key: str
    node: str
    resources: Resources


class ReleaseReported(Input):
    """An allocation ended, an ask is withdrawn, or a requested release is confirmed.

    No key means all of the application's; no application means a foreign allocation.
    """

    app: str | None = None
    key: str | None = None
    reason: str | None = None
    ask_seq: int | None = None


class TimePassed(Input):
    """Only moves a scenario's clock."""
