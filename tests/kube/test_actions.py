"""Single changes, conditions and Events, on a real API server under the scheduler's role."""

import asyncio
from contextlib import asynccontextmanager

from schedlog import api
from schedlog.kube import reporting
from schedlog.kube.actions import SELECTED_NODE, SEQ_ANNOTATION, Actions, Changed, Denied, Done, Gone, Unknown
from schedlog.kube.cluster import Cluster
from schedlog.kube.credentials import Login
from schedlog.kube.objects import Pod
from schedlog.kube.reporting import Reporter
from schedlog.kube.server import ApiServer
from schedlog.kube.watching import Watcher
from support.control_plane import wait_until
from support.live import Writer
from support.manifests import from_manifest
from support.story import CONFIG, application, ask, node

PODS = "/api/v1/namespaces/default/pods"


def manifest(name, **spec):
    spec = {"schedulerName": "schedlog", "containers": [{"name": "c", "image": "none"}], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def create(plane, name, **spec):
    return from_manifest(plane.must("POST", PODS, manifest(name, **spec)))


def read(plane, name):
    return from_manifest(plane.must("GET", f"{PODS}/{name}"))


def remove(plane, name):
    plane.must("DELETE", f"{PODS}/{name}", {"gracePeriodSeconds": 0})


@asynccontextmanager
async def acting(plane, user="scheduler"):
    async with ApiServer(Login(plane.kubeconfig_for(user))) as server:
        yield Actions(server)


def test_every_reply_to_a_bind(plane):
    plane.kubelet.stop()
    plane.add_node("n1")
    pod, gone, renamed, spare = (create(plane, name) for name in ("pod", "gone", "renamed", "spare"))
    gated = create(plane, "gated", schedulingGates=[{"name": "example.com/wait"}])
    remove(plane, "gone")
    remove(plane, "renamed")
    create(plane, "renamed")

    async def main():
        async with acting(plane) as actions:
            assert [await actions.bind(pod, "n1", 7), await actions.bind(pod, "n1", 7)] == [Done(), Done()]
            assert (await actions.bind(pod, "n2", 8)).latest.spec.node_name == "n1"
            assert [await actions.bind(each, "n1", 9) for each in (gone, renamed)] == [Gone(), Gone()]
            assert isinstance(await actions.bind(gated, "n1", 9), Changed)
            # Both were decided on a version from before the bind.
            assert isinstance(await actions.mark_unscheduled(pod, "Unschedulable", "late"), Changed)
            assert isinstance(await actions.fail(pod, "TooLate", "late"), Changed)
        async with acting(plane, "observer") as actions:
            assert "pods/binding" in (await actions.bind(spare, "n1", 9)).message
            assert isinstance(await actions.create_pause_pod(manifest("pause")), Denied)
        nobody = plane.write_kubeconfig("nobody", {"token": "wrong"})
        async with ApiServer(Login(nobody)) as server:
            assert isinstance(await Actions(server).bind(spare, "n1", 9), Unknown)

    asyncio.run(main())
    bound = read(plane, "pod")
    assert bound.metadata.annotations == {SEQ_ANNOTATION: "7"}
    assert (bound.condition("PodScheduled").status, bound.status.phase) == ("True", "Pending")
    assert not read(plane, "renamed").spec.node_name


def test_evicting_failing_and_selecting_a_node(plane):
    plane.kubelet.stop()
    plane.add_node("n1")
    victim = create(plane, "victim", nodeName="n1", terminationGracePeriodSeconds=77)
    renamed, doomed = create(plane, "renamed"), create(plane, "doomed")
    remove(plane, "renamed")
    create(plane, "renamed")
    claims = "/api/v1/namespaces/default/persistentvolumeclaims"
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = from_manifest(plane.must("POST", claims, {"metadata": {"name": "data"}, "spec": spec}))

    async def main():
        async with acting(plane) as actions:
            assert [await actions.evict(each, "for a guarantee") for each in (victim, renamed)] == [Done(), Gone()]
            assert await actions.fail(doomed, "ResourceReservationTimeout", "timed out") == Done()
            assert await actions.select_node(claim, "n1") == Done()
            assert isinstance(await actions.select_node(claim, "n2"), Unknown)

    asyncio.run(main())
    assert plane.must("GET", f"{PODS}/victim")["metadata"]["deletionGracePeriodSeconds"] == 77
    assert read(plane, "victim").condition("DisruptionTarget").reason == "PreemptionByScheduler"
    assert read(plane, "renamed").status.conditions == ()
    assert read(plane, "doomed").status.phase == "Failed"
    assert plane.must("GET", f"{claims}/data")["metadata"]["annotations"][SELECTED_NODE] == "n1"


def test_describe_shows_why_and_a_restart_writes_nothing_again(plane, tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "ROUND_S", 0.05)
    log = str(tmp_path / "log")
    requests = [{"type": "ConfigLoaded", "text": CONFIG}, node("n1", 8), application("web", queue="root.mlops")]
    requests += [node("n2", 16, taints=["NoSchedule:secret-tenant="]), application("job", queue="root.ml.train")]
    with Writer(log), api.connect(log) as client:
        client.submit_all([*requests, ask("web", "big", 12), ask("job", "greedy", 7)])
    pods = {name: create(plane, name) for name in ("big", "greedy", "held")}
    pods["gated"] = create(plane, "gated", schedulingGates=[{"name": "example.com/wait"}])

    def events():
        return plane.must("GET", "/apis/events.k8s.io/v1/namespaces/default/events")["items"]

    async def report_until(done):
        async with acting(plane) as actions:
            watcher = Watcher(actions.server, cluster := Cluster(), [Pod], lambda old, new: None)
            await watcher.list_all()
            reporter = Reporter(actions, cluster, log)
            for name, pod in pods.items():
                reporter.waiting(pod, name, {"held": "é" * 2000, "gated": "It has a gate."}.get(name))
            tasks = asyncio.gather(watcher.follow(), reporter.run())
            await asyncio.to_thread(wait_until, done)
            await asyncio.sleep(0.3)
            tasks.cancel()
            await asyncio.wait([tasks])

    asyncio.run(report_until(lambda: len(events()) == 4))
    before = {name: read(plane, name) for name in pods}
    reasons = [pod.condition("PodScheduled").reason for pod in before.values()]
    assert reasons == ["Unschedulable", "SchedulingSkipped", "SchedulingSkipped", "SchedulingGated"]
    assert "root.ml.train would go over its max" in before["greedy"].condition("PodScheduled").message
    described = plane.kubectl("describe", "pod", "big")
    assert "1 node: too small" in described and f"schedlog why {log} default/big" in described
    assert "secret-tenant" not in described

    del pods["gated"]
    asyncio.run(report_until(lambda: True))
    assert len(events()) == 4 and all(read(plane, name).metadata == before[name].metadata for name in pods)


def test_events_wait_behind_binds_and_the_oldest_routine_ones_are_dropped(plane, monkeypatch):
    monkeypatch.setattr(reporting, "EVENTS_KEPT", 2)
    pod = create(plane, "pod")

    def notes():
        return sorted(each["message"] for each in plane.must("GET", "/api/v1/namespaces/default/events")["items"])

    async def main():
        async with acting(plane) as actions:
            reporter = Reporter(actions, Cluster(), "log")
            running = asyncio.create_task(reporter.run())
            actions.no_binds.clear()
            for seq in range(5):
                reporter.warn(pod, "Conflict", "Two queues.", once_for="app")
                reporter.scheduled(pod, "n1", seq)
            await asyncio.sleep(0.2)
            assert notes() == []
            actions.no_binds.set()
            await asyncio.to_thread(wait_until, lambda: len(notes()) >= 3)
            running.cancel()

    asyncio.run(main())
    assert notes() == [*(f"Assigned default/pod to n1, by decision #{seq}." for seq in (3, 4)), "Two queues."]
