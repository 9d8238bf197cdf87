"""What the page is told of any moment, against `state` and the reports."""

import random
import shutil
import time
from collections import Counter

import pytest
from schedlog import api
from support.busy_cluster import BusyCluster
from support.live import Writer


@pytest.mark.parametrize("seed", range(2))
def test_it_agrees_with_the_state_at_any_event(tmp_path, seed):
    location, rng = BusyCluster(seed).play(tmp_path / "log", 150), random.Random(seed)
    with api.open_log(location) as log, api.TimeMachine(location) as machine:
        commits = [event.seq for event in log.events(type="CycleCommitted")]
        for seq in rng.sample(commits, 12):
            state = log.state(seq)
            asks = Counter((ask["app"], ask["state"] == "allocated") for ask in state["asks"].values())
            live = machine.applications(seq, state="live")["rows"]
            assert {app["app"]: (app["state"], app["pending"], app["placed"]) for app in live} == {
                name: (app["state"], asks[name, False], asks[name, True]) for name, app in state["apps"].items()
            }
            assert {queue["path"]: queue["allocated"] for queue in machine.queues(seq)["rows"]} == {
                path: queue["allocated"].get("vcore") for path, queue in state["queues"].items()
            }
            gangs = machine.placeholders(seq)
            assert {swap["real_key"] for swap in gangs["rows"]} == {
                key for key, ask in state["asks"].items() if ask["state"] == "replacing"
            }
            assert gangs["counts"]["open"] == sum(ask["placeholder"] for ask in state["asks"].values())


def test_it_notices_a_log_that_grows_or_is_replaced(tmp_path):
    cluster, location = BusyCluster(1), tmp_path / "log"
    with api.TimeMachine(cluster.play(location, 20)) as machine:
        before = machine.moment()["seq"]
        cluster.play(location, 20)
        assert machine.moment()["seq"] == machine.span()["last_seq"] > before
        machine.queues(before), machine.events(before)
        shutil.rmtree(location)
        BusyCluster(2).play(location, 60)
        with api.TimeMachine(location) as fresh:
            assert (machine.queues(before), machine.events(before)) == (fresh.queues(before), fresh.events(before))


def test_its_cache_may_be_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with api.TimeMachine(BusyCluster(1).play(tmp_path / "log", 20)) as machine:
        before = machine.events()
        shutil.rmtree(tmp_path / "cache")
        assert machine.events() == before


def test_a_chart_of_the_past_does_not_catch_up_with_the_log(tmp_path):
    cluster, location = BusyCluster(1), tmp_path / "log"
    with api.TimeMachine(cluster.play(location, 20)) as machine:
        seq, before = machine.moment()["seq"], machine.usage("vcore")
        cluster.play(location, 20)
        assert machine.usage("vcore", at_least=seq) == before
        assert machine.usage("vcore", at_least=seq + 1)["end_ms"] > before["end_ms"]


def test_waits_grow_while_a_live_writer_is_idle(tmp_path):
    location = tmp_path / "log"
    with Writer(location) as writer, api.connect(location) as client, api.TimeMachine(location) as machine:
        client.submit({"type": "AppSubmitted", "app": "a", "user": "ann"})
        time.sleep(0.3)
        now = machine.moment()
        (app,) = machine.applications(api.iso_time(now["time_ms"]))["rows"]
        assert app["waited_ms"] == now["time_ms"] - app["accepted_ms"] >= 300
        assert machine.applications("now")["rows"][0]["waited_ms"] >= app["waited_ms"]
        writer.stop()
        assert machine.moment("now") == machine.moment()
        assert machine.moment()["time_ms"] == machine.span()["now_ms"] >= now["time_ms"]
