"""The fields of the objects that speak for several pods: disruption budgets, DaemonSets and pod groups."""

from typing import ClassVar

from msgspec import field

from .base import LabelSelector, Object, Part, Present, Quantities
from .pods import Affinity, ContainerPort, Requests, Spread, Toleration


class BudgetSpec(Part):
    selector: LabelSelector | None = None


class BudgetStatus(Part):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] | None = None


class Budget(Object):
    API = "/apis/policy/v1"
    PLURAL = "poddisruptionbudgets"

    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)


class TemplateResources(Requests):
    limits: Quantities = {}


class TemplateContainer(Part):
    resources: TemplateResources = field(default_factory=TemplateResources)
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""


class TemplateSpec(Part):
    """Unlike in a pod, the server has not filled in requests, host ports and the priority here."""

    containers: tuple[TemplateContainer, ...] = ()
    init_containers: tuple[TemplateContainer, ...] = ()
    resources: TemplateResources = field(default_factory=TemplateResources)
    host_network: bool = False
    priority_class_name: str = ""
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()


class Template(Part):
    spec: TemplateSpec = field(default_factory=TemplateSpec)


class RollingUpdate(Part):
    max_surge: int | str = 0


class UpdateStrategy(Part):
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class DaemonSetSpec(Part):
    selector: LabelSelector | None = None
    template: Template = field(default_factory=Template)
    update_strategy: UpdateStrategy = field(default_factory=UpdateStrategy)


class DaemonSet(Object):
    """Watched because a pod's author can write any owner into it."""

    API = "/apis/apps/v1"
    PLURAL = "daemonsets"

    spec: DaemonSetSpec = field(default_factory=DaemonSetSpec)


class NetworkTopology(Part):
    mode: str = "hard"


class PodGroupSpec(Part):
    """The first two fields are in both kinds, the third is the coscheduling plugin's, and the rest are Volcano's."""

    min_member: int = 0
    min_resources: dict[str, str | int | float] | None = None
    schedule_timeout_seconds: int | None = None
    min_task_member: dict[str, int] | None = None
    queue: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[Present, ...] | None = None


class PodGroup(Object):
    """A custom resource, so a cluster may not have its kind. `NOUN` is in the ids of the applications that it makes."""

    PLURAL = "podgroups"
    NOUN: ClassVar[str] = ""

    spec: PodGroupSpec = field(default_factory=PodGroupSpec)


class CoschedulingGroup(PodGroup):
    API = "/apis/scheduling.x-k8s.io/v1alpha1"
    NOUN = "podgroup"


class VolcanoGroup(PodGroup):
    API = "/apis/scheduling.volcano.sh/v1beta1"
    NOUN = "volcano-podgroup"
