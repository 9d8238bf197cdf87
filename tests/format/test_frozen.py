"""What a release stored, every later one must read. A failure here is a fault in the code, never in the files."""

import hashlib
import json
import shutil
import subprocess

import duckdb
import fastavro
import kafka
import pytest
from schedlog.journal import open_store
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.scheduler.core.engine import ENGINE_VERSION
from schedlog.schemas.events import EVENT_TYPES
from schedlog.schemas.formats import schema_text
from support.data import REPOSITORY
from support.releases import FROZEN, TODAY
from support.yunikorn import Buffer, gang_story, serving

DIGESTS = {"0.1.0": "acc7278cd8b180e73ca0cdaadc6748e9cbc17568b0e57624b1ae009bd6ce7f71"}
EXPECTED = {release: json.loads((FROZEN / release / "expected.json").read_bytes()) for release in DIGESTS}
LOGS = [(release, name) for release, expected in EXPECTED.items() for name in expected["logs"]]
FIRST = EXPECTED["0.1.0"]["logs"]
RELEASED_FORMAT = 1
UNRELEASED_TYPES = {  # The release that brings them freezes them.
    *("LossAccepted", "InboxChanged", "ClockShifted"),
    *("CheckpointRequested", "CheckpointTaken", "LogTrimmed"),
    *("AskUpdated", "ProtectionChanged"),
    *("PolicyChanged", "StartPlanned", "PlanDropped"),
    *("KeyTrusted", "KeyRevoked", "RequestsSigned"),
    "AppTagsChanged",
}
NEW_NODE = {"type": "NodeAdded", "node": "new", "resources": {"vcore": 64, "memory": "64Gi"}}


def files_in(folder):
    return sorted(file for file in folder.rglob("[!.]*") if file.is_file())


def stored_records():
    """By an Avro library alone."""
    for segment in FROZEN.glob("*/logs/*/*.avro"):
        with segment.open("rb") as file:
            yield from fastavro.reader(file)


def test_no_frozen_byte_has_changed():
    def digest(folder):
        sums = [f"{hashlib.sha256(f.read_bytes()).hexdigest()} {f.relative_to(folder)}\n" for f in files_in(folder)]
        return hashlib.sha256("".join(sums).encode()).hexdigest()

    assert {folder.name: digest(folder) for folder in FROZEN.iterdir() if folder.is_dir()} == DIGESTS


def test_git_keeps_every_pinned_file_as_it_is(tmp_path):
    def git(*arguments):
        settings = ["-c", "core.autocrlf=true", "-c", f"core.excludesFile={tmp_path / 'personal'}"]
        subprocess.run(["git", *settings, *arguments], cwd=tmp_path / "work", check=True, capture_output=True)

    (tmp_path / "personal").write_text("*.lock\n*.sqlite\n*.key\n*.parquet\nlogs/\n")
    pinned = [file.relative_to(REPOSITORY) for file in [*files_in(FROZEN), *REPOSITORY.glob("schemas/*.avsc")]]
    for name in [*pinned, ".gitattributes", ".gitignore"]:
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, tmp_path / "work" / name)
    git("init")
    git("add", ".")
    git("checkout-index", "--all", f"--prefix={tmp_path}/out/")
    assert [name for name in pinned if (tmp_path / "out" / name).read_bytes() != (REPOSITORY / name).read_bytes()] == []


def test_every_event_type_is_in_a_frozen_log():
    assert {record["type"] for record in stored_records()} == EVENT_TYPES.keys() - UNRELEASED_TYPES


def test_every_field_is_set_in_a_frozen_log():
    def declared(schema):
        for field in schema["fields"]:
            yield field["name"]
            inner = field["type"][-1] if isinstance(field["type"], list) else None
            while isinstance(inner, dict) and "items" in inner:
                inner = inner["items"]
            if isinstance(inner, dict) and "fields" in inner:
                yield from (f"{field['name']}.{name}" for name in declared(inner))

    def filled(value):
        if isinstance(value, list):
            yield from (name for item in value for name in filled(item))
        elif isinstance(value, dict):
            for name, inner in value.items():
                if inner not in (None, [], {}):
                    yield from (name, *(f"{name}.{each}" for each in filled(inner)))

    assert set(declared(json.loads(schema_text(RELEASED_FORMAT)))) - set(filled(list(stored_records()))) == set()


def as_far_as(frozen, state):
    """A later release may say more of a state or of a thing in it, but names the same things."""
    state = {part: state[part] for part in frozen}
    for part in ("nodes", "queues", "apps", "asks"):
        state[part] = {
            name: {field: thing[field] for field in frozen[part].get(name, thing)}
            for name, thing in state[part].items()
        }
    return state


def assert_verifies(log, expected):
    status, decisions = (0, "passed") if expected["engine"] == ENGINE_VERSION else (3, "not checkable")
    verdict = TODAY.cli("verify", log, "--json", expect=status).json
    assert (verdict["head"], verdict["events"]) == (expected["head"], expected["events"])
    assert verdict["checks"] == {"chain": "passed", "fold": "passed", "decisions": decisions}


@pytest.mark.parametrize("release, name", LOGS)
def test_a_log_verifies_folds_audits_and_answers_as_it_did(release, name):
    log, expected = FROZEN / release / "logs" / name, EXPECTED[release]["logs"][name]
    assert_verifies(log, expected)
    assert len(TODAY.events(log)) == expected["events"]
    assert as_far_as(expected["state"], TODAY.cli("state", log, "--json").json) == expected["state"]
    audit = TODAY.cli("audit", log, "--json", expect=0 if expected["audit"]["ok"] else 1).json
    assert {check["name"]: check["status"] for check in audit["checks"]}.items() >= expected["audit"]["checks"].items()
    for title, query in EXPECTED[release]["queries"].items():
        assert TODAY.cli("sql", log, query, "--json").json == expected["sql"][title], title


def added_to(log, name):
    """The events after the frozen ones, in a log that still verifies."""
    TODAY.cli("verify", log, expect=0 if FIRST[name]["engine"] == ENGINE_VERSION else 3)
    return TODAY.events(log)[FIRST[name]["events"] :]


@pytest.mark.parametrize("name", ["virtual", "segments", "whatif"])
def test_a_scenario_continues_a_virtual_log(frozen, name):
    TODAY.play(frozen / "logs" / name, frozen, NEW_NODE)
    assert "new" in [event.get("node") for event in added_to(frozen / "logs" / name, name)]


def test_a_writer_answers_the_requests_that_waited(frozen):
    log = frozen / "logs" / "wall"
    with TODAY.serving(log) as client:
        client.submit(NEW_NODE | {"request_id": "new"})
    answers = [(event["request_id"], event["type"]) for event in added_to(log, "wall") if "request_id" in event]
    assert answers == [
        ("waiting-json", "ReleaseReported"),
        ("r1", "Ignored"),  # A repeat of one that the log has answered.
        ("waiting-malformed", "Rejected"),
        ("waiting-avro", "NodeAdded"),
        ("new", "NodeAdded"),
    ]
    state = TODAY.cli("state", log, "--json").json
    assert (state["asks"]["w2"]["state"], state["nodes"]["n3"]["capacity"]["vcore"]) == ("allocated", 1.5)


def test_an_import_continues_an_imported_log(frozen):
    story = gang_story()
    story.say(2, "db", 0, 213)
    story.node("new")
    with serving(Buffer(story.records)) as url:
        TODAY.cli("import", url, "--log", frozen / "logs" / "imported")
    added = added_to(frozen / "logs" / "imported", "imported")
    assert [(event["type"], event["node"]) for event in added if event["type"] in ("NodeAdded", "Gap")] == [
        ("NodeAdded", "new")
    ]


def test_a_redacted_copy_is_continued_with_its_key(frozen):
    logs = frozen / "logs"
    TODAY.cli("copy", logs / "wall", logs / "redacted", "--redact", "--key", frozen / "redaction.key")
    assert added_to(logs / "redacted", "redacted")[-1]["seq"] == FIRST["wall"]["events"]


def test_an_export_is_continued(frozen):
    (before,) = (frozen / "export").iterdir()
    check = ["verify", frozen / "logs" / "virtual", "--export", frozen / "export"]
    assert "right as far as it goes, but lacks #479" in TODAY.cli(*check, expect=3).stdout
    exported = TODAY.cli("export", frozen / "logs" / "virtual", frozen / "export", "--json").json
    assert len(exported["new_files"]) == 1 and before.exists()
    TODAY.cli(*check)
    rows = duckdb.read_parquet(f"{frozen}/export/*.parquet", union_by_name=True).select("seq, type").order("seq")
    assert rows.fetchall() == [(event["seq"], event["type"]) for event in TODAY.events(frozen / "logs" / "virtual")]


@pytest.mark.parametrize("name, status, outcome", [("wall", 0, "passed"), ("redacted", 1, "failed")])
def test_a_seal_holds_for_its_log_alone(frozen, name, status, outcome):
    sealed = ["--seal", frozen / "wall.seal", "--public-key", frozen / "seal-key.pub"]
    (seal,) = TODAY.cli("verify", frozen / "logs" / name, *sealed, "--json", expect=status).json["seals"]
    assert (seal["outcome"], seal["seq"], seal["sealed_at"]) == (outcome, 47, "2025-06-15T15:06:50Z")


@pytest.mark.parametrize("release, name", LOGS)
def test_a_log_keeps_its_head_on_kafka(kafka_location, release, name):
    TODAY.cli("copy", FROZEN / release / "logs" / name, kafka_location)
    assert_verifies(kafka_location, EXPECTED[release]["logs"][name])


@pytest.mark.parametrize("framing", ["single-object", "confluent"])
def test_records_on_kafka_are_read_and_continued(kafka_location, framing):
    where = KafkaLocation.parse(kafka_location)
    with open_store(kafka_location) as store:
        store.open_inbox().close()  # Makes the topics.
    with (FROZEN / "0.1.0" / "kafka" / f"{framing}.avro").open("rb") as file:
        producer = kafka.KafkaProducer(bootstrap_servers=where.servers[0])
        for value in fastavro.reader(file):
            producer.send(where.journal_topic, value)
        producer.close()
    assert_verifies(kafka_location, FIRST["wall"])
    with TODAY.serving(kafka_location) as client:
        client.submit(NEW_NODE)
    assert "new" in [event.get("node") for event in added_to(kafka_location, "wall")]
