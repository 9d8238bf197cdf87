"""What an observer records of pods and nodes, with the clock in the test's hands."""

import random
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from schedlog import api
from schedlog.kube.cluster import Cluster
from schedlog.kube.monitor import Monitor
from schedlog.kube.observing.history import History
from schedlog.kube.observing.requests import Requests
from schedlog.kube.observing.summary import Summary
from schedlog.kube.settings import Settings
from support.live import logged_events
from support.manifests import from_manifest

T0 = 1_700_000_000
Y = "yunikorn.apache.org/"


def stamp(second):
    return datetime.fromtimestamp(T0 + second, UTC).isoformat()


def node(name="n1", uid="1", created=-99, cpu="8", **spec):
    meta = {"name": name, "uid": uid, "creationTimestamp": stamp(created)}
    room = {"cpu": cpu, "pods": "110"}
    return from_manifest({"kind": "Node", "metadata": meta, "spec": spec, "status": {"allocatable": room}})


def pod(name, created=0, on="", bound=None, ended=None, cpu="1", meta=(), **spec):
    meta = {"name": name, "namespace": "ml", "uid": "u", "creationTimestamp": stamp(created), **dict(meta)}
    spec |= {"nodeName": on, "containers": [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]}
    status = {"phase": "Running" if on else "Pending"}
    if bound is not None:
        status["conditions"] = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(bound)}]
    if ended is not None:
        state = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": stamp(ended)}}
        status |= {"phase": "Failed", "containerStatuses": [{"name": "c", "state": state}]}
    return from_manifest({"kind": "Pod", "metadata": meta, "spec": spec, "status": status})


def member(name, placeholder=False, **fields):
    marks = {f"{Y}app-id": "gang", f"{Y}task-group-name": "workers", f"{Y}placeholder": str(placeholder).lower()}
    return pod(name, meta={"annotations": marks}, schedulerName="yunikorn", **fields)


class Watch:
    """Delivers changes at the given seconds, with the heartbeats that would come between them."""

    def __init__(self, history, second):
        self._history, self._second, self._objects = history, second, {}

    def until(self, second):
        for each in range(self._second, second):
            self._history.keep_up((T0 + each) * 1000)
        self._second = second
        return (T0 + second) * 1000

    def put(self, second, *objects):
        for each in objects:
            self._history.changed(self._objects.get(each.ref), each, self.until(second))
            self._objects[each.ref] = each

    def delete(self, second, *objects):
        for each in objects:
            self._history.changed(each, None, self.until(second))
            self._objects.pop(each.ref, None)


class Observed:
    def __init__(self, location):
        self.location = location

    @contextmanager
    def running(self, start, stop, nodes, pods=()):
        with api.open_recorder(self.location, "test") as recorder:
            history = History(recorder, Requests(Cluster(), Settings()), Summary(Monitor()))
            history.reconcile(nodes, pods, (T0 + start) * 1000, ("restart", "Down."))
            yield (watch := Watch(history, start))
            history.finish(watch.until(stop))

    def told(self, *types):
        """Each event's second, type and name."""
        return [
            (event.time // 1000 - T0, event.type, event.key.split("/")[1] if hasattr(event, "key") else event.node)
            for event in logged_events(self.location, *types)
        ]

    def core_seconds(self):
        with api.open_log(self.location) as log:
            rows = log.analytics.usage_by("app").rows
            return {row.key["app"]: row.resource_seconds for row in rows if row.resource == "vcore"}


@pytest.fixture
def observed(tmp_path):
    yield (observed := Observed(tmp_path / "log"))
    with api.open_log(observed.location) as log:
        assert log.audit().ok


def test_what_was_missed_gets_its_own_times(observed):
    first = [pod(name, -50, "n1", -40) for name in ("ended", "gone", "stays")]
    with observed.running(0, 10, [node()], [*first, pod("waits", -20), pod("old", -50, "n1", -40, -30)]) as watch:
        watch.put(1, pod("done", 1), pod("done", 1, "n1", 1))
        watch.put(9, pod("done", 1, "n1", 1, 9))
    later = [pod("ended", -50, "n1", -40, 30), first[2], pod("waits", -20, "n2", 60), pod("brief", 20, "n1", 25, 45)]
    for start in (100, 110):
        with observed.running(start, 110, [node(), node("n2", created=50)], [*later, pod("done", 1, "n1", 1, 9)]):
            pass
    lasted = {"ended": 30, "gone": 10, "stays": 110, "done": 8, "waits": 50, "brief": 20}
    assert observed.core_seconds() == {f"ml/pod/{name}": seconds for name, seconds in lasted.items()}
    with api.open_log(observed.location) as log:
        waits = {row.key["app"]: row.max_s for row in log.analytics.waits("app").rows}
        assert waits == {"ml/pod/waits": 80, "ml/pod/brief": 5, "ml/pod/done": 0}
        assert "OOMKilled" in str(log.why("ml/ended"))
        assert "1 min 20 s" in str(log.why("ml/waits")) and ", and found waiting at" in str(log.why("ml/waits"))


def test_nodes_change_go_and_come_back_under_their_pods(observed):
    early = pod("early", 1, "n2", 1)
    with observed.running(0, 9, [node()]) as watch:
        watch.put(1, node(), early)
        watch.put(2, node("n2"))
        watch.put(3, node(unschedulable=True))
        watch.put(4, node(cpu="4"))
        watch.delete(5, node("n2"))
        watch.put(6, early)
        watch.put(7, node("n2", uid="2"))
    with observed.running(30, 40, [node("n2", uid="3", created=20)], [early]):
        pass
    assert observed.told("NodeAdded", "NodeCordoned", "NodeUncordoned", "NodeLeft")[1:] == [
        (2, "NodeAdded", "n2"),
        (3, "NodeCordoned", "n1"),
        (4, "NodeUncordoned", "n1"),
        (5, "NodeLeft", "n2"),
        (7, "NodeAdded", "n2"),
        (9, "NodeLeft", "n1"),
        (9, "NodeLeft", "n2"),
        (20, "NodeAdded", "n2"),
    ]
    assert observed.core_seconds() == {"ml/pod/early": 3 + 2 + 20}


def test_a_pod_is_resized_and_its_name_and_application_come_back(observed):
    again = {"uid": "v"}
    with observed.running(0, 200, [node()]) as watch:
        watch.put(1, pod("p", 1))
        watch.put(2, pod("p", 1, nodeSelector={"zone": "a"}))
        watch.put(3, pod("p", 1, "n1", 3))
        watch.put(5, pod("p", 1, "n1", 3, cpu="3"))
        watch.delete(6, pod("p", 1, "n1", 3, cpu="3"))
        for second in (10, 100):
            watch.put(second, pod("p", second, "n1", meta=again))
            watch.delete(second + 1, pod("p", second, "n1", meta=again))
    assert observed.core_seconds() == {"ml/pod/p": 2 + 3 + 1 + 1}
    assert [event.node_selector for event in logged_events(observed.location, "AskUpdated")] == [{"zone": ["a"]}]
    ends = [
        each.time // 1000 - T0
        for each in logged_events(observed.location, "AppStateChanged")
        if each.state == "Completed"
    ]
    assert ends == [41, 131]


def test_each_pod_gets_its_application_and_queue(observed):
    volcano = {"scheduling.k8s.io/group-name": "g", "scheduling.volcano.sh/queue-name": "Batch"}
    metas = [
        {"labels": {"applicationId": "etl", "queue": "root.data.etl"}},
        {"labels": {"applicationId": "etl"}, "namespace": "other"},
        {"annotations": volcano},
        {"ownerReferences": [{"kind": "Job", "name": "j", "controller": True}], "annotations": {f"{Y}queue": "a b"}},
    ]
    with observed.running(0, 1, [node()], [pod(f"p{at}", meta=meta) for at, meta in enumerate(metas)]):
        pass
    assert [(event.app, event.queue) for event in logged_events(observed.location, "AppAccepted")] == [
        ("etl", "root.data.etl"),
        ("other/etl", "root.other"),
        ("ml/podgroup/g", "root.batch"),
        ("ml/job/j", "root.ml"),
    ]


def test_placeholders_are_replaced_live_and_in_a_gap(observed):
    held = [member(f"ph{at}", True, on=f"n{at}", bound=1) for at in (1, 2, 3, 4)]
    nodes = [node(f"n{at}") for at in (1, 2, 3, 4)]
    with observed.running(0, 20, nodes) as watch:
        watch.put(1, *(member(f"ph{at}", True) for at in (1, 2, 3, 4)), *held)
        watch.put(2, member("a"), member("b"))
        watch.delete(3, *held[:2])
        watch.put(4, member("a", on="n2", bound=4))
    real = [member("a", on="n2", bound=4), member("b", on="n3", bound=30)]
    with observed.running(50, 60, nodes, real):
        pass
    swaps = logged_events(observed.location, "ReplacementConfirmed")
    assert [(each.key, each.partner_key) for each in swaps] == [("ml/a/u", "ml/ph2/u"), ("ml/b/u", "ml/ph3/u")]
    assert [(at, name) for at, _, name in observed.told("Released")] == [
        (4, "ph2"),
        (4, "ph1"),
        (20, "ph4"),
        (30, "ph3"),
    ]


def test_the_real_pods_of_a_gang_that_timed_out_replace_nothing(observed):
    with observed.running(0, 20, [node()]) as watch:
        watch.put(1, member("a"), member("ph1", True), member("ph2", True), member("ph1", True, on="n1", bound=1))
        watch.delete(5, member("ph1", True, on="n1", bound=1), member("ph2", True))
        watch.put(6, member("a", on="n1", bound=6))
    assert observed.told("Released", "ReplacementStarted") == [(5, "Released", "ph1")]


def test_a_quiet_log_keeps_up_with_the_clock(observed):
    with api.open_recorder(observed.location, "test") as recorder:
        history = History(recorder, Requests(Cluster(), Settings()), Summary(Monitor()))
        history.reconcile([node()], [pod("p", -9, "n1", -9)], T0 * 1000, ("restart", ""))
        Watch(history, 0).until(61)
        recorder.sync()
        assert observed.core_seconds() == {"ml/pod/p": 60}


@pytest.mark.parametrize("seed", range(2))
def test_the_log_equals_a_random_cluster_however_it_is_interrupted(observed, seed):
    dice, nodes, pods = random.Random(seed), {}, {}

    def make(name):
        fields = pods[name]
        return member(name, name < "c", **fields) if name < "f" else pod(name, **fields)

    def change(second):
        """Returns an object, and whether it was deleted."""
        place, name = dice.choice("xyz"), dice.choice("abcdefgh") + str(second // 40)
        if dice.random() < 0.15:
            if place in nodes:
                return nodes.pop(place), True
            return nodes.setdefault(place, node(place, str(second), second)), False
        if name not in pods:
            pods[name] = {"created": second}
            return make(name), False
        fields = pods[name]
        if "gone" in fields:
            return None, False
        if "ended" in fields or dice.random() < 0.15:
            last, pods[name] = make(name), {"gone": True}
            return last, True
        step = dice.choice([{"ended": second}, {"cpu": dice.choice("12")}])
        fields |= step if "on" in fields else {"on": place, "bound": second}
        return make(name), False

    for start in range(0, 200, 25):
        listed = [make(name) for name in pods if "gone" not in pods[name]]
        with observed.running(start, start + 15, [*nodes.values()], listed) as watch:
            for second in range(start, start + 15):
                each, deleted = change(second)
                if each:
                    (watch.delete if deleted else watch.put)(second, each)
        live = {name: each.get("on") for name, each in pods.items() if not each.keys() & {"gone", "ended"}}
        with api.open_recorder(observed.location, "test") as recorder:
            logged = {key.split("/")[1]: recorder.ask(key).node for key in recorder.keys}
            assert set(recorder.nodes) == set(nodes) and logged.keys() <= live.keys()
        assert {name: on for name, on in logged.items() if on} == {name: on for name, on in live.items() if on in nodes}
        assert all(name in logged for name, on in live.items() if not on)
        for second in range(start + 15, start + 25):
            change(second)


def test_a_whatif_takes_the_shown_baseline_and_a_namespaces_max(observed, tmp_path):
    with observed.running(0, 30, [node()]) as watch:
        watch.put(1, *(each for name in "ab" for each in (pod(name, 1), pod(name, 1, "n1", 1))))
        watch.put(11, *(pod(name, 1, "n1", 1, 11) for name in "ab"))
    with api.open_log(observed.location) as log:
        (tmp_path / "queues.yaml").write_text(log.config())
        same = log.whatif(config=tmp_path / "queues.yaml")
        assert same.trusted and same.total.after == same.total.before and same.total.after.waits.jobs == 2
        assert log.whatif(max="ml=1").total.after.waits.max_s == 10
