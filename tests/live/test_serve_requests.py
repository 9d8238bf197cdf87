"""No request stops the writer: not a bad one, not a flood, and not one that meets a bug in the engine."""

import gc
import json
import subprocess
import sys
import time
from itertools import pairwise

from schedlog import api
from schedlog.scheduler.core import MIN_LIVE_BUDGET
from schedlog.scheduler.history.gc_tuning import FullGcScheduler
from schedlog.scheduler.writer.service import MAX_BATCH_REQUESTS
from support.live import Writer, answer_to, assert_verifies, logged_events, send_raw, wait_until

NODE = {"type": "NodeAdded", "node": "n1", "resources": {"vcore": 4}}
APP = {"type": "AppSubmitted", "app": "a", "user": "ann"}
ASK = {"type": "AskSubmitted", "app": "a", "resources": {"vcore": 1}}
YAML_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
BAD_REQUESTS = {
    "garbage": b"\xff\xfe\x00garbage",
    "empty": b"",
    "a megabyte": NODE | {"comment": "x" * 1_000_000},
    "unknown type": {"type": "MakeCoffee"},
    "a decision": {"type": "Allocated", "app": "a", "key": "k"},
    "unknown schema": b"\xc3\x01" + bytes(20),
    "unknown registry id": b"\x00\x00\x00\x00\x63" + bytes(20),
    "huge amount": NODE | {"resources": {"vcore": 10**400}},
    "huge exponent": NODE | {"resources": {"memory": "1e999999999"}},
    "not a number": NODE | {"resources": {"vcore": float("nan")}},
    "half a character": NODE | {"node": "\ud800"},
    "deep JSON": b"[" * 200_000,
    "deep YAML": {"type": "ConfigLoaded", "text": "[" * 200_000},
    "YAML bomb": {"type": "ConfigLoaded", "text": YAML_BOMB + "partitions: *a59"},
}

# Bugs, planted where the engine has already changed its state.
FAULTS = """
from schedlog.scheduler.core.recorder import Recorder
decide = Recorder.decide
def faulty(self, event):
    decide(self, event)
    names = [getattr(event, field, None) for field in ("key", "node")]
    if f"fails-at-{event.type}" in names:
        raise ZeroDivisionError("planted")
Recorder.decide = faulty
"""


def test_each_bad_request_is_rejected_at_once_and_the_next_is_served(log_location):
    requests = [each for name, bad in BAD_REQUESTS.items() for each in (bad, NODE | {"node": name, "request_id": name})]
    with Writer(log_location) as writer:
        send_raw(log_location, *requests)
        answer_to(log_location, "YAML bomb")
        assert writer.metric("schedlog_engine_faults_total") == 0
        assert writer.metric("schedlog_decide_seconds_sum") < 5
    answers = logged_events(log_location, "Rejected", "NodeAdded")
    assert [event.type for event in answers] == ["Rejected", "NodeAdded"] * len(BAD_REQUESTS)
    with api.open_log(log_location) as opened:
        verdict = opened.verify()
    assert (verdict.proven, verdict.refusals_taken_as_given) == (True, 0)


def test_a_flood_waits_in_the_inbox(tmp_path):
    log, count = tmp_path / "log", 240
    with Writer(log) as writer:
        calm_bytes = writer.metric("process_resident_memory_bytes")
    send_raw(log, *[NODE | {"comment": "x" * 500_000}] * count, *[NODE] * 2 * MAX_BATCH_REQUESTS)
    with Writer(log) as writer:
        peak_bytes = 0
        while writer.metric("schedlog_requests_total") < count + 2 * MAX_BATCH_REQUESTS:
            peak_bytes = max(peak_bytes, writer.metric("process_resident_memory_bytes"))
            time.sleep(0.02)
    assert calm_bytes / 2 < peak_bytes < calm_bytes + 60 * 2**20  # The flood has 120 MB.
    positions = [commit.inbox_position or 0 for commit in logged_events(log, "CycleCommitted")]
    assert max(after - before for before, after in pairwise(positions)) <= MAX_BATCH_REQUESTS


def test_a_request_that_breaks_the_engine_is_set_aside_and_its_neighbours_are_served(tmp_path):
    log, keys = tmp_path / "log", ["k1", "fails-at-AskSubmitted", "k2", "fails-at-Allocated", "k3"]
    asks = [ASK | {"key": key, "request_id": key} for key in keys]
    with Writer(log, prelude=FAULTS) as writer:
        send_raw(log, NODE, APP, *asks, asks[1], {"type": "Unknown", "request_id": "bad"}, {"request_id": "bad"})
        wait_until(lambda: writer.metric("schedlog_requests_total") == 10)
        assert writer.get("/healthz")[0] == 200
        assert "ZeroDivisionError: planted" in writer.wait_for("engine fault")["exception"]
    assert [event.key for event in logged_events(log, "Allocated")] == ["k1", "k2", "k3"]
    refusals = logged_events(log, "Rejected", "Ignored")
    assert [(event.request_id, event.reason) for event in refusals] == [
        (keys[1], "engine-fault"),
        (keys[3], "engine-fault"),
        (keys[1], "duplicate-request"),
        ("bad", "malformed"),
        ("bad", "duplicate-request"),
    ]
    assert json.loads(refusals[0].original) == {"set_aside": asks[1]}
    with api.open_log(log) as opened:
        verdict = opened.verify()  # This process has no such bugs.
    assert (verdict.findings, verdict.proven, verdict.refusals_taken_as_given) == ([], False, 2)
    with_bugs = f"{FAULTS}\nfrom schedlog.cli import main\nmain()"
    subprocess.run([sys.executable, "-c", with_bugs, "verify", log], check=True, capture_output=True)


def test_a_timer_that_breaks_the_engine_holds_time_and_requests_are_still_served(tmp_path):
    log, node = tmp_path / "log", "fails-at-TimerFired"
    with Writer(log, prelude=FAULTS) as writer:
        drain = {"type": "NodeDecommissionRequested", "node": node, "timeout_s": 0.1}
        send_raw(log, NODE | {"node": node}, APP, ASK | {"key": "k", "node": node}, drain)
        wait_until(lambda: writer.get("/healthz")[0] == 503)
        send_raw(log, NODE | {"request_id": "held"})
        held = answer_to(log, "held")
        assert (held.type, held.time) == ("NodeAdded", logged_events(log, "TimerSet")[-1].deadline - 1)
        send_raw(log, {"type": "NodeRecommissioned", "node": node})
        wait_until(lambda: writer.get("/healthz")[0] == 200)
        send_raw(log, NODE | {"node": "n2", "request_id": "free"})
        assert answer_to(log, "free").time > held.time
        assert writer.metric("schedlog_engine_faults_total") <= 2
    assert_verifies(log)


# Each decision takes 5 ms of CPU time.
SLOW_DECISIONS = """
import time
from schedlog.scheduler.core.passes.normal import NormalPass
decide = NormalPass.decide
def slow(self):
    until = time.thread_time() + 0.005
    while time.thread_time() < until:
        pass
    return decide(self)
NormalPass.decide = slow
"""


def test_slow_decisions_are_spread_over_cycles_that_answer_others_and_verify(tmp_path):
    log = tmp_path / "log"
    with Writer(log, prelude=SLOW_DECISIONS):
        send_raw(log, NODE | {"resources": {"vcore": 400}}, APP, *(ASK | {"key": f"k{k}"} for k in range(400)))
        wait_until(lambda: logged_events(log, "Allocated"))
        send_raw(log, APP | {"app": "other", "request_id": "other"})
        wait_until(lambda: len(logged_events(log, "Allocated")) == 400)
    assert answer_to(log, "other").seq < logged_events(log, "Allocated")[-1].seq
    budgets = [commit.budget for commit in logged_events(log, "CycleCommitted") if not commit.at_rest]
    assert len(budgets) >= 15
    assert all(MIN_LIVE_BUDGET <= budget <= 25 for budget in budgets)
    assert_verifies(log)


def test_old_garbage_with_cycles_is_freed_and_a_steady_heap_is_not_walked():
    def full_walks():
        return gc.get_stats()[2]["collections"]

    with FullGcScheduler(0) as sweeper:
        walks = full_walks()
        for _ in range(10):
            steady = [[] for _ in range(20_000)]
            sweeper.collect_if_due(0)
        assert full_walks() == walks
        live = [[] for _ in range(sys.getallocatedblocks())]
        sweeper.collect_if_due(len(live))
        assert full_walks() == walks
        del live
        for _ in range(1_000):
            steady = [[] for _ in range(20_000)]
            steady.append(steady)
            gc.collect(1)  # It is old by the time that it ends.
            sweeper.collect_if_due(0)
            if full_walks() > walks:
                break
        assert full_walks() == walks + 1
