"""How pods become requests: sizes, names, holds, gangs and budgets, and what a pod's author cannot gain."""

import base64
import gzip
import json

import pytest
from schedlog import api
from schedlog.api._requests import pack
from schedlog.kube import translation as tr
from schedlog.kube.settings import Settings
from schedlog.schemas.rendering import request_json
from support.manifests import Y, cluster_of, container, from_manifest, manifest, node, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
GROUP = {"name": "workers", "minMember": 2, "minResource": {"cpu": 0.5, "memory": "1Gi"}}


def ask(written, *others, **settings):
    request = tr.ask_request(from_manifest(written), cluster_of(*others, written), Settings(**settings))
    pack(request)  # Raises if the writer would refuse it.
    return request


def app(written, *others, **settings):
    request = tr.app_request(from_manifest(written), cluster_of(*others), Settings(**settings))
    pack(request)
    return request


def play(tmp_path, *requests):
    (tmp_path / "scenario.jsonl").write_text("\n".join(json.dumps(request_json(each)) for each in requests))
    api.run_scenario(tmp_path / "scenario.jsonl", tmp_path / "log")
    with api.open_log(tmp_path / "log") as log:
        return list(log.events())


def gang(*groups, parameters="", **fields):
    return pod(
        annotations={f"{Y}task-groups": json.dumps(groups), f"{Y}schedulingPolicyParameters": parameters}, **fields
    )


@pytest.mark.parametrize(
    ("written", "amount"),
    {
        "1181116006400m": 1181116007,
        "1.1Gi": 1181116007,
        "129e6": 129_000_000,
        "1E3": 1000,
        "+.5k": 500,
        "5.": 5,
        "1n": 1,
        "1e-999999999": 1,
        "2Ti": 2**41,
    }.items(),
)
def test_quantities(written, amount):
    assert ask(pod(containers=[container(memory=written)])).resources == {"memory": amount, "pods": 1}


def test_a_size_is_added_exactly_and_rounded_once():
    assert ask(pod(containers=[container(name, cpu="400u") for name in "abc"])).resources["vcore"] == 2


def test_init_containers_count_with_the_sidecars_before_them():
    sidecar = container("s", cpu="2", memory="1") | {"restartPolicy": "Always"}
    spec = {
        "initContainers": [container("a", memory="10"), sidecar, container("b", cpu="4")],
        "overhead": {"cpu": "1m"},
    }
    assert ask(pod(**spec)).resources == {"vcore": 6001, "memory": 10, "pods": 1}
    assert ask(pod(**spec, resources={"requests": {"cpu": "7"}})).resources == {"vcore": 7001, "memory": 10, "pods": 1}


@pytest.mark.parametrize(
    ("cpu", "reason", "vcore"), [("1", "", 3000), ("4", "Deferred", 4000), ("4", "Infeasible", 3000)]
)
def test_a_resize_counts_the_largest_size_that_the_node_may_hold(cpu, reason, vcore):
    sizes = {"resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "3"}}
    pending = {"conditions": [{"type": "PodResizePending", "reason": reason}]}
    by_container = pod(
        containers=[container(cpu=cpu)], status=pending | {"containerStatuses": [{"name": "main", **sizes}]}
    )
    assert ask(by_container).resources["vcore"] == vcore
    whole = pod(resources={"requests": {"cpu": cpu}}, overhead={"cpu": "100m"}, status=pending | sizes)
    assert ask(whole).resources["vcore"] == (4100 if vcore == 4000 else 3000)


def test_the_first_source_of_a_name_wins_and_a_conflict_is_told():
    written = pod(labels={"applicationId": "b", "queue": "root.b"}, annotations={f"{Y}app-id": "a-uniqueautogen"})
    assert (app(written).app, app(written).queue) == ("a-uid-p", "root.b")
    [warning] = tr.warnings_of(from_manifest(written), cluster_of(), Settings())
    assert "different application ids" in warning


def test_users_never_share_a_default_application():
    pods = [pod(), pod(serviceAccountName="ci"), pod(namespace="n" * 63), pod(namespace="n" * 62 + "m")]
    names = [app(each).app for each in pods]
    assert names[:2] == ["yunikorn-team-autogen", "yunikorn-team.ci-autogen"]
    assert len(set(names)) == 4
    assert max(map(len, names)) <= 63
    assert app(pod(namespace="other", labels={"applicationId": names[0]})).app == "yunikorn-other-autogen"
    unique = {"admissionController.filtering.generateUniqueAppId": "true"}
    assert app(pod(), manifest("ConfigMap", "yunikorn-configs", "schedlog", data=unique)).app == "team-uid-p"


def test_the_user_is_the_service_account_unless_the_annotation_is_trusted():
    written = pod(serviceAccountName="ci", annotations={f"{Y}user.info": '{"user": "root", "groups": ["admins"]}'})
    assert app(written).user == "system:serviceaccount:team:ci"
    assert app(written).groups == ["system:serviceaccounts", "system:serviceaccounts:team", "system:authenticated"]
    trusted = app(written, trust_user_info=True)
    assert (trusted.user, trusted.groups) == ("root", ["admins"])
    assert "user.info" in ask(pod(annotations={f"{Y}user.info": "root"}), trust_user_info=True).held


def test_a_pod_joins_only_an_application_of_its_own_user_and_namespace():
    def hold(user, namespace):
        return tr.join_hold(
            from_manifest(pod(labels={"applicationId": "a"})), cluster_of(), Settings(), user, namespace
        )

    assert hold("system:serviceaccount:team:default", "team") is None
    assert "another user" in hold("system:serviceaccount:team:ci", "team")
    assert "another namespace" in hold("system:serviceaccount:team:default", "other")


def test_nothing_on_a_pod_becomes_a_tag_or_passes_an_acl(tmp_path):
    names = ("application.create.force", "application.user.unchecked", "namespace.resourcequota", "namespace")
    wishes = {prefix + name: "true" for name in names for prefix in ("", Y)} | {"internal." + Y + "placeholder": "true"}
    written = pod(labels=wishes, annotations=wishes | {"secret": "hunter2"}, nodeName="a")
    assert app(written).tags == {"namespace": "team"}
    assert (ask(written).tags, ask(written).placeholder) == (None, False)
    assert "hunter2" not in repr(from_manifest(written))
    config = api.ConfigLoaded("partitions: [{name: default, queues: [{name: root, queues: [{name: default}]}]}]")
    assert [event.reason for event in play(tmp_path, config, app(written)) if event.type == "Rejected"] == ["no-queue"]


def test_a_namespace_sets_the_quota_of_its_own_queue_only(tmp_path):
    def limited(name, cpu):
        return manifest("Namespace", name, annotations={f"{Y}namespace.quota": json.dumps({"cpu": cpu})})

    rules = "[{name: provided, create: true}, {name: tag, value: namespace, create: true}]"
    config = f"partitions: [{{name: default, placementrules: {rules}, queues: [{{name: root, submitacl: '*'}}]}}]"
    events = play(
        tmp_path,
        api.ConfigLoaded(config),
        app(pod(namespace="small"), limited("small", "1500m")),
        app(pod(namespace="large", labels={"queue": "root.small"}), limited("large", 100)),
        app(pod(namespace="own", labels={"queue": "root.own"}), limited("own", 2)),
    )
    quotas = [(event.queue, event.max) for event in events if event.type == "QueueConfigured" and event.dynamic]
    assert quotas == [("root.small", {"vcore": 1500}), ("root.own", {"vcore": 2000})]


def test_a_bad_namespace_annotation_is_skipped_with_a_warning():
    written = {
        "namespace.max.cpu": "2",
        "namespace.guaranteed": "[]",
        "namespace.maxApps": "3",
        "parentqueue": "root.a",
    }
    namespace = manifest("Namespace", "team", annotations={Y + name: text for name, text in written.items()})
    assert app(pod(), namespace).tags == {
        "namespace": "team",
        "namespace.resourcequota": '{"resources":{"vcore":{"value":2000}}}',
        "namespace.resourcemaxapps": "3",
        "namespace.parentqueue": "root.a",
        "namespace.ownqueueonly": "true",
    }
    [warning] = tr.warnings_of(from_manifest(pod()), cluster_of(namespace), Settings())
    assert "namespace.guaranteed" in warning


def test_priority_and_preemption():
    calm = manifest("PriorityClass", "calm", annotations={f"{Y}allow-preemption": "false"})
    request = ask(pod(priority=7, priorityClassName="calm", preemptionPolicy="Never"), calm)
    assert (request.key, request.created_at) == ("team/p/uid-p", 1_767_225_600_000)
    assert (request.priority, request.may_preempt, request.preemptible) == (7, False, False)


def node_tests(*tests):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [test]} for test in tests]}}}


HELD = [
    ("schedulingGates", pod(schedulingGates=[{"name": "wait"}])),
    ("resourceClaims", pod(resourceClaims=[{"name": "gpu"}])),
    ("spec.workloadRef", pod(workloadRef={"name": "w"})),
    ("spec.future", pod(future=1)),
    ("pod-group", pod(labels={"scheduling.x-k8s.io/pod-group": "g"})),
    ("group-name", pod(annotations={"scheduling.k8s.io/group-name": "g"})),
    ("podAffinity", pod(affinity={"podAffinity": {REQUIRED: [{}]}})),
    ("podAntiAffinity", pod(affinity={"podAntiAffinity": {REQUIRED: [{}]}})),
    ("topologySpreadConstraints", pod(topologySpreadConstraints=[{"whenUnsatisfiable": "DoNotSchedule"}])),
    ("spec.tolerations", pod(tolerations=[{"key": "sla", "operator": "Gt", "value": "9"}])),
    ("spec.tolerations", pod(tolerations=[{"key": f"{number:0300}"} for number in range(2000)])),
    ("nodeAffinity", pod(affinity=node_tests({"key": "a", "operator": "Like"}))),
    ("spec.affinity", pod(affinity=node_tests(*({"key": f"a{n}", "operator": "Exists"} for n in range(300))))),
    ("spec.affinity", pod(affinity=node_tests({"key": "a", "operator": "In", "values": ["v" * 2000]}))),
    ("ports", pod(containers=[{"ports": [{"hostPort": port} for port in range(1, 2000)]}])),
    ("spec.volumes", pod(volumes=[{"name": "v", "rbd": {}}])),
    ("team/p-v does not exist", pod(volumes=[{"name": "v", "ephemeral": {}}])),
    ("larger than any node", pod(containers=[container(memory="1e999999999")])),
    ("larger than any node", pod(containers=[container(cpu="8Ei")])),
    ("resource types", pod(containers=[container(**{f"x.io/r{number}": "1" for number in range(200)})])),
    ("resource type", pod(containers=[container(**{"x" * 253 + "/gpus": "1"})])),
    ("resource type", pod(containers=[container(**{"csi/disks": "1"})])),
    *(
        (name, pod(annotations={Y + name: "x" * 5000}))
        for name in ("app-id", "queue", "task-group-name", "task-groups")
    ),
    ("task-groups", pod(annotations={f"{Y}task-groups": '[{"a": ' + "[" * 100_000})),
    ("minMember", gang(GROUP | {"minMember": 0})),
    ("minMember", gang(GROUP | {"minMember": 2**31 - 1})),
    ("minResource", gang({"name": "a", "minMember": 1})),
    ("minResource", gang(GROUP | {"minResource": {"vcore": 1}})),
    ("negative", gang(GROUP | {"minResource": {"cpu": "-1"}})),
    ("too large", gang(GROUP | {"minResource": {"memory": "1Ei"}})),
    ("two groups", gang(GROUP, GROUP)),
    ("workers.affinity.podAffinity", gang(GROUP | {"affinity": {"podAffinity": {REQUIRED: [{}]}}})),
    ("workers.nodeSelector", gang(GROUP | {"nodeSelector": {"": "a"}})),
    ("gangSchedulingStyle", gang(GROUP, parameters="gangSchedulingStyle=hard")),
    ("placeholderTimeoutInSeconds", gang(GROUP, parameters="placeholderTimeoutInSeconds=1e99")),
]


@pytest.mark.parametrize(("field", "written"), HELD, ids=[field for field, _ in HELD])
def test_a_hold_names_its_cause_and_every_request_stays_valid(field, written):
    assert field in ask(written).held
    assert app(written).gang_total is None
    bound = written | {"spec": written["spec"] | {"nodeName": "a"}}
    assert ask(bound).held is None
    pack(tr.foreign_request(from_manifest(bound), cluster_of()))


def test_an_ignored_field_or_operator_holds_nothing():
    written = pod(future=1, tolerations=[{"key": "sla", "operator": "Gt", "value": "9"}])
    request = ask(written, ignore_fields=frozenset({"spec.future", "Gt"}))
    assert (request.held, request.tolerations) == (None, None)


def test_invented_resource_types_cannot_fill_the_log():
    cluster = cluster_of()
    pods = [from_manifest(pod(f"p{n}", containers=[container(**{f"x.io/r{n}": "1"})])) for n in range(600)]
    asks = [tr.ask_request(each, cluster, Settings()) for each in pods]
    assert len({name for each in asks for name in each.resources}) < 50
    assert (asks[0].held, "no node offers" in asks[-1].held) == (None, True)
    cluster.put(pods[-1])
    first = from_manifest(node("a", offers={"x.io/r599": "1"}))
    assert tr.affected_by(cluster.put(first), first, cluster).pods == {"team/p599"}
    assert tr.ask_request(pods[-1], cluster, Settings()).held is None


@pytest.mark.parametrize(
    ("scope", "held"),
    [
        ({}, False),
        ({"namespaces": ["team"]}, True),
        ({"namespaceSelector": {}}, True),
        ({"namespaceSelector": {"matchLabels": {"tier": "gold"}}}, True),
        ({"namespaceSelector": {"matchLabels": {"tier": "lead"}}}, False),
        ({"namespaceSelector": {"matchLabels": {"tier": "lead"}}, "namespaces": ["team"]}, True),
        ({"namespaces": ["team"], "labelSelector": None}, False),
        ({"namespaces": ["team"], "labelSelector": {"matchLabels": {"app": "db"}}}, False),
    ],
)
def test_a_bound_pods_anti_affinity_holds_the_pods_that_it_selects(scope, held):
    terms = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "web"}}, **scope}]}}
    other, web = pod("shy", "other", nodeName="a", affinity=terms), pod(labels={"app": "web"})
    cluster = cluster_of(manifest("Namespace", "team", labels={"tier": "gold"}), other, web)
    assert ("another namespace" in (tr.ask_request(from_manifest(web), cluster, Settings()).held or "")) == held
    ended = from_manifest(other | {"status": {"phase": "Succeeded"}})
    assert tr.affected_by(cluster.put(ended), ended, cluster).pods == {"team/p"}
    assert tr.ask_request(from_manifest(web), cluster, Settings()).held is None


def with_claim(name="p", **spec):
    return pod(name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}], **spec)


LATE = {"provisioner": "disks", "volumeBindingMode": "WaitForFirstConsumer"}


@pytest.mark.parametrize(
    ("claim", "storage", "reason"),
    [
        ({"meta": {"deletionTimestamp": "2026-01-02T00:00:00Z"}}, LATE, "being deleted"),
        ({"status": {"phase": "Lost"}}, LATE, "lost its volume"),
        ({}, {"provisioner": "disks"}, "not bound yet"),
        ({"spec": {"storageClassName": "s", "volumeName": "wish"}}, LATE, "not bound yet"),
        ({}, LATE | {"provisioner": "kubernetes.io/no-provisioner"}, "no provisioner"),
        ({}, LATE | {"provisioner": "counted"}, "tracks storage capacity"),
    ],
)
def test_claims_that_hold_a_pod(claim, storage, reason):
    claim = manifest("PersistentVolumeClaim", "c", "team", **{"spec": {"storageClassName": "s"}} | claim)
    driver = manifest("CSIDriver", "counted", spec={"storageCapacity": True})
    assert reason in ask(with_claim(), claim, manifest("StorageClass", "s", **storage), driver).held


def test_one_pod_at_a_time_gets_a_claim_that_is_for_one_pod():
    spec = {"storageClassName": "s", "accessModes": ["ReadWriteOncePod"]}
    objects = manifest("PersistentVolumeClaim", "c", "team", spec=spec), manifest("StorageClass", "s", **LATE)
    assert ask(with_claim("a"), with_claim("b"), *objects).held is None
    assert "team/a" in ask(with_claim("b"), with_claim("a"), *objects).held
    assert "team/b" in ask(with_claim("a"), with_claim("b", nodeName="n"), *objects).held


def test_a_change_affects_only_what_depends_on_it():
    claim = manifest("PersistentVolumeClaim", "c", "team", spec={"volumeName": "v"})
    cluster = cluster_of(with_claim(), pod("plain"), pod("far", "other"), claim, node("a"), node("b"))

    def affected(written):
        new = from_manifest(written)
        return tuple(" ".join(sorted(each)) for each in tr.affected_by(cluster.put(new), new, cluster))

    limit = {"drivers": [{"name": "disks", "allocatable": {"count": 2}}]}
    for each in (claim, manifest("PersistentVolume", "v"), manifest("StorageClass", "s")):
        assert affected(each) == ("team/p", "", "")
    assert affected(manifest("CSINode", "a", spec=limit)) == ("team/p", "a b", "")
    assert affected(manifest("CSINode", "b", spec=limit)) == ("", "b", "")
    assert affected(manifest("DaemonSet", "d", "other")) == ("other/far", "", "")
    assert affected(manifest("DaemonSet", "d", "other")) == affected(node("c")) == affected(pod("new")) == ("", "", "")
    assert affected(manifest("PodDisruptionBudget", "b", "team")) == affected(pod("new")) == ("", "", "team")


def test_a_gang_gives_placeholders_and_pause_pods():
    labels = {"cost": "ml", f"{Y}queue": "root.other"}
    group = GROUP | {"nodeSelector": {"disk": "ssd"}, "labels": labels, "annotations": {f"{Y}user.info": "{}"}}
    written = gang(group, parameters="gangSchedulingStyle=Hard placeholderTimeoutInSeconds=60", priority=5)
    request, originator, cluster = app(written), from_manifest(written), cluster_of()
    assert request.gang_total == {"vcore": 1000, "memory": 2**31, "pods": 2}
    assert (request.gang_style, request.placeholder_timeout_s, request.gang_barrier) == ("Hard", 60, True)
    found = tr.gang_of(originator, cluster, Settings())
    first, second = tr.placeholder_asks(found, "My_App/1", originator)
    pack(first)
    assert (second.key, second.priority, second.node_selector) == ("My_App/1/workers/1", 5, {"disk": ["ssd"]})
    pause = tr.pause_pod(found, first.key, originator, Settings())
    assert pause["metadata"]["name"].startswith("tg-my-app-1-workers-")
    assert pause["metadata"]["name"] != tr.pause_pod_name(second.key)
    assert pause["metadata"]["labels"] == {"cost": "ml"}
    assert f"{Y}user.info" not in pause["metadata"]["annotations"]
    assert tr.placeholder_key(from_manifest(pause)) == first.key
    assert tr.stands_for(from_manifest(pause), first.resources, cluster)
    pause["spec"]["containers"].append(container("miner", cpu="64"))
    assert not tr.stands_for(from_manifest(pause), first.resources, cluster)
    assert tr.placeholder_key(from_manifest(pod(annotations=pause["metadata"]["annotations"]))) is None


@pytest.mark.parametrize(("allowed", "protected"), [(0, "abc"), (1, "ab"), (3, "")])
def test_a_budget_protects_all_but_the_youngest_pods_that_it_can_spare(allowed, protected):
    status = {"disruptionsAllowed": allowed, "disruptedPods": {"e": "2026-01-01T00:00:00Z"}}
    budget = manifest("PodDisruptionBudget", "b", "team", spec={"selector": {"matchLabels": {"a": "b"}}}, status=status)
    pods = [pod(name, labels={"a": "b"}, nodeName="n") for name in "abce"]
    cluster = cluster_of(budget, *pods, pod("d", labels={"a": "b"}), pod("f", nodeName="n"))
    assert tr.protected_pods("team", cluster) == {f"team/{name}" for name in protected}


def test_an_ending_gives_causes_but_no_messages():
    killed = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "password"}}
    disrupted = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
    status = {"phase": "Failed", "containerStatuses": [{"state": killed}], "conditions": [disrupted]}
    assert tr.ending_of(from_manifest(pod(status=status))) == "Failed, exit code 137, OOMKilled, TerminationByKubelet"
    assert tr.ending_of(from_manifest(pod())) == "Deleted while Pending"


def test_the_config_comes_from_the_first_map_that_has_one(tmp_path):
    text = "partitions: [{name: default, queues: [{name: root, queues: [{name: zipped}]}]}]"
    packed = {"queues.yaml.gz": base64.b64encode(gzip.compress(text.encode())).decode()}
    defaults = manifest("ConfigMap", "yunikorn-defaults", "schedlog", data={"queues.yaml": "plain"})
    assert tr.config_text(cluster_of(), Settings()) is None
    assert (
        tr.config_text(cluster_of(defaults, manifest("ConfigMap", "yunikorn-configs", "schedlog")), Settings())
        == "plain"
    )
    cluster = cluster_of(defaults, manifest("ConfigMap", "yunikorn-configs", "schedlog", binaryData=packed))
    events = play(tmp_path, api.ConfigLoaded(tr.config_text(cluster, Settings())))
    assert "root.zipped" in [event.queue for event in events if event.type == "QueueConfigured"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"minMember": 2, "queue": "research", "networkTopology": {"mode": "soft"}}, None),
        ({"networkTopology": {"highestTierAllowed": 1}}, "networkTopology"),
        ({"subGroupPolicy": [{"name": "rack"}]}, "subGroupPolicy"),
        ({"minMember": 2**31 - 1}, "over 10,000 pods"),
    ],
)
def test_a_pod_group_is_an_application_unless_it_has_a_constraint_that_is_not_followed(spec, words):
    member = pod(annotations={"scheduling.k8s.io/group-name": "g", f"{Y}app-id": "other"})
    namespace = member["metadata"]["namespace"]
    group = {"kind": "PodGroup.scheduling.volcano.sh", "metadata": {"name": "g", "namespace": namespace}, "spec": spec}
    request = ask(member, group)
    assert request.app == f"{namespace}/volcano-podgroup/g"
    assert words in request.held if words else (request.held, app(member, group).queue) == (None, "research")
    assert ask(pod(annotations={f"{Y}app-id": request.app})).app != request.app
