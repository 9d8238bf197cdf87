"""`verify --follow`: a witness beside a log that grows, is trimmed, or is tampered with."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from schedlog import api
from schedlog.api import _witnessing
from schedlog.journal import Checkpoint, Journal, StoreUnavailable, open_store, read_cycles
from schedlog.journal.directory.layout import checkpoint_path
from schedlog.journal.directory.store import DirectoryStore
from schedlog.journal.kafka.clients import new_admin
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.replay.witness import checkpoints, service
from schedlog.scheduler.core import Engine
from schedlog.schemas import events as ev
from schedlog.schemas.formats import opening
from support.cli import run_cli
from support.forgery import cycle_with, first_of, write_forged
from support.live import Writer, kafka_on_demand, wait_until


class Process(Writer):
    command = "verify"

    def ready(self):
        self.wait_for("following")
        return self


class Running(Writer):
    """A witness on a thread, which is read like a process."""

    def __init__(self):
        self.lines, self._reader = [], SimpleNamespace(is_alive=lambda: not self.future.done() or self.future.result())

    def note(self, event, **fields):
        self.lines.append(json.dumps({"event": event, **fields}))

    info = warning = error = note

    def reaches(self, seq):
        wait_until(lambda: self.metric("schedlog_witness_seq") >= seq or self.logged("alarm"), 20, lambda: self.stderr)
        assert not self.logged("alarm")

    def checks_again(self):
        for _ in range(2):
            self.sees_new("schedlog_witness_last_check_timestamp_seconds")

    def sees_new(self, name):
        before = self.metric(name)
        wait_until(lambda: self.metric(name) > before, 20, lambda: self.stderr)

    def alarm(self):
        line = self.wait_for("alarm", timeout_s=20)
        status, body = self.get("/healthz")
        assert (status, json.loads(body)["status"], self.metric("schedlog_witness_alarm")) == (503, "alarm", 1)
        return line


@pytest.fixture
def sealing(tmp_path):
    key = Ed25519PrivateKey.generate()
    (tmp_path / "key").write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    (tmp_path / "public").write_bytes(public)
    return {"key": tmp_path / "key", "seal_dir": tmp_path / "seals"}


@pytest.fixture
def witness(monkeypatch, sealing):
    monkeypatch.setattr(service, "_CHECK_S", 0.01)
    monkeypatch.setattr(service, "_POLL_S", 0.01)

    @contextmanager
    def running(log, **options):
        control, seen = api.Control(), Running()
        monkeypatch.setattr(_witnessing, "json_logger", lambda **_: seen)
        with ThreadPoolExecutor(1) as pool:
            seen.future = pool.submit(api.witness, log, control=control, **sealing, **options)
            try:
                yield seen
            finally:
                control.stop()
        seen.result = seen.future.result()

    return running


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    run_cli("demo", "--log", log := tmp_path_factory.mktemp("witness") / "demo", expect=0)
    return log


@pytest.fixture
def cycles(demo):
    return [cycle.events() for cycle in read_cycles(open_store(demo))]


@pytest.fixture
def log(tmp_path, cycles):
    """The demo, in two segments."""
    write_forged(log := tmp_path / "log", cycles[:5])
    with open_store(log) as store, Journal(store) as journal:
        store._sink.end_segment()
        for cycle in cycles[5:]:
            journal.append(cycle)
    assert len(list(log.glob("*.avro"))) == 2
    return log


def append(log, cycles):
    with open_store(log) as store, Journal(store) as journal:
        for cycle in cycles:
            journal.append(cycle)


def end_of(log):
    with open_store(log) as store:
        return store.end_position().seq


def sealed(sealing):
    return [int(file.stem) for file in sorted(sealing["seal_dir"].iterdir())]


@contextmanager
def served(log):
    control = api.Control()
    with ThreadPoolExecutor(1) as pool, open_store(log) as store:
        serving = pool.submit(api.serve, log, control=control)
        try:
            wait_until(lambda: serving.done() or (store.exists() and store.end_position()))
            yield
        finally:
            control.stop()
        serving.result()


def test_it_follows_a_live_writer(log_location, witness, sealing, monkeypatch):
    monkeypatch.setattr(service, "_CHECK_S", 2)
    with served(log_location), witness(log_location) as seen, api.connect(log_location) as client:
        first = seen.wait_for("sealed")["seq"]
        client.submit({"type": "NodeAdded", "node": "n1", "resources": {"vcore": 4}})
        seen.reaches(first + 2)
        assert seen.get("/healthz")[0] == 200 and seen.metric("schedlog_witness_last_seal_timestamp_seconds")
    assert seen.result.ok and sealed(sealing) == [first, seen.result.seq]


@kafka_on_demand
def test_a_live_checkpoint_and_a_trim_raise_no_alarm(log_location, witness, sealing, tmp_path):
    with served(log_location), witness(log_location) as seen:
        seen.wait_for("following")
        api.checkpoint(log_location)
        seen.reaches(end := end_of(log_location))
        api.trim(log_location, f"#{end}", discard=True)
        seen.reaches(end := end_of(log_location))
        seen.checks_again()
    assert seen.result.ok and sealed(sealing)[-1] == end
    with api.open_log(log_location) as opened:
        verdict = opened.verify(seals=[max(sealing["seal_dir"].iterdir())], public_keys=[tmp_path / "public"])
    assert verdict.proven and verdict.start


@kafka_on_demand
def test_a_forged_cycle_raises_the_alarm_and_is_not_sealed(log_location, cycles, witness, sealing):
    forged = first_of(cycles[2:], ev.Allocated)
    at = cycles.index(cycle_with(cycles, forged))
    forged.node = "elsewhere"
    with witness(write_forged(log_location, cycles[:at]), seal_seconds=0.01) as seen:
        seen.wait_for("following")
        append(log_location, cycles[at:])
        assert seen.alarm()["seq"] == forged.seq
    assert not seen.result.ok and sealed(sealing) == [cycles[at][0].seq - 1]


def replace(log, cycles):
    write_forged(other := log.with_name("other"), cycles)
    for file in {file.name for file in log.glob("*.avro")} - {file.name for file in other.iterdir()}:
        (log / file).unlink()
    shutil.copytree(other, log, dirs_exist_ok=True)


def cut(log, cycles):
    replace(log, cycles[:-1])


def rewrite(log, cycles):
    next(event for cycle in cycles[3:] for event in cycle if isinstance(event, ev.Input)).actor = "another"
    replace(log, cycles)


def edit_first_segment(log, _):
    data = (first := min(log.glob("*.avro"))).read_bytes()
    with first.open("r+b") as file:
        file.seek(data.rindex(b"root.ml"))
        file.write(b"R")


def delete(log, _):
    log.rename(log.with_name("gone"))


def drop_beginning(log, _):
    api.checkpoint(log)
    with open_store(log) as store:
        store.drop_up_to(store.checkpoint_seqs()[-1])


@pytest.mark.parametrize("tamper", [cut, rewrite, edit_first_segment, delete, drop_beginning])
def test_a_changed_history_raises_the_alarm_then_and_after_a_restart(log, cycles, witness, tamper):
    with witness(log) as seen:
        seen.wait_for("sealed")
        tamper(log, cycles)
        assert seen.alarm()["seq"]
    with witness(log) as again:
        assert again.alarm()["seq"]
    assert seen.result.alarm and again.result.alarm


def test_a_topic_made_anew_raises_the_alarm(kafka_location, cycles, witness):
    with witness(write_forged(kafka_location, cycles[:3])) as seen:
        seen.wait_for("sealed")
        with new_admin(where := KafkaLocation.parse(kafka_location, None)) as admin:
            admin.delete_topics([where.journal_topic])
        assert seen.alarm()["seq"]
    with witness(write_forged(kafka_location, cycles[:2])) as again:
        assert again.alarm()["seq"] == cycles[2][-1].seq


@pytest.mark.parametrize("vouched", [False, True])
def test_a_false_checkpoint_raises_the_alarm(log, tmp_path, witness, vouched):
    api.checkpoint(log)
    store = open_store(log)
    real = store.checkpoint(seq := store.checkpoint_seqs()[-1])
    header = real.header
    false = Checkpoint.of(header.position(), 1, header.first_head, real.events(), real.state_records())
    if vouched:
        cycles = [cycle.events() for cycle in read_cycles(store)]
        first_of(cycles, ev.CheckpointTaken).checkpoint_sha256 = false.sha256
        log = write_forged(tmp_path / "forged", cycles)
        checkpoint_path(log, seq).parent.mkdir(exist_ok=True)
    checkpoint_path(log, seq).write_bytes(false.file())
    with witness(log) as seen:
        line = seen.alarm()
    assert (line["kind"], line["seq"], "forged:" in line["message"]) == ("checkpoint", seq, vouched)


def test_compression_and_checkpoints_of_long_ago_raise_no_alarm(log, witness, monkeypatch):
    monkeypatch.setattr(checkpoints, "_MOST_KEPT_BYTES", 1000)
    with witness(log) as seen:
        seen.wait_for("following")
        before = min(log.glob("*.avro")).read_bytes()
        open_store(log).compress_closed()
        assert min(log.glob("*.avro")).read_bytes() != before
        api.checkpoint(log, every=50)
        seen.reaches(end_of(log))
        seen.checks_again()
    assert seen.result.ok


def test_events_trimmed_unseen_are_not_sealed_without_the_archive(tmp_path, cycles, witness, sealing):
    with witness(log := write_forged(tmp_path / "log", cycles[:5])) as seen:
        first = seen.wait_for("sealed")["seq"]
    append(log, cycles[5:])
    api.checkpoint(log)
    run_cli("copy", log, archive := f"file://{tmp_path}/archive", expect=0)
    api.trim(log, f"#{end_of(log)}", archive=archive)
    with witness(log) as seen:
        assert f"#{first}" in seen.wait_for("not proven")["doubts"][0]
    assert (seen.result.ok, seen.result.alarm, sealed(sealing)) == (False, None, [first])
    with witness(log, archive=archive) as seen:
        seen.reaches(end_of(log))
        seen.checks_again()
    assert seen.result.ok and sealed(sealing)[-1] == end_of(log)


def test_a_what_if_that_skips_a_wakeup_is_not_sealed(tmp_path, witness, sealing):
    engine = Engine()
    running = [ev.NodeAdded("n", {"vcore": 1}), ev.AppSubmitted("a", "ann"), ev.AskSubmitted("a", "k", {"vcore": 1})]
    first = engine.cycle(0, [opening("virtual", "derived"), *running])
    cycles = [first, engine.cycle(1, [ev.NodeDecommissionRequested("n", 1.0)]), engine.cycle(5000, [])]
    with witness(write_forged(tmp_path / "log", cycles)) as seen:
        assert "put off a cycle" in seen.wait_for("not proven")["doubts"][0]
    assert (seen.result.ok, seen.result.alarm, sealed(sealing)) == (False, None, [])


def test_it_rides_out_an_outage(tmp_path, cycles, witness, monkeypatch):
    def unavailable(_):
        raise StoreUnavailable("The disk is away.")

    with witness(log := write_forged(tmp_path / "log", cycles[:5])) as seen:
        seen.wait_for("following")
        with monkeypatch.context() as patch:
            patch.setattr(DirectoryStore, "topic_id", unavailable)
            seen.wait_for("outage")
            append(log, cycles[5:])
            assert seen.get("/healthz")[0] == 503 and seen.metric("schedlog_witness_alarm") == 0
        seen.reaches(end_of(log))
    assert seen.result.ok


def test_the_command_stays_up_after_an_alarm_and_then_exits_1(log, cycles, sealing):
    arguments = "--follow", "--key", sealing["key"], "--seal-dir", sealing["seal_dir"]
    with Process(
        log, *arguments, prelude="from schedlog.replay.witness import service; service._CHECK_S = 0.01"
    ) as seen:
        cut(log, cycles)
        seen.wait_for("alarm")
        assert (seen.metric("schedlog_witness_alarm"), seen.stop()) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--follow"], "There is no log"),
        (["--follow", "--key", "key.pem"], "--key and --seal-dir"),
        (["--follow", "--chain-only"], "cannot be given with"),
        (["--seal-dir", "seals"], "give --follow too"),
    ],
)
def test_bad_usage_is_refused(tmp_path, arguments, message):
    assert message in run_cli("verify", tmp_path / "none", *arguments, expect=2).stderr
