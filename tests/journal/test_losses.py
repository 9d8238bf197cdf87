"""A log that has lost synced events is damaged for everyone, until its loss is accepted and recorded."""

import os
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from schedlog import api
from schedlog.journal import DamagedLog, Journal, open_store
from schedlog.journal.directory import files, sink
from schedlog.scheduler.history import cursor, skip_index, snapshots
from support.cli import run_cli
from support.data import REPOSITORY
from support.journals import asks, read, write
from support.live import Writer, answer_to, assert_verifies, logged_events, send_raw

READERS = [
    ["usage"],
    ["waits"],
    ["placeholders"],
    ["sql", "SELECT 1"],
    ["export", "lake"],
    ["state"],
    ["state", "--at", "#12"],
    ["why", "anything", "--at", "#12"],
    ["events", "--limit", "1"],
    ["events", "--follow", "--limit", "1"],
    ["audit", "--check", "released-once"],
    ["status"],
    ["copy", "copy"],
    ["diff", "whole"],
    ["whatif"],
    ["seal", "--key", "key.pem", "--out", "seal"],
    ["config", "show"],
    ["config", "history"],
]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The demo in several segments."""
    folder = tmp_path_factory.mktemp("losses")
    api.demo(folder / "demo")
    with pytest.MonkeyPatch.context() as patch, Journal(open_store(folder / "whole")) as journal:
        patch.setattr(sink, "SEGMENT_BYTES", 20_000)
        for cycle in read(folder / "demo"):
            journal.append_stored(cycle)
            journal.sync()
    return folder / "whole"


@pytest.fixture
def log(whole, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cursor, "EVENTS_APART", 20)
    monkeypatch.setattr(skip_index, "EVENTS_PER_RANGE", 20)
    monkeypatch.setattr(cursor, "EVENTS_PER_ENTITY", 0)
    monkeypatch.setattr(snapshots, "WRITER_EVENTS_APART", 1)
    shutil.copytree(whole, "whole")
    Path("key.pem").write_bytes(
        Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    return Path(shutil.copytree(whole, tmp_path / "log"))


def cut(segment):
    os.truncate(segment, segment.stat().st_size - 700)


def leave_only_the_mark(segments):
    for file in [*segments, segments[0].with_name("writer.lock")]:
        file.unlink()


HARMS = {
    "cut": lambda segments: cut(segments[-1]),
    "cut in the middle": lambda segments: cut(segments[1]),
    "last segment gone": lambda segments: segments[-1].unlink(),
    "middle segment gone": lambda segments: segments[1].unlink(),
    "all segments gone": leave_only_the_mark,
}


def run_on(log, command, expect):
    words = 2 if command[0] == "config" else 1
    return run_cli(*command[:words], log, *command[words:], expect=expect)


def warm_the_caches(log):
    for command in ("usage", "state", "status"):
        run_cli(command, log, expect=0)


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("harm", HARMS)
def test_no_reader_answers(log, harm, warm):
    if warm:
        warm_the_caches(log)
    HARMS[harm](sorted(log.glob("*.avro")))
    for command in READERS:
        result = run_on(log, command, expect=2)
        assert (result.stdout, "The log is damaged" in result.stderr) == ("", True), (command, result)
    assert "The log is damaged" in run_cli("verify", log, expect=1).stdout
    assert not Path("copy").exists()


@pytest.mark.parametrize("command", [["state"], ["status"], ["usage"]])
@pytest.mark.parametrize("index", [0, -1])
def test_no_cache_hides_an_edit_to_a_log_that_also_grew(log, command, index):
    warm_the_caches(log)
    with Journal(open_store(log)) as journal:
        journal.append_own(api.TimePassed())
    segment = sorted(log.glob("*.avro"))[index]
    segment.write_bytes(segment.read_bytes().replace(b"\x0avcore", b"\x0avcorx", 1))
    assert "does not match its commit's hash" in run_on(log, command, expect=2).stderr


def test_a_page_that_is_open_notices(log):
    with api.TimeMachine(log) as machine:
        questions = [machine.span, machine.audit, lambda: machine.queues(12), lambda: machine.moment(12)]
        for ask in questions:
            ask()
        cut(max(log.glob("*.avro")))
        for ask in questions:
            with pytest.raises(DamagedLog):
                ask()


def test_a_follower_that_is_waiting_notices(log):
    store = open_store(log)
    with store.follow(store.end_position()) as follower:
        assert follower.poll(0) == []
        cut(max(log.glob("*.avro")))
        with pytest.raises(DamagedLog, match="accept-loss"):
            follower.poll(0)


def test_no_writer_goes_on_or_changes_anything(log):
    cut(max(log.glob("*.avro")))
    before = {file: file.read_bytes() for file in log.iterdir()}
    with pytest.raises(DamagedLog, match=f"schedlog accept-loss {log}"):
        write(log, asks(1))
    assert "has lost #" in run_cli("copy", "whole", log, expect=2).stderr
    assert {file: file.read_bytes() for file in log.iterdir()} == before


@pytest.mark.parametrize("harm", ["cut", "last segment gone"])
def test_an_accepted_loss_is_recorded_and_every_report_names_it(log, harm):
    end = read(log)[-1].position
    HARMS[harm](sorted(log.glob("*.avro")))
    accepted = run_cli("accept-loss", log, "--json", expect=0).json
    (event,) = logged_events(log, "LossAccepted")
    assert (event.seq, event.seq - 1 + event.lost, event.lost_head) == (accepted["seq"], end.seq, end.head)
    assert_verifies(log)
    assert "Events were LOST" in run_cli("status", log).stdout
    sentence = f"lost {event.lost} synced events, and went on from #{event.seq}"
    assert sentence in run_cli("state", log, expect=0).stdout
    assert "losses" not in run_cli("state", log, "--at", "#12", "--json", expect=0).json
    app = logged_events(log, "AppSubmitted")[0].app
    assert sentence in run_cli("why", log, app, "--json", expect=0).json["notes"][0]
    for asking in (("why", log, "lost-app"), ("state", log, "--app", "lost-app")):
        assert sentence in run_cli(*asking, expect=2).stderr
    for command in READERS[:4]:
        assert sentence in run_on(log, command, expect=0).stdout
        assert sentence in run_on(log, [*command, "--csv"], expect=0).stderr
    assert sentence in run_cli("usage", log, "--json").json["losses"][0]
    audit = run_cli("audit", log, "--html", "audit.html", expect=0).stdout
    for text in (audit, Path("audit.html").read_text()):
        assert "No fault found, but the log has LOST events" in text and sentence in text
    assert "nothing to accept" in run_cli("accept-loss", log, expect=2).stderr


@pytest.mark.parametrize(
    ("harm", "why"), [("all segments gone", "start a new log"), ("middle segment gone", "nothing to accept")]
)
def test_only_the_loss_of_an_end_can_be_accepted(log, harm, why):
    HARMS[harm](sorted(log.glob("*.avro")))
    assert why in run_cli("accept-loss", log, expect=2).stderr
    run_cli("usage", log, expect=2)


class Killed(BaseException):
    pass


def test_verify_names_the_seqs_that_a_log_of_an_earlier_format_lost(tmp_path):
    cycles, log = read(REPOSITORY / "tests/format/frozen/0.1.0/logs/virtual"), tmp_path / "log"
    with Journal(open_store(log)) as journal:
        for cycle in cycles:
            journal.append_stored(cycle)
        journal.sync()
    (segment,) = log.glob("*.avro")
    os.truncate(segment, segment.stat().st_size // 2)
    error = run_cli("usage", log, expect=2).stderr
    api.accept_loss(log)
    (loss,) = run_cli("verify", log, "--json", expect=0).json["losses"]
    assert f"#{loss['first']} to #{loss['last']}," in error
    assert loss["last"] == cycles[-1].commit.seq


def test_a_crash_at_any_step_of_accepting_hides_nothing(tmp_path, monkeypatch):
    """The log is of an earlier format, and the cycle that changes it is longer than what was lost."""
    cycles, old = read(REPOSITORY / "tests/format/frozen/0.1.0/logs/virtual"), tmp_path / "old"
    with Journal(open_store(old)) as journal:
        for cycle in cycles:
            journal.append_stored(cycle)
        journal.sync()
        (segment,) = old.glob("*.avro")
        size = segment.stat().st_size
        commit = cycles[-1].commit
        commit.seq += 1
        journal.append([commit])
    os.truncate(segment, size + 5)

    def dying(call):
        def step(*arguments):
            if not (steps.pop() if steps else False):
                raise Killed
            return call(*arguments)

        return step

    for count in range(100):
        log, steps = shutil.copytree(old, tmp_path / str(count)), [True] * count
        try:
            with monkeypatch.context() as patch:
                for module, name in [(os, "fsync"), (os, "pwrite"), (files.Path, "replace")]:
                    patch.setattr(module, name, dying(getattr(module, name)))
                api.accept_loss(log)
            break
        except Killed:
            if run_cli("events", log).exit_code:
                api.accept_loss(log)
        assert [event.lost for event in logged_events(log, "LossAccepted")] == [1], count
    assert 10 < count < 99


def node(name):
    return {"type": "NodeAdded", "node": name, "resources": {"memory": 4}, "request_id": name}


def test_serving_goes_on_although_the_lost_answers_requests_are_deleted(tmp_path):
    log = tmp_path / "log"
    with Writer(log) as writer:
        send_raw(log, node("kept"))
        answer_to(log, "kept")
        (segment,) = log.glob("*.avro")
        size = segment.stat().st_size
        send_raw(log, node("lost"))
        answer_to(log, "lost")
        assert writer.stop() == 0
    send_raw(log, node("waiting"))
    os.truncate(segment, size)
    assert "accept-loss" in run_cli("serve", log, expect=2).stderr
    assert api.accept_loss(log).lost_requests == 1
    with Writer(log):
        answer_to(log, "waiting")
    assert [event.node for event in logged_events(log, "NodeAdded")] == ["kept", "waiting"]
    assert_verifies(log)
    run_cli("audit", log, expect=0)
