"""Finds what a pod's volumes demand of its node."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from ..cluster import Cluster, claims_of, is_ours, is_waiting
from ..objects import Claim, Pod, StorageClass, Volume
from ..objects.storage import SELECTED_NODE, Disks
from .constraints import Constraints, label_test
from .selectors import NAME_LABEL

CSI_PREFIX: Final = "csi/"

_FIELD: Final = "spec.volumes"
_NO_ATTACH_LIMIT: Final = 1_000_000
# Each older label with the one that replaced it.
_TOPOLOGY: Final = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_TOPOLOGY_LABELS: Final = (*_TOPOLOGY, *_TOPOLOGY.values())
# Kubernetes hands these older kinds of disk to CSI drivers. Each has its field, its provisioner and its driver.
_MIGRATED: Final = (
    ("aws_elastic_block_store", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("gce_persistent_disk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("azure_disk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("azure_file", "kubernetes.io/azure-file", "file.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("vsphere_volume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    ("portworx_volume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
)
_DRIVER_OF: Final = {provisioner: driver for _, provisioner, driver in _MIGRATED}


def is_bound(claim: Claim) -> bool:
    """The volume's name alone is only a wish, until the volume controller has agreed."""
    return bool(claim.spec.volume_name) and "pv.kubernetes.io/bind-completed" in claim.metadata.annotations


def class_of(claim: Claim, cluster: Cluster) -> StorageClass | None:
    name = claim.metadata.annotations.get("volume.beta.kubernetes.io/storage-class", claim.spec.storage_class_name)
    return cluster.storage_classes.get(name or "")


def unbound_claims(pod: Pod, cluster: Cluster) -> list[Claim]:
    """The claims that must be given the pod's node, and become bound, before the pod can be bound."""
    return [claim for claim in _claims(pod, cluster) if not is_bound(claim)]


def _claims(pod: Pod, cluster: Cluster) -> Iterator[Claim]:
    return (cluster.claims[ref] for ref in dict(claims_of(pod)) if ref in cluster.claims)


def _migrated_driver(disks: Disks) -> str:
    return next((driver for field, _, driver in _MIGRATED if getattr(disks, field) is not None), "")


def _driver(claim: Claim, cluster: Cluster) -> str:
    if volume := cluster.volumes.get(claim.spec.volume_name):
        return volume.spec.csi.driver if volume.spec.csi else _migrated_driver(volume.spec)
    storage = class_of(claim, cluster)
    return _DRIVER_OF.get(storage.provisioner, storage.provisioner) if storage else ""


def attachments(pod: Pod, cluster: Cluster) -> dict[str, int]:
    """Counts the pod's volumes for each driver that some node limits. A shared volume counts once for each pod."""
    if not cluster.limited_drivers:
        return {}
    drivers = Counter(_driver(claim, cluster) for claim in _claims(pod, cluster))
    drivers.update(map(_migrated_driver, pod.spec.volumes))
    return {CSI_PREFIX + driver: count for driver, count in drivers.items() if driver in cluster.limited_drivers}


def attach_limits(node: str, cluster: Cluster) -> dict[str, int]:
    """How many volumes of each limited driver a node's pods can have. One that outlasts its pod still counts."""
    limits = dict.fromkeys(sorted(cluster.limited_drivers), _NO_ATTACH_LIMIT)
    if drivers := cluster.csi_nodes.get(node):
        own = drivers.limits()
        if attached := cluster.attached_to(node):
            used = {claim.spec.volume_name for pod in cluster.pods_on(node) for claim in _claims(pod, cluster)}
            idle = Counter(
                each.spec.attacher for each in attached if each.spec.source.persistent_volume_name not in used
            )
            own = {driver: max(count - idle[driver], 0) for driver, count in own.items()}
        limits |= own
    return {CSI_PREFIX + driver: count for driver, count in limits.items()}


def add_volumes(constraints: Constraints, pod: Pod, cluster: Cluster) -> None:
    for volume in pod.spec.volumes:
        if volume.gce_persistent_disk or volume.aws_elastic_block_store or volume.rbd or volume.iscsi:
            constraints.hold(_FIELD, f"{volume.name} is an inline GCE, EBS, RBD or iSCSI disk; use a claim")
    for ref, ephemeral in claims_of(pod):
        claim = cluster.claims.get(ref)
        if claim is None:
            fault = "does not exist"
        else:
            add = _add_bound if is_bound(claim) else _add_unbound
            fault = _unusable(claim, pod, ephemeral, cluster) or add(constraints, claim, cluster)
        if fault:
            constraints.hold(_FIELD, f"the persistentVolumeClaim {ref[:320]} {fault}")


def _unusable(claim: Claim, pod: Pod, ephemeral: bool, cluster: Cluster) -> str | None:
    if claim.metadata.deletion_timestamp is not None:
        return "is being deleted"
    if claim.status.phase == "Lost":
        return "has lost its volume"
    if ephemeral and ((owner := claim.metadata.controller) is None or owner.uid != pod.metadata.uid):
        return "was not created for this pod"
    if "ReadWriteOncePod" in claim.spec.access_modes:
        for other in cluster.pods_using(claim.ref):
            # Of the pods that wait for us the oldest may go, or else they would hold each other for ever.
            yields = is_ours(other) and not other.spec.node_name and (not is_waiting(other) or other.age > pod.age)
            if other.ref != pod.ref and not yields:
                return f"is ReadWriteOncePod, and the pod {other.ref} wants it too"
    return None


def _add_bound(constraints: Constraints, claim: Claim, cluster: Cluster) -> str | None:
    volume = cluster.volumes.get(claim.spec.volume_name)
    if volume is None:
        return f"is bound to the volume {claim.spec.volume_name[:253]}, which does not exist"
    if volume.spec.node_affinity and volume.spec.node_affinity.required:
        constraints.require_selector(_FIELD, volume.spec.node_affinity.required)
    _add_zones(constraints, volume)
    return None


def _add_zones(constraints: Constraints, volume: Volume) -> None:
    """A node passes only if it has the volume's zone and region, or no label of either kind at all."""
    for label in _TOPOLOGY_LABELS:
        values = volume.metadata.labels.get(label, "").split("__")
        if all(values):
            terms = [[label_test(label, "In", values)], [label_test(each, "DoesNotExist") for each in _TOPOLOGY_LABELS]]
            if label in _TOPOLOGY:
                terms.append([label_test(label, "DoesNotExist"), label_test(_TOPOLOGY[label], "In", values)])
            constraints.require(terms)


def _add_unbound(constraints: Constraints, claim: Claim, cluster: Cluster) -> str | None:
    storage = class_of(claim, cluster)
    if storage is None or storage.volume_binding_mode != "WaitForFirstConsumer" or claim.spec.volume_name:
        return "is not bound yet"
    if storage.provisioner in ("", "kubernetes.io/no-provisioner"):
        return f"is not bound, and its class {storage.ref} has no provisioner; schedlog does not choose volumes"
    if (driver := cluster.csi_drivers.get(storage.provisioner)) and driver.spec.storage_capacity:
        return f"is not bound, and its driver {driver.ref} tracks storage capacity, which schedlog does not read"
    if storage.allowed_topologies:
        terms = [term.match_label_expressions for term in storage.allowed_topologies]
        constraints.require([[label_test(each.key, "In", each.values) for each in term] for term in terms if term])
    if (node := claim.metadata.annotations.get(SELECTED_NODE)) is not None:
        constraints.require([[label_test(NAME_LABEL, "In", [node])]])
    return None
