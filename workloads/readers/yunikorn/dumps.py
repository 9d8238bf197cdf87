"""The parts of YuniKorn's full state dump that are used, and one partition's view of them."""

import re
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Struct, field

from ....common.errors import SchedlogError
from ....scheduler.core.config import DEFAULT_PARTITION
from ....schemas.events import Resources
from .records import Amount, Nanos, occupied_key, repeated_ask

_ENDED: Final = ("Completed", "Failed", "Rejected", "Expired")


def positive(amounts: Resources | None) -> Resources:
    return {name: amount for name, amount in sorted((amounts or {}).items()) if amount > 0}


class DumpedAsk(Struct, rename="camel"):
    """An ask as a state dump shows it. It is an allocation if it has a node."""

    allocation_key: str
    application_id: str = ""
    node_id: str = ""
    resource: dict[str, Amount] | None = None
    priority: str = "0"
    placeholder: bool = False
    task_group_name: str = ""
    required_node_id: str = ""
    originator: bool = False
    allocation_tags: dict[str, str] | None = None
    request_time: Amount = 0
    allocation_time: Amount = 0
    placeholder_used: bool = False
    # These three were dropped in 1.6.
    uuid: str = ""
    allocation_id: str = field(name="allocationID", default="")
    pending_count: int = 0

    @property
    def size(self) -> Resources:
        return positive(self.resource)

    @property
    def created(self) -> int:
        """After a swap, `request_time` is the placeholder's. Up to 1.5, `allocation_time` is that of the placement."""
        return self.allocation_time if self.placeholder_used else self.request_time or self.allocation_time


class _StateChange(Struct):
    time: Amount = 0


class DumpedTaskGroup(Struct, rename="camel"):
    """The number and size of a task group's placeholders, as a state dump shows them."""

    task_group_name: str = ""
    count: int = 0
    min_resource: dict[str, Amount] | None = None


class DumpedApp(Struct, rename="camel"):
    """An application as a state dump or the REST API shows it."""

    name: str = field(name="applicationID")
    partition: str = ""
    queue_name: str = ""
    application_state: str = ""
    user: str = ""
    groups: list[str] | None = None
    submission_time: Amount = 0
    requests: list[DumpedAsk] | None = None
    allocations: list[DumpedAsk] | None = None
    state_log: list[_StateChange] | None = None
    placeholder_data: list[DumpedTaskGroup] | None = None

    @property
    def asks(self) -> list[DumpedAsk]:
        return [*(self.requests or ()), *(self.allocations or ())]


class DumpedNode(Struct, rename="camel"):
    """A node as a state dump shows it."""

    name: str = field(name="nodeID")
    schedulable: bool = True
    attributes: dict[str, str] | None = None
    capacity: dict[str, Amount] | None = None
    allocated: dict[str, Amount] | None = None
    occupied: dict[str, Amount] | None = None
    allocations: list[DumpedAsk] | None = None
    foreign_allocations: list[DumpedAsk] | None = None


class DumpedQueue(Struct, rename="camel"):
    """A queue and the queues below it, as a state dump shows them."""

    queuename: str
    partition: str = ""
    status: str = "Active"
    is_leaf: bool = True
    is_managed: bool = True
    max_resource: dict[str, Amount] | None = None
    guaranteed_resource: dict[str, Amount] | None = None
    allocated_resource: dict[str, Amount] | None = None
    max_running_apps: Nanos = 0
    properties: dict[str, str] | None = None
    children: "list[DumpedQueue] | None" = None

    def subtree(self) -> "Iterator[DumpedQueue]":
        yield self
        for child in sorted(self.children or (), key=lambda queue: queue.queuename):
            yield from child.subtree()


class _Nodes(Struct, rename="camel"):
    partition_name: str = ""
    nodes_info: list[DumpedNode] | None = None


class _Cluster(Struct, rename="camel"):
    rm_build_information: list[dict[str, str] | None] | None = None


class WireDump(Struct):
    """A state dump as YuniKorn sends it, with all its partitions."""

    timestamp: Nanos
    queues: list[DumpedQueue]
    applications: list[DumpedApp] | None = None
    nodes: list[_Nodes] | None = None
    config: dict[str, Any] | None = None
    clusters: list[_Cluster] | None = field(name="clusterInfo", default=None)


def _release(wire: WireDump) -> str | None:
    """Returns "1.4", "1.5" or, for all later releases, "1.6". The Kubernetes shim has the same version as the core."""
    for ask in (ask for app in wire.applications or () for ask in app.allocations or ()):
        return "1.5" if ask.allocation_id else "1.4" if ask.uuid else "1.6"
    for build in (build for cluster in wire.clusters or () for build in cluster.rm_build_information or ()):
        if found := re.match(r"v?(1\.[45])\.", (build or {}).get("buildVersion", "")):
            return found[1]
    return None


def _plain(partition: str) -> str:
    """Returns the partition's name without the [cluster] that some releases put first."""
    return partition.rpartition("]")[2] or DEFAULT_PARTITION


class Dump:
    """One partition of a dump, in a stable order. `apps` are the live ones."""

    def __init__(self, wire: WireDump, partition: str | None) -> None:
        roots = {_plain(root.partition): root for root in wire.queues}
        chosen = partition or (DEFAULT_PARTITION if DEFAULT_PARTITION in roots else min(roots, default=""))
        if chosen not in roots:
            raise SchedlogError(f"The state dump has no partition {chosen!r}. It has: {', '.join(roots) or 'none'}.")
        self.nanos, self.partition, self.config = wire.timestamp, chosen, wire.config
        self.release = _release(wire)
        self.queues = {queue.queuename: queue for queue in roots[chosen].subtree()}
        apps = sorted(wire.applications or (), key=lambda app: (app.submission_time, app.name))
        nodes = [(_plain(each.partition_name), node) for each in wire.nodes or () for node in each.nodes_info or ()]
        self.other_apps = {app.name for app in apps if _plain(app.partition) != chosen}
        self.other_nodes = {node.name for owner, node in nodes if owner != chosen}
        self.all_apps = [app for app in apps if _plain(app.partition) == chosen]
        self.apps = {app.name: app for app in self.all_apps if app.application_state not in _ENDED}
        self.nodes = {node.name: node for owner, node in sorted(nodes, key=lambda n: n[1].name) if owner == chosen}
        self.asks: dict[str, DumpedAsk] = {}
        for app in self.apps.values():
            if app.application_state == "Starting":
                app.application_state = "Running"
            for ask in sorted(app.asks, key=_age):
                twin = self.asks.get(ask.allocation_key)  # A dump is not atomic: an ask may be pending and placed.
                if ask.pending_count > 1 or (twin and twin.uuid and ask.uuid and twin.uuid != ask.uuid):
                    raise repeated_ask(app.name, ask.allocation_key)
                ask.application_id = app.name
                self.asks[ask.allocation_key] = ask
        self.foreign: dict[str, DumpedAsk] = {}
        self.swapping: dict[str, DumpedAsk] = {}  # Real asks that only the node they are bound for lists.
        for node in self.nodes.values():
            for ask in sorted(node.foreign_allocations or (), key=_age):
                ask.node_id = node.name
                self.foreign[ask.allocation_key] = ask
            if not node.foreign_allocations and positive(node.occupied):
                key = occupied_key(node.name)
                self.foreign[key] = DumpedAsk(key, node_id=node.name, resource=node.occupied)
            for ask in sorted(node.allocations or (), key=_age):
                if ask.allocation_key not in self.asks and self.has_placeholders(ask.application_id):
                    self.swapping[ask.allocation_key] = ask

    def has_placeholders(self, app: str) -> bool:
        return app in self.apps and any(ask.placeholder for ask in self.apps[app].allocations or ())

    def last_activity(self) -> int:
        """Returns the latest time at which the dump says that something happened."""
        moments = [max(ask.created, ask.allocation_time) for ask in self.asks.values()]
        for app in self.all_apps:
            moments += [app.submission_time, *(change.time for change in app.state_log or ())]
        return max(moments, default=0)


def _age(ask: DumpedAsk) -> tuple[int, str]:
    return ask.created, ask.allocation_key
