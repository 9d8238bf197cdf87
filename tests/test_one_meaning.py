"""Names, durations, amounts and waits mean the same in every command, on the page and in SQL."""

import json
import shutil
import subprocess
from importlib.resources import files

import duckdb
import pytest
from schedlog import api
from schedlog.common.wording import duration
from schedlog.journal import open_store
from schedlog.scheduler.writer.monitor import Monitor
from schedlog.schemas.quantities import format_amount, logged_amount
from support.cli import run_cli

QUEUE_COMMANDS = ["state", "events", "usage", "waits", "placeholders"]
DURATIONS = {0: "0 s", 40: "40 ms", 2500: "2.5 s", 59_999: "59.999 s", 120_000: "2 min", 100_000_000: "1 d 3 h"}
AMOUNTS = [
    ("vcore", 1500, "1.5"),
    ("vcore", 1_200_000, "1,200"),
    ("vcore", 0, "0"),
    ("memory", 9000, "9,000"),
    ("memory", 3 * 2**29, "1.5Gi"),
    ("memory", 1000 * 2**20, "1,000Mi"),
    ("ephemeral-storage", 10 * 2**30, "10Gi"),
    ("gpu", 20_000, "20,000"),
]


@pytest.fixture(scope="module")
def demo_log(tmp_path_factory):
    return api.demo(tmp_path_factory.mktemp("meaning") / "demo-log").log


@pytest.mark.parametrize("command", QUEUE_COMMANDS)
def test_every_spelling_of_a_queue_gives_the_same_answer(demo_log, command):
    spellings = ("root.ml", "ml", "ml.", "ML", "Root.ML.")
    answers = {run_cli(command, demo_log, "--queue", name, "--json", expect=0).stdout for name in spellings}
    assert len(answers) == 1 and "root.ml" in answers.pop()


@pytest.mark.parametrize(
    ("command", "flag", "typed", "meant"),
    [
        *((command, "--queue", "mll", "root.ml") for command in QUEUE_COMMANDS),
        *((command, "--app", "train-spech", "train-speech") for command in ("state", "events", "placeholders")),
        *((command, "--node", "gpu1", "gpu-1") for command in ("state", "events")),
    ],
)
def test_a_misspelt_name_is_an_error_with_a_hint(demo_log, command, flag, typed, meant):
    assert f"'{typed}'. Did you mean {meant}" in run_cli(command, demo_log, flag, typed, expect=2).stderr


def test_a_misspelt_name_is_not_hidden_by_a_right_one(demo_log):
    assert "no node 'gpu1'" in run_cli("events", demo_log, "--node", "gpu-1", "--node", "gpu1", expect=2).stderr


def test_known_names_that_share_no_event_are_no_error(demo_log):
    result = run_cli("events", demo_log, "--node", "gpu-1", "--type", "LogOpened", expect=0)
    assert "No event matches" in result.stderr


def test_python_and_the_audit_write_the_shared_examples(tmp_path):
    assert {ms: duration(ms) for ms in DURATIONS} == DURATIONS
    with duckdb.connect() as sql:
        sql.execute((files("schedlog.projections.audit") / "amount.sql").read_text())
        query = "SELECT amount_of(?, ?::HUGEINT)"
        for resource, stored, text in AMOUNTS:
            assert format_amount(resource, stored) == sql.execute(query, [resource, stored]).fetchone()[0] == text
        assert sql.execute(query, ["memory", 2**30 + 1]).fetchone() == ("1Gi (1,073,741,825 bytes)",)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_page_writes_the_shared_examples(tmp_path):
    amounts = [(resource, stored / 1000 if resource == "vcore" else stored) for resource, stored, _ in AMOUNTS]
    calls = f"[...{list(DURATIONS)}.map(duration), ...{json.dumps(amounts)}.map((each) => amount(...each))]"
    shutil.copytree(files("schedlog.web") / "static", tmp_path, dirs_exist_ok=True)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    script = f'import {{ amount, duration }} from "./format.js"; console.log(JSON.stringify({calls}))'
    (tmp_path / "examples.js").write_text(script)
    node = subprocess.run(["node", tmp_path / "examples.js"], capture_output=True, text=True, check=True)
    assert json.loads(node.stdout) == [*DURATIONS.values(), *(text for *_, text in AMOUNTS)]


def test_a_stalled_writer_says_for_how_long_in_the_shared_words(demo_log):
    monitor = Monitor(open_store(demo_log), "test")
    monitor.become("writing")
    monitor._beat -= 14 * 86_400 + 60
    assert monitor.health()["problem"] == "No progress for 14 d."


def test_a_logged_refusal_keeps_its_form_of_an_amount():
    assert logged_amount("ephemeral-storage", 10 * 2**30) == "10,737,418,240"


def test_simulate_whatif_diff_and_sql_agree_on_waits(demo_log, tmp_path):
    """Swaps are slow here, so a gang is Running well before its real asks are placed."""
    jobs = [f"{n} {n} 0 100 4 -1 -1 4 -1 -1 1 1 1 -1 1 -1 -1 -1\n" for n in (1, 2, 3)]
    trace, log = tmp_path / "trace.swf", tmp_path / "log"
    trace.write_text("; MaxProcs: 4\n" + "".join(jobs))
    options = "--policy", "yunikorn", "--confirm-delay", 7, "--json"
    simulated = run_cli("simulate", trace, "--log", log, *options, expect=0).json
    with api.open_log(log) as opened, api.open_log(demo_log) as other:
        tried = opened.whatif()
        queues = [queue.a for queue in opened.outcome_changes(other).queues if queue.a]
    query = "SELECT avg(epoch(started_at - accepted_at)) AS mean FROM applications"
    assert run_cli("sql", log, query, "--csv", expect=0).stdout.split() == ["mean", "106.0"]
    assert simulated["mean_wait_s"] == tried.total.before.waits.mean_s == tried.fidelity.recorded_mean_wait_s == 106
    assert [queue["mean_wait_s"] for queue in queues] == [106]
