"""The fields of claims, volumes and their drivers."""

from typing import Final

from msgspec import field

from .base import NodeSelector, Object, Part, Present, Requirement

SELECTED_NODE: Final = "volume.kubernetes.io/selected-node"


class Disks(Part):
    """The kinds of disk from before CSI that matter to scheduling."""

    gce_persistent_disk: Present | None = None
    aws_elastic_block_store: Present | None = None
    rbd: Present | None = None
    iscsi: Present | None = None
    azure_disk: Present | None = None
    azure_file: Present | None = None
    cinder: Present | None = None
    vsphere_volume: Present | None = None
    portworx_volume: Present | None = None


class ClaimSpec(Part):
    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    volume_name: str = ""


class Phase(Part):
    phase: str = ""


class Claim(Object):
    PLURAL = "persistentvolumeclaims"

    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: Phase = field(default_factory=Phase)


class VolumeAffinity(Part):
    required: NodeSelector | None = None


class CsiSource(Part):
    driver: str = ""


class VolumeSpec(Disks):
    node_affinity: VolumeAffinity | None = None
    csi: CsiSource | None = None


class Volume(Object):
    PLURAL = "persistentvolumes"

    spec: VolumeSpec = field(default_factory=VolumeSpec)


class Topology(Part):
    match_label_expressions: tuple[Requirement, ...] = ()


class StorageClass(Object):
    API = "/apis/storage.k8s.io/v1"
    PLURAL = "storageclasses"

    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[Topology, ...] = ()


class AttachLimit(Part):
    count: int | None = None


class NodeDriver(Part):
    name: str = ""
    allocatable: AttachLimit | None = None


class CsiNodeSpec(Part):
    drivers: tuple[NodeDriver, ...] | None = None


class CsiNode(Object):
    API = "/apis/storage.k8s.io/v1"
    PLURAL = "csinodes"

    spec: CsiNodeSpec = field(default_factory=CsiNodeSpec)

    def limits(self) -> dict[str, int]:
        """How many volumes the node can attach, for each driver that sets a limit."""
        counts = {each.name: each.allocatable.count for each in self.spec.drivers or () if each.allocatable}
        return {name: count for name, count in counts.items() if count is not None}


class AttachmentSource(Part):
    persistent_volume_name: str = ""


class AttachmentSpec(Part):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = field(default_factory=AttachmentSource)


class Attachment(Object):
    API = "/apis/storage.k8s.io/v1"
    PLURAL = "volumeattachments"

    spec: AttachmentSpec = field(default_factory=AttachmentSpec)


class CsiDriverSpec(Part):
    storage_capacity: bool = False


class CsiDriver(Object):
    API = "/apis/storage.k8s.io/v1"
    PLURAL = "csidrivers"

    spec: CsiDriverSpec = field(default_factory=CsiDriverSpec)
