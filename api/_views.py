"""What a mirror shows of an ask, an application, a node and a foreign allocation. Amounts are in stored units."""

from collections.abc import Hashable

from msgspec import Struct

from ..scheduler.core import App, Ask, Constraints, Node, constraints_of
from ..schemas import events as ev
from ._requests import Amounts


class AskView(Struct, frozen=True):
    """A live ask. `state` is pending, replacing or allocated, and `seq` is the `ask_seq` of requests about it."""

    key: str
    app: str
    seq: int
    state: str
    node: str | None
    placed_seq: int  # Of the decision that gave it its node, or 0.
    resources: Amounts
    priority: int
    created_at: int
    task_group: str | None
    placeholder: bool
    originator: bool
    partner: str | None  # The key of the other side of its swap.
    release_requested: str | None  # The reason with which to confirm the release.
    preemptor: str | None
    demand_reported: bool
    required_node: str | None
    held: str | None
    protected: bool
    _constraints: Constraints

    @property
    def shape(self) -> Hashable:
        """Is equal for the asks of an application that need the same, and so wait for the same reasons."""
        size = tuple(self.resources.items())
        return self.app, size, self.task_group, self.placeholder, self.required_node, self.held, self._constraints

    def has_constraints_of(self, request: ev.AskSubmitted | ev.AskUpdated) -> bool:
        """Says whether the request has the same required node, constraints and `held`. If not, send `AskUpdated`."""
        wanted = constraints_of(
            request.node_selector, request.tolerations, request.node_terms, request.tolerated_effects, request.ports
        )
        return (self.required_node, self.held, self._constraints) == (request.required_node, request.held, wanted)


class TaskGroupView(Struct, frozen=True):
    """How many placeholders a task group has asked for, and how many of those were replaced or lost."""

    asked: int
    replaced: int
    lost: int


class AppView(Struct, frozen=True):
    """An application that has been accepted and has not left. `state` is that of its last `AppStateChanged`."""

    name: str
    seq: int
    state: str
    queue: str
    user: str
    has_run: bool
    gang_total: Amounts | None
    gang_style: str
    placeholder_timeout_s: float
    gang_barrier: bool  # Whether the real asks of its task groups still wait for the gang to be whole.
    task_groups: dict[str, TaskGroupView]
    asks: int


class NodeView(Struct, frozen=True):
    """A node as it was last described. `state` is active, decommissioning or stopping."""

    name: str
    resources: Amounts
    labels: dict[str, str]
    taints: list[str]
    cordoned: bool
    state: str


class ForeignView(Struct, frozen=True):
    """Another scheduler's work."""

    key: str
    node: str
    resources: Amounts


def ask_view(ask: Ask) -> AskView:
    return AskView(
        ask.key,
        ask.app.name,
        ask.seq,
        ask.state,
        ask.node and ask.node.name,
        ask.placed_seq,
        Amounts(ask.size.amounts),
        ask.priority,
        ask.created_at,
        ask.group_name,
        ask.placeholder,
        ask.originator,
        ask.partner and ask.partner.key,
        ask.release_requested,
        ask.preemptor and ask.preemptor.key,
        ask.demand_reported,
        ask.required_node,
        ask.held,
        ask.protected,
        ask.constraints,
    )


def app_view(app: App) -> AppView:
    total = Amounts(app.gang_total.amounts) if app.gang_total else None
    groups = {name: TaskGroupView(group.asked, group.replaced, group.lost) for name, group in app.task_groups.items()}
    return AppView(
        app.name,
        app.seq,
        app.state,
        app.queue.path,
        app.user,
        app.has_run,
        total,
        app.gang_style,
        app.placeholder_timeout_s,
        app.gang_barrier,
        groups,
        len(app.asks),
    )


def node_view(node: Node) -> NodeView:
    resources = Amounts(node.declared.amounts)
    return NodeView(node.name, resources, dict(node.labels), list(node.taints), node.cordoned, node.state)


def foreign_view(node: Node, key: str) -> ForeignView:
    return ForeignView(key, node.name, Amounts(node.foreign[key].amounts))
