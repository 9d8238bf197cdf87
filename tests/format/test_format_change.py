"""A later release continues today's logs in the next format, and today's release meets what it wrote."""

import json
import shutil

import duckdb
import pytest
from schedlog.journal import open_store
from schedlog.journal.kafka.registry import Registry
from schedlog.scheduler.driver.virtual import open_virtual
from schedlog.schemas.codec import codec_for
from schedlog.schemas.events import AppSubmitted, AskSubmitted, NodeAdded
from schedlog.schemas.formats import FORMAT
from support.live import send_raw
from support.releases import FROZEN, TODAY
from support.yunikorn import Buffer, gang_story, serving

NODE = {"type": "NodeAdded", "node": "n1", "resources": {"vcore": 2}}
APP = {"type": "AppSubmitted", "app": "a", "user": "ann"}
UPGRADE = f"uses format {FORMAT + 1}, and this release of schedlog knows formats up to {FORMAT}. Upgrade"


def ask(key, **fields):
    return {"type": "AskSubmitted", "app": "a", "key": key, "resources": {"vcore": 2}, **fields}


BEFORE = [NODE, APP, ask("old")]
AFTER = [ask("new", at=5, urgent=True), {"type": "ReleaseReported", "app": "a", "key": "old"}]


def changes(release, log):
    return [event["format"] for event in release.events(log, "--type", "FormatChanged")]


def urgent_nodes(release, log):
    return [event["node"] for event in release.events(log, "--type", "NodeAdded") if event["urgent"]]


def test_every_command_works_across_the_change(later, log_location, tmp_path):
    log, export, copy = log_location, tmp_path / "export", tmp_path / "copy"
    TODAY.play(log, tmp_path, *BEFORE)
    old_events, old_state = TODAY.events(log), TODAY.cli("state", log, "--json").json
    TODAY.cli("export", log, export)
    TODAY.cli("copy", log, copy)
    later.play(log, tmp_path, AFTER[0])
    later.play(log, tmp_path, AFTER[1])

    events = later.events(log)
    assert all(event.items() >= old.items() for event, old in zip(events, old_events, strict=False))
    assert [event["type"] for event in events[len(old_events) :][:2]] == ["FormatChanged", "CycleCommitted"]
    assert changes(later, log) == [FORMAT + 1]
    assert [event["key"] for event in events if event.get("urgent")] == ["new"]
    assert later.cli("state", log, "--at", f"#{len(old_events)}", "--json").json == old_state
    assert later.cli("state", log, "--json").json["asks"]["new"]["node"] == "n1"
    verdict = later.cli("verify", log, "--strict", "--json").json
    assert verdict["redecided_events"] == len(events)
    later.cli("audit", log)
    query = "SELECT key, urgent, end_reason FROM allocations JOIN events USING (key) WHERE type = 'AskSubmitted'"
    rows = later.cli("sql", log, f"{query} ORDER BY key", "--json").json
    assert [tuple(row.values()) for row in rows] == [("new", True, None), ("old", None, "STOPPED_BY_RM")]

    assert later.cli("copy", log, copy, "--json").json["head"] == verdict["head"]
    assert later.cli("verify", copy, "--json").json == verdict
    later.cli("export", log, export)
    later.cli("verify", log, "--export", export)
    exported = duckdb.read_parquet(f"{export}/*.parquet", union_by_name=True).select("seq, urgent").order("seq")
    assert [(seq, bool(urgent)) for seq, urgent in exported.fetchall()] == [
        (event["seq"], event.get("urgent", False)) for event in events
    ]


def test_a_changed_log_is_explained_tried_redacted_and_moved(later, log_location, tmp_path):
    log = tmp_path / "source"
    TODAY.play(log, tmp_path, *BEFORE)
    later.play(log, tmp_path, *AFTER)
    assert "n1" in later.cli("why", log, "new").stdout
    later.cli("whatif", log, "--add-nodes", "1:like=n1")
    later.cli("copy", log, tmp_path / "redacted", "--redact")
    assert len(later.events(tmp_path / "redacted")) == len(later.events(log))
    later.cli("copy", log, log_location)
    assert later.cli("verify", log_location, "--json").json == later.cli("verify", log, "--json").json


def test_work_left_undecided_goes_on_after_the_change(later, tmp_path):
    requests = [NodeAdded("n1", {"vcore": 9}), AppSubmitted("a", "ann")]
    requests += [AskSubmitted("a", key, {"vcore": 1}) for key in "xyz"]
    with open_store(log := tmp_path / "log") as store, open_virtual(store, budget=1) as writer:
        assert not next(writer.cycles(0, requests))[-1].at_rest
    later.play(log, tmp_path, {"at": 5, "type": "TimePassed"})
    events = later.events(log, "--type", "Allocated", "--type", "FormatChanged")
    assert [event.get("key") for event in events] == ["x", None, "y", "z"]
    later.cli("verify", log, "--strict")


def test_a_live_writer_changes_the_format_and_takes_the_requests_that_waited(later, frozen):
    log = frozen / "logs" / "wall"
    with later.serving(log) as client:
        client.submit(NODE | {"node": "n4", "urgent": True})
    assert (changes(later, log), urgent_nodes(later, log)) == ([FORMAT + 1], ["n4"])
    assert list(later.cli("state", log, "--json").json["nodes"]) == ["n1", "n2", "n3", "n4"]  # n3 came as Avro.
    later.cli("verify", log, "--seal", frozen / "wall.seal", "--public-key", frozen / "seal-key.pub")
    later.cli("audit", log)


def test_a_writer_may_stop_right_after_the_change(later, frozen):
    log = frozen / "logs" / "wall"
    with later.module("journal").open_store(log) as store, later.module("journal").Journal(store) as journal:
        journal.adopt_current_format()
    with later.api.connect(log) as client:
        client.send(NODE | {"node": "n4", "urgent": True})
    with later.serving(log) as client:
        client.submit(APP)
    assert (changes(later, log), urgent_nodes(later, log)) == ([FORMAT + 1], ["n4"])
    later.cli("verify", log)


@pytest.mark.parametrize("name, made_again", [("crowded", 2), ("slice", 1)])
def test_a_log_goes_on_from_a_checkpoint_of_the_earlier_format(later, tmp_path, name, made_again):
    log = shutil.copytree(FROZEN / "0.2.0" / "logs" / name, tmp_path / "log")
    later.play(log, tmp_path, NODE | {"urgent": True})
    later.cli("checkpoint", log)
    assert later.cli("verify", log, "--json").json["checkpoints"] == made_again


def test_an_import_changes_the_format(later, tmp_path):
    story, log = gang_story(), tmp_path / "log"
    with serving(buffer := Buffer(story.records[:19])) as url:
        TODAY.cli("import", url, "--log", log)
        buffer.records = story.records
        later.cli("import", url, "--log", log)
    assert changes(later, log) == [FORMAT + 1]
    assert later.cli("state", log, "--json").json["asks"]["real-2"]["node"] == "n2"
    later.cli("verify", log, expect=3)


def test_a_registrys_ids_are_not_taken_for_the_current_format(later, kafka_location, registry):
    """The log is long enough for a writer to look for its end without reading its start."""

    def fill(client, prefix):
        for batch in range(4):
            client.submit_all([NODE | {"node": f"{prefix}-{batch}-{number}"} for number in range(80)])

    with TODAY.serving(kafka_location, registry=registry) as client:
        fill(client, "old")
    old_frame = Registry(registry).frame_for(f"{kafka_location.rpartition('/')[2]}.requests", codec_for())
    send_raw(kafka_location, old_frame + codec_for().encode(NodeAdded("waited", {"vcore": 1000})))
    with later.serving(kafka_location, registry=registry) as client:
        fill(client, "new")
    assert "waited" in later.cli("state", kafka_location, "--json").json["nodes"]
    assert changes(later, kafka_location) == [FORMAT + 1]
    last = later.cli("verify", kafka_location, "--strict", "--json").json["events"]
    for command in (["events", "--from", f"#{last}"], ["state", "--at", "-0s"], ["status"]):
        assert UPGRADE in " ".join(TODAY.cli(command[0], kafka_location, *command[1:], expect=2).stderr.split())


@pytest.mark.parametrize(
    "log_location, opened_by_later",
    [("directory", False), ("directory", True), pytest.param("kafka", False, marks=pytest.mark.kafka)],
    indirect=["log_location"],
)
def test_todays_release_says_that_a_log_is_too_new_and_leaves_it_alone(later, log_location, tmp_path, opened_by_later):
    log = log_location
    (later if opened_by_later else TODAY).play(log, tmp_path, *BEFORE)
    later.play(log, tmp_path, *AFTER)
    later.cli("usage", log)  # Leaves a cache, which today's release must not answer from.
    verdict = later.cli("verify", log, "--json").json
    (tmp_path / "node.jsonl").write_text(json.dumps(NODE))
    commands = [
        *([name, log] for name in ("events", "state", "verify", "audit", "usage", "status", "whatif")),
        ["verify", log, "--chain-only"],
        ["sql", log, "SELECT count(*) FROM events"],
        ["why", log, "new"],
        ["export", log, tmp_path / "export"],
        ["copy", log, tmp_path / "copy"],
        ["run", tmp_path / "node.jsonl", "--log", log],
    ]
    for command in commands:
        assert UPGRADE in " ".join(TODAY.cli(*command, expect=2).stderr.split()), command
    assert later.cli("verify", log, "--json").json == verdict


def test_todays_writer_does_not_unseat_a_later_one(later, log_location):
    with TODAY.serving(log_location):
        pass
    with later.serving(log_location) as client:
        client.submit(NODE)
        with pytest.raises(TODAY.api.SchedlogError, match=UPGRADE), TODAY.serving(log_location):
            pass
        with pytest.raises(TODAY.api.SchedlogError, match=UPGRADE), TODAY.api.connect(log_location) as old_client:
            old_client.submit(APP)
        client.submit(APP)
    assert len(later.events(log_location, "--type", "AppSubmitted")) == 1
