"""A log that has keys takes only what an entitled key signed for it, once, and `verify` checks that again."""

import hashlib
import json
from copy import deepcopy
from itertools import count
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace
from schedlog import api
from schedlog.scheduler.core import Engine, records_of
from schedlog.scheduler.driver.admission import admit
from schedlog.schemas import events as ev
from schedlog.schemas.formats import opening
from schedlog.schemas.rendering import request_bytes
from schedlog.schemas.signing import request_digest, sign_batch
from support.auditing import audit, faults
from support.cli import run_cli
from support.forgery import cycle_with, first_of, write_forged
from support.key_files import write_keys
from support.slices import cut

NOW, HOUR = 1_772_441_000_000, 3_600_000
KEYS = {name: Ed25519PrivateKey.from_private_bytes(name.encode().ljust(32)) for name in ("ops", "rm", "ann", "bob")}
CONFIG = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: default}]}]}]"
CORE = {"vcore": 1000}


def trusted(name, role, **fields):
    return ev.KeyTrusted(name, KEYS[name].public_key().public_bytes_raw().hex(), role, **fields)


class Served:
    """Answers an inbox's bytes as a live writer does, and keeps the cycles."""

    def __init__(self, log_id="LOG_ID"):
        self.engine, self.now, self._numbers = Engine(), NOW, count(1)
        self.state = self.engine.state
        self.cycles = [self.engine.cycle(NOW, [opening("wall", log_id=log_id), ev.ConfigLoaded(CONFIG)])]

    def batch(self, name, *requests, key=None, **changes):
        fields = {"log_id": "LOG_ID", "producer": "p1", "sequence": next(self._numbers), "expires_at": self.now + HOUR}
        return sign_batch(KEYS[key or name], map(request_digest, requests), key_name=name, **fields | changes)

    def send(self, *requests):
        """Returns, for each request, the reason for its refusal or else its signer."""
        raws = (each if isinstance(each, bytes) else request_bytes(each) for each in requests)
        given = (admit(raw, None, self.state.request_seqs) for raw in raws)
        self.cycles.append(self.engine.cycle(self.now, given, inbox=("inbox", next(self._numbers))))
        answers = (each for each in self.cycles[-1] if isinstance(each, ev.Input | ev.Refusal))
        return [each.reason if isinstance(each, ev.Refusal) else each.signer for each in answers]

    def signed(self, name, *requests):
        return self.send(self.batch(name, *requests), *requests)[1:]


@pytest.fixture
def log():
    log = Served()
    assert log.send(trusted("ops", "administrator")) == [None]
    others = trusted("rm", "resource-manager"), trusted("ann", "submitter", groups=["ml"]), trusted("bob", "submitter")
    assert log.signed("ops", *others) == ["ops"] * 3
    assert log.signed("rm", ev.NodeAdded("n1", {"vcore": 2000}), ev.AppSubmitted("b", "bob")) == ["rm"] * 2
    work = ev.AppSubmitted("a", "ann", groups=["ml"], request_id="1"), ev.AskSubmitted("a", "a-1", CORE)
    assert log.signed("ann", *work) == ["ann"] * 2
    return log


def verdict_on(path):
    with api.open_log(path) as opened:
        return opened.verify(jobs=1)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"key": "bob"}, "bad-signature"),
        ({"log_id": "another"}, "other-log"),
        ({"expires_at": NOW}, "expired-signature"),
        ({"expires_at": NOW + 25 * HOUR}, "distant-expiry"),
        ({"sequence": 1}, "repeated-signature"),
    ],
)
def test_a_bad_batch_and_its_requests_are_rejected_and_leave_no_trace(log, changes, reason):
    def remembered():
        _, fields = next(records_of(log.state))
        return {name: value for name, value in fields.items() if name not in ("seq", "inbox_position")}

    request, before = ev.NodeRemoved("n1", request_id="r"), remembered()
    batch, junk = log.batch("rm", request, request_id="b", **changes), b'{"request_id": "j"}'
    assert log.send(batch, request, junk) == [reason, "unsigned", "malformed"]
    assert remembered() == before


def test_a_signature_covers_every_field_and_no_sender_can_name_a_signer(log):
    request = ev.NodeCordoned("n1")
    batch = log.batch("rm", request)
    changes = {"digests": ["0" * 64], "producer": "p", "sequence": 99, "expires_at": NOW + 1, "actor": "x"}
    assert {log.send(replace(batch, **{name: changes[name]}))[0] for name in changes} == {"bad-signature"}
    assert log.send(replace(batch, key_name="eve")) == ["untrusted-key"]
    assert log.send(b'{"type": "NodeCordoned", "node": "n1", "signer": "rm"}') == ["malformed"]
    assert log.send(batch, replace(request, comment="x"), request) == ["rm", "unsigned", "rm"]


def test_a_signature_is_used_once_even_by_a_refusal_and_ends_with_its_time_or_its_key(log):
    early, late, later = ev.NodeRemoved("n2"), ev.NodeCordoned("n1"), ev.NodeRemoved("n1")
    assert log.send(batch := log.batch("rm", early, late), early)[1] == "unknown-node"
    assert log.send(batch, early) == ["repeated-signature", "unsigned"]
    log.now += HOUR
    assert log.send(late, batch := log.batch("rm", later)) == ["unsigned", "rm"]
    assert log.signed("ops", ev.KeyRevoked("rm"), trusted("rm", "resource-manager")) == ["ops"] * 2
    assert log.send(batch, later) == ["repeated-signature", "unsigned"]


def test_a_retry_gets_its_first_answer_and_nobody_can_take_its_id_or_its_digest(log):
    request = ev.NodeCordoned("n1", request_id="r")
    assert log.send(request) == ["unsigned"]
    assert log.signed("bob", ev.TimePassed(request_id="r")) == ["bob"]
    batch = log.batch("rm", request)
    assert log.send(log.batch("bob", request), batch, request) == ["bob", "rm", "rm"]
    first = first_of(log.cycles[-1:], ev.NodeCordoned)
    for again in (batch, log.batch("rm", request)):
        assert log.send(again, request)[1] == "duplicate-request"
        assert first_of(log.cycles[-1:], ev.Ignored).cause_seq == first.seq


def test_expired_batches_are_forgotten(log):
    for number in range(20):
        log.send(log.batch("bob", ev.NodeRemoved(f"n{number}"), producer=f"p{number}"))
    log.now += HOUR
    log.send(log.batch("bob", ev.TimePassed(), producer="last"))
    assert list(log.state.producers["bob"]) == ["last"]
    assert sum(map(len, log.state.unused_digests.values())) == 1


FOR_ADMINISTRATORS = [
    *(ev.ConfigLoaded(CONFIG + "\n"), ev.PolicyChanged("backfill"), ev.LogTrimmed(3)),
    *(trusted("bob", "administrator"), ev.KeyRevoked("bob")),
]
FOR_RESOURCE_MANAGERS = [
    *(ev.NodeCordoned("n1"), ev.CheckpointRequested(), ev.ProtectionChanged("a", "a-1", True)),
    *(ev.ForeignAllocationReported("f", "n1", CORE), ev.ReleaseReported(key="f")),
    *(ev.AppSubmitted("c", "bob"), ev.AppSubmitted("d", "ann", groups=["ml", "wheel"])),
    ev.AppSubmitted("e", "ann", tags={"Application.Create.Force": "true"}),
    ev.AppSubmitted("f", "ann", tags={"namespace.resourcequota": '{"vcore": 9}'}),
    *(ev.AskSubmitted("b", "b-1", CORE), ev.ReleaseReported("b"), ev.AppRemoved("b")),
    *(ev.AskSubmitted("a", "a-2", CORE, node="n1"), ev.AskSubmitted("a", "a-3", CORE, required_node="n1")),
    *(ev.AskSubmitted("a", "a-4", CORE, created_at=0), ev.AskSubmitted("a", "a-5", CORE, protected=True)),
    *(ev.AskResized("a", "a-1", {"vcore": 16_000}), ev.AskSubmitted("a", "a-1", {"vcore": 17_000})),
]


def test_each_role_may_send_only_what_is_its_own(log):
    for name, beyond, entitled in [("ann", FOR_RESOURCE_MANAGERS, "rm"), ("rm", FOR_ADMINISTRATORS, "ops")]:
        assert log.signed(name, *beyond) == ["not-entitled"] * len(beyond)
        assert log.signed(entitled, *beyond) == [entitled] * len(beyond)
    assert set(log.signed("ann", *FOR_ADMINISTRATORS)) == {"not-entitled"}
    assert log.signed("ann", ev.ReleaseReported("a", "a-1"), ev.AppRemoved("a")) == ["ann"] * 2


def test_a_log_with_keys_always_has_an_administrator(log):
    assert Served().send(trusted("rm", "resource-manager")) == ["no-administrator"]
    assert Served(log_id=None).send(trusted("ops", "administrator")) == ["no-log-id"]
    assert log.signed("ops", ev.KeyRevoked("ops"), trusted("ops", "submitter")) == ["last-administrator"] * 2
    assert log.signed("ops", trusted("bob", "administrator"), ev.KeyRevoked("ops")) == ["ops"] * 2


def test_the_bytes_that_the_docs_give_are_those_that_are_signed():
    page = (Path(__file__).parents[2] / "docs" / "auditing.md").read_text()
    message = page.partition("```text\nschedlog requests 1\n")[2].partition("\n")[0]
    request = b'{"node":"n1","request_id":"r1","type":"NodeRemoved"}'
    assert json.loads(message)["digests"] == [hashlib.sha256(request).hexdigest()]
    signature = KEYS["ops"].sign(f"schedlog requests 1\n{message}".encode()).hex()
    log = Served()
    log.send(trusted("ops", "administrator"))
    batch = json.dumps(json.loads(message) | {"signature": signature}).encode()
    assert log.send(batch, request) == ["ops", "unknown-node"]


@pytest.fixture
def busy(log):
    """Has refusals of each kind, one id under two keys, and a batch that is still open at a commit."""
    ask = ev.AskSubmitted("b", "b-1", {"vcore": 9000}, request_id="1")
    log.send(ask, ev.NodeRemoved("n1"), ev.AppSubmitted("eve", "eve"))
    log.signed("ann", ev.NodeRemoved("n1"), ev.AskSubmitted("gone", "k", CORE, request_id="2"))
    log.send(batch := log.batch("bob", ask))
    log.open_at = log.state.seq
    log.now += 1000
    assert log.send(ask, batch, ask) == ["bob", "repeated-signature", "duplicate-request"]
    return log


def test_a_signed_log_verifies_and_passes_the_audit_also_from_a_checkpoint(busy, tmp_path):
    whole = write_forged(tmp_path / "log", busy.cycles)
    part = cut(whole, busy.open_at, tmp_path / "part")
    assert (verdict_on(whole).ok, verdict_on(whole).notes) == (True, [])
    assert (verdict_on(part).findings, verdict_on(part).decisions) == ([], "passed")
    assert faults(audit(whole, "log-in-order", "decisions-follow-causes")) == faults(audit(part, "log-in-order")) == []


def test_a_signed_log_is_redacted_and_played_again_without_its_keys(busy, tmp_path):
    whole = write_forged(tmp_path / "log", busy.cycles)
    for source in (whole, cut(whole, busy.open_at, tmp_path / "part")):
        with api.open_log(source) as opened:
            lines = list(export := opened.as_scenario())
            assert export.divergence is None and not {"KeyTrusted", "RequestsSigned"} & {each["type"] for each in lines}
            assert opened.whatif(policy="backfill").trusted
            assert "b-1" in "".join(opened.shrink(pending="b-1").text())
            opened.copy(copy := tmp_path / f"{source.name}-redacted", redact=True)
        with api.open_log(copy) as opened:
            assert not any(getattr(event, "signer", None) for event in opened.events())
            assert {event.actor[:5] for event in opened.events(type="AskSubmitted")} == {"user-"}
            assert opened.verify(strict=False).ok
            assert not any(event.signature for event in opened.events(type="RequestsSigned"))


def test_a_redacted_slice_advises_no_archive_and_a_plain_one_does(busy, tmp_path):
    plain = cut(write_forged(tmp_path / "log", busy.cycles), busy.open_at, tmp_path / "plain")
    run_cli("copy", plain, redacted := tmp_path / "redacted", "--redact", expect=0)
    assert "--archive" in run_cli("verify", plain, "--head", "0" * 64, expect=3).stdout
    report = run_cli("verify", redacted, "--head", "0" * 64, expect=3).stdout
    sealing = ("seal", redacted, "--key", write_keys(tmp_path, "k") / "k", "--out", tmp_path / "seal")
    errors = [run_cli(*command, expect=2).stderr for command in (sealing, ("state", redacted, "--at", "#1"))]
    for text in (report, *errors):
        assert "redacted from" in text and "--archive" not in text


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (ev.NodeAdded, {"signer": "ops"}),
        (ev.NodeAdded, {"signer": None}),
        (ev.NodeAdded, {"comment": "never said"}),
        (ev.KeyTrusted, {"signer": "ops"}),
        (ev.Rejected, {"signer": "bob"}),
        (ev.RequestsSigned, {"signature": "0" * 128}),
    ],
)
def test_a_forgery_that_was_hashed_again_fails(busy, tmp_path, kind, changes):
    cycles = deepcopy(busy.cycles)
    event = first_of(cycles, kind)
    cycle = cycle_with(cycles, event)
    cycle[cycle.index(event)] = replace(event, **changes)
    assert [(each.kind, each.seq) for each in verdict_on(write_forged(tmp_path / "log", cycles)).findings] == [
        ("difference", event.seq)
    ]


def test_verify_names_the_writers_own_inputs_and_fails_on_one_that_no_writer_makes(log, tmp_path):
    log.cycles.append(log.engine.cycle(NOW, [policy := ev.PolicyChanged("backfill")]))
    verdict = verdict_on(write_forged(tmp_path / "honest", deepcopy(log.cycles)))
    (note,) = verdict.notes
    assert verdict.ok and "writer's own" in note and f"#{policy.seq}." in note
    log.cycles.append(log.engine.cycle(NOW, [key := trusted("bob", "administrator")]))
    assert [each.seq for each in verdict_on(write_forged(tmp_path / "forged", log.cycles)).findings] == [key.seq]
