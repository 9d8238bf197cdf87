"""Which nodes the real engine opens to a pod, against what kube-scheduler's filters allow."""

import json

import pytest
from schedlog import api
from schedlog.kube import translation as tr
from schedlog.kube.cluster import takes_room
from schedlog.kube.objects.storage import SELECTED_NODE
from schedlog.kube.settings import Settings
from schedlog.schemas.rendering import request_json
from support.data import shared_data
from support.manifests import cluster_of, container, from_manifest, manifest, node, pod

ZONE, OLD_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def open_nodes(directory, manifests, pending):
    """Returns each pod's open nodes and its hold. Its ask is tried on each node in turn, and `misfit` must agree."""
    cluster, settings = cluster_of(*manifests), Settings()
    requests = [tr.node_request(each, cluster) for each in cluster.nodes.values()]
    requests += [tr.foreign_request(each, cluster) for each in cluster.pods.values() if takes_room(each)]
    requests.append(api.AppSubmitted("app", "ann", "root.default"))
    pods = [from_manifest(each) for each in pending]
    for number, each in enumerate(pods):
        for name in cluster.nodes:
            ask = tr.ask_request(each, cluster, settings)
            ask.app, ask.key = "app", f"{number} {name}"
            ask.node_terms = [*(ask.node_terms or ()), [[{"label": ":name", "operator": "In", "values": [name]}]]]
            requests += [ask, api.ReleaseReported("app", ask.key)]
    directory.mkdir(exist_ok=True)
    lines = (json.dumps({"at": at / 1000, **request_json(each)}) for at, each in enumerate(requests))
    (directory / "scenario.jsonl").write_text("\n".join(lines))
    api.run_scenario(directory / "scenario.jsonl", directory / "log")
    with api.open_log(directory / "log") as log:
        events = list(log.events())
    assert not [event for event in events if event.type in ("Rejected", "Ignored")]
    placed = {event.key for event in events if event.type == "Allocated"}
    found = []
    for number, each in enumerate(pods):
        names = sorted(name for name in cluster.nodes if f"{number} {name}" in placed)
        assert names == sorted(n.ref for n in cluster.nodes.values() if not tr.misfit(each, n, cluster, settings))
        found.append((names, tr.ask_request(each, cluster, settings).held))
    return found


def test_recorded_placements_of_kube_scheduler(tmp_path):
    for case in map(json.loads, shared_data("kube", "cases.jsonl").read_text().splitlines()):
        pods = [each["pod"] for each in case["pending"]]
        daemon_sets = [
            manifest("DaemonSet", owner["name"], "default", meta={"uid": owner["uid"]}, spec=spec)
            for each in pods
            for owner in each["metadata"].get("ownerReferences", ())
            for spec in [{"selector": {}, "template": {"spec": pods[0]["spec"] | {"affinity": None}}}]
            if owner["kind"] == "DaemonSet"
        ]
        cordoned = {each["metadata"]["name"] for each in case["nodes"] if each["spec"].get("unschedulable")}
        objects = [*case["nodes"], *case["objects"], *case["bound"], *daemon_sets]
        for recorded, (names, held) in zip(
            case["pending"], open_nodes(tmp_path / case["name"], objects, pods), strict=True
        ):
            where = case["name"], recorded["pod"]["metadata"]["name"]
            if held:
                unsupported = ("podAffinity", "podAntiAffinity", "topologySpreadConstraints", "resourceClaims")
                assert names == [], where
                assert not recorded["nodes"] or any(field in held for field in unsupported), where
            else:
                assert names == [name for name in recorded["nodes"] if daemon_sets or name not in cordoned], where


def affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def term(*tests, part="matchExpressions"):
    return {part: [{"key": key, "operator": operator, "values": values} for key, operator, *values in tests]}


def check(tmp_path, manifests, *expected):
    found = open_nodes(tmp_path, manifests, [each for each, _ in expected])
    assert [(" ".join(names), held) for names, held in found] == [(names, None) for _, names in expected]


def test_node_affinity(tmp_path):
    nodes = [node("a", {"gen": "3", "disk": "ssd"}), node("b", {"gen": "010"}), node("c", {"gen": "1_0"}), node("d")]
    check(
        tmp_path,
        nodes,
        (pod(nodeSelector={"disk": "ssd"}), "a"),
        (pod(nodeSelector={"disk": "ssd"}, affinity=affinity(term(("disk", "In", "hdd")))), ""),
        (pod(affinity=affinity(term(("gen", "In", "3", "010"), ("gen", "In", "010", "1_0")))), "b"),
        (pod(affinity=affinity(term(("gen", "NotIn", "3")))), "b c d"),
        (pod(affinity=affinity(term(("gen", "Gt", "3")))), "b"),
        (pod(affinity=affinity(term(("gen", "Lt", "99")))), "a b"),
        (pod(affinity=affinity(term(("gen", "Gt", "x")), term(("disk", "Exists")))), "a"),
        (pod(affinity=affinity({})), ""),
        (pod(affinity=affinity({}, term(("gen", "DoesNotExist")))), "d"),
        (pod(affinity=affinity(term(("metadata.name", "NotIn", "a"), part="matchFields"))), "b c d"),
    )


def test_taints_and_cordons(tmp_path):
    def tainted(name, effect, value):
        return node(name, taints=[{"key": "gpu", "value": value, "effect": effect}])

    nodes = [tainted("a", "NoSchedule", "x"), tainted("b", "NoExecute", ""), tainted("c", "PreferNoSchedule", "x")]
    check(
        tmp_path,
        [*nodes, node("d", unschedulable=True)],
        (pod(), "c"),
        (pod(tolerations=[{"key": "gpu"}]), "b c"),
        (pod(tolerations=[{"key": "gpu", "value": "x"}]), "a c"),
        (pod(tolerations=[{"key": "gpu", "operator": "Exists"}]), "a b c"),
        (pod(tolerations=[{"key": "gpu", "operator": "Exists", "effect": "PreferNoSchedule"}]), "c"),
        (pod(tolerations=[{"operator": "Exists", "effect": "NoExecute"}]), "b c"),
        (pod(tolerations=[{"operator": "Exists"}]), "a b c"),
    )


def daemon_set(strategy=None, **spec):
    spec = {"containers": [{"name": "main", "resources": {"limits": {"cpu": "1"}}}], **spec}
    fields = {
        "selector": {"matchLabels": {"run": "logs"}},
        "template": {"spec": spec},
        "updateStrategy": strategy or {},
    }
    return manifest("DaemonSet", "logs", "team", spec=fields)


def daemon(name="p", on="a", uid="uid-logs", run="logs", **spec):
    return pod(
        name,
        labels={"run": run},
        meta={"ownerReferences": [{"kind": "DaemonSet", "name": "logs", "uid": uid, "controller": True}]},
        affinity=affinity(term(("metadata.name", "In", on), part="matchFields")),
        tolerations=[{"operator": "Exists"}],
        **spec,
    )


ON_PORT_80 = {"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]}
HIGH = manifest("PriorityClass", "high", value=9)


@pytest.mark.parametrize(
    ("objects", "fields", "genuine"),
    [
        ([daemon_set()], {}, True),
        ([], {}, False),
        ([daemon_set()], {"uid": "made-up"}, False),
        ([daemon_set()], {"run": "other"}, False),
        ([daemon_set()], {"containers": [container(cpu="2")]}, False),
        ([daemon_set()], {"containers": [container(cpu="1", memory="1")]}, False),
        ([daemon_set()], {"overhead": {"cpu": "1"}}, True),
        ([daemon_set(), HIGH], {"priority": 9}, False),
        ([daemon_set(priorityClassName="high"), HIGH], {"priority": 9}, True),
        ([daemon_set(), HIGH | {"globalDefault": True}], {"priority": 9}, True),
        ([daemon_set()], ON_PORT_80, False),
        ([daemon_set(hostNetwork=True, containers=[{"ports": [{"containerPort": 80}]}])], ON_PORT_80, True),
        ([daemon_set(nodeSelector={"disk": "ssd"})], {}, False),
        ([daemon_set(), daemon("older")], {}, False),
        ([daemon_set(), daemon("younger")], {}, True),
        ([daemon_set(), daemon("younger", nodeName="a")], {}, False),
        ([daemon_set({"rollingUpdate": {"maxSurge": 1}}), daemon("older", nodeName="a")], {}, True),
    ],
)
def test_only_a_daemon_sets_own_pod_passes_a_cordon(tmp_path, objects, fields, genuine):
    nodes = [node("a", unschedulable=True), node("b")]
    check(tmp_path, nodes + objects, (daemon(**fields), "a" if genuine else ""), (daemon(on="b", **fields), "b"))


def test_a_daemon_may_not_evict_on_a_node_whose_taint_keeps_its_daemon_set_away():
    tainted = node("a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    for tolerations, required in (([], None), ([{"key": "gpu"}], "a")):
        cluster = cluster_of(tainted, daemon_set(tolerations=tolerations))
        assert tr.ask_request(from_manifest(daemon()), cluster, Settings()).required_node == required


def test_a_daemon_is_looked_at_again_when_its_standing_may_change():
    older = daemon("older", nodeName="a")
    cluster = cluster_of(daemon(), older, daemon_set())
    for new in map(from_manifest, (node("a"), HIGH, daemon_set(hostNetwork=True))):
        assert tr.affected_by(cluster.put(new), new, cluster).pods == {"team/p"}
    assert tr.affected_by(cluster.remove(from_manifest(older)), None, cluster).pods == {"team/p"}


def test_no_reason_names_a_pod_of_another_namespace():
    repelling = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {}, "namespaces": ["team"]}]}}
    for spec, words in (({"affinity": repelling}, "another namespace"), (ON_PORT_80, "host ports")):
        cluster = cluster_of(node("a"), pod("secret", "rival", nodeName="a", **spec))
        reason = tr.misfit(from_manifest(pod(**ON_PORT_80)), cluster.nodes["a"], cluster, Settings())
        assert words in reason and "secret" not in reason and "rival" not in reason


def test_host_ports(tmp_path):
    def listening(**port):
        return [{"name": "c", "ports": [{"hostPort": 80, **port}]}]

    bound = [
        pod("any", nodeName="a", containers=listening(hostIP="0.0.0.0")),
        pod("one", nodeName="b", containers=listening(hostIP="10.0.0.1")),
        pod("ended", nodeName="c", containers=listening(), status={"phase": "Failed"}),
    ]
    check(
        tmp_path,
        [*map(node, "abc"), *bound],
        (pod(containers=listening()), "c"),
        (pod(containers=listening(hostIP="10.0.0.2")), "b c"),
        (pod(containers=listening(protocol="UDP")), "a b c"),
        (pod(initContainers=listening()), "a b c"),
        (pod(initContainers=[listening()[0] | {"restartPolicy": "Always"}]), "c"),
    )


def using(*claims, name="p", **spec):
    return pod(name, volumes=[{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims], **spec)


def bound_claim(name, labels=None, **spec):
    done = {"pv.kubernetes.io/bind-completed": "yes"}
    claim = manifest("PersistentVolumeClaim", name, "team", annotations=done, spec={"volumeName": name})
    return claim, manifest("PersistentVolume", name, labels=labels, spec=spec)


def test_volume_topology(tmp_path):
    nodes = [node("a", {ZONE: "1"}), node("b", {ZONE: "2"}), node("c", {OLD_ZONE: "2", ZONE: "1"}), node("d")]
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": ["1"]}]}]
    late = {"provisioner": "disks", "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": allowed}
    unbound = {"spec": {"storageClassName": "late"}}
    objects = [
        *bound_claim("zones", {ZONE: "2__3"}),
        *bound_claim("old", {OLD_ZONE: "1"}),
        *bound_claim("local", nodeAffinity={"required": {"nodeSelectorTerms": [term((ZONE, "In", "1"))]}}),
        manifest("StorageClass", "late", **late),
        manifest("PersistentVolumeClaim", "new", "team", **unbound),
        manifest("PersistentVolumeClaim", "chosen", "team", annotations={SELECTED_NODE: "c"}, **unbound),
    ]
    expected = {"zones": "b d", "old": "a d", "local": "a c", "old local": "a", "new": "a c", "chosen": "c"}
    check(tmp_path, nodes + objects, *((using(*claims.split()), names) for claims, names in expected.items()))


def test_attach_limits(tmp_path):
    def attached(volume, to):
        spec = {"attacher": "ebs.csi.aws.com", "nodeName": to, "source": {"persistentVolumeName": volume}}
        return manifest("VolumeAttachment", volume, spec=spec)

    limit = {"drivers": [{"name": "ebs.csi.aws.com", "allocatable": {"count": 2}}]}
    objects = [
        *map(node, "abcd"),
        *(manifest("CSINode", name, spec=limit) for name in "abc"),
        *(each for name in "uvw" for each in bound_claim(name, csi={"driver": "ebs.csi.aws.com"})),
        *bound_claim("x", awsElasticBlockStore={"volumeID": "x"}),
        using("u", name="running", nodeName="a"),
        attached("u", "a"),
        attached("w", "b"),
    ]
    check(tmp_path, objects, (using("v"), "a b c d"), (using("v", "x"), "c d"), (using("v", "w", "x"), "d"))
