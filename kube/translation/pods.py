"""Turns a pod into requests."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Final

from ...api import MAX_PORTS, AppSubmitted, AskSubmitted, ForeignAllocationReported, HostPort
from ..cluster import Cluster, group_name_of, has_ended
from ..objects import Pod
from ..settings import Settings
from .constraints import Constraints
from .daemons import daemon_node
from .gangs import Gang, gang_of, gang_or_fault
from .naming import MAX_NAME_CHARS, TASK_GROUP, Y, identity_of, namespace_tags, naming_warnings, pod_key
from .pod_groups import group_fault, task_group_for
from .selectors import selects
from .sizes import is_sidecar, size_of
from .volumes import add_volumes

_GANG_FIELDS: Final = ("workloadRef", "schedulingGroup")
_OTHER_GANG: Final = f"the Workload API's gangs are not supported; use a PodGroup or {Y}task-groups"


def app_request(pod: Pod, cluster: Cluster, settings: Settings) -> AppSubmitted:
    """Returns the application that a pod would start.

    It is never forced into a queue, even for a pod that is already bound. An author can set `spec.nodeName`, and later
    pods would join that application past every ACL and quota. If it is refused, a bound pod is reported as foreign.
    """
    who = identity_of(pod, cluster, settings)
    request = AppSubmitted(who.app, who.user, who.queue, who.groups, namespace_tags(pod.metadata.namespace, cluster)[0])
    if not pod.spec.node_name and (gang := gang_of(pod, cluster, settings)):
        request.gang_total, request.gang_style, request.placeholder_timeout_s = gang.total, gang.style, gang.timeout_s
        request.gang_barrier = True
    return request


def ask_request(pod: Pod, cluster: Cluster, settings: Settings, *, originator: bool = False) -> AskSubmitted:
    """Returns a pod's ask. That of a bound pod has `node`, and is never held."""
    meta, spec = pod.metadata, pod.spec
    who = identity_of(pod, cluster, settings)
    size, too_large = size_of(pod, cluster)
    task_group = meta.annotations.get(TASK_GROUP) or None
    if spec.node_name:
        constraints = Constraints(ports=host_ports(pod)[:MAX_PORTS], required_node=daemon_node(pod, cluster))
    else:
        constraints = constraints_of(pod, cluster, settings)
        gang = gang_or_fault(pod, cluster, settings)
        faults = (who.fault, too_large, None if isinstance(gang, Gang) else gang)
        constraints.holds += filter(None, faults)
        if task_group and len(task_group) > MAX_NAME_CHARS:
            constraints.hold(TASK_GROUP, f"it has over {MAX_NAME_CHARS} characters")
        if (group := group_name_of(pod)) and cluster.pod_group(group):
            task_group = task_group_for(pod, size, constraints)
    priority_class = cluster.priority_classes.get(spec.priority_class_name)
    return AskSubmitted(
        who.app,
        pod_key(pod),
        size,
        task_group=task_group and task_group[:MAX_NAME_CHARS],
        priority=spec.priority,
        node=spec.node_name or None,
        may_preempt=spec.preemption_policy != "Never",
        preemptible=not priority_class or priority_class.metadata.annotations.get(f"{Y}allow-preemption") != "false",
        originator=originator,
        created_at=pod.created_ms or None,
        time_limit_s=spec.active_deadline_seconds or None,
        **constraints.fields(),
    )


def time_left_s(pod: Pod, now: datetime) -> float | None:
    """Returns the time limit of a pod that is found running. The kubelet counts its deadline from the pod's start."""
    deadline_s, start = pod.spec.active_deadline_seconds, pod.status.start_time
    if not deadline_s:
        return None
    return max(1, deadline_s - max(0, int((now - start).total_seconds()))) if start else deadline_s


def foreign_request(pod: Pod, cluster: Cluster) -> ForeignAllocationReported:
    ports = host_ports(pod)[:MAX_PORTS] or None
    return ForeignAllocationReported(pod_key(pod), pod.spec.node_name, size_of(pod, cluster)[0], ports)


def constraints_of(pod: Pod, cluster: Cluster, settings: Settings) -> Constraints:
    """Returns where a pod may run, with a hold for each hard constraint that an ask cannot express."""
    meta, spec = pod.metadata, pod.spec
    constraints = Constraints(settings.ignore_fields, daemon_node(pod, cluster), ports=host_ports(pod))
    if spec.scheduling_gates:
        constraints.hold("spec.schedulingGates", "the pod waits until its gates are removed")
    if spec.resource_claims:
        constraints.hold("spec.resourceClaims", "dynamic resource allocation is not supported")
    for name in pod.unknown_fields:
        if name in _GANG_FIELDS:
            constraints.hold(f"spec.{name}", _OTHER_GANG)
        else:
            constraints.unknown(f"spec.{name}", name, "this field, which may be a constraint")
    if (group := group_name_of(pod)) and (fault := group_fault(pod, group, cluster)):
        constraints.hold(group.source, fault)
    constraints.add_placement("spec", spec)
    if spec.volumes:
        add_volumes(constraints, pod, cluster)
    if other := _repelled_by(pod, cluster):
        # The pod's author reads this, and may have no right to know the pods of other namespaces.
        near = other.metadata.namespace == meta.namespace
        which = f"the bound pod {other.ref}" if near else "a bound pod in another namespace"
        reason = f"a required term of {which} selects this pod, which is not supported"
        constraints.hold("spec.affinity.podAntiAffinity", reason)
    constraints.keep_within_limits("spec")
    return constraints


def host_ports(pod: Pod) -> list[HostPort]:
    """An ordinary init container has ended before the pod runs, so its ports do not count."""
    found = {
        (port.protocol or "TCP", port.host_port, "" if port.host_ip == "0.0.0.0" else port.host_ip[:MAX_NAME_CHARS])
        for container in (*pod.spec.containers, *filter(is_sidecar, pod.spec.init_containers))
        for port in container.ports
        if port.host_port > 0
    }
    return [{"protocol": protocol, "address": address, "port": port} for protocol, port, address in sorted(found)]


def _repelled_by(pod: Pod, cluster: Cluster) -> Pod | None:
    """Returns a bound pod whose required anti-affinity selects this one."""
    meta = pod.metadata
    for term, other in cluster.anti_affinity_for(meta.namespace):
        if selects(term.label_selector, meta.labels) and other.ref != pod.ref:
            namespace = cluster.namespaces.get(meta.namespace)
            if term.namespace_selector is None or meta.namespace in term.namespaces or namespace is None:
                return other
            if selects(term.namespace_selector, namespace.metadata.labels):
                return other
    return None


def warnings_of(pod: Pod, cluster: Cluster, settings: Settings) -> list[str]:
    """What to tell a pod's author although the pod can run. Once for each application is enough."""
    warnings = list(naming_warnings(pod, cluster, settings))
    if preferences := ", ".join(_preferences(pod)):
        warnings.append(f"schedlog does not follow preferences, such as those in {preferences}")
    return warnings


def _preferences(pod: Pod) -> Iterator[str]:
    if affinity := pod.spec.affinity:
        parts = (affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity)
        if any(part and part.preferred for part in parts):
            yield "spec.affinity"
    if any(each.when_unsatisfiable == "ScheduleAnyway" for each in pod.spec.topology_spread_constraints):
        yield "spec.topologySpreadConstraints"


def stands_for(pod: Pod, size: Mapping[str, int], cluster: Cluster) -> bool:
    """Says whether a pause pod may take the room of a placeholder with this size."""
    own, fault = size_of(pod, cluster)
    within = all(amount <= size.get(name, 0) for name, amount in own.items())
    return within and not fault


def ending_of(pod: Pod) -> str:
    """Says how a pod ended, for the comment of its release. Messages are left out, since a container writes them."""
    status = pod.status
    parts = [status.phase if has_ended(pod) else f"Deleted while {status.phase}"]
    states = [each.state for each in (*status.container_statuses, *status.init_container_statuses)]
    exits = [state.terminated for state in states if state and state.terminated]
    causes = [status.reason]
    if last := next((each for each in exits if each.exit_code), exits[0] if exits else None):
        parts.append(f"exit code {last.exit_code}")
        causes.append("" if last.reason in ("Completed", "Error") else last.reason)
    if (disruption := pod.condition("DisruptionTarget")) and disruption.status == "True":
        causes.append(disruption.reason)
    return ", ".join(part[:100] for part in (*parts, *dict.fromkeys(causes)) if part)
