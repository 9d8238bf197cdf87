"""Nothing is lost or doubled, whatever dies. SCHEDLOG_KILLS=200 and SCHEDLOG_BROKER_FAULTS=1 make these longer."""

import os
import random
import re
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest
from schedlog import api
from schedlog.journal import open_store
from schedlog.journal.kafka.clients import new_admin
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.journal.kafka.topics import describe_topic
from support.cli import run_cli
from support.kafka_broker import QUICK_START, tool
from support.live import (
    Writer,
    answer_to,
    assert_verifies,
    broker_faults,
    kafka_on_demand,
    logged_events,
    send_raw,
    wait_until,
)

KILLS = int(os.environ.get("SCHEDLOG_KILLS", "3"))

NODE = {"type": "NodeAdded", "node": "n1", "resources": {"vcore": 4}}
APP = {"type": "AppSubmitted", "app": "a", "user": "ann"}
ASK = {"type": "AskSubmitted", "app": "a", "resources": {"vcore": 4}}
OUTAGE = "raise schedlog.journal.StoreUnavailable('planted')"

# While the file exists, `fault` runs in place of the function. It finds the function itself as `real`.
TRAP = """
import errno, os, signal, {module}
real = {target}
def trap(*args, **named):
    if not os.path.exists({file!r}):
        return real(*args, **named)
    {fault}
{target} = trap
"""


def trap(file, module, name, fault, once=True):
    fault = f"os.unlink({str(file)!r}); {fault}" if once else fault
    return TRAP.format(module=module, target=f"{module}.{name}", file=str(file), fault=fault)


class Load:
    """Clients whose asks come and go. One that waits long for an answer sends the same requests again."""

    def __init__(self, location):
        self.location, self.acknowledged, self.ending = location, {}, threading.Event()

    def run(self, name):
        with api.connect(self.location) as client:
            # With nothing running, the application would complete during a long outage.
            anchor = ASK | {"app": name, "key": name, "resources": {"vcore": 1}}
            self.submit(client, [NODE | {"node": name}, APP | {"app": name}, anchor], name)
            for turn in count():
                keys = [{"app": name, "key": f"{name}-{turn}-{n}"} for n in range(10)]
                asks = [ASK | {"resources": {"vcore": 1}} | key for key in keys]
                self.submit(client, [*asks, *({"type": "ReleaseReported"} | key for key in keys)], f"{name}-{turn}")
                if self.ending.wait(0.01):
                    return

    def submit(self, client, requests, prefix):
        requests = [request | {"request_id": f"{prefix}/{n}"} for n, request in enumerate(requests)]
        tickets = client.send_all(requests, timeout_s=180)
        try:
            answers = client.wait(tickets, timeout_s=0.3)
        except api.Unanswered:
            send_raw_through_outage(self.location, requests)
            answers = client.wait(tickets, timeout_s=180)
        self.acknowledged.update({answer.request_id: answer.event.seq for answer in answers})

    def wait_for_progress(self, timeout_s=90):
        before = len(self.acknowledged)
        wait_until(lambda: len(self.acknowledged) > before + 40, timeout_s, "answers")

    def check(self):
        answers, seqs = Counter(), count(1)
        with api.open_log(self.location) as log:
            for event in log.events():
                assert event.seq == next(seqs)
                request_id = getattr(event, "request_id", None)
                if request_id and getattr(event, "reason", None) != "duplicate-request":
                    assert event.type not in ("Rejected", "Ignored"), event
                    assert self.acknowledged[request_id] == event.seq
                    answers[request_id] += 1
        assert answers == dict.fromkeys(self.acknowledged, 1)
        assert_verifies(self.location)
        print(f"{len(answers):,} requests have one answer each, in {next(seqs) - 1:,} events")


def send_raw_through_outage(location, requests):
    try:
        send_raw(location, *requests)
    except api.SchedlogError as error:
        print(f"a repeat was not sent: {error}")


@contextmanager
def under_load(location):
    load = Load(location)
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(load.run, name) for name in ("east", "west")]
        try:
            yield load
        finally:
            load.ending.set()
            for client in clients:
                client.result()
    load.check()


def test_kills_at_random_moments_lose_and_double_nothing(log_location):
    moments = random.Random(5)
    writer = Writer(log_location).ready()
    try:
        with under_load(log_location) as load:
            for kill in range(1, KILLS + 1):
                if kill % 4:  # The others die as they take the log over.
                    load.wait_for_progress()
                    time.sleep(moments.uniform(0, 0.2))
                else:
                    writer.wait_for("starting")
                    time.sleep(moments.uniform(0, 0.1))
                assert writer.kill() == -signal.SIGKILL, writer.stderr
                writer = Writer(log_location)
                print(f"kill {kill}: {len(load.acknowledged):,} requests acknowledged", flush=True)
    finally:
        writer.kill()


def test_a_standby_answers_within_15_s_of_a_kill(log_location):
    with Writer(log_location) as first, Writer(log_location, "--standby") as standby, under_load(log_location) as load:
        load.wait_for_progress()
        wait_until(lambda: standby.metric('schedlog_live{kind="nodes"}') == 2)
        assert standby.get("/healthz")[0] == 200
        assert not standby.logged("writing")
        assert first.kill() == -signal.SIGKILL
        killed = time.monotonic()
        standby.wait_for("writing")
        load.wait_for_progress()
        print(f"the standby answered after {time.monotonic() - killed:.1f} s")
        assert time.monotonic() - killed < 15


def freezing_before(request, file):
    """A prelude: once the file exists, the process stops just before it sends such a request to Kafka."""
    stop = f"(os.unlink({str(file)!r}), os.kill(os.getpid(), signal.SIGSTOP))"
    fault = f"type(args[2]).__name__.startswith({request!r}) and {stop}; return real(*args, **named)"
    return trap(file, "kafka.net.compat", "KafkaNetClient.send", fault, once=False)


def test_a_lone_writer_frozen_until_its_transaction_expires_goes_on(kafka_location, tmp_path):
    where = KafkaLocation.parse(kafka_location)
    impatient = "import schedlog.journal.kafka.clients as clients; clients.TRANSACTION_TIMEOUT_S = 2"
    with Writer(where, prelude=freezing_before("Produce", tmp_path / "x") + impatient) as writer:
        (tmp_path / "x").touch()
        send_raw(kafka_location, NODE | {"request_id": "n1"})
        os.waitpid(writer.process.pid, os.WUNTRACED)
        with new_admin(where) as admin:
            name = where.transactional_id
            wait_until(lambda: admin.describe_transactions([name])[name].state.name == "COMPLETE_ABORT")
        writer.signal(signal.SIGCONT)
        writer.wait_for("writing", count=2)
        answer_to(kafka_location, "n1")
    assert [event.type for event in logged_events(kafka_location, "NodeAdded", "Ignored")] == ["NodeAdded"]


@pytest.mark.parametrize("step", ["Produce", "EndTxn"])
def test_a_writer_frozen_in_a_transaction_replaced_and_thawed_writes_nothing_more(kafka_location, tmp_path, step):
    with Writer(kafka_location, prelude=freezing_before(step, tmp_path / "x")) as old:
        (tmp_path / "x").touch()
        send_raw(kafka_location, NODE | {"request_id": "n1"})
        os.waitpid(old.process.pid, os.WUNTRACED)
        with Writer(kafka_location):
            answer_to(kafka_location, "n1")
            events = logged_events(kafka_location)
            old.signal(signal.SIGCONT)
            assert old.wait() == 2
            assert "Another writer" in old.wait_for("stopped")["error"]
            assert logged_events(kafka_location) == events
            send_raw(kafka_location, APP | {"request_id": "a"})
            answer_to(kafka_location, "a")
    assert [event.type for event in logged_events(kafka_location, "NodeAdded", "Ignored")] == ["NodeAdded"]
    assert_verifies(kafka_location)


def test_a_frozen_writer_keeps_a_directory_and_goes_on_when_thawed(tmp_path):
    log, serialize = tmp_path / "log", "os.kill(os.getpid(), signal.SIGSTOP); return real(*args)"
    with Writer(log, prelude=trap(tmp_path / "x", "os", "fsync", serialize)) as old:
        (tmp_path / "x").touch()
        send_raw(log, NODE | {"request_id": "n1"})
        os.waitpid(old.process.pid, os.WUNTRACED)
        assert Writer(log).wait() == 2
        assert not logged_events(log, "NodeAdded")
        old.signal(signal.SIGCONT)
        answer_to(log, "n1")
    assert_verifies(log)


def test_a_writer_that_was_cut_off_does_not_fence_its_successor(kafka_location, tmp_path):
    cut_off = f"os.kill(os.getpid(), signal.SIGSTOP); {OUTAGE}"
    with Writer(kafka_location, prelude=trap(tmp_path / "x", "schedlog.journal", "Journal.sync", cut_off)) as old:
        (tmp_path / "x").touch()
        send_raw(kafka_location, NODE)
        os.waitpid(old.process.pid, os.WUNTRACED)
        with Writer(kafka_location):
            old.signal(signal.SIGCONT)
            assert old.wait() == 2
            assert "while this one was cut off" in old.wait_for("stopped")["error"]
            send_raw(kafka_location, APP | {"request_id": "a"})
            answer_to(kafka_location, "a")


@pytest.mark.parametrize(
    "fault",
    [OUTAGE, f"real(*args); {OUTAGE}", "real(*args); os.kill(os.getpid(), signal.SIGKILL)"],
    ids=["the append fails", "it only seems to fail", "the writer dies just after it"],
)
@kafka_on_demand
def test_a_release_and_its_placement_are_logged_once(log_location, tmp_path, fault):
    with ExitStack() as stack:
        prelude = trap(tmp_path / "x", "schedlog.journal", "Journal.sync", fault)
        writer = stack.enter_context(Writer(log_location, prelude=prelude))
        send_raw(log_location, NODE, APP, ASK | {"key": "a1"}, ASK | {"key": "x", "request_id": "x"})
        answer_to(log_location, "x")
        (tmp_path / "x").touch()
        send_raw(log_location, {"type": "ReleaseReported", "app": "a", "key": "a1"})  # No id hides a second reading.
        if "SIGKILL" in fault:
            assert writer.wait() == -signal.SIGKILL
            stack.enter_context(Writer(log_location))
        else:
            writer.wait_for("writing", count=2)
        send_raw(log_location, {"type": "TimePassed", "request_id": "end"})
        answer_to(log_location, "end")
    events = logged_events(log_location, "Allocated", "Released", "Ignored", "Rejected")
    assert [(event.type, event.key) for event in events] == [
        ("Allocated", "a1"),
        ("Released", "a1"),
        ("Allocated", "x"),
    ]
    with api.open_log(log_location) as log:
        state = log.state()
    assert (state["nodes"]["n1"]["allocated"], state["queues"]["root"]["pending"]) == ({"vcore": 4}, {})
    query = "SELECT node, sum(resources['vcore'])::INT AS used FROM allocations WHERE ended_at IS NULL GROUP BY node"
    assert run_cli("sql", log_location, query, "--json", expect=0).json == [{"node": "n1", "used": 4000}]
    assert_verifies(log_location)


DISK_FAULTS = {
    "pwrite": "real(args[0], args[1][:20], args[2]); raise OSError(errno.ENOSPC, 'No space left on device')",
    "fsync": "raise OSError(errno.EIO, 'Input/output error')",
}


@pytest.mark.parametrize("call", DISK_FAULTS)
def test_a_failing_disk_acknowledges_nothing_and_damages_nothing(tmp_path, call):
    log, broken = tmp_path / "log", tmp_path / "x"
    with Writer(log, prelude=trap(broken, "os", call, DISK_FAULTS[call], once=False)) as writer:
        before = logged_events(log)
        with open_store(log) as store, store.follow(store.end_position()) as follower:
            broken.touch()
            send_raw(log, NODE | {"request_id": "n1"})
            while writer.process.poll() is None:
                assert not follower.poll(0.05)
        assert writer.wait() == 2
        assert re.search("No space left|Input/output", writer.wait_for("stopped")["error"])
    assert logged_events(log) == before
    with Writer(log):
        answer_to(log, "n1")
    assert [event.type for event in logged_events(log, "NodeAdded", "Ignored")] == ["NodeAdded"]
    assert_verifies(log)


@contextmanager
def running(brokers):
    try:
        brokers.start()
        yield brokers
    finally:
        brokers.kill()


@broker_faults
@pytest.mark.usefixtures("java_classpath")
def test_the_writer_waits_for_a_killed_broker(tmp_path):
    with running(tool.Broker(tmp_path, java_options=QUICK_START)) as broker:
        location = f"kafka://{broker.address}/log"
        with Writer(location) as writer, under_load(location) as load:
            for outage_s in (1, 60):  # A write gives up during the second, so the writer must take the log again.
                load.wait_for_progress()
                broker.kill()
                time.sleep(outage_s)
                health = writer.get("/healthz")
                broker.start()
                load.wait_for_progress()
            assert health[0] == 503, health
            print(writer.stderr)


@broker_faults
@pytest.mark.usefixtures("java_classpath")
def test_the_writer_goes_on_when_the_leader_of_three_replicas_is_killed(tmp_path):
    with running(tool.Cluster(tmp_path, java_options=QUICK_START)) as cluster:
        location = f"kafka://{cluster.address}/log"
        with Writer(location) as writer, under_load(location) as load:
            load.wait_for_progress()
            with new_admin(KafkaLocation.parse(location)) as admin:
                (partition,) = (describe_topic(admin, "log.journal") or {})["partitions"]
            assert len(partition["replica_nodes"]) == 3
            cluster.nodes[partition["leader_id"]].kill()
            killed = time.monotonic()
            load.wait_for_progress()
            print(f"answers went on after {time.monotonic() - killed:.1f} s\n{writer.stderr}")
