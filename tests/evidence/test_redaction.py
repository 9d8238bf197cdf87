import io
import json

import fastavro
import pytest
from schedlog import api
from schedlog.journal import Journal, open_store
from schedlog.replay.redaction import Redaction
from schedlog.scheduler.core.constraints import constraints_of
from schedlog.scheduler.core.engine import Engine
from schedlog.schemas.events import EVENT_TYPES
from schedlog.schemas.formats import opening, schema_text
from support.cli import run_cli
from support.forgery import write_forged
from support.journals import read_events
from support.simulation.runner import play_seed
from support.slices import commits, cut

# Every name and all free text below has these letters in it.
MARK = "zq"
CONFIG = """# zq comment
partitions:
- name: zqpart
  nodesortpolicy: {type: fair, resourceweights: {zq.com/fpga: 2}}
  placementrules:
  - {name: provided, create: true, filter: {type: allow, users: [zqann, zqbob], groups: ["zq.*"]}}
  - {name: tag, value: zqtag, create: true, parent: {name: fixed, value: root.zqorg}}
  queues:
  - name: root
    submitacl: zqann,zqbob zqstaff
    adminacl: zqboss zqadmins
    queues:
    - name: zqorg
      parent: true
      properties: {zqowner: zqfinance, preemption.delay: zqsoon, application.sort.policy: fifo}
      childtemplate: {properties: {zqa: zqb}, resources: {max: {zq.com/fpga: 9}}}
      limits:
      - {limit: zqlimit, users: [zqann], maxapplications: 5}
      - {groups: [zqstaff], maxresources: {zq.com/fpga: 8}}
      - {users: ["*"], maxapplications: 3}
"""
ASK = {"type": "AskSubmitted", "app": "zqapp", "resources": {"vcore": 1, "zq.com/fpga": 1}, "tags": {"zqk": "zqv"}}
INPUTS = [
    {"type": "ConfigLoaded", "text": CONFIG, "actor": "zqboss", "comment": "zq ticket", "request_id": "zq1"},
    {"type": "ConfigLoaded", "text": "zq: [", "actor": "zqboss"},
    {"type": "NodeAdded", "node": "zqn", "resources": {"vcore": 9, "zq.com/fpga": 9}}
    | {"labels": {"zqzone": "zqeast"}, "taints": ["zqonly=zqus"]},
    {"type": "AppSubmitted", "app": "zqapp", "user": "zqann", "groups": ["zqstaff"], "queue": "root.ZQorg.zqteam"}
    | {"tags": {"zqtag": "zqns"}, "gang_style": "Soft"},
    ASK | {"key": "zqk1", "tolerations": ["zqonly"], "node_selector": {"zqzone": ["zqeast"]}, "task_group": "zqg"},
    ASK | {"key": "zqk2", "tolerations": ["zqonly=zqus"], "required_node": "zqn"},
    ASK | {"key": "zqk3", "tolerations": ["*"]},
    ASK | {"key": "zqk4", "tolerations": ["zqonly=zqthem"]},
    ASK | {"key": "zqk5", "tolerations": ["*"], "node_selector": {"zqzone": ["zqwest"]}},
    {"type": "AppRemoved", "app": "zqunknown"},
    {"type": "ForeignAllocationReported", "key": "zqf", "node": "zqn", "resources": {"vcore": 1}},
]
WORDS = ("type", "seq", "time", "reason", "detail", "state", "resources", "request_type", "sort_policy", "node_sort")


def events_of(log, kind=None):
    with api.open_log(log) as opened:
        return list(opened.events(type=kind))


def audit_of(log):
    checks = run_cli("audit", log, "--json", expect=0).json["checks"]
    ran = [check for check in checks if check["status"] != "not checkable"]
    return {check["name"]: [check[kind]["count"] for kind in ("faults", "overage", "open")] for check in ran}


def redacted(log, target, *options):
    run_cli("copy", log, target, "--redact", *options, expect=0)
    return target


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    (folder / "inputs").write_text("\n".join(map(json.dumps, INPUTS)))
    run_cli("run", folder / "inputs", "--log", folder / "log", "--partition", "zqpart")
    assert len(events_of(folder / "log", "Allocated")) == 3
    return folder / "log", redacted(folder / "log", folder / "copy")


def text_fields(schema, name=None):
    """The names of the fields that hold a string, bytes or a map, at any depth."""
    if isinstance(schema, list):
        return {found for each in schema for found in text_fields(each, name)}
    if isinstance(schema, str):
        return {name} if schema in ("string", "bytes") else set()
    if schema["type"] == "record":
        return {found for field in schema["fields"] for found in text_fields(field["type"], field["name"])}
    return {name} if schema["type"] == "map" else text_fields(schema.get("items", schema["type"]), name)


def test_every_field_that_can_hold_text_has_a_rule():
    redaction = Redaction(b"key", "head")
    in_terms_and_ports = {"label", "operator", "values", "protocol", "address"}
    assert text_fields(json.loads(schema_text())) - redaction.rules.keys() == {"type", *in_terms_and_ports}
    for event_type in EVENT_TYPES.values():
        redaction.plan(event_type)
    del redaction.rules["labels"]
    with pytest.raises(api.SchedlogError, match="no rule for redacting the field labels"):
        redaction.plan(api.NodeAdded)


def test_no_name_is_in_the_bytes(named):
    log, copy = named
    (segment,) = copy.glob("*.avro")
    content = segment.read_bytes()
    sync_marker = content[-16:]
    # A stray pair of letters can be a length or an amount, so look for the mark along with what follows it.
    source = next(log.glob("*.avro")).read_bytes().lower()
    names = {(MARK.encode() + rest[:1]) for rest in source.split(MARK.encode())[1:]}
    assert len(names) > 15
    assert [name for name in names if name in content.replace(sync_marker, b"").lower()] == []
    refusals = events_of(log, "Rejected,Ignored")
    assert len(refusals) == 2
    assert not any(refusal.original_sha256.encode() in content for refusal in refusals)


def test_constraints_and_paths_match_as_before(named):
    def fits(log):
        (node,) = events_of(log, "NodeAdded")
        rules = [constraints_of(ask.node_selector, ask.tolerations) for ask in events_of(log, "AskSubmitted")]
        return [not (each.unmet_label(node.labels) or each.untolerated(node.taints)) for each in rules]

    log, copy = named
    assert fits(copy) == fits(log) == [True, True, True, False, False]
    submitted, accepted = events_of(copy, "AppSubmitted,AppAccepted")
    assert submitted.queue == accepted.queue
    limits = events_of(copy, "LimitSet")
    assert {limit.queue for limit in limits} == {accepted.queue.rpartition(".")[0]}
    assert {limit.user or limit.charged_group for limit in limits} == {"*", accepted.user, accepted.charged_group}


@pytest.mark.parametrize("seed", range(2))
def test_it_folds_sums_and_audits_the_same(seed, tmp_path):
    play_seed(seed, log := tmp_path / "log")
    copy = redacted(log, tmp_path / "copy")

    def facts(log):
        words = [[getattr(event, name, None) for name in WORDS] for event in events_of(log)]
        queues = run_cli("usage", log, "--json", expect=0).json["queues"]
        state = run_cli("state", log, "--json", expect=0).json
        return words, sorted(map(json.dumps, queues.values())), sorted(map(json.dumps, state["queues"].values()))

    assert facts(copy) == facts(log)
    assert audit_of(copy) == audit_of(log)
    verdict = run_cli("verify", copy, "--json", expect=3).json
    assert verdict["checks"] == {"chain": "passed", "fold": "passed", "decisions": "not checkable"}
    assert "nothing to re-decide" in verdict["notes"][0]
    assert events_of(copy)[0].parent_head == run_cli("verify", log, "--json").json["head"]


def test_a_redacted_copy_of_a_live_log_misses_no_writer(tmp_path):
    log = write_forged(tmp_path / "log", [Engine().cycle(0, [opening("wall")])])
    run_cli("status", log, expect=1)
    copy = redacted(log, tmp_path / "copy")
    assert "this is a redacted copy" in run_cli("status", copy, expect=0).stdout
    with api.TimeMachine(copy) as machine:
        assert machine.span()["no_writer"] is None


def test_only_the_same_key_continues_a_copy(good_log, log_location, tmp_path):
    (key := tmp_path / "key").write_text("0123456789abcdef" * 2)
    early = write_forged(tmp_path / "early", read_events(good_log)[:5])
    redacted(early, log_location, "--key", key)
    assert "same --key" in run_cli("copy", good_log, log_location, "--redact", expect=2).stderr
    redacted(good_log, log_location, "--key", key)
    whole = redacted(good_log, tmp_path / "whole", "--key", key)
    assert events_of(log_location, "Allocated") == events_of(whole, "Allocated")


def test_no_writer_continues_a_redacted_copy(named):
    log, copy = named
    assert "redacted copy" in run_cli("run", log.with_name("inputs"), "--log", copy, expect=2).stderr


def test_each_copy_without_a_key_has_its_own_pseudonyms(named, tmp_path):
    log, copy = named
    assert events_of(copy, "NodeAdded")[0].node != events_of(redacted(log, tmp_path / "again"), "NodeAdded")[0].node


def test_the_audit_does_not_depend_on_how_pseudonyms_sort(tmp_path):
    queues = [f"q{number}" for number in range(12)]
    root = {"name": "root", "submitacl": "*", "queues": [{"name": queue} for queue in queues]}
    lines = [{"type": "ConfigLoaded", "text": json.dumps({"partitions": [{"name": "default", "queues": [root]}]})}]
    for queue in queues:
        lines.append({"type": "AppSubmitted", "app": queue, "user": "ann", "queue": f"root.{queue}"})
        lines.append({"type": "AskSubmitted", "app": queue, "key": queue, "resources": {"vcore": 1}})
    (inputs := tmp_path / "inputs").write_text("\n".join(map(json.dumps, lines)))
    api.run_scenario(inputs, log := tmp_path / "log")
    copy = redacted(log, tmp_path / "copy")
    assert len(events_of(copy, "UsageReported")) == 12
    run_cli("audit", copy, "--check", "queue-totals-match", expect=0)


@pytest.mark.parametrize(
    "text", ["-----BEGIN PUBLIC KEY-----", "-----BEGIN CERTIFICATE-----", "ssh-ed25519 AAAA", "schedlog seal 1"]
)
def test_what_is_handed_out_is_no_key(good_log, tmp_path, text):
    (key := tmp_path / "key").write_text(f"{text}\n{'A' * 40}")
    assert "takes a secret" in run_cli("copy", good_log, tmp_path / "copy", "--redact", "--key", key, expect=2).stderr
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize(("spelling", "forced"), [("true", True), ("1", True), ("T", True), ("tRuE", False)])
def test_the_force_tag_stays_exactly_where_it_forced(tmp_path, spelling, forced):
    app = {"type": "AppSubmitted", "app": "a", "user": "ann", "queue": "root.none"}
    lines = [INPUTS[0], app | {"user": "eve", "tags": {"Application.Create.Force": spelling}}]
    (tmp_path / "inputs").write_text("\n".join(map(json.dumps, [*lines, app | {"app": "b", "user": "zqann"}])))
    run_cli("run", tmp_path / "inputs", "--log", log := tmp_path / "log", expect=0)
    copy = redacted(log, tmp_path / "copy")
    recovered = [event.app for event in events_of(copy, "AppAccepted") if event.queue == "root.@recovery@"]
    assert [event.app for event in events_of(copy, "AppSubmitted") if event.tags] == recovered
    assert len(recovered) == forced
    assert audit_of(copy) == audit_of(log)


def decompressed(log):
    """Returns the records of every Avro file in the log, checkpoints too, as they are encoded."""
    blocks = (block for file in log.rglob("*.avro") for block in fastavro.block_reader(io.BytesIO(file.read_bytes())))
    return b"".join(block.bytes_.getvalue() for block in blocks)


def test_no_name_or_hash_survives_in_a_redacted_checkpoint(tmp_path):
    log, later = tmp_path / "log", tmp_path / "later"
    (tmp_path / "inputs").write_text("\n".join(map(json.dumps, INPUTS)))
    run_cli("run", tmp_path / "inputs", "--log", log, "--partition", "zqpart")
    run_cli("checkpoint", log, expect=0)
    (taken,) = events_of(log, "CheckpointTaken")
    with Journal(open_store(log)) as journal:
        journal.append_own(api.LogTrimmed(1, "s3://zqbucket/zqlog"))
    later.write_text(json.dumps({"type": "NodeCordoned", "node": "zqn", "at": "2030-01-01T00:00:00Z"}))
    run_cli("run", later, "--log", log, expect=0)
    part = cut(log, taken.checkpoint_seq, tmp_path / "part")
    source = decompressed(part).lower()
    secrets = {MARK.encode() + rest[:1] for rest in source.split(MARK.encode())[1:]}
    header = open_store(part).start().header
    secrets |= {each.encode() for each in (taken.checkpoint_sha256, header.first_head, header.position().commit.sha256)}
    assert len(secrets) > 15
    key = ("--key", tmp_path / "inputs")
    whole = redacted(log, tmp_path / "whole", *key)
    for copy in (redacted(part, tmp_path / "a", *key), redacted(log, tmp_path / "b", *key, "--from", "2030-01-01")):
        content = decompressed(copy).lower()
        assert open_store(copy).start_seq() and [secret for secret in secrets if secret in content] == []
        assert run_cli("state", copy, "--json", expect=0).json == run_cli("state", whole, "--json").json
        assert api.open_log(copy).verify(strict=False).ok
    assert api.open_log(whole).verify(strict=False).ok


@pytest.mark.parametrize("seed", range(2))
def test_a_redacted_slice_folds_like_the_redacted_whole(seed, tmp_path):
    play_seed(seed, log := tmp_path / "log")
    (tmp_path / "key").write_text("a secret of enough bytes")
    seq, key = commits(log)[30], ("--key", tmp_path / "key")
    whole, part = redacted(log, tmp_path / "a", *key), redacted(cut(log, seq, tmp_path / "cut"), tmp_path / "b", *key)
    for at in (seq, None):
        assert api.open_log(part).state(at) == api.open_log(whole).state(at)
