"""What to decide. Pure: no clock, no randomness, no I/O.

`state` holds the books and `apply` alone changes them. `engine` runs a cycle: `intake` answers the inputs, and
`passes` place asks, helped by `index` (caches that never change a decision) and `preemption`.
"""

from .apply import apply
from .apply.log import REMEMBERED_REQUESTS
from .constraints import UNCONSTRAINED, Constraints, constraints_of
from .describe import amounts_in, describe, describe_ask, describe_node, describe_queue
from .dynamic_queues import GUARANTEED_TAG, MAX_APPS_TAG, MAX_TAG, tag_quota
from .engine import DEFAULT_BUDGET, ENGINE_VERSION, Engine
from .explain import reasons
from .explain.obstacles import find_obstacles
from .index.indexes import Indexes
from .index.kinds import RESERVATION_EXPIRY_MS
from .intake.apps import DEFAULT_PLACEHOLDER_TIMEOUT_S
from .intake.checks import names_in
from .intake.reload import drop_wrapper
from .placement import FORCE_TAG, Placement, is_forced, place
from .state import (
    ACCEPTED,
    ACTIVE,
    ALLOCATED,
    BACKOFF_TIMER,
    COMPLETED,
    COMPLETING,
    DECOMMISSION_TIMER,
    FAILED,
    FAILING,
    NEW,
    PENDING,
    PLACEHOLDER_TIMER,
    QUOTA_TIMER,
    REPLACING,
    ROOT,
    RUNNING,
    STOPPING,
    App,
    Ask,
    Entity,
    Limit,
    Node,
    Queue,
    State,
    TaskGroup,
    Timer,
    UsageTracker,
)
from .vectors import AMOUNT, ResourceLayout, Vector

__all__ = [
    "ACCEPTED",
    "ACTIVE",
    "ALLOCATED",
    "AMOUNT",
    "BACKOFF_TIMER",
    "COMPLETED",
    "COMPLETING",
    "DECOMMISSION_TIMER",
    "DEFAULT_BUDGET",
    "DEFAULT_PLACEHOLDER_TIMEOUT_S",
    "ENGINE_VERSION",
    "FAILED",
    "FAILING",
    "FORCE_TAG",
    "GUARANTEED_TAG",
    "MAX_APPS_TAG",
    "MAX_TAG",
    "NEW",
    "PENDING",
    "PLACEHOLDER_TIMER",
    "QUOTA_TIMER",
    "REMEMBERED_REQUESTS",
    "REPLACING",
    "RESERVATION_EXPIRY_MS",
    "ROOT",
    "RUNNING",
    "STOPPING",
    "UNCONSTRAINED",
    "App",
    "Ask",
    "Constraints",
    "Engine",
    "Entity",
    "Indexes",
    "Limit",
    "Node",
    "Placement",
    "Queue",
    "ResourceLayout",
    "State",
    "TaskGroup",
    "Timer",
    "UsageTracker",
    "Vector",
    "amounts_in",
    "apply",
    "constraints_of",
    "describe",
    "describe_ask",
    "describe_node",
    "describe_queue",
    "drop_wrapper",
    "find_obstacles",
    "is_forced",
    "names_in",
    "place",
    "reasons",
    "tag_quota",
]
