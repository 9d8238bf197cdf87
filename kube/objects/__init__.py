"""The fields that schedlog reads from Kubernetes objects. The rest is skipped while decoding, which saves memory."""

from collections.abc import Mapping
from typing import Final

from .base import Object
from .cluster import ConfigMap, Namespace, Node, PriorityClass
from .pods import Pod
from .storage import Attachment, Claim, CsiDriver, CsiNode, StorageClass, Volume
from .workloads import Budget, CoschedulingGroup, DaemonSet, VolcanoGroup
from .workloads import PodGroup as PodGroup

KINDS: Final[Mapping[str, type[Object]]] = {
    "Pod": Pod,
    "Node": Node,
    "Namespace": Namespace,
    "PriorityClass": PriorityClass,
    "PersistentVolumeClaim": Claim,
    "PersistentVolume": Volume,
    "StorageClass": StorageClass,
    "CSINode": CsiNode,
    "CSIDriver": CsiDriver,
    "VolumeAttachment": Attachment,
    "PodDisruptionBudget": Budget,
    "ConfigMap": ConfigMap,
    "DaemonSet": DaemonSet,
    "PodGroup.scheduling.x-k8s.io": CoschedulingGroup,
    "PodGroup.scheduling.volcano.sh": VolcanoGroup,
}
