import shlex
from pathlib import Path

import pytest
from schedlog import api
from support.cli import run_cli


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_demo_reports_and_its_suggestions_work():
    output = run_cli("demo", expect=0).stdout
    for command in ("usage", "placeholders", "verify"):
        assert run_cli(command, "demo-log", expect=0).stdout in output
    suggestions = [shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  schedlog ")]
    assert len(suggestions) >= 3
    for arguments in suggestions:
        assert run_cli(*arguments, expect=0).stdout


def test_the_log_holds_what_the_story_tells():
    with api.open_log(api.demo().log) as log:
        assert list(log.events(type=["Rejected", "Ignored"])) == []
        moved = [swap.key for swap in log.events(type="ReplacementConfirmed") if swap.node != swap.partner_node]
        assert moved == ["daily-etl-driver-1"]
        undone = list(log.events(type="ReplacementReversed"))
        assert {(swap.app, swap.reason) for swap in undone} == {("sales-report", "node-removed")}
        assert all(log.state("2026-03-02T09:13")["asks"][swap.key]["state"] == "allocated" for swap in undone)
        cores = [log.state(f"2026-03-02T09:{at}")["nodes"]["cpu-3"]["capacity"]["vcore"] for at in (21, 24, 27)]
        assert cores[1] < cores[0] <= cores[2] == 16
        left = list(log.events(type="NodeLeft"))[-1]
        assert (left.node, left.reason, api.iso_time(left.time)) == ("gpu-3", "drained", "2026-03-02T09:38:00Z")
        end = log.state()
        gang = end["apps"]["train-speech"]
        assert (gang["state"], gang["placeholders"]["gpu"], gang["pending"]["gpu"]) == ("Accepted", 8, 4)
        assert end["time"] == "2026-03-02T10:20:00Z"


def test_a_second_run_finds_the_same_log():
    first = run_cli("demo", "--json", expect=0).json
    before = files("demo-log")
    second = run_cli("demo", "--json", expect=0).json
    assert (first["ok"], first["reused"], second["reused"]) == (True, False, True)
    assert first["head"] == second["head"] == api.demo("other").head
    assert files("demo-log") == before


def test_nothing_else_is_touched():
    api.demo()
    Path("more.jsonl").write_text('{"type": "NodeCordoned", "node": "gpu-1"}')
    api.run_scenario("more.jsonl", "demo-log")
    Path("demo-log-2").mkdir()
    Path("demo-log-2/notes.txt").write_text("mine")
    Path("demo-log-3").write_text("mine")
    before = files(".")
    assert api.demo().log == "demo-log-4"
    for taken in ("demo-log", "demo-log-2", "demo-log-3"):
        assert taken in run_cli("demo", "--log", taken, expect=2).stderr
    assert {path: data for path, data in files(".").items() if path.parts[0] != "demo-log-4"} == before
