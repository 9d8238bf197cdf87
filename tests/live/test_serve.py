"""Starting, stopping, reloading and watching a writer, as an operator does."""

import json
import signal
import socket
import time

import pytest
from schedlog import api
from schedlog.journal import open_store
from schedlog.scheduler.history.snapshots import SnapshotStore
from support.cli import run_cli
from support.live import Writer, answer_to, assert_verifies, kafka_on_demand, logged_events, send_raw, wait_until

CONFIG = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: %s}]}]}]"


def node(name, **fields):
    return {"type": "NodeAdded", "node": name, "resources": {"vcore": 4}, "request_id": name, **fields}


@kafka_on_demand
def test_a_writers_life(log_location, tmp_path):
    config = tmp_path / "queues.yaml"
    config.write_text(CONFIG % "first")
    with Writer(log_location, "--config", config) as writer:
        config.write_text("partitions: [")
        writer.signal(signal.SIGHUP)
        assert "queues.yaml" in writer.wait_for("config not submitted")["error"]
        config.write_text(CONFIG % "second")
        writer.signal(signal.SIGHUP)
        writer.wait_for("config loaded", count=2)
        assert writer.stop() == 0
    assert all(json.loads(line)["log"] for line in writer.lines)
    before = logged_events(log_location)
    assert [event.text for event in before if event.type == "ConfigLoaded"] == [CONFIG % "first", CONFIG % "second"]
    with open_store(log_location) as store:
        assert SnapshotStore(store).newest()[1].seq == before[-1].seq

    with Writer(log_location, "--config", config) as writer:
        writer.signal(signal.SIGINT)
        assert writer.wait() == 0
    with Writer(log_location):
        added = logged_events(log_location)[len(before) :]
        send_raw(log_location, {"type": "AppSubmitted", "app": "a", "user": "u", "queue": "second", "request_id": "a"})
        assert answer_to(log_location, "a").type == "AppSubmitted"
    assert [event.type for event in added] == ["WriterStarted", "CycleCommitted"] * 2
    assert f"schedlog {added[0].release}\n" == run_cli("--version").stdout
    assert_verifies(log_location)


def test_two_writers_on_one_machine_have_their_own_ids_and_metrics(tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    with Writer(one) as writer, Writer(other) as neighbour:
        send_raw(one, node("n1"), b"junk")
        wait_until(lambda: writer.metric("schedlog_requests_total") == 2)
        assert writer.metric('schedlog_refusals_total{reason="malformed",type="Rejected"}') == 1
        assert writer.metric('schedlog_live{kind="nodes"}') == 1
        assert neighbour.metric("schedlog_requests_total") == 0
        status, health = writer.get("/healthz")
        assert (status, json.loads(health)["role"]) == (200, "writing")
        assert writer.wait_for("starting")["metrics"].startswith("http://127.0.0.1:")
    assert len({logged_events(log, "LogOpened")[0].log_id for log in (one, other)} - {None}) == 2


def test_timers_fire_on_time_across_a_restart_and_an_idle_writer_writes_nothing(tmp_path):
    log = tmp_path / "log"
    busy = {"type": "AskSubmitted", "app": "a", "resources": {"vcore": 4}}
    drain = {"type": "NodeDecommissionRequested"}
    with Writer(log):
        send_raw(log, node("n1"), node("n2"), {"type": "AppSubmitted", "app": "a", "user": "u"})
        send_raw(log, busy | {"key": "k1", "node": "n1"}, busy | {"key": "k2", "node": "n2"})
        send_raw(log, drain | {"node": "n1", "timeout_s": 0.2, "request_id": "drain"})
        (fired,) = wait_until(lambda: logged_events(log, "TimerFired"))
        assert 0 <= fired.time - fired.deadline < 200
        send_raw(log, drain | {"node": "n2", "timeout_s": 1, "request_id": "later"})
        asked = answer_to(log, "later")
    with Writer(log):
        fired = wait_until(lambda: logged_events(log, "TimerFired")[1:])[0]
        assert fired.deadline == asked.time + 1000 <= fired.time
        events = logged_events(log)
        time.sleep(0.7)
        assert logged_events(log) == events
    assert_verifies(log)


def test_a_second_writer_is_refused_on_a_directory(tmp_path):
    with Writer(tmp_path / "log"):
        assert "Another writer" in run_cli("serve", tmp_path / "log", expect=2).stderr
        send_raw(tmp_path / "log", node("n1"))
        assert answer_to(tmp_path / "log", "n1").type == "NodeAdded"


def test_a_new_writer_ends_an_idle_one_on_kafka_unless_it_cannot_start(kafka_location, tmp_path):
    with Writer(kafka_location) as old:
        run_cli("serve", kafka_location, "--config", tmp_path / "missing.yaml", expect=2)
        send_raw(kafka_location, node("n1"))
        answer_to(kafka_location, "n1")
        with Writer(kafka_location):
            assert old.wait(20) == 2
            assert "Another writer" in old.wait_for("stopped")["error"]
            send_raw(kafka_location, node("n2"))
            assert answer_to(kafka_location, "n2").type == "NodeAdded"


@pytest.mark.parametrize("address", ["http", "70000", "a:b:1", ""])
def test_a_bad_metrics_address_creates_no_log(tmp_path, address):
    assert "--metrics takes" in run_cli("serve", tmp_path / "log", "--metrics", address, expect=2).stderr
    assert not (tmp_path / "log").exists()


def test_a_metrics_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}" in run_cli("serve", tmp_path / "log", "--metrics", port, expect=2).stderr


def test_a_writer_stopped_while_it_starts_claims_nothing(tmp_path):
    control = api.Control()
    control.stop()
    api.serve(tmp_path / "log", control=control)
    assert not (tmp_path / "log").exists()


def test_a_virtual_log_is_not_served(tmp_path):
    run_cli("demo", "--log", tmp_path / "log", expect=0)
    assert "keeps its clock" in run_cli("serve", tmp_path / "log", expect=2).stderr
