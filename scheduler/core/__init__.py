"""The scheduler's state and decisions, with no clock, randomness or I/O.

This module and `config` are all that other packages may import. Inside, `state` holds what is live and `apply` alone
changes it. `engine` runs a cycle: `intake` answers the inputs, and `passes` move asks by the policy in `rules`, which
`index` makes fast. `explain` says why an ask is still pending.
"""

# The imports below are the package's interface.
# ruff: noqa: F401
# pyright: reportUnusedImport=false
from . import ask_events
from .apply import apply
from .apply.keys import scoped_id
from .apply.log import REMEMBERED_REQUESTS
from .constraints import UNCONSTRAINED, Constraints, Requirement, TermGroup, constraints_of, integer_in
from .describe import Part, describe, describe_constraints
from .dynamic_queues import GUARANTEED_TAG, MAX_APPS_TAG, MAX_TAG, tag_quota
from .engine import DEFAULT_BUDGET, ENGINE_VERSION, MIN_LIVE_BUDGET, Engine
from .explain import Explainer, Stalls, reasons, usable_nodes
from .host_ports import Port
from .intake.apps import DEFAULT_PLACEHOLDER_TIMEOUT_S
from .intake.checks import names_in
from .intake.nodes import DEFAULT_DRAIN_TIMEOUT_S
from .intake.reload import drop_wrapper
from .intake.senders import SENDER_REASONS, role_refusal
from .placement import FORCE_TAG, Placement, is_forced, place, tags_for_user
from .records import record_types, records_of, state_of
from .rules.asks import RESERVATION_EXPIRY_MS
from .rules.nodes import TEMPORARY, check_node
from .rules.ports import clashes
from .state import (
    ACCEPTED,
    ACTIVE,
    ALLOCATED,
    BACKOFF_TIMER,
    COMPLETED,
    COMPLETING,
    COMPLETING_TIMER,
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
    Plan,
    Producer,
    Queue,
    State,
    TaskGroup,
    Timer,
    UsageTracker,
)
from .vectors import ResourceLayout, Vector
