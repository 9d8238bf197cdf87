"""`submit`, `status` and `events --follow`, the clients' page, and producers that are not ours."""

import io
import json
import re
import signal
import subprocess
import sys
import time
from datetime import datetime

import fastavro
import pytest
from schedlog import api
from schedlog.journal import open_store
from support.cli import run_cli
from support.data import REPOSITORY
from support.live import Writer
from support.story import CONFIG, STORY, application, ask, events_of, node, play, write_scenario

PAGE = (REPOSITORY / "docs" / "clients.md").read_text(encoding="utf-8")


def test_submit_and_status(log_location, tmp_path):
    swap = [node("n1"), application("gang", gang_total={"vcore": 2}), ask("gang", "p1", 2, task_group="w")]
    swap[2]["placeholder"] = True
    rest = [ask("gang", "r1", 2, task_group="w", at=5), ask("gang", "old", 64, created_at=60), ask("none", "k", 1)]
    with Writer(log_location) as writer:
        first = run_cli("submit", log_location, write_scenario(tmp_path / "a", swap), "--wait", expect=0)
        assert (first.stdout.splitlines()[-1], first.stderr) == ("3 answers: 3 accepted.", "")
        second = run_cli("submit", log_location, write_scenario(tmp_path / "b", rest), "--wait", "--json", expect=1)
        assert [(answer["line"], answer["outcome"]) for answer in second.json_lines] == [
            (1, "accepted"),
            (2, "accepted"),
            (3, "rejected"),
        ]
        assert "`at` is left out" in second.stderr
        status = run_cli("status", log_location, "--json", expect=0).json
        assert (status["writer_alive"], status["inbox_lag"], status["waiting"]) == (True, 0, 2)
        assert [(wait["key"], wait["state"]) for wait in status["longest_waits"]] == [
            ("old", "pending"),
            ("r1", "replacing"),
        ]
        (release,) = status["oldest_unconfirmed_releases"]
        assert (release["key"], release["node"], release["reason"]) == ("p1", "n1", "PLACEHOLDER_REPLACED")
        assert 0 < release["age_s"] < 60
        writer.stop()
    sent = run_cli("submit", log_location, tmp_path / "a", expect=0)
    assert (sent.stdout, "No writer is alive" in sent.stderr) == ("Sent 3 requests.\n", True)
    late = run_cli("submit", log_location, tmp_path / "a", "--wait", "--timeout", "0.05", expect=2)
    assert re.search("No writer is alive.*3 requests.*still in the inbox", late.stderr)
    broken = write_scenario(tmp_path / "c", [node("n2"), {"type": "NodeRemoved"}])
    assert re.search(r"(?s)2: node: .*Nothing was sent", run_cli("submit", log_location, broken, expect=2).stderr)
    shown = run_cli("status", log_location, expect=1).stdout
    assert re.search(r"(?s)NO WRITER.*inbox lag +6 requests.*Longest waits.*old.*releases.*p1", shown)
    assert run_cli("verify", log_location, "--json", expect=0).json["head"] in shown


def test_status_of_a_virtual_log_counts_up_to_its_end(tmp_path):
    log = play(tmp_path, [*STORY, {"at": "2026-03-01T12:30:00Z", "type": "TimePassed"}])
    status = run_cli("status", log, "--json", expect=0).json
    assert [(wait["key"], wait["age_s"]) for wait in status["longest_waits"]] == [("huge", 9000)]
    assert (status["clock"], status["writer_alive"], status["inbox_lag"]) == ("virtual", False, None)
    assert run_cli("status", log, "--json", "--limit", "0", expect=0).json["longest_waits"] == []


@pytest.mark.parametrize("arguments", [["status"], ["events", "--follow"], ["submit", "-"]])
def test_a_missing_log_is_not_created(tmp_path, arguments):
    assert "There is no log" in run_cli(arguments[0], tmp_path / "log", *arguments[1:], expect=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "options",
    [
        ["--to", "#30"],
        ["--from", "#25", "--to", "#40"],
        ["--from", "-2h", "--app", "web", "--limit", "2"],
        ["--queue", "ml", "--type", "Allocated,Released", "--node", "n1", "--key", "p1", "--to", "+2h"],
    ],
)
def test_following_takes_every_filter(tmp_path, options):
    log = play(tmp_path)
    assert events_of(log, "--follow", *options) == events_of(log, *options) != []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_following_prints_each_event_as_it_comes_and_ends_cleanly(tmp_path, ending):
    log = play(tmp_path, [node("old")])
    command = [sys.executable, "-m", "schedlog.cli", "events", log, "--follow", "--type", "NodeAdded", "--json"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert json.loads(process.stdout.readline())["node"] == "old"
            play(tmp_path, [application("web"), node("new")])
            assert json.loads(process.stdout.readline())["node"] == "new"
            process.send_signal(ending)
            assert (*process.communicate(timeout=20), process.returncode) == (b"", b"", 0)
        finally:
            process.kill()


def test_avro_written_as_the_page_says(tmp_path):
    schema = fastavro.schema.load_schema(REPOSITORY / "schemas" / "event-1.avsc")
    fingerprint = fastavro.schema.fingerprint(fastavro.schema.to_parsing_canonical_form(schema), "CRC-64-AVRO")
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, json.loads(re.search(r'\{"seq": 0.*', PAGE)[0]))
    log = tmp_path / "log"
    with Writer(log), open_store(log) as store, store.open_request_producer() as sender, api.connect(log) as client:
        sender.send([b"\xc3\x01" + bytes.fromhex(fingerprint) + body.getvalue()])
        answer = next(client.follow(1, type="NodeAdded,Rejected"))
    assert (answer.type, answer.request_id, answer.resources) == ("NodeAdded", "add-n1", {"vcore": 4000})


def test_kafkas_console_producer(kafka_broker, kafka_location, java_classpath):
    topic = kafka_location.rpartition("/")[2] + ".requests"
    lines = [*re.findall(r"^\{\"type\".*", PAGE, re.MULTILINE), "hello"]
    producer = ["java", "-XX:TieredStopAtLevel=1", "-cp", java_classpath, "org.apache.kafka.tools.ConsoleProducer"]
    with Writer(kafka_location):
        arguments = ["--bootstrap-server", kafka_broker, "--topic", topic]
        subprocess.run([*producer, *arguments], input="\n".join(lines), text=True, check=True, timeout=60)
        with api.connect(kafka_location) as client:
            client.submit(api.TimePassed())
    found = events_of(kafka_location, "--type", "Allocated,Rejected")
    assert sorted((event["type"], event.get("key") or event["original"]) for event in found) == [
        ("Allocated", "w1"),
        ("Rejected", "hello"),
    ]


def test_why_counts_up_to_now_only_while_a_writer_serves_the_log(log_location, tmp_path):
    lines = write_scenario(tmp_path / "a", [node("n1"), application("a"), ask("a", "huge", 64)])
    with Writer(log_location) as writer:
        last = run_cli("submit", log_location, lines, "--wait", "--json", expect=0).json_lines[-1]["event"]["time"]
        time.sleep(0.01)
        asked_at = time.time()
        live = run_cli("why", log_location, "huge", "--json", expect=0).json
        assert datetime.fromisoformat(live["time"]).timestamp() >= asked_at - 0.001 and not live["no_writer"]
        writer.stop()
    shown = run_cli("why", log_location, "huge", expect=0).stdout
    assert shown.startswith(f"At {last}") and "No writer serves this log" in shown


def test_a_bad_reload_shows_in_the_status_and_is_rolled_back(tmp_path):
    log, file = tmp_path / "log", tmp_path / "queues.yaml"
    file.write_text(CONFIG + "#\tby ops\n")
    work = [node("n1"), node("n2", cordoned=True), application("a", queue="mlops"), ask("a", "k", 1)]
    drain = {"type": "NodeDecommissionRequested", "node": "n1"}
    with Writer(log, "--config", file):
        run_cli("submit", log, write_scenario(tmp_path / "work", work), "--wait", expect=0)
        run_cli("submit", log, write_scenario(tmp_path / "drain", [drain]), "--wait", expect=0)
        file.write_text(CONFIG.replace("mlops", "ml.ops"))
        assert "add --config" in run_cli("submit", log, file, expect=2).stderr
        assert re.search(r"(?s)queues.yaml:10:.*Nothing was", run_cli("submit", log, "--config", file, expect=2).stderr)
        file.write_text(CONFIG.replace("mlops", "mlosp"))
        (answer,) = run_cli("submit", log, "--config", file, "--wait", "--json", expect=0).json_lines
        shown = run_cli("status", log, expect=0).stdout
        assert re.search(r"cordoned nodes +n2\ndraining nodes +n1\ndraining queues +root.mlops\n", shown)
        file.write_text(run_cli("config", "show", log, "--at", f"#{answer['event']['seq'] - 1}", expect=0).stdout)
        run_cli("submit", log, "--config", file, "--wait", expect=0)
        assert run_cli("status", log, "--json", expect=0).json["draining_queues"] == []
    assert run_cli("config", "show", log, "--json", expect=0).json == {"text": CONFIG + "#\tby ops\n"}
    assert "No queues.yaml had been loaded by #1" in run_cli("config", "show", log, "--at", "#1", expect=2).stderr


def test_a_config_is_shown_as_text(tmp_path):
    shown = run_cli("config", "show", play(tmp_path, [{"type": "ConfigLoaded", "text": CONFIG + "# \u202e\n"}]))
    assert shown.stdout == CONFIG + "# \\u202e\n" and "--json" in shown.stderr


def test_an_emptied_config_file_is_not_loaded(tmp_path):
    log, file = tmp_path / "log", tmp_path / "queues.yaml"
    file.write_text(CONFIG)
    with Writer(log, "--config", file) as writer:
        file.write_text("\n")
        writer.signal(signal.SIGHUP)
        assert "it is empty" in writer.wait_for("config not submitted")["error"]
        assert "it is empty" in run_cli("submit", log, "--config", file, expect=2).stderr
    assert run_cli("config", "show", log, expect=0).stdout == CONFIG


def test_submit_exits_1_unless_every_request_is_carried_out_or_already_so(tmp_path):
    def submit(*requests):
        result = run_cli("submit", tmp_path / "log", write_scenario(tmp_path / "in", requests), "--wait", "--json")
        assert all(answer["ok"] for answer in result.json_lines) == (result.exit_code == 0)
        return result.exit_code

    cordon = {"type": "NodeCordoned", "node": "n1"}
    removal = {"type": "NodeRemoved", "node": "n1", "request_id": "removal"}
    with Writer(tmp_path / "log"):
        assert submit(node("n1"), cordon, cordon) == 0
        assert submit({"type": "NodeDecommissionRequested", "node": "nl"}, cordon) == 1
        assert submit({"type": "AppRemoved", "app": "mistyped"}) == 1
        assert [submit(node("n1", request_id="again")) for _ in range(2)] == [1, 1]
        assert [submit(removal) for _ in range(2)] == [0, 0]
