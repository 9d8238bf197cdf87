import os
import shutil
import subprocess
import sys

import pytest
from schedlog.journal import open_store, read_cycles
from support.cli import run_cli
from support.journals import read_events
from support.story import STORY, application, ask, events_of, node, play, write_scenario


def verdict_of(log, *options, expect=0):
    return run_cli("verify", log, "--json", *options, expect=expect).json


@pytest.fixture
def copied(story, tmp_path):
    return shutil.copytree(story, tmp_path / "copy")


@pytest.fixture
def segmented(tmp_path, monkeypatch):
    """The story, with each cycle in a segment of its own."""
    monkeypatch.setattr("schedlog.journal.directory.sink.SEGMENT_BYTES", 1)
    monkeypatch.setattr("schedlog.journal.directory.sink.BLOCK_BYTES", 1)
    return play(tmp_path)


def test_a_good_log(story):
    verdict = verdict_of(story, "--strict")
    assert verdict["ok"] and verdict["proven"]
    assert verdict["events"] == verdict["redecided_events"] == len(events_of(story))
    assert verdict["checks"] == {"chain": "passed", "fold": "passed", "decisions": "passed"}
    report = run_cli("verify", story, expect=0).stdout
    assert report.startswith("OK")
    assert verdict["head"] in report


def test_chain_only_decides_nothing(story):
    verdict = verdict_of(story, "--chain-only", expect=3)
    assert not verdict["ok"] and not verdict["proven"]
    assert verdict["head"] == verdict_of(story)["head"]
    assert (verdict["checks"]["decisions"], verdict["redecided_events"]) == ("not checked", 0)


def test_both_stores_give_one_head(story, tmp_path, log_location):
    play(tmp_path, log=log_location)
    assert verdict_of(log_location) == verdict_of(story)
    assert events_of(log_location, "--from", "-2h") == events_of(story, "--from", "-2h")
    assert run_cli("state", log_location, "--at", "#20", expect=0) == run_cli("state", story, "--at", "#20")


def test_every_hash_seed_gives_one_head(tmp_path):
    crowd = [node(f"m{i}", labels={f"l{j}": "x" for j in range(5)}) for i in range(20)]
    for i in range(30):
        crowd += [application(f"a{i}", queue=("root.mlops", "root.ml.train")[i % 2]), ask(f"a{i}", f"k{i}", 1 + i % 3)]
    losses = [{"at": "2026-03-02T00:00:00Z", "type": "NodeRemoved", "node": f"m{i}"} for i in range(10)]
    lines = [*STORY, *crowd, *losses]
    scenario = write_scenario(tmp_path / "crowd.jsonl", lines)
    heads = {verdict_of(play(tmp_path, lines))["head"]}
    for seed in ("0", "4242"):
        command = [sys.executable, "-m", "schedlog.cli", "run", scenario, "--log", tmp_path / seed]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True, capture_output=True)
        heads.add(verdict_of(tmp_path / seed)["head"])
    assert len(heads) == 1


def test_a_log_that_was_carried_on_has_the_same_head(story, tmp_path):
    play(tmp_path, STORY[:6])
    assert verdict_of(play(tmp_path, STORY[6:])) == verdict_of(story)


def damage_in(log):
    """The finding, after checking that every reading command reports it."""
    verdict = verdict_of(log, expect=1)
    finding = verdict["findings"][-1]
    assert (verdict["ok"], verdict["checks"]["chain"], finding["kind"]) == (False, "failed", "damage")
    assert finding["place"] in run_cli("verify", log, "--chain-only", expect=1).stdout
    for command in ("events", "state"):
        assert finding["place"] in run_cli(command, log, expect=2).stderr
    return finding


def test_one_changed_byte(story, copied):
    (segment,) = copied.glob("*.avro")
    segment.write_bytes(segment.read_bytes().replace(b"\x08huge", b"\x08hugo", 1))
    (changed,) = [cycle for cycle in read_events(story) if any(getattr(e, "key", None) == "huge" for e in cycle)]
    finding = damage_in(copied)
    assert finding["place"].startswith(f"{segment}, byte ")
    assert f"seq {changed[0].seq - 1} to {changed[-1].seq}" in finding["message"]
    assert verdict_of(copied, expect=1)["events"] == changed[0].seq - 1


def test_a_changed_byte_anywhere_is_found(copied):
    (segment,) = copied.glob("*.avro")
    original = segment.read_bytes()
    for at in [*range(0, len(original), 499), *range(len(original) - 30, len(original))]:
        segment.write_bytes(original[:at] + bytes([original[at] ^ 2]) + original[at + 1 :])
        assert str(copied) in verdict_of(copied, expect=1)["findings"][-1]["message"], at


@pytest.mark.parametrize("index", [0, 2, -1])
def test_a_missing_segment(segmented, index):
    lost = sorted(segmented.glob("*.avro"))[index]
    lost.unlink()
    finding = damage_in(segmented)
    assert finding["seq"] == int(lost.stem)
    assert str(segmented) in finding["place"]


def test_a_reordered_record(copied):
    with open_store(copied) as store:
        cycle = list(read_cycles(store))[2]
        first, second = cycle.bodies()[:2]
    (segment,) = copied.glob("*.avro")
    original = segment.read_bytes()
    segment.write_bytes(original.replace(first + second, second + first))
    finding = damage_in(copied)
    assert (finding["seq"], finding["place"]) == (cycle.first_seq, f"{segment}, byte {original.index(first)}")


def test_bytes_after_the_last_commit(story, copied):
    (segment,) = copied.glob("*.avro")
    segment.write_bytes(segment.read_bytes() + b"\x02\x50half a block")
    verdict = verdict_of(copied, expect=1)
    assert [finding["kind"] for finding in verdict["findings"]] == ["uncommitted"]
    assert (verdict["head"], verdict["checks"]["decisions"]) == (verdict_of(story)["head"], "passed")
    assert events_of(copied) == events_of(story)
