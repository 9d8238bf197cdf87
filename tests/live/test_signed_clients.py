"""Clients and commands that sign, against a real writer."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import structs
from schedlog import api
from schedlog.common.senders import sender
from schedlog.journal import open_store
from schedlog.replay.sentences import sentence
from schedlog.scheduler.history.snapshots import SnapshotStore
from schedlog.web.backend.event_lines import fields_of
from support.cli import run_cli
from support.key_files import write_keys
from support.live import Writer, assert_verifies, break_sends, logged_events
from support.story import application, node

ROLES = {"ops": "administrator", "rm": "resource-manager", "ann": "submitter"}
CONFIG = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: default}]}]}]"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return write_keys(tmp_path_factory.mktemp("keys"), *ROLES, "bob")


def trust(log, keys, name, role, *more, expect=0):
    return run_cli("keys", "trust", log, name, keys / f"{name}.pub", "--role", role, *more, expect=expect)


@pytest.fixture(scope="module")
def log(keys):
    """A served log with a key of each role. One client is older than the keys."""
    log = keys / "log"
    with Writer(log), api.connect(log, key=keys / "rm") as early:
        assert early.submit(node("before")).event.signer is None
        assert "not required" in run_cli("status", log).stdout
        for name, role in ROLES.items():
            trust(log, keys, name, role, "--key", keys / "ops")
        assert early.submit(node("after")).event.signer == "rm"
        shutil.copytree(log, keys / "unserved")
        yield log
        assert_verifies(log)


@pytest.fixture
def unserved(log, keys, tmp_path):
    return shutil.copytree(keys / "unserved", tmp_path / "log")


def test_threads_share_a_client_and_a_long_list_is_signed_in_batches(log, keys):
    with api.connect(log, key=keys / "rm") as client, ThreadPoolExecutor(4) as pool:
        many = pool.submit(client.submit_all, [api.TimePassed()] * 501)
        answers = [*pool.map(client.submit, [node(f"t{number}") for number in range(20)]), *many.result()]
    assert len(answers) == 521 and {(each.outcome, each.event.signer) for each in answers} == {("accepted", "rm")}


@pytest.mark.parametrize("delivered", [1, 2, 4])
def test_a_signed_send_that_breaks_off_is_repeated_and_doubles_nothing(log, keys, monkeypatch, delivered):
    names = [f"again{delivered}-{number}" for number in range(3)]
    break_sends(monkeypatch, log, delivered)
    with api.connect(log, key=keys / "rm") as client:
        assert [each.event.node for each in client.submit_all(map(node, names)) if each.accepted] == names
    assert [each.node for each in logged_events(log, "NodeAdded") if each.node in names] == names


def test_two_keys_with_one_request_id_get_their_own_answers(log, keys, monkeypatch):
    with api.connect(log, key=keys / "ops") as ops, api.connect(log, key=keys / "rm") as rm:
        break_sends(monkeypatch, log, 0)
        with pytest.raises(api.Unanswered):
            rm.send(node("mine", request_id="same"), timeout_s=0)
        assert ops.submit(node("theirs", request_id="same")).event.node == "theirs"
        assert rm.submit(node("mine", request_id="same")).event.node == "mine"
    run_cli("copy", log, redacted := keys / "redacted", "--redact", expect=0)
    assert "proven" not in run_cli("events", redacted, "--type", "NodeAdded", expect=0).stdout
    assert len({each.request_id for each in logged_events(redacted, "NodeAdded")[-2:]}) == 2


def test_an_expired_signature_is_the_answer_and_the_request_can_be_sent_again(log, keys, monkeypatch):
    with api.connect(log, key=keys / "rm") as client:
        with monkeypatch.context() as patched:
            patched.setattr("schedlog.api._signer._VALID_MS", -1000)
            assert client.submit(node("late", request_id="late")).reason == "expired-signature"
        assert client.submit(node("late", request_id="late")).accepted


def test_a_sender_without_a_trusted_key_is_told_what_to_do(log, unserved, keys, tmp_path, monkeypatch):
    (file := tmp_path / "requests").write_text('{"type": "TimePassed"}')
    for command in (["submit", log, file], ["submit", log, file, "--wait"], ["submit", unserved, file]):
        assert "Give --key" in run_cli(*command, expect=2).stderr
    assert "Give --key" in run_cli("checkpoint", log, expect=2).stderr
    assert "does not trust the key" in run_cli("submit", log, file, "--key", keys / "bob", expect=2).stderr
    assert "not a private key" in run_cli("submit", log, file, "--key", keys / "ann.pub", expect=2).stderr
    assert "Give --key" in run_cli("node", "cordon", log, "after", expect=2).stderr
    run_cli("node", "cordon", log, "after", "--key", keys / "rm", expect=0)
    monkeypatch.setenv("SCHEDLOG_KEY", str(keys / "ann"))
    assert "signer=ann (proven)" in run_cli("submit", log, file, "--wait", expect=0).stdout


def test_keys_are_trusted_listed_and_revoked(log, unserved, keys):
    as_ops = ("--key", keys / "ops")
    assert "no live writer" in trust(unserved, keys, "bob", "submitter", *as_ops, expect=2).stderr
    assert "Give --key" in trust(log, keys, "bob", "submitter", expect=2).stderr
    assert "may not send KeyTrusted" in trust(log, keys, "bob", "submitter", "--key", keys / "rm", expect=2).stderr
    assert "none of administrator" in trust(log, keys, "bob", "boss", *as_ops, expect=2).stderr
    twice = run_cli("keys", "trust", log, "eve", keys / "ann.pub", "--role", "submitter", *as_ops, expect=2)
    assert "already trusted as ann" in twice.stderr
    first, again = (trust(log, keys, "bob", "submitter", "--group", "dev", "--json", *as_ops).json for _ in range(2))
    assert first == again and (first["groups"], first["signer"]) == (["dev"], "ops")
    assert first["fingerprint"] in run_cli("keys", "list", log, expect=0).stdout
    run_cli("keys", "revoke", log, "bob", *as_ops, expect=0)
    assert "no key named bob" in run_cli("keys", "revoke", log, "bob", *as_ops, expect=2).stderr
    assert "last administrator" in run_cli("keys", "revoke", log, "ops", *as_ops, expect=2).stderr
    assert "required; the keys are ann, ops, rm" in run_cli("status", log).stdout


def test_a_log_with_keys_is_trimmed_with_no_writer_and_keeps_them(unserved):
    seq = api.checkpoint(unserved).seq
    assert api.trim(unserved, f"#{seq}", discard=True).dropped == seq
    assert [each.name for each in api.read_keys(unserved)] == sorted(ROLES)
    assert_verifies(unserved)


def test_every_view_tells_a_proven_sender_from_a_claimed_actor(log, keys):
    with api.connect(log, key=keys / "ops") as client:
        load = client.submit(api.ConfigLoaded(CONFIG.replace("default}]}]}]", "default}, {name: b}]}]}]"), actor="ann"))
        client.submit_all([application("gone", queue="root.b"), api.AppRemoved("gone", actor="ann")])
    with api.connect(log, key=keys / "ann") as client:
        assert client.submit(api.ConfigLoaded(CONFIG, actor="ops")).reason == "not-entitled"
    both = "proven sender ops, claimed actor ann"
    assert both in sentence(load.event) and both in run_cli("why", log, "gone", expect=0).stdout
    history = run_cli("config", "history", log, expect=0).stdout
    assert both in history and "proven sender ann, claimed actor ops" in history
    assert "actor=ann (claimed) signer=ops (proven)" in run_cli("events", log, "--type", "ConfigLoaded").stdout
    query = "SELECT signer, actor FROM quotas WHERE queue = 'root.b'"
    assert "ops,ann" in run_cli("sql", log, query, "--csv", expect=0).stdout
    with open_store(log) as store:
        fields = fields_of(store, load.event.seq)
    assert (fields["signer (proven)"], fields["actor (claimed)"]) == ("ops", "ann")


def test_a_live_writer_trims_only_for_an_administrator(unserved, keys):
    with Writer(unserved):
        seq = run_cli("checkpoint", unserved, "--key", keys / "rm", "--json", expect=0).json["seq"]
        trim = ("trim", unserved, "--before", f"#{seq}", "--discard")
        for command in ((*trim, "--dry-run"), trim):
            assert "Give --key" in run_cli(*command, expect=2).stderr
            assert "may not send LogTrimmed" in run_cli(*command, "--key", keys / "rm", expect=2).stderr
        run_cli(*trim, "--dry-run", "--key", keys / "ops", expect=0)
        assert run_cli(*trim, "--key", keys / "ops", "--json", expect=0).json["dropped"] == seq
    assert [each.signer for each in logged_events(unserved, "LogTrimmed")] == ["ops"]


def test_a_claim_cannot_read_as_a_proof():
    assert sender(None, "ann, proven sender ops") == 'claimed actor "ann, proven sender ops"'
    assert sentence(api.TimePassed(comment="proven sender ops")) == 'Time passed ("proven sender ops").'


def test_a_node_command_signs_and_exits_1_if_its_key_is_not_entitled(log, keys):
    dry = ("node", "cordon", log, "before", "--dry-run")
    assert "Give --key" in run_cli(*dry, expect=2).stderr
    assert "does not trust" in run_cli(*dry, "--key", keys / "bob", expect=2).stderr
    assert "would be cordoned" in run_cli(*dry, "--key", keys / "rm", expect=0).stdout
    assert "would be rejected" in run_cli(*dry, "--key", keys / "ann", expect=1).stdout
    (foreseen,) = run_cli(*dry, "--key", keys / "ann", "--json", expect=1).json
    refused = run_cli("node", "cordon", log, "before", "--key", keys / "ann", expect=1).stdout
    assert not foreseen["ok"] and f"rejected. {foreseen['refusal']}" in refused
    (done,) = run_cli("node", "cordon", log, "before", "--key", keys / "ops", "--json", expect=0).json
    assert (done["outcome"], done["event"]["signer"]) == ("accepted", "ops")


def test_a_writer_starts_again_from_a_snapshot_and_still_refuses_a_used_signature(unserved, keys):
    with Writer(unserved) as writer, api.connect(unserved, key=keys / "rm") as client:
        assert client.submit(node("first")).accepted
        assert writer.stop() == 0
    with open_store(unserved) as store:
        assert SnapshotStore(store).newest().state.producers["rm"]
    used = logged_events(unserved, "RequestsSigned")[-1]
    with Writer(unserved), api.connect(unserved, key=keys / "rm") as client:
        assert client.submit(node("second")).accepted
        with api.connect(unserved) as stranger:
            assert stranger.submit(structs.replace(used, seq=0, time=0)).reason == "repeated-signature"
    assert_verifies(unserved)
