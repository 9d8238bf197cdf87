"""Defines what a cluster or a client tells the scheduler. A field's type says what a request may give for it."""

from functools import lru_cache
from typing import Annotated, Final, TypeAlias

from . import decisions
from .base import Input
from .fields import (
    Amounts,
    Constraint,
    Digests,
    Groups,
    Hex32,
    Hex64,
    KeyName,
    LabelValues,
    Name,
    OptionalName,
    Priority,
    RequestId,
    Seconds,
    Seq,
    ShortText,
    Taints,
    Text,
    TimeLimit,
    Timestamp,
    one_of,
)
from .placing import Effects, HoldReason, NodeTerms, Ports
from .placing import HostPort as HostPort
from .placing import LabelTest as LabelTest

# The scheduling policies. A log follows the first until a `PolicyChanged` says otherwise.
YUNIKORN: Final = "yunikorn"
BACKFILL: Final = "backfill"
POLICIES: Final = (YUNIKORN, BACKFILL)

# The roles of a trusted key.
ADMINISTRATOR: Final = "administrator"
RESOURCE_MANAGER: Final = "resource-manager"
SUBMITTER: Final = "submitter"
ROLES: Final = (ADMINISTRATOR, RESOURCE_MANAGER, SUBMITTER)


@lru_cache(maxsize=64)
def _release_reason(reason: str) -> str | None:
    if reason and reason.upper() not in decisions.RELEASE_REASONS:
        raise ValueError(f"{reason[:60]!r} is none of {', '.join(decisions.RELEASE_REASONS)}")
    return reason.upper() or None


ReleaseReason: TypeAlias = Annotated[
    str, Constraint(after=_release_reason, metadata={"pydantic_js_updates": {"enum": ["", *decisions.RELEASE_REASONS]}})
]


PolicyName: TypeAlias = Annotated[str, one_of(POLICIES)]
Role: TypeAlias = Annotated[str, one_of(ROLES)]


class ConfigLoaded(Input):
    """A queues.yaml to apply."""

    text: Text


class PolicyChanged(Input):
    """From now on the scheduler follows this policy: yunikorn or backfill."""

    policy: PolicyName


class NodeAdded(Input):
    """A node joins the cluster."""

    node: Name
    resources: Amounts
    labels: dict[Name, ShortText] | None = None
    taints: Taints | None = None
    cordoned: bool = False


class NodeUpdated(Input):
    """A node changes. Each field that is given replaces the old value completely; the others stay as they are."""

    node: Name
    resources: Amounts | None = None
    labels: dict[Name, ShortText] | None = None
    taints: Taints | None = None


class NodeCordoned(Input):
    """The node takes no new work, except asks that require it and swaps in place."""

    node: Name


class NodeUncordoned(Input):
    """The node takes new work again."""

    node: Name


class NodeDecommissionRequested(Input):
    """Drain the node. It leaves when empty or after `timeout_s` (an hour by default; negative means never)."""

    node: Name
    timeout_s: Seconds | None = None


class NodeRecommissioned(Input):
    """A drain is called off. The node gets back the capacity that it had when the drain began."""

    node: Name


class NodeRemoved(Input):
    """The node is gone, with whatever ran on it."""

    node: Name


class AppSubmitted(Input):
    """An application asks to be placed in a queue. `time_limit_s` holds for each of its real asks."""

    app: Name
    user: ShortText
    queue: OptionalName | None = None
    groups: Groups | None = None
    tags: dict[Name, Text] | None = None
    gang_total: Amounts | None = None
    gang_style: OptionalName | None = None
    placeholder_timeout_s: Seconds | None = None
    gang_barrier: bool | None = None
    time_limit_s: TimeLimit | None = None


class AppRemoved(Input):
    """The application is gone, with all its asks and allocations."""

    app: Name


class AskSubmitted(Input):
    """An application asks for room or, with `node`, reports what already runs there.

    The writer stamps `ask_seq`: this event's own seq for a new ask, the first submission's for a repeated key.
    `time_limit_s` overrides the application's, and runs from the allocation.
    """

    app: Name
    key: Name
    resources: Amounts
    task_group: OptionalName | None = None
    placeholder: bool = False
    priority: Priority = 0
    node: OptionalName | None = None
    required_node: OptionalName | None = None
    node_selector: dict[Name, LabelValues] | None = None
    tolerations: Taints | None = None
    may_preempt: bool = True
    preemptible: bool = True
    originator: bool = False
    tags: dict[Name, Text] | None = None
    created_at: Timestamp | None = None
    ask_seq: int | None = None
    held: HoldReason | None = None
    node_terms: NodeTerms | None = None
    tolerated_effects: Effects | None = None
    ports: Ports | None = None
    protected: bool | None = None
    time_limit_s: TimeLimit | None = None


class AskUpdated(Input):
    """A pending ask gets these constraints and this hold in place of all that it had. An absent field means none."""

    app: Name
    key: Name
    required_node: OptionalName | None = None
    node_selector: dict[Name, LabelValues] | None = None
    node_terms: NodeTerms | None = None
    tolerations: Taints | None = None
    tolerated_effects: Effects | None = None
    ports: Ports | None = None
    held: HoldReason | None = None


class ProtectionChanged(Input):
    """A disruption budget starts or stops protecting an ask or an allocation. A protected one is evicted last."""

    app: Name
    key: Name
    protected: bool


class AskResized(Input):
    """A pending ask or an allocation changes size in place."""

    app: Name
    key: Name
    resources: Amounts


class ForeignAllocationReported(Input):
    """Another scheduler's work takes room on a node. Repeating the key resizes or moves it."""

    key: Name
    node: Name
    resources: Amounts
    ports: Ports | None = None


class ReleaseReported(Input):
    """An allocation ended, an ask is withdrawn, or a requested release is confirmed.

    Without `key`, it covers all of the application's asks and allocations. Without `app`, `key` names a foreign
    allocation.
    """

    app: OptionalName | None = None
    key: OptionalName | None = None
    reason: ReleaseReason | None = None
    ask_seq: Seq | None = None


class CheckpointRequested(Input):
    """Asks the writer for a checkpoint of the state after this cycle. A `CheckpointTaken` follows when it is stored."""


class LogTrimmed(Input):
    """The events up to the commit `checkpoint_seq` are about to be deleted, so that the log begins at that checkpoint.

    `archive` says where they are kept. Without it they are erased. This request deletes nothing itself.
    """

    checkpoint_seq: Seq
    archive: OptionalName | None = None


class KeyTrusted(Input):
    """The log trusts this Ed25519 key, in hex, in place of any with the same name. It then takes only signed requests.

    `role` is administrator, resource-manager or submitter. A submitter's name is its user, and `groups` are those
    that it may claim.
    """

    key_name: KeyName
    public_key: Hex32
    role: Role
    groups: Groups | None = None


class KeyRevoked(Input):
    """The log no longer trusts the key with this name."""

    key_name: KeyName


class RequestsSigned(Input):
    """A key signs the requests that follow, each named by its SHA-256, for one log and until `expires_at`.

    `sequence` rises from each of a producer's batches to the next, so that none can be sent again.
    """

    key_name: KeyName
    log_id: RequestId
    producer: RequestId
    sequence: Seq
    expires_at: Timestamp
    digests: Digests
    signature: Hex64


class TimePassed(Input):
    """Moves a scenario's clock forward, and does nothing else."""
