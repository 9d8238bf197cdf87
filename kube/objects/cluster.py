"""The fields of nodes, and of the objects that configure a cluster."""

from msgspec import field

from .base import Object, Part, Quantities


class Taint(Part):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Part):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Part):
    allocatable: Quantities = {}


class Node(Object):
    PLURAL = "nodes"

    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class Namespace(Object):
    PLURAL = "namespaces"


class PriorityClass(Object):
    API = "/apis/scheduling.k8s.io/v1"
    PLURAL = "priorityclasses"

    value: int = 0
    global_default: bool = False


class ConfigMap(Object):
    """Only those of the binding's own namespace are watched."""

    PLURAL = "configmaps"

    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}
