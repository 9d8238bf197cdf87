"""The fields of a pod."""

from datetime import datetime
from typing import Final

import msgspec
from msgspec import Raw, field

from .base import LabelSelector, NodeSelector, Object, Part, Present, Quantities
from .storage import Disks

REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED: Final = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Part):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[Present, ...] = field(default=(), name=_PREFERRED)


class PeerTerm(Part):
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PeerAffinity(Part):
    required: tuple[PeerTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[Present, ...] = field(default=(), name=_PREFERRED)


class Affinity(Part):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PeerAffinity | None = None
    pod_anti_affinity: PeerAffinity | None = None


class Spread(Part):
    when_unsatisfiable: str = ""


class Toleration(Part):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class Requests(Part):
    requests: Quantities = {}


class ContainerPort(Part):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Part):
    name: str = ""
    resources: Requests | None = None
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""


class ClaimSource(Part):
    claim_name: str = ""


class PodVolume(Disks):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None


class Named(Part):
    name: str = ""


class PodSpec(Part):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    service_account_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requests | None = None
    overhead: Quantities | None = None
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[PodVolume, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[Named, ...] = ()
    image_pull_secrets: tuple[Named, ...] = ()
    active_deadline_seconds: int | None = None


# Fields that no scheduler reads. The server has already turned `runtimeClassName` and `hostNetwork` into others.
_HARMLESS: Final = """
    automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
    hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride os readinessGates restartPolicy
    runtimeClassName securityContext serviceAccount setHostnameAsFQDN shareProcessNamespace subdomain
    terminationGracePeriodSeconds
"""
_KNOWN_FIELDS: Final = frozenset((*PodSpec.__struct_encode_fields__, *_HARMLESS.split()))


class Condition(Part):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class Terminated(Part):
    exit_code: int = 0
    reason: str = ""
    finished_at: datetime | None = None


class ContainerState(Part):
    terminated: Terminated | None = None


class ContainerStatus(Part):
    name: str = ""
    state: ContainerState | None = None
    resources: Requests | None = None
    allocated_resources: Quantities | None = None


class PodStatus(Part):
    phase: str = "Pending"
    reason: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Requests | None = None
    allocated_resources: Quantities | None = None


_decode_spec: Final = msgspec.json.Decoder(PodSpec).decode
_decode_keys: Final = msgspec.json.Decoder(dict[str, Raw]).decode
_NO_JSON: Final = Raw()


class Pod(Object):
    """`unknown_fields` names the fields of `spec` that this version has never heard of, which may be constraints."""

    PLURAL = "pods"

    status: PodStatus = field(default_factory=PodStatus)
    # The spec is read twice, once for its values and once for its keys, so it arrives as undecoded JSON.
    spec_json: Raw = field(default=_NO_JSON, name="spec")
    spec: PodSpec = field(default_factory=PodSpec, name="decoded spec")
    unknown_fields: tuple[str, ...] = field(default=(), name="unknown fields")
    # Every bind adds up all the pods of its node, so a pod keeps its requests once they have been worked out.
    requests: dict[str, int] | None = field(default=None, name="effective requests")

    def __post_init__(self) -> None:
        if text := self.spec_json:
            self.spec_json = _NO_JSON  # It would keep the whole response alive.
            self.spec = _decode_spec(text)
            self.unknown_fields = tuple(sorted(_decode_keys(text).keys() - _KNOWN_FIELDS))

    @property
    def age(self) -> tuple[int, str]:
        """Sorts pods from the oldest to the youngest."""
        return self.created_ms, self.metadata.name

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)
