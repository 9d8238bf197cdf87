"""Tells a DaemonSet's pods from pods that only say that they are.

An ask that requires a node passes cordons and evicts others, and any author can write an owner into a pod. Nothing
records who created a pod. So a pod counts only if it takes no more than the DaemonSet's own pod would take there.
"""

from typing import Final

from ..cluster import Cluster, daemon_target
from ..objects import DaemonSet, Node, Pod
from ..objects.pods import Container, PodSpec, Requests
from ..objects.workloads import TemplateContainer, TemplateResources, TemplateSpec
from .constraints import Constraints
from .nodes import node_request
from .selectors import selects
from .sizes import requested

_ALWAYS_TOLERATED: Final = ":node.kubernetes.io/"  # The controller adds tolerations for a node's conditions.


def daemon_node(pod: Pod, cluster: Cluster) -> str | None:
    """Returns the node that a DaemonSet made this pod for."""
    meta, owner = pod.metadata, pod.metadata.controller
    if not (owner and (node := cluster.nodes.get(daemon_target(pod)))):
        return None
    daemons = cluster.daemon_sets.get(f"{meta.namespace}/{owner.name}")
    if not (daemons and daemons.metadata.uid == owner.uid and selects(daemons.spec.selector, meta.labels)):
        return None
    template = daemons.spec.template.spec
    genuine = (
        _has_turn(pod, daemons, node, cluster)
        and _runs_on(template, node, cluster)
        and pod.spec.priority <= _priority(template, cluster)
        and _has_ports(template, pod)
        and _has_size(template, pod)
    )
    return node.ref if genuine else None


def _has_turn(pod: Pod, daemons: DaemonSet, node: Node, cluster: Cluster) -> bool:
    """A DaemonSet has one pod on a node, or two if its updates surge. Bound pods come first, and then older ones."""
    ahead = [
        other
        for other in cluster.daemons_for(node.ref)
        if other.metadata.namespace == pod.metadata.namespace
        and (owner := other.metadata.controller)
        and owner.uid == daemons.metadata.uid
        and (not other.spec.node_name, other.age) < (not pod.spec.node_name, pod.age)
    ]
    return len(ahead) < (1 if daemons.spec.update_strategy.rolling_update.max_surge in (0, "0%") else 2)


def _runs_on(template: TemplateSpec, node: Node, cluster: Cluster) -> bool:
    wanted, offer = Constraints(), node_request(node, cluster)
    wanted.add_placement("", template)
    taints = [taint for taint in offer.taints or () if _ALWAYS_TOLERATED not in taint]
    return wanted.unmet_by(offer.labels or {}, taints) is None


def _priority(template: TemplateSpec, cluster: Cluster) -> int:
    if named := cluster.priority_classes.get(template.priority_class_name):
        return named.value
    return min((each.value for each in cluster.priority_classes.values() if each.global_default), default=0)


def _has_ports(template: TemplateSpec, pod: Pod) -> bool:
    """A host port evicts the pod that uses it. The server fills in those of `hostNetwork` only in pods."""
    allowed = {
        (port.protocol, port.host_port or (port.container_port if template.host_network else 0))
        for container in (*template.containers, *template.init_containers)
        for port in container.ports
    }
    ports = (port for container in (*pod.spec.containers, *pod.spec.init_containers) for port in container.ports)
    return all((port.protocol, port.host_port) in allowed for port in ports if port.host_port)


def _has_size(template: TemplateSpec, pod: Pod) -> bool:
    """The overhead is left out of the comparison, since only a RuntimeClass can set it."""
    model = PodSpec(
        containers=tuple(map(_as_in_a_pod, template.containers)),
        init_containers=tuple(map(_as_in_a_pod, template.init_containers)),
        resources=_requests(template.resources),
        overhead=pod.spec.overhead,
    )
    try:
        size, most = requested(pod), requested(Pod(spec=model))
    except ValueError:
        return False
    return all(amount <= most.get(name, 0) for name, amount in size.items())


def _as_in_a_pod(container: TemplateContainer) -> Container:
    return Container(resources=_requests(container.resources), restart_policy=container.restart_policy)


def _requests(written: TemplateResources) -> Requests:
    """The server copies limits into missing requests in pods, but not in templates."""
    return Requests(requests=written.limits | written.requests)
