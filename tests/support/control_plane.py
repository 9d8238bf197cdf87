"""One real control plane for a whole test run. Tests take turns on it, also across the processes of pytest-xdist."""

import fcntl
from contextlib import contextmanager

from support.tools import load_tool

tool = load_tool("control_plane")
wait_until = tool.wait_until

# What a test may leave behind, with owners before what they would make again.
_RESOURCES = {
    "/apis/admissionregistration.k8s.io/v1": "validatingwebhookconfigurations validatingadmissionpolicybindings",
    "/apis/batch/v1": "cronjobs jobs",
    "/apis/apps/v1": "deployments replicasets statefulsets daemonsets controllerrevisions",
    "/apis/policy/v1": "poddisruptionbudgets",
    "/api/v1": """
        replicationcontrollers pods persistentvolumeclaims persistentvolumes nodes resourcequotas limitranges
        configmaps events
    """,
    "/apis/storage.k8s.io/v1": "storageclasses csinodes csidrivers",
    "/apis/scheduling.k8s.io/v1": "priorityclasses",
    "/apis/coordination.k8s.io/v1": "leases",
    "/apis/rbac.authorization.k8s.io/v1": "rolebindings",
}
_KEPT_NAMESPACES = ("default", "schedlog", "kube-")
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


@contextmanager
def turn(directory):
    """Waits for the plane, which the first caller starts, and yields it with the stand-in kubelet running."""
    directory.mkdir(exist_ok=True)
    plane = tool.ControlPlane(directory)
    with (directory / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "ready").exists():
            plane.start()
            plane.deploy()
            _empty(plane)  # The roles stay, but the pods of deploy/ would be in every test's way.
            plane.start_controller_manager()
            (directory / "ready").touch()
        plane.kubelet.start()
        try:
            yield plane
        finally:
            plane.kubelet.stop()
            plane.stop("kube-scheduler")
            if not (directory / "kube-apiserver.pid").exists():
                plane.start_api_server()
            _empty(plane)
            plane.close_connections()


def _empty(plane):
    # A controller may make a pod just as its owner goes, so only a pass that finds nothing is the last.
    wait_until(lambda: not _delete_leftovers(plane), "the cluster to be empty")
    for namespace in plane.must("GET", "/api/v1/namespaces")["items"]:
        name = namespace["metadata"]["name"]
        if not name.startswith(_KEPT_NAMESPACES):
            plane.request("DELETE", f"/api/v1/namespaces/{name}")
            # The namespace controller would take five seconds to find that it is empty.
            plane.request("PUT", f"/api/v1/namespaces/{name}/finalize", {"metadata": {"name": name}, "spec": {}})
    plane.must("PATCH", "/api/v1/namespaces/default", {"metadata": {"annotations": None, "labels": None}})


def _delete_leftovers(plane):
    found = False
    for group, resources in _RESOURCES.items():
        for resource in resources.split():
            for item in plane.must("GET", f"{group}/{resource}")["items"]:
                name, namespace = item["metadata"]["name"], item["metadata"].get("namespace", "")
                if namespace.startswith("kube-") or _is_permanent(resource, name):
                    continue
                found = True
                path = f"{group}{namespace and f'/namespaces/{namespace}'}/{resource}/{name}"
                plane.request("DELETE", path, _AT_ONCE)
                if item["metadata"].get("finalizers"):
                    plane.request("PATCH", path, {"metadata": {"finalizers": None}})
    return found


def _is_permanent(resource, name):
    if resource == "priorityclasses":
        return name.startswith("system-")
    return resource.endswith("bindings") and name in ("schedlog-scheduler", "schedlog-user-info")
