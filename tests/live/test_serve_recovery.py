"""A restore, a takeover, a clock that steps and an engine that goes round in circles: none may harm the log."""

import json
import signal
import time

import pytest
from schedlog import api
from schedlog.journal import open_store
from schedlog.scheduler.core.engine import DEFAULT_BUDGET, Engine
from support.cli import run_cli
from support.live import Writer, answer_to, assert_verifies, logged_events, send_raw, wait_until

CONFIG = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: %s}]}]}]"
YEAR_S = 365 * 86_400
APP = {"type": "AppSubmitted", "app": "a", "user": "ann"}


def node(name):
    return {"type": "NodeAdded", "node": name, "resources": {"vcore": 4}, "request_id": name}


def ask(key, **fields):
    return {"type": "AskSubmitted", "app": "a", "key": key, "resources": {"vcore": 1}, "request_id": key, **fields}


def restored(source, target):
    """A copy of a journal in which an old NodeRemoved would evict live work, with its requests mirrored."""
    n1 = {"type": "NodeAdded", "node": "n1", "resources": {"vcore": 4}}
    history = [n1, {"type": "NodeRemoved", "node": "n1"}, n1, APP, ask("live")]
    with Writer(source) as writer:
        send_raw(source, *history)
        answer_to(source, "live")
        writer.stop()
    run_cli("copy", source, target, expect=0)
    send_raw(target, *history, node("waiting"))


def test_a_restored_log_does_not_answer_its_history_again(log_location, tmp_path):
    log = log_location
    restored(tmp_path / "old", log)
    before = logged_events(log)
    assert "--inbox-start end" in run_cli("serve", log, expect=2).stderr
    assert "cannot be read from position 99" in run_cli("serve", log, "--inbox-start", 99, expect=2).stderr
    assert logged_events(log) == before
    with Writer(log, "--inbox-start", "end") as writer:
        writer.stop()
    send_raw(log, node("new"))
    with Writer(log):  # The choice is in the log, although nothing was answered under it.
        answer_to(log, "new")
    added = [event.type for event in logged_events(log)[len(before) :] if event.type != "CycleCommitted"]
    assert added == ["InboxChanged", "WriterStarted", "WriterStarted", "NodeAdded"]
    assert_verifies(log)


@pytest.mark.parametrize("start, removals", [("beginning", 2), (6, 1)])
def test_an_unfamiliar_inbox_is_read_from_where_the_operator_says(tmp_path, start, removals):
    restored(tmp_path / "old", log := tmp_path / "log")
    with Writer(log, "--inbox-start", start):
        assert answer_to(log, "waiting").type == "NodeAdded"
    assert len(logged_events(log, "NodeRemoved")) == removals


def test_a_bad_inbox_start_creates_no_log(tmp_path):
    assert "'beginning', 'end'" in run_cli("serve", tmp_path / "log", "--inbox-start", "soon", expect=2).stderr
    assert not (tmp_path / "log").exists()


def loaded(log):
    return [event.text for event in logged_events(log, "ConfigLoaded")]


def send_config(log, leaf):
    send_raw(log, {"type": "ConfigLoaded", "text": CONFIG % leaf, "request_id": leaf})
    answer_to(log, leaf)


def test_a_takeover_or_a_restart_keeps_a_submitted_config_until_the_file_is_edited(tmp_path):
    log, file = tmp_path / "log", tmp_path / "queues.yaml"
    file.write_text(CONFIG % "file")
    with Writer(log, "--config", file) as writer, Writer(log, "--config", file, "--standby") as standby:
        send_config(log, "sent")
        writer.kill()
        standby.wait_for("writing")
    with Writer(log, "--config", file):
        assert loaded(log) == [CONFIG % "file", CONFIG % "sent"]
    file.write_text(CONFIG % "sent")  # An edit that only catches up with the log must be noted too.
    with Writer(log, "--config", file):
        send_config(log, "later")
    with Writer(log, "--config", file) as writer:
        assert loaded(log)[-1] == CONFIG % "later"
        writer.signal(signal.SIGHUP)
        writer.wait_for("config loaded")
    assert loaded(log)[-1] == CONFIG % "sent"
    assert_verifies(log)


def test_a_standbys_stale_copy_of_the_file_does_not_undo_a_reload(tmp_path):
    log, file, copy = tmp_path / "log", tmp_path / "queues.yaml", tmp_path / "copy.yaml"
    for each in (file, copy):
        each.write_text(CONFIG % "old")
    with Writer(log, "--config", file) as writer, Writer(log, "--config", copy, "--standby") as standby:
        file.write_text(CONFIG % "new")
        writer.signal(signal.SIGHUP)
        writer.wait_for("config loaded", count=2)
        writer.kill()
        standby.wait_for("writing")
    assert loaded(log) == [CONFIG % "old", CONFIG % "new"]


def stepped_clock(file):
    """The wall clock is off by as many seconds as the file says."""
    return f"""
import os, time
true_ns = time.time_ns
time.time_ns = lambda: true_ns() + int(os.readlink({str(file)!r})) * 10**9
"""


def step(file, seconds):
    (new := file.with_suffix(".new")).symlink_to(str(seconds))
    new.replace(file)


@pytest.mark.parametrize("seconds, said", [(YEAR_S, "ahead by 365 d"), (-3600, "back by 1 h")])
def test_a_large_step_of_the_clock_stays_out_of_the_log(tmp_path, seconds, said):
    log, clock = tmp_path / "log", tmp_path / "clock"
    step(clock, 0)
    with Writer(log, prelude=stepped_clock(clock)) as writer:
        step(clock, seconds)
        drain = {"type": "NodeDecommissionRequested", "node": "n1", "timeout_s": 0.2}
        send_raw(log, node("n1"), APP, ask("k", node="n1"), drain)
        (fired,) = wait_until(lambda: logged_events(log, "TimerFired"))
        assert abs(fired.time / 1000 - time.time()) < 60
        wait_until(lambda: said in (json.loads(writer.get("/healthz")[1])["problem"] or ""))
        assert writer.wait_for("unhealthy")
        step(clock, 0)
        wait_until(lambda: writer.get("/healthz")[0] == 200)
    assert_verifies(log)


def test_a_small_step_back_holds_the_logs_time_still(tmp_path):
    log, clock = tmp_path / "log", tmp_path / "clock"
    step(clock, 30)
    with Writer(log, prelude=stepped_clock(clock)):
        step(clock, 0)
        send_raw(log, node("n1"))
        assert answer_to(log, "n1").time == logged_events(log)[0].time


def test_a_log_that_is_dated_ahead_goes_on_when_told_to(tmp_path):
    log, clock = tmp_path / "log", tmp_path / "clock"
    step(clock, YEAR_S)
    with Writer(log, prelude=stepped_clock(clock)):
        send_raw(log, node("n1"), APP, ask("k", node="n1"), ask("big", resources={"vcore": 9}))
        last_ms = answer_to(log, "big").time
    before = logged_events(log)
    assert "--shift-clock" in run_cli("serve", log, expect=2).stderr
    assert logged_events(log) == before
    with Writer(log, "--shift-clock"):
        pass
    with Writer(log):  # The shift is in the log.
        time.sleep(0.3)
        assert api.read_status(log).last_event_age_s >= 0.3
        send_raw(log, {"type": "NodeDecommissionRequested", "node": "n1", "timeout_s": 0.2})
        (fired,) = wait_until(lambda: logged_events(log, "TimerFired"))
    assert last_ms < fired.time < last_ms + 120_000
    assert len(logged_events(log, "ClockShifted")) == 1
    assert_verifies(log)
    run_cli("audit", log, expect=0)


# A bug: while the ask "circles" waits, the engine reserves a node for it and lets go again, and never comes to rest.
CIRCLES = """
from schedlog.scheduler.core import actions
from schedlog.scheduler.core.engine import Engine
schedule = Engine._schedule
def circling(self, budget):
    if (ask := self.state.asks.get("circles")) is None:
        return schedule(self, budget)
    for _ in range(%d):
        actions.reserve(self._recorder, ask, self.state.nodes["n1"])
        actions.unreserve(self._recorder, ask, "moved")
    return False
Engine._schedule = circling
"""


def test_a_request_that_sends_the_engine_in_circles_is_set_aside(tmp_path):
    log = tmp_path / "log"
    with Writer(log, prelude=CIRCLES % DEFAULT_BUDGET) as writer:
        send_raw(log, node("n1"), APP, ask("circles"), ask("next"))
        answer_to(log, "next")
        assert writer.get("/healthz")[0] == 200
    refusal = answer_to(log, "circles")
    assert refusal.reason == "engine-fault"
    assert "makes no progress" in refusal.text
    assert len(logged_events(log)) < 50


def test_circles_that_span_many_cycles_stop_and_requests_are_still_answered(tmp_path):
    log = tmp_path / "log"
    with Writer(log, prelude=CIRCLES % 1) as writer:
        send_raw(log, node("n1"), APP, ask("circles"))
        assert "makes no progress" in writer.wait_for("unhealthy")["problem"]
        assert writer.get("/healthz")[0] == 503
        send_raw(log, {"type": "ReleaseReported", "app": "a", "key": "circles"})
        wait_until(lambda: writer.get("/healthz")[0] == 200)
        send_raw(log, ask("k1"), ask("k2"))
        wait_until(lambda: len(logged_events(log, "Allocated")) == 2)
    assert len(logged_events(log)) < 400


# An older release took such a config, and it is still in force.
ANY_BACKOFF = """
from schedlog.scheduler.driver import admission
admission.vet = lambda request: request
"""


def test_time_moves_again_once_a_config_mends_a_timer_that_went_in_circles(tmp_path):
    def config(delay):
        properties = f"{{application.unschedasks.backoff: '1', application.unschedasks.backoff.delay: {delay}}}"
        return {"type": "ConfigLoaded", "text": CONFIG % f"default, properties: {properties}", "request_id": delay}

    log, too_big = tmp_path / "log", {"vcore": 6}
    with Writer(log, prelude=ANY_BACKOFF) as writer:
        asks = [ask(key, resources=too_big) for key in ("k1", "k2", "k3")]
        send_raw(log, config("1ms"), node("n1"), node("n2"), APP, *asks)
        assert "time is held" in writer.wait_for("unhealthy")["problem"]
        send_raw(log, config("30s"))
        held_ms = answer_to(log, "30s").time
        send_raw(log, node("n3"))
        assert answer_to(log, "n3").time > held_ms
        wait_until(lambda: writer.get("/healthz")[0] == 200)
    assert_verifies(log)


# The sync that follows the change of inbox takes effect, but seems to fail.
DOUBTFUL_CHANGE = """
from schedlog.journal import StoreFailure
from schedlog.scheduler.writer.wall import WallWriter
sync = WallWriter._sync
def doubtful(self):
    WallWriter._sync = sync
    self._journal.sync()
    raise StoreFailure("No answer.")
WallWriter._sync = doubtful
"""


def test_a_change_of_inbox_that_seemed_to_fail_does_not_cost_the_config(tmp_path):
    restored(tmp_path / "old", log := tmp_path / "log")
    (file := tmp_path / "queues.yaml").write_text(CONFIG % "default")
    with Writer(log, "--inbox-start", "end", "--config", file, prelude=DOUBTFUL_CHANGE) as writer:
        assert writer.wait_for("store failed")
    assert loaded(log) == [CONFIG % "default"]
    assert len(logged_events(log, "WriterStarted")) == 2


def test_a_scenario_that_sends_the_engine_in_circles_fails_instead_of_hanging(tmp_path, monkeypatch):
    monkeypatch.setattr("schedlog.scheduler.core.engine.Engine._schedule", Engine._schedule)
    exec(CIRCLES % DEFAULT_BUDGET, {})
    (file := tmp_path / "circles.jsonl").write_text("\n".join(map(json.dumps, [node("n1"), APP, ask("circles")])))
    assert "makes no progress" in run_cli("run", file, "--log", tmp_path / "log", expect=2).stderr


def test_a_new_log_skips_an_old_inbox_when_told_to(tmp_path):
    with open_store(log := tmp_path / "log") as store:
        store.open_inbox().close()
    send_raw(log, node("old"))
    with Writer(log, "--inbox-start", "end"):
        send_raw(log, node("new"))
        answer_to(log, "new")
    assert [event.node for event in logged_events(log, "NodeAdded")] == ["new"]
    assert_verifies(log)


def test_status_fails_while_a_live_writer_leaves_a_timer_late(tmp_path):
    log, clock = tmp_path / "log", tmp_path / "clock"
    step(clock, -3600)
    with Writer(log, prelude=stepped_clock(clock)):
        drain = {"type": "NodeDecommissionRequested", "node": "n1", "timeout_s": 600, "request_id": "drain"}
        send_raw(log, node("n1"), APP, ask("k", node="n1"), drain)
        answer_to(log, "drain")
        assert "A timer is" in run_cli("status", log, expect=1).stdout


def test_a_restart_keeps_a_submitted_policy_until_the_writer_names_another(tmp_path):
    log = tmp_path / "log"
    with Writer(log, "--policy", "backfill"):
        assert api.read_status(log).policy == "backfill"
        assert "policy  accepted" in run_cli("submit", log, "--policy", "yunikorn", "--wait", expect=0).stdout
    with Writer(log, "--policy", "backfill"):
        assert api.read_status(log).policy == "yunikorn"
        run_cli("submit", log, "--policy", "backfill", "--wait", expect=0)
    with Writer(log, "--policy", "yunikorn"):
        assert api.read_status(log).policy == "yunikorn"
    assert "Give a FILE" in run_cli("submit", log, expect=2).stderr
    assert_verifies(log)
