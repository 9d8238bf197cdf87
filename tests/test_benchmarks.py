"""The benchmarks still run, and their table adds up. Nothing here depends on how fast anything is."""

import os
import subprocess
import sys
from statistics import geometric_mean

import pytest
from support.data import REPOSITORY

BENCHMARKS = REPOSITORY / "benchmarks"


def bench(*arguments, **environment):
    command = [sys.executable, BENCHMARKS / "run.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    lines = [line.split("|")[1:-1] for line in done.stdout.splitlines() if line.startswith("|")]
    return done.stdout, {name.strip(): [cell.strip() for cell in cells] for name, *cells in lines[2:]}


def number(cell):
    return float(cell.rstrip("/smx ").replace(",", ""))


def test_the_peer_is_scaled_by_its_rate_here():
    text, rows = bench("core upstream-500", "trickle", "--peer-rate", "8500")
    assert "rates times 2.00" in text
    ours, theirs, whose, ratio, target, met = rows["core upstream-500"]
    assert (theirs, whose, target) == ("8,120/s", "YuniKorn", "2.00x")
    assert number(ratio) == pytest.approx(number(ours) / 8_120, abs=0.011)
    assert met == ("yes" if number(ratio) >= 2 else "NO")
    assert rows["core trickle p50"][1] == "0.016 ms"


def test_a_row_without_a_broker_says_that_it_was_not_run():
    text, rows = bench("serve", PATH="")
    assert "not scaled" in text
    assert rows["serve many-apps on Kafka"][-1].startswith("not run: needs --kafka, or Java")


def test_a_live_writer_works_through_a_shape_beside_another_client(tmp_path):
    command = [sys.executable, BENCHMARKS / "serve_stall.py", "upstream-500", tmp_path / "log"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.startswith("10,000 of 10,000 Allocated: longest wait")


def test_lower_is_better_for_time_and_upstream_counts_once(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from targets import Result, mean_rate

    assert Result(0.064, 0.032, ratio=1, unit="ms").cells()[3:] == ("0.50x", "1.00x", "NO")
    assert Result(1_999, 1_000, ratio=2).cells()[3:] == ("1.99x", "2.00x", "NO")
    assert [Result(2, bound=3, unit=unit).cells()[-1] for unit in ("s", "/s")] == ["yes", "NO"]
    assert mean_rate(lambda shape: 64 if "upstream" in shape else 1) == pytest.approx(geometric_mean([64, *[1] * 5]))


def test_the_harness_adds_nothing_of_schedlog_to_the_peak_memory_of_what_it_times():
    command = [sys.executable, "-X", "importtime", BENCHMARKS / "run.py", "--cases", "--list"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "varied check released-once small wider" in done.stdout
    assert "| harness" in " ".join(done.stderr.split()) and "schedlog." not in done.stderr


def test_growth_sets_a_case_against_ten_times_its_size():
    _, rows = bench("--growth", "queues: config check")
    small, large, growth = map(number, rows["queues: config check dir"][:3])
    assert growth == pytest.approx(large / small, rel=0.15)


def test_the_search_for_slow_cycles_ranks_them_and_says_what_it_found():
    command = [sys.executable, BENCHMARKS / "slow_cycles.py", "--seeds", "2", "--nodes", "40", "--cycles", "30"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stderr == ""
    assert done.stdout.count(" events in 35 cycles") == 2
    assert len([line for line in done.stdout.splitlines() if line.startswith(("| 0 |", "| 1 |"))]) == 10
    assert done.returncode == ("Found 0 of 2 seeds" not in done.stdout)


def test_a_cycle_is_found_for_its_length_or_for_its_cost(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from slow_cycles import Cycle, is_found

    def found(seconds, events):
        return is_found([Cycle(0, "fill", 0.5, 50_000), Cycle(1, "release", seconds, events)], plain=1e-5)

    assert [found(1.1, 100_000), found(0.2, 100), found(0.2, 10_000), found(0.05, 1)] == [True, True, False, False]
    assert is_found([Cycle(number, "release", 0.01, 5) for number in range(100)], plain=1e-5)
