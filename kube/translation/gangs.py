"""Reads a pod's task groups, and makes the placeholders and pause pods that stand for their members."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, Final, NamedTuple

import msgspec
from msgspec import Meta

from ...api import Amounts, AskSubmitted
from ..cluster import Cluster, group_name_of
from ..objects import Pod
from ..objects.base import Part
from ..objects.pods import Affinity, Spread, Toleration
from ..settings import Settings
from .constraints import Constraints
from .naming import TASK_GROUP, Y, digest
from .quantities import MAX_AMOUNT, exact, rounded, written_quantities
from .sizes import loggable

TASK_GROUPS: Final = f"{Y}task-groups"
PARAMETERS: Final = f"{Y}schedulingPolicyParameters"
PLACEHOLDER: Final = "internal.yunikorn.apache.org/placeholder"
PLACEHOLDER_KEY: Final = "schedlog/placeholder-key"
MAX_MEMBERS: Final = 10_000  # Each member is a request and a pod, and one annotation must not flood log or cluster.

_RESOURCE_NAME: Final = re.compile(r"cpu|memory|ephemeral-storage|hugepages-\w+|[\w.-]+/[\w.-]+", re.ASCII)
# The binding creates pause pods under its own account, so authors may not use them to speak to it or to a kubelet.
_RESERVED: Final = re.compile(r"([^/]*\.)?(yunikorn\.apache\.org|security\.\w+\.kubernetes\.io)/|schedlog|scheduling\.")
_LARGEST_TOTAL: Final = 64 * MAX_AMOUNT
_COPIED: Final = ("nodeSelector", "tolerations", "affinity")
_MOST_BYTES: Final = 64 * 1024 * 1024  # For the constraints of all members together.


class TaskGroup(Part):
    name: Annotated[str, Meta(pattern=r"^[^/]+$", max_length=253)]
    min_member: Annotated[int, Meta(gt=0)]
    min_resource: Annotated[dict[str, str | int | float], Meta(min_length=1)]
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()
    affinity: Affinity | None = None
    topology_spread_constraints: tuple[Spread, ...] = ()
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Group(NamedTuple):
    written: TaskGroup
    size: Amounts
    constraints: Constraints
    pod_fields: dict[str, Any]  # The constraints as their author wrote them, for pause pods.


class Gang(NamedTuple):
    groups: dict[str, Group]
    total: Amounts
    style: str
    timeout_s: float | None

    def members(self, app: str) -> Iterator[tuple[str, str]]:
        """Yields the key of each placeholder, with its group's name."""
        for name, group in self.groups.items():
            for index in range(group.written.min_member):
                yield f"{app}/{name}/{index}", name


def gang_of(pod: Pod, cluster: Cluster, settings: Settings) -> Gang | None:
    """Returns None for a pod with no task groups, and for one that is held because they are malformed."""
    gang = gang_or_fault(pod, cluster, settings)
    return gang if isinstance(gang, Gang) else None


def gang_or_fault(pod: Pod, cluster: Cluster, settings: Settings) -> Gang | str | None:
    annotations = pod.metadata.annotations
    if not (text := annotations.get(TASK_GROUPS)) or group_name_of(pod):
        return None
    gang = _read(text, annotations.get(PARAMETERS, ""), settings.ignore_fields)
    if isinstance(gang, Gang) and (fault := loggable(dict.fromkeys(gang.total, 1), cluster)[1]):
        return f"{TASK_GROUPS}: {fault}"
    return gang


@lru_cache(maxsize=64)  # Every pod of a gang carries the same text.
def _read(text: str, parameters: str, ignored: frozenset[str]) -> Gang | str | None:
    try:
        groups = _groups(text, ignored)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        return f"{TASK_GROUPS}: {error}"
    total = Counter[str]()
    for group in groups.values():
        total.update({name: amount * group.written.min_member for name, amount in group.size.items()})
    largest = max((max(group.size.values()) for group in groups.values()), default=0)
    if largest > MAX_AMOUNT or max(total.values(), default=0) > _LARGEST_TOTAL:
        return f"{TASK_GROUPS}: the gang is too large"
    given = {name: value for name, _, value in (each.partition("=") for each in parameters.split())}
    style, timeout = given.get("gangSchedulingStyle", "Soft"), given.get("placeholderTimeoutInSeconds", "0")
    if style not in ("Soft", "Hard"):
        return f"{PARAMETERS}: gangSchedulingStyle is Soft or Hard"
    if not re.fullmatch(r"[0-9]{1,10}", timeout):
        return f"{PARAMETERS}: placeholderTimeoutInSeconds is a whole number of up to 10 digits"
    return Gang(groups, Amounts(total), style, float(timeout) or None) if groups else None


def _groups(text: str, ignored: frozenset[str]) -> dict[str, Group]:
    """Raises ValueError."""
    written = [{k: v for k, v in each.items() if v is not None} for each in _decode(text)]
    groups: dict[str, Group] = {}
    weight = 0
    for fields, group in zip(written, msgspec.convert(written, list[TaskGroup]), strict=True):
        if group.name in groups:
            raise ValueError(f"two groups are named {group.name}")
        if not all(map(_RESOURCE_NAME.fullmatch, group.min_resource)):
            raise ValueError(f"{group.name}.minResource names a resource that a pod cannot request")
        amounts = rounded(exact(written_quantities(group.min_resource)))
        constraints = Constraints(ignored)
        constraints.add_placement(group.name, group)
        constraints.keep_within_limits(group.name)
        if constraints.holds:
            raise ValueError(constraints.held)
        size = Amounts({name: amount for name, amount in amounts.items() if amount}, pods=1)
        groups[group.name] = Group(group, size, constraints, {k: fields[k] for k in _COPIED if k in fields})
        weight += group.min_member * len(msgspec.json.encode(fields))
    if sum(group.written.min_member for group in groups.values()) > MAX_MEMBERS:
        raise ValueError(f"minMember adds up to over {MAX_MEMBERS:,}")
    if weight > _MOST_BYTES:
        raise ValueError("the groups are too long to be repeated for so many members")
    return groups


_decode: Final = msgspec.json.Decoder(list[dict[str, Any]]).decode


def placeholder_asks(gang: Gang, app: str, originator: Pod) -> list[AskSubmitted]:
    return [
        AskSubmitted(
            app,
            key,
            gang.groups[name].size,
            task_group=name,
            placeholder=True,
            priority=originator.spec.priority,
            may_preempt=originator.spec.preemption_policy != "Never",
            **gang.groups[name].constraints.fields(),
        )
        for key, name in gang.members(app)
    ]


def pause_pod_name(key: str) -> str:
    """The name follows from the placeholder's key, so that a second try creates no twin."""
    readable = re.sub(r"[^a-z0-9]+", "-", key.rpartition("/")[0].lower())[:42].strip("-")
    return f"tg-{readable}-{digest(key)}"


def placeholder_key(pod: Pod) -> str | None:
    """Returns the key of the placeholder that a pod claims to be the pause pod of.

    Anyone can make that claim. So such a pod never runs as a placeholder unless `stands_for` agrees.
    """
    key = pod.metadata.annotations.get(PLACEHOLDER_KEY)
    return key if key and pod.metadata.name == pause_pod_name(key) else None


def pause_pod(gang: Gang, key: str, originator: Pod, settings: Settings) -> dict[str, Any]:
    """Returns the manifest of the pod that shows a placeholder to autoscalers and to other schedulers."""
    app, name, _ = key.rsplit("/", 2)
    group, meta, spec = gang.groups[name], originator.metadata, originator.spec
    size = {kind: str(amount) for kind, amount in group.size.items() if kind not in ("vcore", "pods")}
    if "vcore" in group.size:
        size["cpu"] = f"{group.size['vcore']}m"
    ours = {PLACEHOLDER: "true", PLACEHOLDER_KEY: key, f"{Y}app-id": app, TASK_GROUP: name}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pause_pod_name(key),
            "namespace": meta.namespace,
            "labels": _unreserved(group.written.labels),
            "annotations": _unreserved(group.written.annotations) | ours,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": meta.name, "uid": meta.uid}],
        },
        "spec": {
            **group.pod_fields,
            "schedulerName": spec.scheduler_name,
            "serviceAccountName": spec.service_account_name,
            "priorityClassName": spec.priority_class_name,
            "imagePullSecrets": [{"name": secret.name} for secret in spec.image_pull_secrets],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 65535,
                "runAsGroup": 65535,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [
                {
                    "name": "pause",
                    "image": settings.placeholder_image,
                    "resources": {"requests": size, "limits": size},
                    "securityContext": {
                        "allowPrivilegeEscalation": False,
                        "readOnlyRootFilesystem": True,
                        "capabilities": {"drop": ["ALL"]},
                    },
                }
            ],
        },
    }


def _unreserved(written: dict[str, str] | None) -> dict[str, str]:
    return {name: value for name, value in (written or {}).items() if not _RESERVED.match(name)}
