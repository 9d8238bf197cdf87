"""Gang styles and flooding back-offs at every edge, and in logs from before either was checked."""

import json
import signal

import pytest
from schedlog import api
from schedlog.journal import open_store
from support.cli import run_cli
from support.live import Writer, logged_events, wait_until
from support.story import application, ask, events_of, node, play, play_unvetted, write_scenario

PROPERTIES = "properties: {application.unschedasks.backoff: '1', application.unschedasks.backoff.delay: %s}"
ROOT = "partitions: [{name: default, queues: [{name: root, submitacl: '*', %s}]}]"
IN_A_QUEUE = ROOT % f"{PROPERTIES}, queues: [{{name: default}}]"
IN_A_TEMPLATE = ROOT % f"childtemplate: {{{PROPERTIES}}}"
FLOOD = {"type": "ConfigLoaded", "text": IN_A_QUEUE % "1ms"}


@pytest.fixture
def flood(tmp_path):
    (tmp_path / "flood.yaml").write_text(FLOOD["text"])
    return tmp_path / "flood.yaml"


@pytest.mark.parametrize("form", [IN_A_QUEUE, IN_A_TEMPLATE], ids=["queue", "template"])
@pytest.mark.parametrize(("delay", "ok"), [("1ns", False), ("999ms", False), ("1s", True), ("0s", True)])
def test_config_check_holds_the_floor(tmp_path, form, delay, ok):
    (tmp_path / "q.yaml").write_text(form % delay)
    result = run_cli("config", "check", tmp_path / "q.yaml", "--json")
    assert [error["code"] for error in result.json["errors"]] == ([] if ok else ["short-backoff"])
    assert (result.exit_code == 0) == ok


def test_no_command_takes_a_flooding_config(tmp_path, flood):
    log = play(tmp_path, [node("n1"), application("a"), ask("a", "k", 1)])
    (tmp_path / "jobs.swf").write_text("; MaxProcs: 4\n1 0 0 10 1 -1 -1 1 10 -1 1 1 1 1 1 1 -1 -1\n")
    inline = write_scenario(tmp_path / "inline.jsonl", [FLOOD])
    for command in (
        ["run", tmp_path / "scenario.jsonl", "--log", tmp_path / "new", "--config", flood],
        ["run", inline, "--log", tmp_path / "new"],
        ["simulate", tmp_path / "jobs.swf", "--log", tmp_path / "new", "--config", flood],
        ["whatif", log, "--config", flood],
        ["serve", tmp_path / "new", "--config", flood],
        ["submit", log, "--config", flood],
        ["submit", log, inline],
    ):
        assert "[short-backoff]" in run_cli(*command, expect=2).stderr, command


def test_a_scenario_settles_the_gang_style(tmp_path):
    log = play(tmp_path, [application(style, gang_style=style) for style in ("hard", "HARD", "sOft")])
    for kind in ("AppSubmitted", "AppAccepted"):
        assert [event["gang_style"] for event in events_of(log, "--type", kind)] == ["Hard", "Hard", "Soft"]
    unknown = write_scenario(tmp_path / "unknown.jsonl", [application("a", gang_style="strict")])
    assert "'strict' is neither Hard nor Soft" in run_cli("run", unknown, "--log", log, expect=2).stderr


def test_a_live_writer_refuses_at_its_edge_and_its_log_is_proven(tmp_path):
    log, config = tmp_path / "log", tmp_path / "q.yaml"
    config.write_text(IN_A_QUEUE % "1s")
    wrapped = json.dumps({"kind": "ConfigMap", "data": {"queues.yaml": FLOOD["text"], "password": "hunter2"}})
    unknown = application("b", gang_style="strict", request_id="twice")
    requests = [FLOOD, FLOOD | {"text": wrapped}, unknown, unknown, application("a", gang_style="hard")]
    with Writer(log, "--config", config) as writer, api.connect(log) as client:
        for request in (FLOOD, unknown):
            with pytest.raises(api.BadRequest):
                client.send(request)
        with open_store(log) as store, store.open_request_producer() as sender:
            sender.send([json.dumps(request).encode() for request in requests])
        assert client.submit(application("c", gang_style="HARD")).event.gang_style == "Hard"
        config.write_text(FLOOD["text"])
        writer.signal(signal.SIGHUP)
        wait_until(lambda: "backoff.delay cannot be" in writer.stderr)
        writer.stop()
    events = logged_events(log)
    refusals = [event for event in events if event.type in ("Rejected", "Ignored")]
    assert [event.reason for event in refusals] == [*["short-backoff"] * 2, "unknown-gang-style", "duplicate-request"]
    assert b"hunter2" not in refusals[1].original
    assert [event.gang_style for event in events if event.type == "AppAccepted"] == ["Hard", "Hard"]
    assert [event.text for event in events if event.type == "ConfigLoaded"] == [IN_A_QUEUE % "1s"]
    run_cli("verify", log, "--strict", expect=0)
    assert "makes the same decisions" in run_cli("events", log, "--as-scenario", expect=0).stderr


def test_an_older_log_keeps_its_gang_styles(tmp_path):
    gangs = [application(style, gang_style=style, gang_total={"vcore": 8}) for style in ("hard", "strict")]
    lines = [node("n1"), *gangs, *gangs, ask("hard", "p", 1, task_group="w", placeholder=True)]
    log = play_unvetted(tmp_path, [*lines, {"at": 1000, "type": "TimePassed"}])
    assert len(events_of(log, "--type", "Rejected")) == 2
    run_cli("verify", log, "--strict", expect=0)
    assert run_cli("whatif", log, "--json", "--log", tmp_path / "derived", expect=0).json["fidelity"]["identical"]
    (tmp_path / "again.jsonl").write_text(run_cli("events", log, "--as-scenario", expect=0).stdout)
    run_cli("run", tmp_path / "again.jsonl", "--log", tmp_path / "again", expect=0)
    for each in (log, tmp_path / "derived", tmp_path / "again"):
        assert events_of(each, "--type", "AppStateChanged")[-1]["state"] == "Resuming"


def test_an_older_log_keeps_its_short_back_off(tmp_path):
    lines = [FLOOD, FLOOD, node("n1"), node("n2"), application("a"), ask("a", "k1", 5), ask("a", "k2", 5)]
    log = play_unvetted(tmp_path, [*lines, {"at": 0.02, "type": "TimePassed"}])
    assert len(events_of(log, "--type", "TimerFired")) == 20
    run_cli("verify", log, "--strict", expect=0)
    assert "will stop at a config" in run_cli("events", log, "--as-scenario", expect=0).stderr
