"""Works out how much of a node a pod takes."""

from collections.abc import Iterable, Mapping
from typing import Final

from ...api import MAX_RESOURCE_NAME_CHARS, MAX_RESOURCE_TYPES, Amounts
from ..cluster import Cluster
from ..objects import Pod
from ..objects.pods import Container, ContainerStatus, PodStatus, Requests
from .quantities import MAX_AMOUNT, Exact, exact, rounded, within_limits
from .volumes import CSI_PREFIX, attachments

_MOST_OWN_TYPES: Final = MAX_RESOURCE_TYPES // 2  # The rest is left for attach limits.


def _add(total: Exact, more: Exact) -> Exact:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _largest(choices: Iterable[Exact]) -> Exact:
    most: Exact = {}
    for choice in choices:
        for name, amount in choice.items():
            most[name] = max(most.get(name, 0), amount)
    return most


def _requests(wanted: Requests | None, status: ContainerStatus | PodStatus | None, pod: Pod) -> Exact:
    """While a resize is under way, the node may hold the old size, the new one, or one that was allowed in between."""
    spec = exact(wanted.requests) if wanted else {}
    if status is None or not (status.resources or status.allocated_resources):
        return spec
    held = _largest(
        [exact(status.resources.requests if status.resources else {}), exact(status.allocated_resources or {})]
    )
    if isinstance(status, PodStatus):  # Unlike its spec, a pod's status includes the overhead.
        _add(held, {name: -amount for name, amount in exact(pod.spec.overhead or {}).items()})
    resize = pod.condition("PodResizePending")
    return _largest([held] if status.resources and resize and resize.reason == "Infeasible" else [spec, held])


def is_sidecar(container: Container) -> bool:
    return container.restart_policy == "Always"


def requested(pod: Pod) -> Amounts:
    """The pod's effective requests, as kube-scheduler counts them. Raises ValueError for a bad quantity."""
    spec = pod.spec
    statuses = {each.name: each for each in (*pod.status.container_statuses, *pod.status.init_container_statuses)}
    total: Exact = {}
    peaks: list[Exact] = []
    for container in spec.init_containers:
        if is_sidecar(container):
            _add(total, _requests(container.resources, statuses.get(container.name), pod))
        else:  # It runs alone, but for the sidecars that started before it.
            peaks.append(_add(_requests(container.resources, None, pod), total))
    for container in spec.containers:
        _add(total, _requests(container.resources, statuses.get(container.name), pod))
    if peaks:
        total = _largest([total, *peaks])
    if spec.resources:
        whole = _requests(spec.resources, pod.status, pod)
        total |= {name: whole[name] for name in spec.resources.requests if name in whole}
    if spec.overhead:
        _add(total, exact(spec.overhead))
    amounts = rounded(total)
    amounts["pods"] = 1
    return amounts


def loggable(amounts: Mapping[str, int], cluster: Cluster) -> tuple[Amounts, str | None]:
    """Returns as much of a size as the log can safely take, and what is wrong with the rest."""
    kept, fault = Amounts(), None
    for name, amount in amounts.items():
        if not amount:
            continue
        if len(kept) >= _MOST_OWN_TYPES and name != "pods":
            fault = f"over {_MOST_OWN_TYPES} resource types are requested"
        elif len(name) > MAX_RESOURCE_NAME_CHARS or name.startswith(CSI_PREFIX):
            fault = f"{name[:80]} cannot be the name of a resource type"
        elif not cluster.admit_type(name):
            fault = f"no node offers {name}, and too many such resource types have been requested"
        elif amount > MAX_AMOUNT:
            kept[name], fault = MAX_AMOUNT, f"the amount of {name} is larger than any node"
        else:
            kept[name] = amount
    return kept, fault


def size_of(pod: Pod, cluster: Cluster) -> tuple[Amounts, str | None]:
    """Returns the pod's size, with its volumes' share of attach limits, and a reason to hold it if there is one."""
    try:
        pod.requests = pod.requests or requested(pod)
        amounts, fault = loggable(pod.requests, cluster)
    except ValueError as error:
        amounts, fault = Amounts(pods=1), str(error)
    if pod.spec.volumes and (attached := attachments(pod, cluster)):
        amounts = within_limits(amounts | attached)
    return amounts, fault and f"resources.requests: {fault}"
