"""Importing what a real YuniKorn recorded."""

import gzip
import json

import pytest
from schedlog import api
from support.cli import run_cli
from support.data import shared_data
from support.live import logged_events
from support.yunikorn import Buffer, serving, usage_in, usage_of

DATA = shared_data("yunikorn")
FULL, OVERFLOW = DATA / "recorded" / "full", DATA / "recorded" / "overflow"
BATCH, STREAM = FULL / "events-batch.json.gz", FULL / "events-stream.ndjson.gz"
REFUSED = {
    "docs-applications.json": "list of applications",
    "docs-nodes.json": "list of nodes",
    "docs-partitions.json": "list of partitions",
    "docs-queues.json": "queue tree",
    "docs-user-usage.json": "usage by user",
    "history-server-responses.json": "mock data",
    "web-rest-responses.json": "mock data",
    "events-batch-from-0.json": "holds no records",
    "queues.yaml": "queue",
    "queues-reloaded.yaml": "queue",
    "README.md": "sacct",
}


def dump(path):
    return json.loads(path.read_text())


def test_the_examples_of_a_cause_differ(tmp_path):
    causes = api.import_history(BATCH, tmp_path / "log").skipped.values()
    assert causes and all(len(set(cause.examples)) == len(cause.examples) for cause in causes)


def records():
    return json.loads(gzip.decompress(BATCH.read_bytes()))["EventRecords"]


@pytest.mark.parametrize("path", sorted(filter(lambda p: p.is_file(), DATA.rglob("*"))), ids=lambda path: path.name)
def test_every_file_is_imported_or_refused(path, tmp_path):
    result = run_cli("import", path, "--log", tmp_path / "log", "--json")
    if path.name in REFUSED:
        assert result.exit_code and REFUSED[path.name] in " ".join(result.stderr.replace(str(path), "").split())
        assert not (tmp_path / "log").exists()
        return
    assert result.json["rows_used"] and not result.json["discrepancies"]
    assert not [cause for cause in result.json["skipped"] if "unknown code" in cause]
    if path.name in ("dump-end.json", "dump-start.json"):
        assert usage_of(tmp_path / "log") == usage_in(dump(path))
    elif path in (BATCH, STREAM):
        assert usage_of(tmp_path / "log") == usage_in(dump(FULL / "dump-end.json"))


@pytest.mark.parametrize(("folder", "gaps"), [(FULL, []), (OVERFLOW, [204])], ids=["full", "overflow"])
def test_a_whole_recording_agrees_with_its_dumps_and_passes_the_audit(folder, gaps, tmp_path):
    log = tmp_path / "log"
    summary = api.import_history(sorted(folder.glob("*json*")), log)
    assert [gap.lost for gap in logged_events(log, "Gap")] == gaps
    assert not logged_events(log, "Discrepancy")
    assert [each.count for each in summary.adjusted.values()] == ([2] if folder is FULL else [])
    assert usage_of(log) == usage_in(dump(folder / "dump-end.json"))
    run_cli("audit", log, expect=0)


@pytest.mark.parametrize("dumps", [[], [FULL / "dump-end.json"]], ids=["events", "with-dump"])
def test_placeholders_that_are_lost_in_mid_swap_are_counted(dumps, tmp_path):
    log = tmp_path / "log"
    summary = api.import_history([BATCH, *dumps], log)
    groups = run_cli("placeholders", log, "--json", expect=0).json["groups"]
    apps = dump(FULL / "dump-middle.json")["applications"]
    counts = {app["applicationID"]: data["count"] for app in apps for data in app.get("placeholderData", ())}
    assert {group["app"]: group["asked"] for group in groups} == counts
    setbacks = {group["app"]: (group["lost"], group["reversed"]) for group in groups if group["lost"]}
    assert setbacks == {"train-d": (2, 0), "train-f": (1, 1)}
    assert [(each.node, each.reason) for each in logged_events(log, "ReplacementReversed")] == [
        ("node-7", "node-removed")
    ]
    assert not [each for each in logged_events(log, "AskWithdrawn") if each.app == "train-f"]
    (unknown,) = (each for cause, each in summary.adjusted.items() if "reversed is unknown" in cause)
    assert {example.split()[-1] for example in unknown.examples} == {"train-d"}


@pytest.mark.parametrize("first", [0, 500, 680, 760])
def test_the_middle_dump_has_nothing_but_passing_states(first, tmp_path):
    batch = {"InstanceUUID": "i", "LowestID": first, "HighestID": 837, "EventRecords": records()[first:838]}
    (tmp_path / "batch").write_text(json.dumps(batch))
    api.import_history([tmp_path / "batch", FULL / "dump-middle.json"], tmp_path / "log")
    assert not logged_events(tmp_path / "log", "Discrepancy")
    assert usage_of(tmp_path / "log") == usage_in(dump(FULL / "dump-middle.json"))


def test_paging_through_a_small_buffer_with_restarts_of_our_own(tmp_path):
    whole, buffer, log = records(), Buffer(capacity=200, cap=30), tmp_path / "log"
    with serving(buffer) as url:
        for end in [*range(88, len(whole), 88), len(whole)]:
            buffer.records = whole[:end]
            api.import_history(url, log)
        assert usage_of(log) == usage_in(dump(FULL / "dump-end.json"))
        buffer.dump = dump(FULL / "dump-end.json")
        assert api.import_history(url, log).rows == 1
    assert not logged_events(log, "Gap", "Discrepancy")


def test_a_history_that_takes_up_again_in_mid_swap_passes_the_audit(tmp_path):
    for first, end in [(0, 500), (648, 760), (860, 1175)]:
        batch = {"InstanceUUID": "i", "LowestID": first, "HighestID": end - 1, "EventRecords": records()[first:end]}
        (tmp_path / f"{first}.json").write_text(json.dumps(batch))
    api.import_history([*tmp_path.glob("*.json"), FULL / "dump-end.json"], tmp_path / "log")
    assert [gap.lost for gap in logged_events(tmp_path / "log", "Gap")] == [148, 100]
    assert usage_of(tmp_path / "log") == usage_in(dump(FULL / "dump-end.json"))
    run_cli("audit", tmp_path / "log", expect=0)
