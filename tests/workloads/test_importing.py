"""`import` of an SWF trace, what every import shares, and the other commands on an imported log."""

import gzip
import re
import signal

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from schedlog import api
from schedlog.journal import Journal, StoreFailure, open_store
from schedlog.journal.copying import Transfer
from schedlog.scheduler.core.state import State
from schedlog.schemas import events as ev
from schedlog.workloads.importing.import_writer import ImportWriter
from schedlog.workloads.importing.options import Imported
from support.cli import run_cli
from support.data import shared_data

START_MS = 1_000_000_000_000
HEADER = "; UnixStartTime: 1000000000\n; MaxProcs: 4\n"


def row(number, submit, wait, run, cores, status=1, group=1):
    return f"{number} {submit} {wait} {run} {cores} -1 -1 -1 -1 -1 {status} 7 {group} -1 -1 -1 -1 -1\n"


# The second job waits for the first, as it would here. The last has no run time.
TRACE = HEADER + row(1, 0, 0, 100, 4) + row(2, 10, 90, 50, 2, status=0, group=2) + row(3, 20, 5, -1, 1)


def imported(folder, content, *options):
    (file := folder / "trace").write_bytes(content if isinstance(content, bytes) else content.encode())
    return run_cli("import", file, "--log", folder / "log", "--json", *options)


def events(log, types):
    return run_cli("events", log, "--type", types, "--json", expect=0).json_lines


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    assert imported(folder, TRACE, "--queue", "root.{Group}").exit_code == 0
    return folder / "log"


def test_jobs_are_kept_as_recorded_and_every_row_is_counted(tmp_path):
    summary = imported(tmp_path, TRACE).json
    assert (summary["rows"], summary["rows_used"], summary["skipped"]["no run time"]["count"]) == (3, 2, 1)
    moves = [
        (each["type"], each["app"], each["time"][14:19]) for each in events(tmp_path / "log", "Allocated,Released")
    ]
    assert moves == [
        ("Allocated", "job-1", "46:40"),
        ("Released", "job-1", "48:20"),
        ("Allocated", "job-2", "48:20"),
        ("Released", "job-2", "49:10"),
    ]
    assert events(tmp_path / "log", "AppStateChanged")[-1]["state"] == "Failed"


def test_a_guessed_start_is_marked_and_an_unknown_machine_grows(tmp_path):
    imported(tmp_path, row(1, 0, -1, 10, 2) + row(2, 1, 0, 10, 3))
    assert [each.get("inferred") for each in events(tmp_path / "log", "Allocated")] == [True, None]
    assert events(tmp_path / "log", "NodeUpdated")[-1]["resources"] == {"vcore": 5}


def test_a_file_as_people_save_it_gives_the_same_log(tmp_path, log):
    saved = gzip.compress(("\ufeffLast week\n\n" + TRACE).replace("\n", "\r\n").encode())
    head = imported(tmp_path, saved, "--queue", "ROOT.{group}").json["written"]["head"]
    assert head == run_cli("verify", log, "--json", expect=3).json["head"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "an empty file"),
        ("<html>", [], "XML or HTML"),
        ('{"type": "NodeAdded", "node": "n"}', [], "schedlog run"),
        ("colour,size\nred,1\n", [], "sacct: a Slurm sacct export (import, simulate)"),
        (TRACE + "4 5 6\n", [], "line 6"),
        (HEADER + row(1, 0, 0, -1, 1), [], "no run time: 1"),
        (TRACE, ["--queue", "root.{Account}"], "It has {user}, {group}"),
        (TRACE, ["--tz", "UTC"], "--tz does not apply"),
        (TRACE, ["--format", "pbs"], "no format 'pbs'"),
        (TRACE, ["--format", "openb"], "schedlog simulate"),
        (TRACE, ["--follow"], "--follow is for the URL"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(tmp_path, content, options, message):
    result = imported(tmp_path, content, *options)
    assert result.exit_code == 2 and message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["trace"]


def test_an_interrupted_import_leaves_nothing(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "trace").write_text(TRACE)
    with pytest.raises(KeyboardInterrupt):
        api.import_history(tmp_path / "trace", tmp_path / "log", progress=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["trace"]


@pytest.fixture
def follow(monkeypatch):
    """Imports a URL with the given function in the follower's place, so nothing is contacted."""

    def follow(follower, log):
        monkeypatch.setattr("schedlog.workloads.readers.yunikorn.follow_yunikorn", follower)
        return run_cli("import", "http://127.0.0.1:1", "--log", log, "--follow", "--json")

    return follow


def test_a_signal_ends_following_and_the_next_run_carries_on(tmp_path, follow):
    for position, number in enumerate((signal.SIGTERM, signal.SIGINT), 1):

        def follower(url, writer, options, stop, follow, between_polls, number=number):
            writer.source = ("instance", (writer.state.inbox_position or 0) + 1)
            writer.ensure_queue(f"root.q{number}")
            signal.raise_signal(number)
            assert stop.wait(5)
            return Imported(rows=1)

        assert follow(follower, tmp_path / "log").exit_code == 0
        assert events(tmp_path / "log", "CycleCommitted")[-1]["inbox_position"] == position


def test_a_url_makes_no_log_if_it_fails_and_adds_to_no_decided_log(tmp_path, follow):
    def follower(*_):
        raise api.SchedlogError("No answer.")

    assert "No answer" in follow(follower, tmp_path / "log").stderr and not any(tmp_path.iterdir())
    api.demo(tmp_path / "log")
    assert "is not imported history" in follow(follower, tmp_path / "log").stderr


def test_verify_audit_and_why_claim_no_more_than_was_recorded(log):
    verdict = run_cli("verify", log, expect=3).stdout
    assert verdict.startswith("NOT PROVEN:") and "the log is imported" in verdict and "OK" not in verdict
    run_cli("verify", log, "--no-strict", expect=0)
    checks = {check["name"]: check["status"] for check in run_cli("audit", log, "--json", expect=0).json["checks"]}
    assert (checks["references-exist"], checks["no-needless-wait"]) == ("passed", "not checkable")
    told = run_cli("why", log, "job-2", expect=0).stdout
    assert "after a wait of 1 min 30 s" in told and "It became Failed" in told and "The log is imported" in told
    assert "remedy" not in run_cli("why", log, "job-2", "--at", "+20s", expect=0).stdout


def test_the_analytics_read_an_imported_log(log):
    assert "root.group-2" in run_cli("state", log, "--at", "+20s", expect=0).stdout
    assert "1 min 30 s" in run_cli("waits", log, expect=0).stdout
    assert "500 core-seconds" in run_cli("usage", log, expect=0).stdout.replace("500.00", "500")
    assert "No placeholders" in run_cli("placeholders", log, expect=0).stdout
    assert "job-2" in run_cli("sql", log, "SELECT max(app) FROM allocations", expect=0).stdout


def test_a_what_if_starts_from_the_recorded_queues(log):
    result = run_cli("whatif", log, "--resize-node", "machine=vcore:6", "--json", expect=0).json
    assert result["fidelity"]["identical"] and list(result["queues"]) == ["root.group-1", "root.group-2"]
    assert [(each["app"], each["wait_before_s"], each["wait_after_s"]) for each in result["winners"]] == [
        ("job-2", 90, 0)
    ]


def test_a_what_if_says_when_it_is_far_from_the_record(tmp_path):
    imported(tmp_path, HEADER + row(1, 0, 5000, 10, 1))
    told = run_cli("whatif", tmp_path / "log", "--add-nodes", "1:like=machine", expect=3).stdout
    assert told.startswith("Do not trust") and "the recorded one 1 h 23 min" in told


@pytest.fixture
def doubtful(tmp_path):
    """Two asks take turns under a recorded quota. Then history is lost, and the source contradicts itself."""
    with open_store(tmp_path / "log") as store, Journal(store) as journal:
        writer = ImportWriter(journal, State())
        writer.at(START_MS)
        writer.ensure_queue("root.secret")
        writer.record(ev.QueueConfigured("root.secret", max={"vcore": 1500}))
        writer.record(ev.NodeAdded("n", {"vcore": 8000}))
        for app in "ab":
            writer.submit_app(app, "ann", "root.secret")
            writer.submit_ask(app, f"{app}1", {"vcore": 1000})
        for app in "ab":
            writer.allocate(f"{app}1", "n")
            writer.at(writer.now + 60_000)
            writer.end(f"{app}1")
        writer.record(ev.Gap("overflow", "Five secret records are lost.", 5))
        writer.record(ev.Discrepancy("The dump has a secret node."))
        writer.finish()
    return tmp_path / "log"


def test_a_what_if_s_baseline_keeps_a_recorded_quota(doubtful):
    assert run_cli("whatif", doubtful, "--add-nodes", "1:like=n", "--json", expect=0).json["fidelity"]["identical"]


def test_a_discrepancy_is_a_fault_and_a_gap_is_listed(doubtful):
    (check,) = run_cli("audit", doubtful, "--check", "source-is-consistent", "--json", expect=1).json["checks"]
    assert [each["message"] for each in check["faults"]["listed"]] == ["The dump has a secret node."]
    assert [each["message"] for each in check["gaps"]["listed"]] == ["Five secret records are lost."]
    assert "Five secret records" in run_cli("why", doubtful, "a", expect=0).stdout


def test_an_imported_log_is_exported_sealed_and_redacted(doubtful, tmp_path):
    key = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "key").write_bytes(key)
    run_cli("seal", doubtful, "--key", tmp_path / "key", "--out", tmp_path / "seal", expect=0)
    run_cli("export", doubtful, tmp_path / "export", expect=0)
    assert (tmp_path / "seal").exists() and any((tmp_path / "export").rglob("*.parquet"))
    run_cli("copy", doubtful, tmp_path / "copy", "--redact", expect=0)
    told = run_cli("events", tmp_path / "copy", expect=0).stdout
    assert "secret" not in told and "reason=overflow" in told
    assert (
        "contradicts itself" in run_cli("audit", tmp_path / "copy", "--check", "source-is-consistent", expect=1).stdout
    )


def test_queues_without_a_config_leave_gangs_in_order_and_speedup_compresses_arrivals(tmp_path):
    (file := tmp_path / "trace").write_text(
        HEADER + row(1, 0, 0, 100, 4) + row(2, 20, 0, 10, 4, group=2) + row(3, 40, 0, 10, 4, group=3)
    )
    options = ("--queue", "root.{group}", "--speedup", "4", "--json")
    result = run_cli("simulate", file, "--log", tmp_path / "log", *options, expect=0).json
    assert (result["jobs_run"], result["mean_wait_s"]) == (3, (0 + 95 + 100) / 3)
    assert events(tmp_path / "log", "AppAccepted")[-1]["queue"] == "root.group-3"


def test_recorded_swaps_raise_nothing_false_and_take_a_what_if(tmp_path):
    recorded, log = shared_data("yunikorn", "recorded", "full"), tmp_path / "log"
    api.import_history([recorded / "events-batch.json.gz", recorded / "dump-end.json"], log)
    run_cli("audit", log, "--check", "swaps-end-once,swaps-well-formed,placeholders-add-up", expect=0)
    result = run_cli("whatif", log, "--config", recorded / "queues.yaml", "--json", expect=0).json
    assert result["fidelity"]["applications"] >= 21 and result["total"]["after"]["waits"]["jobs"] > 10


def test_a_job_that_no_node_could_hold_is_skipped_in_plain_words(tmp_path):
    export = tmp_path / "jobs.txt"
    times = "2024-01-01T00:00:00|2024-01-01T00:00:00|2024-01-01T00:01:00"
    rows = [f"1|COMPLETED|{times}|cpu=1,node=1", f"2|COMPLETED|{times}|cpu=1,gres/gpu=1,node=1"]
    export.write_text("\n".join(["JobID|State|Submit|Start|End|AllocTRES", *rows, ""]))
    told = run_cli("simulate", export, "--nodes", "1xvcore=4", "--log", tmp_path / "log", expect=0).stdout
    assert "job-2 (no node has all that one member asks for)" in told


def test_an_import_that_the_broker_cuts_short_says_how_to_finish_it(tmp_path, kafka_location, monkeypatch):
    head, log = imported(tmp_path, TRACE).json["written"]["head"], kafka_location

    def fail_after_one_cycle(_, cycle, journal):
        if journal.position:
            journal.sync()
            raise StoreFailure("The broker is gone.")
        journal.append_stored(cycle)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with monkeypatch.context() as failing:
        failing.setattr(Transfer, "append", fail_after_one_cycle)
        message = run_cli("import", tmp_path / "trace", "--log", log, expect=2).stderr
    assert "The broker is gone." in message
    run_cli(*re.search(r"schedlog (copy \S+ \S+)", message)[1].split(), expect=0)
    assert run_cli("verify", log, "--json", expect=3).json["head"] == head


def test_a_simulation_that_the_broker_cuts_short_says_what_remains(tmp_path, kafka_location, monkeypatch):
    (tmp_path / "trace").write_text(TRACE)
    log, append = kafka_location, Journal.append

    def fail_after_one_cycle(journal, events):
        if journal.position:
            journal.sync()
            raise StoreFailure("The broker is gone.")
        return append(journal, events)

    with monkeypatch.context() as failing:
        failing.setattr(Journal, "append", fail_after_one_cycle)
        message = run_cli("simulate", tmp_path / "trace", "--log", log, expect=2).stderr
    assert f"The broker is gone.\nA partial log may remain in {log}." in message
    assert run_cli("verify", log, "--json", expect=0).json["events"] > 0
