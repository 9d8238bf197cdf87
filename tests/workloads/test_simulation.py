import gzip
import random

import pytest
from support.cli import run_cli
from support.data import REPOSITORY, SHARED_DATA

KTH = SHARED_DATA / "swf/KTH-SP2-1996-2.1-cln.swf.gz"


def row(number, submit, run, size, *, wait=-1, requested=-1, status=1, user=1):
    return f"{number} {submit} {wait} {run} {size} -1 -1 {requested} -1 -1 {status} {user} 1 -1 -1 -1 -1 -1"


def trace(*rows, cores=4):
    return "\n".join(["; UnixStartTime: 1000000000", f"; MaxProcs: {cores}", *rows, ""])


def queues(default="", root="", partition=""):
    tree = f"{{name: root, submitacl: '*', {root} queues: [{{name: default, {default}}}]}}"
    return f"partitions: [{{name: default, {partition} queues: [{tree}]}}]"


@pytest.fixture
def simulate(tmp_path):
    def simulate(content, *options, config=None, log="log", expect=0, text=False, policy="yunikorn"):
        options = (*options, "--policy", policy) if policy else options
        file = tmp_path / "trace.swf"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        if config:
            (tmp_path / "queues.yaml").write_text(config)
            options = (*options, "--config", tmp_path / "queues.yaml")
        result = run_cli("simulate", file, "--log", tmp_path / log, *options, *["--json"] * (not text), expect=expect)
        if expect or text:
            return result.stderr if expect else result.stdout
        summary = result.json
        parts = ("jobs_run", "jobs_never_started", "jobs_rejected", "rows_skipped")
        assert summary["rows"] == sum(summary[part] for part in parts)
        return summary

    return simulate


def counts(tally):
    return {cause: entry["count"] for cause, entry in tally.items()}


def first_come_first_served(jobs, cores, delay):
    """The waits, from nothing but the time at which each core is next free."""
    free_at, whole_at, waits = [0] * cores, 0, []
    for submit, run, size in sorted(jobs, key=lambda job: job[0]):
        free_at.sort()
        whole_at = max(whole_at, submit, free_at[size - 1])
        free_at[:size] = [whole_at + delay + run] * size
        waits.append(whole_at - submit)
    return waits


@pytest.mark.parametrize("seed", range(16))
def test_generated_traces_agree_with_arithmetic(simulate, tmp_path, seed):
    chance = random.Random(seed)
    nodes, per_node, delay = chance.choice([1, 3]), chance.randint(1, 5), chance.choice([0, 0, 7])
    cores = nodes * per_node
    jobs = [(chance.randrange(60) * 10, chance.choice([0, 10, 30, 95]), chance.randint(1, cores)) for _ in range(40)]
    if seed % 2:
        jobs.sort()
    machine = ["--nodes", f"{nodes}xvcore={per_node},memory=8Gi"] if nodes > 1 else []
    rows = [row(number, *job) for number, job in enumerate(jobs)]

    summary = simulate(trace(*rows, cores=per_node), "--confirm-delay", delay, *machine)

    waits = first_come_first_served(jobs, cores, delay)
    assert summary["jobs_run"] == 40
    assert summary["core_seconds"] == sum(run * size for _, run, size in jobs)
    assert summary["mean_wait_s"] == sum(waits) / 40
    assert (summary["waits"]["median_s"], summary["waits"]["max_s"]) == (sorted(waits)[19], max(waits))
    assert (summary["written"]["rejected"], summary["written"]["ignored"]) == (0, 0)
    state = run_cli("state", tmp_path / "log", "--json").json
    assert (state["apps"], state["asks"]) == ({}, {})
    assert run_cli("verify", tmp_path / "log", "--json", expect=0).json["head"] == summary["written"]["head"]


@pytest.mark.skipif(not KTH.exists(), reason="the KTH trace is not beside the repository")
def test_the_first_thousand_jobs_of_kth(tmp_path):
    options = "--limit", 1000, "--policy", "yunikorn", "--json"
    summary = run_cli("simulate", KTH, "--log", tmp_path / "log", *options, expect=0).json
    assert (summary["jobs_run"], summary["core_seconds"], summary["mean_wait_s"]) == (1000, 56_993_917, 16_634.528)
    assert summary["recorded_mean_wait_s"] == 23_142.216


def test_a_job_is_a_gang_of_one_core_placeholders(simulate, tmp_path):
    simulate(trace(row(7, 60, 100, -1, requested=2, user=3)))
    kinds = "AppSubmitted,AppAccepted,AskSubmitted"
    app, accepted, *asks = run_cli("events", tmp_path / "log", "--type", kinds, "--json").json_lines
    assert (app["app"], app["user"], app["gang_total"]) == ("job-7", "user-3", {"vcore": 2})
    assert app["time"] == "2001-09-09T01:47:40Z"
    assert (accepted["queue"], accepted["placeholder_timeout_s"]) == ("root.default", 36_525 * 86_400)
    assert [ask["placeholder"] for ask in asks] == [True, True, False, False]
    assert all(ask["resources"] == {"vcore": 1} for ask in asks)


CLEAN = trace(row(1, 0, 10, 4), row(2, 5, 10, 2))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(gzip.compress(CLEAN.encode()), id="gzip"),
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n\r\n"), id="bom-crlf"),
        pytest.param(CLEAN.replace(" ", "\t").lower(), id="tabs-lower-case"),
        pytest.param("Jobs of March\n\n" + CLEAN, id="title"),
        pytest.param(b"; Installation: Ume\xe5\n" + CLEAN.encode(), id="latin-1-comment"),
        pytest.param(CLEAN.replace(" 10 ", " 10.00 "), id="decimals"),
        pytest.param(trace(row(2, 5, 10, 2), row(1, 0, 10, 4)), id="unsorted"),
    ],
)
def test_ways_of_saving_give_the_same_log(simulate, content):
    assert simulate(content)["written"]["head"] == simulate(CLEAN, log="clean")["written"]["head"]


def test_rows_that_cannot_run_are_counted_and_block_nothing(simulate):
    rows = [row(1, 0, 9, 5), row(2, 0, 9, -1), row(3, 0, -1, 1), row(4, -1, 9, 1), row(5, 1, 9, 4)]
    summary = simulate(trace(*rows, row(5, 1, 4, 4, status=2), row(5, 2, 1, 1)))
    assert counts(summary["skipped"]) == {
        "larger than the machine": 1,
        "no processor count": 1,
        "no run time": 1,
        "no submit time": 1,
        "part of a job that has a row for its whole run": 1,
    }
    assert summary["adjusted"]["repeated job number, so renamed"]["examples"] == ["job-5.2 (line 9)"]
    assert (summary["jobs_run"], summary["core_seconds"], summary["mean_wait_s"]) == (2, 37, 4)


def test_the_limit_counts_rows_and_reads_no_further(simulate):
    summary = simulate(trace(row(1, 0, 9, -1), row(2, 0, 9, 1), "3 broken"), "--limit", 2)
    assert (summary["rows"], summary["jobs_run"]) == (2, 1)


def test_nodes_from_a_file_join_at_their_time(simulate, tmp_path):
    nodes = tmp_path / "nodes.jsonl"
    node = '{{"type": "NodeAdded", "node": "{}", "resources": {{"vcore": 2.5}}{}}}\n'.format
    nodes.write_text(node("a", "") + node("off", ', "cordoned": true') + node("late", ', "at": 1000000050'))
    summary = simulate(trace(row(1, 0, 9, 5), row(2, 0, 9, 4)), "--nodes", nodes)
    assert summary["skipped"]["larger than the machine"]["examples"] == ["job-1 (needs 5 of 4)"]
    assert summary["mean_wait_s"] == 50
    assert simulate(CLEAN, "--nodes", REPOSITORY / "examples/nodes.jsonl", log="example")["cores"] == 120


def test_a_rejected_job_blocks_nothing(simulate):
    summary = simulate(CLEAN, config=queues(default="resources: {max: {vcore: 3}}"))
    assert (summary["jobs_rejected"], summary["jobs_run"], summary["mean_wait_s"]) == (1, 1, 0)
    assert summary["written"]["rejected"] == 1


def test_a_config_with_no_queue_for_the_jobs_is_explained(simulate):
    output = simulate(CLEAN, config="partitions: [{name: default, queues: [{name: root}]}]", text=True)
    assert "Ran 0 of 2 jobs" in output
    assert "a leaf for each queue that jobs ask for" in output


def test_the_same_trace_gives_the_same_head_on_kafka(simulate, tmp_path, kafka_location):
    head, log = simulate(CLEAN, policy=None)["written"]["head"], kafka_location
    assert run_cli("simulate", tmp_path / "trace.swf", "--log", log, "--json", expect=0).json["written"]["head"] == head
    assert "already holds a log" in run_cli("simulate", tmp_path / "trace.swf", "--log", log, expect=2).stderr


BY_USER = "placementrules: [{name: user, create: true}],"
FENCED = "priority.policy: fence"


def test_gangs_that_block_each_other_make_way_for_the_oldest(simulate, tmp_path):
    # Placement by user gives each its own queue, and the two share the cores that job 1 frees.
    content = trace(row(1, 0, 10, 4), row(2, 1, 10, 4, user=2), row(3, 2, 10, 4, user=3))
    assert "Deadlocks between gangs: 1" in simulate(content, config=queues(partition=BY_USER), text=True)
    changes = run_cli("events", tmp_path / "log", "--type", "AppStateChanged", "--json").json_lines
    starts = [(each["app"], each["time"][11:19]) for each in changes if each["state"] == "Running"]
    assert starts == [("job-1", "01:46:40"), ("job-2", "02:01:50"), ("job-3", "02:02:00")]


@pytest.mark.parametrize("seed", range(4))
def test_every_gang_of_several_queues_runs(simulate, tmp_path, seed):
    chance = random.Random(seed)
    jobs = [(number * 40, chance.choice([0, 50, 2000]), chance.randint(1, 8)) for number in range(25)]
    rows = [row(number, *job, user=chance.randrange(4)) for number, job in enumerate(jobs)]
    options = ["--nodes", "2xvcore=4", "--confirm-delay", seed]
    summary = simulate(trace(*rows), *options, config=queues(partition=BY_USER))
    assert summary["deadlocks"] and (summary["written"]["rejected"], summary["written"]["ignored"]) == (0, 0)
    assert (summary["jobs_run"], summary["core_seconds"]) == (25, sum(run * size for _, run, size in jobs))
    fit = run_cli("whatif", tmp_path / "log", "--json", expect=3).json["fidelity"]  # The trace records no waits.
    assert fit["same_allocations"] == fit["recorded_allocations"] > 0


def test_gangs_that_no_priority_can_part_are_reported(simulate):
    config = queues(root=f"childtemplate: {{properties: {{{FENCED}}}}},", partition=BY_USER)
    content = trace(row(1, 0, 10, 4), row(2, 1, 10, 4, user=2), row(3, 2, 10, 4, user=3), row(4, 50, 10, 1))
    summary = simulate(content, config=config)
    assert counts(summary["never_started"]) == {"holds part of its gang and cannot get the rest": 2}
    assert (summary["jobs_run"], summary["cores_stuck"]) == (2, 4)
    assert summary["written"]["time"].startswith("2001-09-09")
    assert "Jobs that never started: 2" in simulate(content, config=config, log="again", text=True)


def test_back_off_does_not_keep_a_stuck_simulation_going(simulate, tmp_path):
    nodes = tmp_path / "nodes.jsonl"
    nodes.write_text(
        '{"type": "NodeAdded", "node": "a", "resources": {"vcore": 8}}\n'
        '{"type": "NodeAdded", "node": "b", "resources": {"vcore": 8}, "cordoned": true}\n'
    )
    back_off = f"childtemplate: {{properties: {{application.unschedasks.backoff: '1', {FENCED}}}}},"
    config = queues(root=back_off, partition=BY_USER)
    content = trace(row(1, 0, 10, 8), row(2, 1, 10, 8, user=2), row(3, 1, 10, 8, user=3))
    summary = simulate(content, "--nodes", nodes, config=config)
    assert (summary["jobs_run"], summary["jobs_never_started"]) == (1, 2)
    last_timer = run_cli("events", tmp_path / "log", "--type", "TimerSet", "--json").json_lines[-1]
    assert (last_timer["reason"], last_timer["time"]) == ("backoff", summary["written"]["time"])
    assert summary["written"]["time"].startswith("2001-09-09")


def test_waits_far_from_the_record_are_pointed_out(simulate):
    near, far = (trace(row(1, 0, 5000, 4, wait=0), row(2, 0, 9, 1, wait=wait)) for wait in (4800, 100))
    assert "far from" not in simulate(near, text=True)
    output = simulate(far, log="far", text=True)
    assert "far from" in output
    assert [line.split()[:6] for line in output.splitlines() if line.startswith(("simulated", "recorded"))] == [
        ["simulated", "2", "41", "min", "40", "s"],
        ["recorded", "2", "50", "s", "0", "s"],
    ]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (CLEAN + row(3, 9, "soon", 1), [], "trace.swf, line 5: run time: 'soon'"),
        (CLEAN + row(3, 9, "nan", 1), [], "line 5: run time"),
        (CLEAN + row(3, 9, 9, 1.5), [], "line 5: allocated processors"),
        (CLEAN + row(3, 10**14, 9, 1), [], "line 5: submit time"),
        (CLEAN + "3 9 -1 9", [], "line 5: a job has 18 fields"),
        (trace(row("one", 0, 9, 1)), [], "line 3: job number"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], [], "cannot be read"),
        (CLEAN.encode("utf-16"), [], "not UTF-8"),
        ('{"type": "TimePassed"}', [], "schedlog run"),
        (row(1, 0, 9, 1), [], "--nodes"),
        (CLEAN, ["--nodes", "4x32"], "COUNTxRESOURCES"),
        (CLEAN, ["--nodes", "0xvcore=1"], "count"),
        (CLEAN, ["--nodes", "2xvcore=lots"], "vcore: 'lots'"),
        (CLEAN, ["--nodes", "2xcpu=4"], "vcore"),
        (CLEAN, ["--nodes", REPOSITORY / "examples/gang.jsonl"], "line 4: type"),
        (CLEAN, ["--limit", 0], "--limit"),
        (CLEAN, ["--confirm-delay", "nan"], "--confirm-delay"),
        (CLEAN, ["--config", REPOSITORY / "examples/gang.jsonl"], "gang.jsonl"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_input_is_named_and_leaves_no_log(simulate, tmp_path, content, options, words):
    assert words in simulate(content, *options, expect=2)
    assert not (tmp_path / "log").exists()


def test_an_existing_log_is_refused(simulate, tmp_path):
    (tmp_path / "log").mkdir()
    head = simulate(CLEAN)["written"]["head"]
    assert "already holds a log" in simulate(CLEAN, expect=2)
    assert run_cli("verify", tmp_path / "log", "--json", expect=0).json["head"] == head
