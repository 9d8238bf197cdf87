"""Small Kubernetes manifests, and a cluster that holds them."""

import msgspec
from schedlog.kube.cluster import Cluster
from schedlog.kube.objects import KINDS

Y = "yunikorn.apache.org/"


def manifest(kind, name, namespace="", *, labels=None, annotations=None, meta=None, **fields):
    metadata = {"name": name, "namespace": namespace, "uid": f"uid-{name}", "creationTimestamp": "2026-01-01T00:00:00Z"}
    metadata |= {"labels": labels or {}, "annotations": annotations or {}, **(meta or {})}
    return {"kind": kind, "metadata": metadata, **fields}


def container(name="main", **requests):
    return {"name": name, "resources": {"requests": requests}}


def pod(name="p", namespace="team", *, labels=None, annotations=None, meta=None, status=None, **spec):
    spec = {"schedulerName": "schedlog", "containers": [container(cpu="1")], **spec}
    return manifest(
        "Pod", name, namespace, labels=labels, annotations=annotations, meta=meta, spec=spec, status=status or {}
    )


def node(name, labels=None, offers=None, **spec):
    status = {"allocatable": {"cpu": "8", "memory": "8Gi", "pods": "110", **(offers or {})}}
    return manifest("Node", name, labels=labels, spec=spec, status=status)


def from_manifest(written):
    return msgspec.json.decode(msgspec.json.encode(written), type=KINDS[written["kind"]])


def cluster_of(*manifests):
    cluster = Cluster()
    for each in manifests:
        if each["kind"] in KINDS:
            cluster.put(from_manifest(each))
    return cluster
