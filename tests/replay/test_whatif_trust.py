"""`simulate` and `whatif` judge their waits by one rule, and claim nothing that the record does not show."""

import pytest
from schedlog import api
from schedlog.scheduler.core import Engine
from schedlog.schemas import events as ev
from schedlog.schemas.formats import schema_text
from support.cli import run_cli
from support.data import shared_data
from support.forgery import write_forged

MAKERS = pytest.mark.parametrize("make", [api.simulate, api.import_history])


def made(tmp_path, make, *jobs):
    """Each job is its submission, recorded wait and run time, on a machine that runs one job at a time."""
    rows = [f"{n} {at} {wait} {run} 1" + " -1" * 13 for n, (at, wait, run) in enumerate(jobs, 1)]
    (tmp_path / "t.swf").write_text("\n".join(["; MaxProcs: 1", *rows]))
    return make(tmp_path / "t.swf", tmp_path / "log"), tmp_path / "log"


def tried(source, **changes):
    with api.open_log(source) as opened:
        return opened.whatif(**changes)


@MAKERS
@pytest.mark.parametrize("window", [[], ["--only", "+102s..+150s"]])
def test_a_trace_without_waits_is_no_record(tmp_path, make, window):
    _, log = made(tmp_path, make, (0, -1, 10), (100, -1, 10), (200, -1, 10))
    shown = " ".join(run_cli("whatif", log, *window, expect=3).stdout.split())
    assert shown.startswith("Do not trust") and "there is no record to compare with" in shown
    assert "repeats" not in shown and "close to" not in shown


@MAKERS
@pytest.mark.parametrize("wait, run, trusted", [(30, 3600, True), (30, 600, False), (90, 86_400, False)])
def test_a_real_schedulers_latency_is_overlooked_beside_a_long_run(tmp_path, make, wait, run, trusted):
    _, log = made(tmp_path, make, *((n * 100_000, wait, run) for n in range(3)))
    assert tried(log).trusted is trusted


@MAKERS
def test_a_few_missing_waits_are_left_out(tmp_path, make):
    _, log = made(tmp_path, make, (0, 0, 10), (100, -1, 10), (200, 0, 10))
    assert tried(log).trusted


def test_the_means_are_of_the_jobs_that_start_on_both_sides(tmp_path):
    day = "2026-03-02T09:0"
    rows = [
        "JobID|User|Account|State|Submit|Start|End|NNodes|NCPUS|NodeList",
        f"1|ann|a|COMPLETED|{day}0:00|{day}0:00|{day}2:00|1|4|n1",
        f"2|ann|a|PENDING|{day}0:10|Unknown|Unknown|1|2|None assigned",
        f"3|ann|a|COMPLETED|{day}5:00|{day}5:00|{day}6:00|1|2|n1",
    ]
    (tmp_path / "sacct.txt").write_text("\n".join(rows))
    api.import_history(tmp_path / "sacct.txt", tmp_path / "log")
    result = tried(tmp_path / "log")
    fit = result.fidelity
    assert result.total.before.waits.max_s == 110
    assert (fit.recorded_mean_wait_s, fit.baseline_mean_wait_s, fit.close_applications) == (0, 0, 2)


@MAKERS
@pytest.mark.parametrize(("wait", "trusted"), [(9, True), (1, False)])
def test_one_rule_judges_both_commands(tmp_path, make, wait, trusted):
    summary, log = made(tmp_path, make, (0, 0, 9), (0, wait, 9))
    assert tried(log).trusted == trusted
    assert make is api.import_history or summary.far_from_record != trusted


@pytest.mark.parametrize(("name", "trusted"), [("backfill.txt", True), ("extended.txt", False)])
def test_a_real_slurm_s_record_is_judged_alike(tmp_path, name, trusted):
    source = shared_data("sacct", "recorded", name)
    assert api.simulate(source, tmp_path / "simulated").far_from_record != trusted
    api.import_history(source, tmp_path / "imported")
    assert tried(tmp_path / "simulated").trusted == tried(tmp_path / "imported").trusted == trusted


@pytest.mark.parametrize(("first_run", "mean_s"), [(100, 90), (20, 50)])
def test_a_window_counts_the_whole_wait_of_what_was_waiting(tmp_path, first_run, mean_s):
    """After a short first job the machine is free, so the simulation starts the second as the window opens."""
    _, log = made(tmp_path, api.import_history, (0, 0, first_run), (10, 90, 50))
    result = tried(log, only="+60s..")
    before = result.total.before
    assert before.waits.mean_s == before.ask_waits.mean_s == mean_s
    assert before.applications == result.fidelity.applications == 1


@MAKERS
@pytest.mark.parametrize("part", [["--to", "+150s"], ["--from", "+102s", "--to", "+150s"], ["--from", "+102s"]])
def test_a_slice_of_an_untrusted_simulation_is_not_trusted(tmp_path, make, part):
    _, log = made(tmp_path, make, (0, 500, 10), (100, 500, 10), (200, 500, 10))
    if make is api.import_history:
        tried(log, log=(log := tmp_path / "kept"))
    run_cli("copy", log, tmp_path / "part", *part, expect=0)
    result = tried(tmp_path / "part")
    assert not result.trusted and result.fidelity.inherited
    assert ("without its end" in result.warning) == ("--to" in part)


def test_a_log_kept_from_a_trusted_simulation_is_trusted(tmp_path):
    _, log = made(tmp_path, api.simulate, (0, 0, 10), (100, 0, 10))
    tried(log, only="..+50s", log=tmp_path / "kept")
    assert tried(tmp_path / "kept").trusted


@pytest.mark.parametrize(
    ("origin", "timeout_s", "key", "group", "trusted"),
    [
        ("decided", 100 * 365.25 * 86_400, "a-p1", "members", False),
        ("decided", None, "a", None, False),
        ("decided", None, "a-c1", None, False),
        ("derived", None, "k", None, False),
        ("decided", None, "k", None, True),
        ("decided", 900.0, "a-p1", "members", True),
    ],
)
def test_what_the_first_release_simulated_is_no_record(tmp_path, origin, timeout_s, key, group, trusted):
    """It left no mark, so its simulations are known by the form of their jobs. A scenario's log is still trusted."""
    engine, size = Engine(), {"vcore": 1000}
    app = ev.AppSubmitted("a", "ann", gang_total=group and size, placeholder_timeout_s=timeout_s)
    first = engine.cycle(0, [ev.LogOpened(schema_text(1), 1, "virtual", origin), ev.NodeAdded("n", size), app])
    second = engine.cycle(0, [ev.AskSubmitted("a", key, size, group, placeholder=bool(group))])
    result = tried(write_forged(tmp_path / "log", [first, second]), log=tmp_path / "kept")
    assert result.trusted == tried(tmp_path / "kept").trusted == trusted
    assert trusted or "0.1.0 simulated this log" in result.warning


def test_a_report_with_no_change_speaks_of_none_and_has_whole_seconds(tmp_path):
    _, log = made(tmp_path, api.simulate, (0, 0, 10), (0, 10, 1), (1, 10, 1))
    shown = run_cli("whatif", log, expect=0).stdout
    assert "3 of 3 applications start. Nothing is changed." in shown
    assert ["mean", "wait", "7", "s", "7", "s"] in [line.split() for line in shown.splitlines()]
    assert "the change" not in run_cli("whatif", log, "--only", "..+5s,+5s..", expect=0).stdout
