"""What a release could add to, every later one can. Each test works on a copy of the frozen files."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import duckdb
import pytest
from schedlog import api
from support.frozen import EXPECTED, NEW_NODE, added_to, verify
from support.live import wait_until
from support.releases import FROZEN, TODAY
from support.yunikorn import Buffer, gang_story, serving

NO_CHECKPOINT = {"checkpoint_hours": 10**6}  # One is long overdue, and takes a process of its own.


@pytest.fixture
def copy_of(tmp_path):
    return lambda release, path: shutil.copytree(FROZEN / release / path, tmp_path / path)


@pytest.fixture
def thawed(copy_of):
    """Gives a copy of a frozen log, and what its release made of it."""
    return lambda release, name: (copy_of(release, f"logs/{name}"), EXPECTED[release]["logs"][name])


def answers_in(events):
    return [(event["request_id"], event["type"]) for event in events if "request_id" in event]


@pytest.mark.parametrize(
    "release, name",
    [
        *(("0.1.0", name) for name in ("virtual", "segments", "whatif")),
        *(("0.2.0", name) for name in ("backfill", "crowded", "slice", "simulated", "whatif")),
    ],
)
def test_a_scenario_continues_a_virtual_log(thawed, tmp_path, release, name):
    log, expected = thawed(release, name)
    TODAY.play(log, tmp_path, NEW_NODE)
    assert "new" in [event.get("node") for event in added_to(log, expected)]


def test_a_writer_answers_the_requests_that_waited(thawed):
    log, expected = thawed("0.1.0", "wall")
    with TODAY.serving(log) as client:
        client.submit(NEW_NODE | {"request_id": "new"})
    assert answers_in(added_to(log, expected)) == [
        ("waiting-json", "ReleaseReported"),
        ("r1", "Ignored"),  # A repeat of one that the log has answered.
        ("waiting-malformed", "Rejected"),
        ("waiting-avro", "NodeAdded"),
        ("new", "NodeAdded"),
    ]
    state = TODAY.cli("state", log, "--json").json
    assert (state["asks"]["w2"]["state"], state["nodes"]["n3"]["capacity"]["vcore"]) == ("allocated", 1.5)


@pytest.mark.parametrize("name, days_ahead", [("upgraded", 0), ("trimmed", 0), ("mishaps", 1)])
def test_a_writer_continues_a_live_log_on_the_logs_clock(thawed, name, days_ahead):
    log, expected = thawed("0.2.0", name)
    with TODAY.serving(log, **NO_CHECKPOINT) as client:
        client.submit(NEW_NODE | {"request_id": "new"})
    added = added_to(log, expected)
    assert answers_in(added) == [("new", "NodeAdded")]
    assert round((datetime.fromisoformat(added[-1]["time"]).timestamp() - time.time()) / 86_400) == days_ahead


def test_a_writer_answers_the_signed_requests_that_waited(thawed, monkeypatch):
    """The clock is set back to an hour after they were sent, since their signatures have expired."""
    log, expected = thawed("0.2.0", "signed")
    then_s, time_ns = datetime.fromisoformat(expected["state"]["time"]).timestamp() + 3600, time.time_ns
    back_ns = int((time.time() - then_s) * 1e9)
    monkeypatch.setattr(time, "time_ns", lambda: time_ns() - back_ns)
    with TODAY.serving(log):
        wait_until(lambda: "waiting-unsigned" in dict(answers_in(TODAY.events(log))))
    answers = [event for event in added_to(log, expected) if event.get("request_id", "").startswith("waiting")]
    assert [(each["request_id"], each.get("reason", each["type"]), each.get("signer")) for each in answers] == [
        ("waiting-ask", "AskSubmitted", "ann"),
        ("waiting-not-entitled", "not-entitled", "ann"),
        ("waiting-node", "NodeAdded", "ops"),
        ("waiting-unsigned", "unsigned", None),
    ]


def test_a_witness_goes_on_from_its_seals(thawed, copy_of):
    (log, expected), seals, control = thawed("0.2.0", "signed"), copy_of("0.2.0", "seals"), api.Control()
    with TODAY.serving(log, **NO_CHECKPOINT):
        pass
    with ThreadPoolExecutor(1) as pool:
        options = {"key": FROZEN / "0.2.0/witness.key", "seal_dir": seals, "seal_seconds": 0.01, "strict": False}
        witness = pool.submit(api.witness, log, control=control, **options)
        try:
            wait_until(lambda: len(list(seals.glob("*.seal"))) == 2 or witness.done())
        finally:
            control.stop()
    assert witness.result().alarm is None
    verdict = verify(log, expected, "--seal", seals, "--public-key", FROZEN / "0.2.0/witness.pub")
    outcomes = {seal["seq"]: seal["outcome"] for seal in verdict["seals"]}
    assert outcomes == {expected["events"]: "passed", verdict["events"]: "passed"} and len(outcomes) == 2


@pytest.mark.parametrize("release", EXPECTED)
def test_an_import_continues_an_imported_log(thawed, release):
    (log, expected), story = thawed(release, "imported"), gang_story()
    story.say(2, "db", 0, 213)
    story.node("new")
    with serving(Buffer(story.records)) as url:
        TODAY.cli("import", url, "--log", log)
    added = [event for event in added_to(log, expected) if event["type"] in ("NodeAdded", "Gap")]
    assert [(event["type"], event.get("node")) for event in added] == [("NodeAdded", "new")]


def test_the_next_export_of_sacct_continues_its_log(thawed):
    log, expected = thawed("0.2.0", "sacct")
    TODAY.cli("import", FROZEN / "0.2.0/next-sacct.txt", "--log", log, "--tz", "UTC")
    added = [event for event in added_to(log, expected) if event["type"] in ("Allocated", "Released")]
    assert [(event["type"], event["app"], event["time"]) for event in added] == [
        ("Released", "job-4", "2025-06-04T10:00:00Z"),
        ("Allocated", "job-5", "2025-06-04T11:30:00Z"),
        ("Released", "job-5", "2025-06-04T12:00:00Z"),
    ]


def test_a_recorder_continues_its_log(thawed):
    log, expected = thawed("0.2.0", "recorded")
    with api.open_recorder(log, "render farm 1", **NO_CHECKPOINT) as recorder:
        assert sorted(recorder.keys) == ["frame-1", "frame-2"]
        recorder.at(recorder.time_ms + 1000)
        recorder.allocate("frame-2", "n1")
    assert [event["key"] for event in added_to(log, expected) if event["type"] == "Allocated"] == ["frame-2"]


def test_an_archive_is_added_to_and_the_log_trimmed_again(thawed, copy_of):
    (log, expected), archive = thawed("0.2.0", "trimmed"), copy_of("0.2.0", "archive")
    TODAY.cli("copy", log, archive)
    assert verify(archive, expected)["head"] == expected["head"]
    first = TODAY.events(log)[0]["seq"]
    TODAY.cli("trim", log, "--before", "now", "--archive", archive)
    assert TODAY.events(log)[0]["seq"] > first
    verify(log, expected, "--archive", archive, "--head", expected["head"])


def test_an_archive_is_restored_and_continued(tmp_path):
    TODAY.cli("copy", FROZEN / "0.2.0/logs/virtual", log := tmp_path / "log")
    TODAY.play(log, tmp_path, NEW_NODE)
    assert "new" in [event.get("node") for event in added_to(log, EXPECTED["0.2.0"]["logs"]["virtual"])]


@pytest.mark.parametrize("release, source, window", [("0.1.0", "wall", []), ("0.2.0", "crowded", ["--from", "#121"])])
def test_a_redacted_copy_is_continued_with_its_key(thawed, release, source, window):
    log, expected = thawed(release, "redacted")
    redaction = ["--redact", "--key", FROZEN / release / "redaction.key"]
    TODAY.cli("copy", FROZEN / release / "logs" / source, log, *window, *redaction)
    assert added_to(log, expected)[-1]["seq"] == EXPECTED[release]["logs"][source]["events"]


@pytest.mark.parametrize("release, name", [("0.1.0", "virtual"), ("0.2.0", "crowded")])
def test_an_export_is_continued(copy_of, release, name):
    log, export = FROZEN / release / "logs" / name, copy_of(release, "export")
    before = {file: file.read_bytes() for file in export.rglob("*.parquet")}
    (events,) = export.glob("*.parquet")
    lacking = int(events.stem.rpartition("-")[2]) + 1
    check = ["verify", log, "--export", export]
    assert f"right as far as it goes, but lacks #{lacking}" in TODAY.cli(*check, expect=3).stdout
    assert len(TODAY.cli("export", log, export, "--json").json["new_files"]) == 1
    assert all(file.read_bytes() == data for file, data in before.items())
    TODAY.cli(*check)
    rows = duckdb.read_parquet(f"{export}/*.parquet", union_by_name=True).select("seq, type").order("seq")
    assert rows.fetchall() == [(event["seq"], event["type"]) for event in TODAY.events(log)]
