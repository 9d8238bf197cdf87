"""Ordinary pods, scheduled on a real control plane."""

import threading

import pytest
from schedlog import api, kube
from support.cli import run_cli
from support.control_plane import tool
from support.key_files import write_keys
from support.live import Writer
from support.scheduled_cluster import PODS, Y, template

CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def test_a_guarantee_preempts_but_spares_a_pod_with_a_budget(scheduled):
    plane = scheduled.plane
    guaranteed = {"resources": {"guaranteed": {"vcore": 1}}, "properties": {"preemption.delay": "1s"}}
    scheduled.configure([{"name": "batch"}, {"name": "prod", **guaranteed}])
    scheduled.add_nodes(a=2)
    scheduled.start()
    scheduled.add_job("old", 1, labels={"queue": "root.batch"})
    scheduled.until_placed("old", "a")
    scheduled.add_job("young", 1, labels={"queue": "root.batch"})  # The youngest would go first.
    scheduled.until_placed("young", "a")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {f"{Y}app-id": "young"}}}
    budget = {"metadata": {"name": "young"}, "spec": spec}
    plane.must("POST", "/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
    scheduled.until(lambda: scheduled.events("ProtectionChanged"))

    plane.kubelet.stop()
    scheduled.add_job("urgent", 1, labels={"queue": "root.prod"})
    (victim,) = scheduled.until(lambda: [pod for pod in scheduled.pods() if "deletionTimestamp" in pod["metadata"]])
    assert victim["metadata"]["name"].startswith("old") and "PreemptionByScheduler" in str(victim["status"])
    scheduled.until(lambda: "Preempted" in plane.kubectl("describe", "pod", victim["metadata"]["name"]))
    assert scheduled.nodes_of("urgent") == [""], "a terminating pod still takes room"
    plane.kubelet.start()
    scheduled.until_placed("urgent", "a")
    (report,) = scheduled.events("ReleaseReported")
    assert (report.app, report.reason) == ("old", "PREEMPTED_BY_SCHEDULER")
    assert "PreemptionByScheduler" in report.comment
    scheduled.finish()


def test_a_drained_node_keeps_only_its_daemon_and_the_binding_signs(scheduled, tmp_path):
    plane, keys = scheduled.plane, write_keys(tmp_path, "ops", "kube")
    scheduled.start("--key", keys / "kube")
    for name, role in (("kube", "administrator"), ("ops", "administrator"), ("kube", "resource-manager")):
        api.trust_key(scheduled.log, name, keys / f"{name}.pub", role, key=keys / "kube")
    scheduled.add_nodes(a=3)
    scheduled.add_job("work", 1)
    scheduled.until_placed("work", "a")
    plane.kubectl("drain", "a", "--skip-wait-for-delete-timeout=1")
    spec = {"selector": {"matchLabels": {"app": "agent"}}, "template": template(labels={"app": "agent"})}
    plane.must("POST", "/apis/apps/v1/namespaces/default/daemonsets", {"metadata": {"name": "agent"}, "spec": spec})
    scheduled.add_pod("late")
    scheduled.until_placed("agent", "a")
    assert scheduled.until_told("late", "schedlog why") == "Unschedulable"
    scheduled.until(lambda: "FailedScheduling" in plane.kubectl("describe", "pod", "late"))
    assert "schedlog why" in plane.kubectl("describe", "pod", "late").partition("Events:")[2]

    scheduled.add_nodes(b=3)
    scheduled.until_placed("late", "b")
    scheduled.until_placed("agent", "a", "b")
    assert "EvictionByEvictionAPI" in scheduled.events("ReleaseReported")[0].comment
    assert {each.signer for each in scheduled.events("AskSubmitted")} == {"kube"}
    scheduled.finish()


def test_node_commands_do_nothing_that_the_binding_would_undo(scheduled):
    def act(action, *options, expect):
        return run_cli("node", action, scheduled.log, "a", *options, expect=expect)

    scheduled.add_nodes(a=1)
    scheduled.start()
    scheduled.add_pod("old")
    scheduled.until_placed("old", "a")
    advice = {"drain": "cordon", "cordon": "cordon", "uncordon": "uncordon", "remove": "delete node"}
    for action, verb in advice.items():
        assert f"`kubectl {verb} a`" in " ".join(act(action, expect=2).stderr.split())

    scheduled.plane.kubectl("cordon", "a")
    scheduled.until(lambda: scheduled.events("NodeCordoned"))
    act("drain", "--timeout", "0s", expect=0)
    scheduled.until(lambda: not scheduled.pods("old") and len(scheduled.events("NodeAdded")) == 2)
    assert api.read_status(scheduled.log).cordoned_nodes == ["a"]


def test_held_pods_go_on_when_the_cause_is_gone(scheduled):
    plane = scheduled.plane
    scheduled.configure([{"name": "open"}])
    scheduled.add_nodes(a=8)
    plane.must("POST", "/api/v1/namespaces", {"metadata": {"name": "other"}})
    storage = {"metadata": {"name": "lazy"}, "provisioner": "example.com/disk"}
    plane.must(
        "POST", "/apis/storage.k8s.io/v1/storageclasses", storage | {"volumeBindingMode": "WaitForFirstConsumer"}
    )
    scheduled.start()
    shared = {f"{Y}app-id": "shared", "queue": "root.open"}
    scheduled.add_pod("gated", labels=shared, schedulingGates=[{"name": "example.com/wait"}])
    scheduled.add_pod("stored", labels=shared, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    scheduled.add_pod("intruder", namespace="other", labels=shared)
    scheduled.add_pod("impostor", labels=shared, serviceAccountName="another")
    for name in ("lost-1", "lost-2"):
        scheduled.add_pod(name, labels={f"{Y}app-id": "lost", "queue": "root.new"})
    assert scheduled.until_told("stored", "does not exist") == "SchedulingSkipped"
    scheduled.until_told("intruder", "another namespace", namespace="other")
    scheduled.until_told("impostor", "another user")
    scheduled.until_told("lost-2", "was rejected")
    assert "schedlog why" not in str(scheduled.pod("lost-2")["status"]), "the log does not know a pod with no ask"
    assert len(scheduled.events("Rejected")) == 1 and not scheduled.events("Allocated")

    plane.must("PATCH", f"{PODS}/gated", {"spec": {"schedulingGates": None}})
    scheduled.configure([{"name": "open"}, {"name": "new", "resources": {"max": {"cpu": 1}}}])
    scheduled.until_placed("gated", "a")
    scheduled.until_placed("lost", "a", "a")
    scheduled.until(lambda: "for processor cores write vcore" in scheduled.binding.stderr)

    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": "lazy"}
    claim = {"metadata": {"name": "data"}, "spec": size | {"resources": {"requests": {"storage": "1Gi"}}}}
    claim = plane.must("POST", CLAIMS, claim)

    def selected():
        return plane.must("GET", f"{CLAIMS}/data")["metadata"].get("annotations", {}).get(SELECTED_NODE)

    # As a provisioner would, first give up, and then make the volume.
    assert scheduled.until(selected) == "a"
    plane.must("PATCH", f"{CLAIMS}/data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    scheduled.until(selected)
    assert ["cannot make its volume" in each.comment for each in scheduled.events("ReleaseReported")] == [True]
    assert scheduled.nodes_of("stored") == [""]
    volume = size | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    volume["claimRef"] = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    plane.must("POST", "/api/v1/persistentvolumes", {"metadata": {"name": "disk"}, "spec": volume})
    scheduled.until_placed("stored", "a")
    scheduled.finish()


def test_work_that_is_already_bound_counts_first_and_is_followed(scheduled):
    plane = scheduled.plane
    scheduled.add_nodes(a=3)
    scheduled.add_pod("waiting")
    scheduled.add_pod("theirs", schedulerName="default-scheduler", nodeName="a")
    scheduled.add_pod("ours", cpu=2, nodeName="a")
    scheduled.add_pod("early", nodeName="later")
    scheduled.start()
    scheduled.until_told("waiting", "schedlog why")
    story = scheduled.events("NodeAdded", "NodeUncordoned", "ForeignAllocationReported", "AskSubmitted")
    assert [each.type for each in story[:4]] == [
        "NodeAdded",
        "ForeignAllocationReported",
        "AskSubmitted",
        "NodeUncordoned",
    ]
    assert story[0].cordoned and story[2].node == "a"

    smaller = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}}
    plane.must("PATCH", f"{PODS}/ours/resize", smaller, content_type=tool.STRATEGIC_MERGE)
    scheduled.until_placed("waiting", "a")
    scheduled.add_nodes(later=1)
    scheduled.until(lambda: scheduled.events("Allocated")[-1].node == "later")

    with api.connect(scheduled.log) as operator:
        operator.submit(api.ReleaseReported(story[2].app, story[2].key))
    scheduled.until(lambda: not scheduled.pods("ours"))
    assert not scheduled.events("Rejected")
    scheduled.finish()


def test_a_refused_bind_holds_the_pod_and_is_tried_again(scheduled):
    plane, admission = scheduled.plane, "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    check = {"expression": "object.metadata.name != 'refused'", "message": "not this one"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    plane.request("POST", f"{admission}ies", {"metadata": {"name": "binds"}, "spec": policy})
    use = {"policyName": "binds", "validationActions": ["Deny"]}
    plane.must("POST", f"{admission}ybindings", {"metadata": {"name": "binds"}, "spec": use})
    scheduled.add_nodes(a=1)
    scheduled.start()
    trial = {"metadata": {"name": "refused"}, "target": {"name": "a"}}
    scheduled.until(lambda: "not this one" in str(plane.request("POST", f"{PODS}/refused/binding?dryRun=All", trial)))
    scheduled.add_pod("refused")
    assert scheduled.until_told("refused", "not this one") == "SchedulingSkipped"
    scheduled.add_pod("welcome")
    scheduled.until_placed("welcome", "a")
    plane.must("DELETE", f"{admission}ybindings/binds")
    plane.must("DELETE", f"{admission}ies/binds")
    scheduled.add_nodes(b=1)
    scheduled.until_placed("refused", "b")
    assert len(scheduled.events("Released")) < 10


def test_the_last_check_counts_binds_that_are_under_way(scheduled):
    scheduled.add_nodes(a=0)
    for number in range(8):
        scheduled.add_pod(f"pod-{number}")
    scheduled.start()
    scheduled.binding.stop()
    with api.connect(scheduled.log) as client:
        client.submit(api.NodeUpdated("a", api.resources(vcore=8, pods=8)))
    scheduled.until(lambda: len(scheduled.events("Allocated")) == 8)
    scheduled.plane.must("PATCH", "/api/v1/nodes/a/status", {"status": {"allocatable": {"cpu": "3"}}})
    scheduled.start()
    scheduled.until(lambda: len(scheduled.events("AskSubmitted")) >= 8 + 5)
    scheduled.until_placed("pod", *[""] * 5, *["a"] * 3)
    assert {each.comment for each in scheduled.events("ReleaseReported")} == {
        "It could not be bound to a: the node lacks vcore."
    }


def test_a_log_that_is_not_this_clusters_is_refused_and_left_alone(plane, tmp_path):
    def assert_refused(log, words):
        control = api.Control()
        watchdog = threading.Timer(60, control.stop)
        watchdog.start()
        try:
            with pytest.raises(api.SchedlogError, match=words):
                kube.run(log, kubeconfig=plane.kubeconfig_for("scheduler"), control=control)
        finally:
            watchdog.cancel()

    size = api.resources(vcore=1)
    first_requests = {
        "another cluster": api.NodeAdded("n", size, {":cluster": "elsewhere"}),
        "did not come from Kubernetes": api.NodeAdded("n", size),
        "the UID emptied": api.TimePassed(actor="schedlog kube", comment="emptied"),
    }
    with Writer(tmp_path / "log"), api.connect(tmp_path / "log") as client:
        for words, request in first_requests.items():
            client.submit(request)
            assert_refused(tmp_path / "log", words)
            assert client.submit(api.NodeRemoved("n")).accepted == isinstance(request, api.NodeAdded)

    (tmp_path / "scenario.jsonl").write_text('{"type": "NodeAdded", "node": "n", "resources": {"vcore": 1}}\n')
    api.run_scenario(tmp_path / "scenario.jsonl", tmp_path / "played")
    assert_refused(tmp_path / "played", "no writer can schedule")
