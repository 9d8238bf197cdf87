"""The manifests of deploy/, on the real API server."""

import json

import pytest
import yaml
from schedlog.kube.permissions import Permission, needed
from schedlog.kube.settings import Settings
from support.cli import run_cli
from support.control_plane import wait_until
from support.data import REPOSITORY

DEPLOY = REPOSITORY / "deploy"
INFO = "yunikorn.apache.org/user.info"
PODS = "/api/v1/namespaces/default/pods"
ADA, BOSS = json.dumps({"user": "ada", "groups": ["research"]}), json.dumps({"user": "boss"})


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


@pytest.mark.parametrize("name", ["observe.yaml", "schedule.yaml"])
def test_the_roles_grant_what_is_needed_and_no_more(name):
    granted = {
        Permission(verb, resource, group, role["metadata"].get("namespace", ""), only)
        for role in documents(name)
        for rule in role.get("rules", ())
        for verb in rule["verbs"]
        for resource in rule["resources"]
        for group in rule["apiGroups"]
        for only in rule.get("resourceNames", [""])
    }
    assert granted == set(needed(name == "observe.yaml", Settings()))


def test_the_binding_gets_the_key_of_the_secret_only_if_there_is_one(tmp_path, monkeypatch):
    spec = documents("schedule.yaml")[-1]["spec"]["template"]["spec"]
    (volume,) = (each for each in spec["volumes"] if "secret" in each)
    assert volume["secret"] == {"secretName": "schedlog-key", "optional": True, "defaultMode": 0o440}
    (binding,) = (each for each in spec["containers"] if each["name"] == "kube")
    (mount,) = (each["mountPath"] for each in binding["volumeMounts"] if each["name"] == volume["name"])
    args, keys = [arg.replace(mount, str(tmp_path)) for arg in binding["args"]], []
    monkeypatch.setattr("schedlog.kube.run", lambda log, key, **_: keys.append(key))
    run_cli(*args, expect=0)
    (tmp_path / "key.pem").touch()
    run_cli(*args, expect=0)
    run_cli(*args, "--key", tmp_path / "other.pem", expect=0)
    assert keys == [None, tmp_path / "key.pem", tmp_path / "other.pem"]


def test_the_pods_are_admitted_as_restricted_and_get_their_volumes(plane):
    plane.kubectl("apply", "--warnings-as-errors", "--filename", DEPLOY)

    def names(resource):
        return {each["metadata"]["name"] for each in plane.must("GET", f"/api/v1/{resource}")["items"]}

    wait_until(lambda: names("pods") == {"schedlog-observer-0", "schedlog-scheduler-0"}, "both pods")
    assert names("persistentvolumeclaims") == {"data-schedlog-observer-0", "data-schedlog-scheduler-0"}
    status, reply = plane.request("POST", "/api/v1/namespaces/schedlog/pods", pod("unrestricted"))
    assert status == 403 and "restricted" in reply["message"]


def pod(name, info=None, image="busybox", restart="Always"):
    metadata = {"name": name, "labels": {"app": name}, "annotations": {INFO: info} if info else {}}
    return {"metadata": metadata, "spec": {"containers": [{"name": "main", "image": image}], "restartPolicy": restart}}


def workload(resource, info, image="busybox"):
    """Returns the path of a kind that holds a pod's template, and an object of it."""
    name = resource
    template = pod(name, info, image, "Never" if "jobs" in resource else "Always")
    selecting = {"spec": {"template": template, "selector": {"matchLabels": {"app": name}}}}
    group, body = {
        "jobs": ("apis/batch", {"spec": {"template": template}}),
        "cronjobs": ("apis/batch", {"spec": {"schedule": "@yearly", "jobTemplate": {"spec": {"template": template}}}}),
        "replicationcontrollers": ("api", {"spec": {"template": template}}),
        "controllerrevisions": ("apis/apps", {"revision": 1, "data": {"spec": {"template": template}}}),
    }.get(resource, ("apis/apps", selecting))
    return f"/{group}/v1/namespaces/default/{resource}", {"metadata": {"name": name}, **body}


@pytest.fixture
def ada(plane):
    """Sends a request as a user who may do anything in `default`, and says whether the policy let it pass."""
    rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings"
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    plane.must(
        "POST", rbac, {"metadata": {"name": "ada"}, "roleRef": role, "subjects": [{"kind": "User", "name": "ada"}]}
    )

    def passes(method, path, body):
        status, reply = plane.request(method, path, body, user="ada")
        assert status < 300 or (status == 403 and f"{INFO} " in reply["message"]), reply
        return status < 300

    wait_until(lambda: plane.request("GET", PODS, user="ada")[0] == 200, "the role")
    wait_until(lambda: not passes("POST", f"{PODS}?dryRun=All", pod("probe", BOSS)), "the policy")
    return passes


def test_a_user_can_name_only_herself_and_her_groups(plane, ada):
    def may_claim(info):
        return ada("POST", f"{PODS}?dryRun=All", pod("p", info))

    for info in (
        None,
        ADA,
        '{"user":"ada"}',
        '{\n "user": "ada",\n "groups": ["system:authenticated",\n"research"]}\n',
    ):
        assert may_claim(info), info
    for info in (
        BOSS,
        '{"user": "ada", "groups": ["research", "finance"]}',
        '{"user": "ada", "groups": ["research",\n"finance"]}',
        '{"user": "ada", "groups": ["ada"]}',
        '{"user": "ada", "user": "boss"}',
        '{"user": "ada", "\\u0075ser": "boss"}',
        '{"groups": ["finance"], "user": "ada"}',
        "ada",
    ):
        assert not may_claim(info), info
    plane.must("POST", PODS, pod("by-the-administrator", BOSS))


def test_a_pod_keeps_its_user(plane, ada):
    for name, info in {"plain": None, "bosses": BOSS}.items():
        plane.must("POST", PODS, pod(name, info))
        for path in (f"{PODS}/{name}", f"{PODS}/{name}/status"):
            assert not ada("PATCH", path, {"metadata": {"annotations": {INFO: ADA}}})
            assert ada("PATCH", path, {"metadata": {"annotations": {"note": path}}})
    assert not ada("PATCH", f"{PODS}/bosses", {"metadata": {"annotations": {INFO: None}}})
    binding = {"metadata": {"name": "plain", "annotations": {INFO: BOSS}}, "target": {"name": "n1"}}
    assert not ada("POST", f"{PODS}/plain/binding", binding)
    assert not ada("POST", "/api/v1/namespaces/default/bindings", binding)
    assert ada("POST", f"{PODS}/bosses/binding", {"metadata": {"name": "bosses"}, "target": {"name": "n1"}})


def test_templates_are_guarded_and_controllers_copy_them(plane, ada):
    plane.add_node("n1")
    making_pods = {"jobs", "deployments", "replicasets", "statefulsets", "daemonsets"}
    for resource in (*making_pods, "cronjobs", "replicationcontrollers", "controllerrevisions"):
        assert not ada("POST", *workload(resource, BOSS)), resource
        assert ada("POST", *workload(resource, ADA)), resource

    def made():
        metadata = [each["metadata"] for each in plane.must("GET", PODS)["items"]]
        return {each["labels"]["app"] for each in metadata if each["annotations"][INFO] == ADA}

    wait_until(lambda: made() == making_pods, "the controllers' pods")

    path, bosses = workload("deployments", BOSS)
    assert not ada("PATCH", f"{path}/deployments", bosses)
    plane.must("PATCH", f"{path}/deployments", bosses)
    assert ada("PATCH", f"{path}/deployments", {"spec": {"replicas": 2}})
    assert not ada("PATCH", f"{path}/deployments", workload("deployments", BOSS, image="her-own")[1])
