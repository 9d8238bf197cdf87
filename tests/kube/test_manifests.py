"""What translation assumes of a real API server."""

import json

from schedlog.kube import translation as tr
from schedlog.kube.settings import Settings
from support.manifests import Y, cluster_of, from_manifest, pod


def test_every_field_of_a_pods_spec_is_known(plane):
    fields = plane.must("GET", "/openapi/v3/api/v1")["components"]["schemas"]["io.k8s.api.core.v1.PodSpec"][
        "properties"
    ]
    assert "containers" in fields
    empty = {"string": "", "integer": 0, "boolean": False, "array": []}
    spec = {name: empty.get(field.get("type"), {}) for name, field in fields.items()}
    assert from_manifest({"kind": "Pod", "spec": spec | {"future": 1}}).unknown_fields == ("future",)


def test_a_restricted_namespace_admits_a_pause_pod(plane):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    plane.must("POST", "/api/v1/namespaces", {"metadata": {"name": "team", "labels": labels}})
    size = {"cpu": "1.5", "memory": "1.1Gi", "nvidia.com/gpu": 1}
    group = {"name": "Workers_", "minMember": 1, "minResource": size, "tolerations": [{"operator": "Exists"}]}
    originator, cluster = from_manifest(pod(annotations={f"{Y}task-groups": json.dumps([group])})), cluster_of()
    gang = tr.gang_of(originator, cluster, Settings())
    [ask] = tr.placeholder_asks(gang, "é" * 253, originator)
    manifest = tr.pause_pod(gang, ask.key, originator, Settings())
    made = from_manifest(plane.must("POST", "/api/v1/namespaces/team/pods?dryRun=All", manifest))
    assert tr.placeholder_key(made) == ask.key
    assert tr.size_of(made, cluster) == (ask.resources, None)
