"""Importing from releases of YuniKorn that name allocations differently."""

import json
from uuid import NAMESPACE_OID, uuid5

import pytest
from schedlog import api
from support.cli import run_cli
from support.live import logged_events
from support.yunikorn import START, TICK, Buffer, OldStory, Story, gang_story, serving, usage_of


@pytest.fixture
def files(tmp_path):
    """Writes documents, and returns their files and then the path for a new log."""

    def files(*documents):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for number, document in enumerate(documents):
            (folder / str(number)).write_text(json.dumps(document))
        return [folder / str(number) for number in range(len(documents))], folder / "log"

    return files


@pytest.fixture
def load(files):
    return lambda *documents: api.import_history(*files(*documents)).written


def spark_story(story):
    """The key of each pod is the id that 1.5 gives to the allocation of the pod before it."""
    story.node("n1")
    story.node("n2")
    story.app("spark")
    for key, cores in [("exec", 1000), ("exec-0", 2000), ("exec-0-0", 3000)]:
        story.ask("spark", key, cores)
    for key, node in [("exec", "n1"), ("exec-0", "n2"), ("exec-0-0", "n1")]:
        story.charge_node(key, node)
        story.allocated(key, node)
    story.release("exec-0", 501)
    story.release("exec")
    story.ask("spark", "exec-1", 500)
    return story


def fates(log):
    return [(e.key, e.node) for e in logged_events(log, "Allocated")], [
        (e.key, e.reason) for e in logged_events(log, "Released")
    ]


SPARK = (
    [("exec", "n1"), ("exec-0", "n2"), ("exec-0-0", "n1")],
    [("exec-0", "PREEMPTED_BY_SCHEDULER"), ("exec", "STOPPED_BY_RM")],
)


@pytest.mark.parametrize("kind", [Story, OldStory])
def test_asks_nodes_waits_and_usage_are_right(load, kind):
    log = load(spark_story(kind()).batch()).log
    assert fates(log) == SPARK
    asked = {e.key: e.time for e in logged_events(log, "AskSubmitted")}
    assert list(asked) == ["exec", "exec-0", "exec-0-0", "exec-1"]
    assert [e.time - asked[e.key] for e in logged_events(log, "Allocated")] == [10_000, 14_000, 18_000]
    queues, nodes = usage_of(log)
    assert (queues["root.a"], nodes) == (({"vcore": 3000}, {"vcore": 500}), {"n1": {"vcore": 3000}, "n2": {}})
    assert not any(e.inferred for e in logged_events(log, "AppAccepted"))


@pytest.mark.parametrize("tell", [gang_story, spark_story])
@pytest.mark.parametrize("dumped", [False, True])
def test_1_5_gives_the_log_that_later_releases_give_wherever_it_starts(load, tell, dumped):
    def head(story, lowest):
        return load(story.batch(lowest, lowest=lowest), *[story.dump()] * dumped).head

    old, new = tell(OldStory()), tell(Story())
    for lowest in range(0, len(new.records) - 5, 3):
        assert head(old, lowest) == head(new, lowest), lowest


@pytest.mark.parametrize("kind", [Story, OldStory])
def test_a_url_is_resumed_after_every_record(tmp_path, kind):
    story, buffer = spark_story(kind()), Buffer()
    with serving(buffer) as url:
        for record in story.records:
            buffer.records.append(record)
            api.import_history(url, tmp_path / "log")
    assert fates(tmp_path / "log") == SPARK


def test_a_pod_that_1_5_recovered_keeps_its_key(load):
    story = OldStory()
    story.node("n1")
    story.app("db")
    story.ask("db", "db", 500)
    story.recovered.add("db-0")
    story.pods["db-0"] = {"allocationKey": "db-0", "applicationId": "db", "resource": {"vcore": 1000}}
    story.charge_node("db-0", "n1")
    story.allocated("db-0", "n1")
    story.release("db-0")
    assert fates(load(story.batch()).log) == ([("db-0", "n1")], [("db-0", "STOPPED_BY_RM")])


def test_a_node_that_comes_with_its_pods_has_its_capacity(load):
    story = OldStory()
    story.say(3, "n1", 1, 302, message="schedulable: false")
    story.say(4, "root", 1, 403)
    story.say(3, "n1", 2, 303, "pod", 100)
    story.say(3, "n1", 2, cores=8000)
    log = load(story.batch()).log
    assert [e.resources for e in logged_events(log, "NodeUpdated")] == [{"vcore": 8000}]
    assert len(logged_events(log, "NodeCordoned")) == 1


def test_a_nodes_occupied_total_is_a_foreign_allocation(load):
    story = gang_story(OldStory())
    story.say(3, "n1", 1, 305, cores=300)
    story.say(3, "n1", 1, 305, cores=200)
    assert usage_of(load(story.batch()).log)[1] == {"n1": {"vcore": 3000}, "n2": {"vcore": 2000}}
    story.say(3, "n1", 1, 305)
    dump = story.dump()
    dump["nodes"][0]["nodesInfo"][1]["occupied"] = {"vcore": 50}
    log = load(story.batch(), dump).log
    assert usage_of(log)[1] == {"n1": {"vcore": 2800}, "n2": {"vcore": 2050}}
    assert not logged_events(log, "Discrepancy")


@pytest.mark.parametrize("sent", [(4000, 6000), (6000, 12000)], ids=["1.5.0", "1.5.1"])
def test_a_quota_changes_to_its_new_value(load, sent):
    story = gang_story(OldStory())
    for cores in sent:
        story.say(4, "root.a", 1, 403, cores=cores)
    log = load(story.batch(), story.dump()).log
    quotas = [e.max for e in logged_events(log, "QueueConfigured") if e.queue == "root.a" and e.max]
    assert quotas == [{"vcore": 6000}, {"vcore": 12000}]


@pytest.mark.parametrize("release", ["1.4", "1.5"])
def test_an_old_dump_alone_dates_an_ask_from_its_request(load, release):
    story = gang_story(OldStory(release))
    dump = story.dump()
    dump["applications"][0]["allocations"][0] |= {"requestTime": START, "allocationTime": START + TICK}
    log = load(dump).log
    assert usage_of(log)[1] == {"n1": {"vcore": 2800}, "n2": {"vcore": 2000}}
    assert {e.key: e.created_at for e in logged_events(log, "AskSubmitted")}["db-1"] == START // 10**6


def refusal(sources, log):
    stderr = run_cli("import", *sources, "--log", log, expect=2).stderr
    assert not log.exists() and not list(log.parent.glob(".draft-*"))
    return stderr


def test_the_events_of_1_4_are_refused(files, tmp_path):
    story = gang_story(OldStory("1.4"))
    only_a_release = story.batch(-4, lowest=len(story.records) - 4)
    for documents in ([story.batch()], [only_a_release], [story.batch(0, 8), story.dump()]):
        assert "YuniKorn 1.4" in refusal(*files(*documents))
    idle = Buffer(OldStory("1.4").records)
    idle.dump = Story().dump() | {"clusterInfo": [{"rmBuildInformation": [{"buildVersion": "1.4.0"}]}]}
    for buffer in (Buffer(story.records), idle):
        with serving(buffer) as url:
            assert "random UUID" in refusal([url], tmp_path / "log")


def test_keys_that_are_uuids_are_not_taken_for_1_4(load):
    story, keys = Story(), [str(uuid5(NAMESPACE_OID, name)) for name in "ab"]
    story.node("n1")
    story.app("web")
    for key in keys:
        story.run("web", key, 1000, "n1")
    for key in keys:
        story.release(key)
    for lowest in range(len(story.records) - 2):
        log = load(story.batch(lowest, lowest=lowest)).log
        assert logged_events(log, "Released")[-1].key == keys[1]


def test_an_ask_for_several_allocations_is_refused(files):
    story = gang_story(OldStory())
    dump = story.dump()
    dump["applications"][1]["requests"][0]["pendingCount"] = 3
    assert "waiting of gang is for several allocations" in refusal(*files(dump))
    story.charge_node("db-1", "n2")
    Story.say(story, 2, "db", 2, 200, "db-1-1", 1000)
    assert "db-1 of db is for several allocations" in refusal(*files(story.batch()))


def test_a_dump_of_1_3_is_refused(files):
    dump = {"Timestamp": START, "ClusterInfo": [{"clusterName": "k"}], "ContainerHistory": [], "Queues": []}
    assert "1.3 or earlier" in refusal(*files(dump))
