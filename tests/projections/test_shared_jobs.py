"""Imported logs that hold the same job count it once, in whichever order they are given."""

import os
from itertools import permutations
from pathlib import Path

import pytest
from schedlog import api

EXAMPLES = Path(__file__).parents[2] / "examples"
START = 1_772_323_200


def row(job, state, submit, start, end, *, elapsed=None, cluster="east", node="n1"):
    times = ["Unknown" if time is None else START + time for time in (submit, start, end)]
    elapsed = (0 if start is None else end - start) if elapsed is None else elapsed
    return "|".join(map(str, [job, cluster, "ann", "lab", state, *times, elapsed, 2, node]))


def imported(folder, *exports):
    for number, rows in enumerate(exports):
        header = "JobID|Cluster|User|Account|State|Submit|Start|End|ElapsedRaw|NCPUS|NodeList"
        (folder / f"{number}.txt").write_text("\n".join([header, *rows]))
        api.import_history(folder / f"{number}.txt", folder / f"log{number}")
    return [folder / f"log{number}" for number in range(len(exports))]


def figures(logs):
    """Returns core-seconds, the peak, the cores still in use, the number of jobs and their mean wait."""
    with api.open_logs(*logs) as opened:
        reports = opened.analytics
        used = reports.usage().queues["root"]["vcore"]
        by_node = [each.resource_seconds for each in reports.usage_by("node,day").totals if each.resource == "vcore"]
        assert by_node == [used.resource_seconds]
        (jobs,), (asks,) = reports.waits(count="jobs").totals, reports.waits().totals
        assert (asks.asked, asks.mean_s) == (jobs.asked, jobs.mean_s)
        return used.resource_seconds, used.peak, used.now, jobs.asked, jobs.mean_s


WHOLE = row(7, "COMPLETED", 0, 10, 110)
OTHER = row(9, "COMPLETED", 200, 210, 220)
RUNNING = row(7, "RUNNING", 0, 10, None, elapsed=50)
WINDOW = row(7, "COMPLETED", 0, 10, 60)
CASES = {
    "one export twice": ([[WHOLE], [WHOLE]], (200, 2, 0, 1, 10)),
    "finished in both": ([[WHOLE], [WHOLE, OTHER]], (220, 2, 0, 2, 10)),
    "running, then finished": ([[RUNNING], [WHOLE]], (200, 2, 0, 1, 10)),
    "pending, then finished": ([[row(7, "PENDING", 0, None, None, node="")], [WHOLE]], (200, 2, 0, 1, 10)),
    "truncated windows": ([[WINDOW], [row(7, "COMPLETED", 0, 60, 110)]], (200, 2, 0, 1, 10)),
    "windows that overlap": ([[WINDOW], [row(7, "COMPLETED", 0, 40, 110)]], (200, 2, 0, 1, 10)),
    "a window and the whole": ([[row(7, "COMPLETED", 0, 60, 110)], [WHOLE]], (200, 2, 0, 1, 10)),
    "still running where its window ends": ([[RUNNING], [row(7, "COMPLETED", 0, 60, 110)]], (200, 2, 0, 1, 10)),
    "ended just as its window did": ([[RUNNING], [row(7, "COMPLETED", 0, 60, 60)]], (100, 2, 0, 1, 10)),
    "resized, and one export has only the later row": (
        [
            [row(7, "RESIZING", 0, 10, 40), row(7, "RUNNING", 40, 40, None, elapsed=20)],
            [row(7, "COMPLETED", 40, 50, 110)],
        ],
        (200, 2, 0, 1, 10),
    ),
    "requeued": (
        [[row(7, "REQUEUED", 0, 10, 20), row(7, "COMPLETED", 20, 30, 80)], [row(7, "COMPLETED", 20, 30, 80)]],
        (120, 2, 0, 2, 10),
    ),
    "two clusters": ([[WHOLE], [row(7, "COMPLETED", 0, 10, 110, cluster="west")]], (400, 4, 0, 2, 10)),
    "one export names no cluster": ([[WHOLE], [row(7, "COMPLETED", 0, 10, 110, cluster="")]], (200, 2, 0, 1, 10)),
    "an id that is used again": ([[WHOLE], [row(7, "COMPLETED", 500, 510, 520)]], (220, 2, 0, 2, 10)),
}


@pytest.mark.parametrize("case", CASES)
def test_each_run_counts_once(tmp_path, case):
    exports, expected = CASES[case]
    orders = list(permutations(imported(tmp_path, *exports)))
    # Each order costs four reports, so the cases take turns with them.
    for logs in orders if os.environ.get("ALL_ORDERS") else [orders[list(CASES).index(case) % len(orders)]]:
        assert figures(logs) == expected


@pytest.mark.parametrize(
    ("exports", "message"),
    [
        ([[WHOLE], [row(7, "COMPLETED", 5, 20, 110)]], "job-7 on one node at one time"),
        ([[RUNNING], [row(7, "COMPLETED", 0, 40, 110, elapsed=30)]], "It was suspended"),
        ([[row(7, "COMPLETED", 0, 10, 110, cluster=name)] for name in ("", "east", "west")], "names no cluster"),
    ],
)
def test_what_cannot_be_known_is_refused(tmp_path, exports, message):
    with pytest.raises(api.SchedlogError, match=message):
        figures(imported(tmp_path, *exports))


@pytest.mark.parametrize(("export", "zone"), [("sacct.txt", "Europe/Oslo"), (None, "Asia/Kathmandu")])
def test_one_export_in_two_zones_is_refused(tmp_path, export, zone):
    file = EXAMPLES / export if export else tmp_path / "requeued.txt"
    if not export:
        runs = [f"7|ann|REQUEUED|{'|'.join(f'2026-03-01T10:{n}{m}:00' for m in range(3))}|2" for n in range(2)]
        file.write_text("\n".join(["JobID|User|State|Submit|Start|End|NCPUS", *runs]))
    api.import_history(file, tmp_path / "utc")
    api.import_history(file, tmp_path / "local", tz=zone)
    with pytest.raises(api.SchedlogError, match=r"both have job-.* h apart.*different time zones"):
        figures([tmp_path / "utc", tmp_path / "local"])


def test_parts_have_the_last_state_and_a_requeue_after_an_hour_is_no_other_zone(tmp_path):
    first = [RUNNING, row(8, "REQUEUED", -3600, -3600, 0)]
    logs = imported(tmp_path, first, [row(7, "FAILED", 0, 60, 110), row(8, "COMPLETED", 0, 0, 3600)])
    with api.open_logs(*logs) as opened:
        used = opened.analytics.usage_by("tag:slurm/state").rows
    by_state = {each.key["tag:slurm/state"]: each.resource_seconds for each in used if each.resource == "vcore"}
    assert by_state == {"FAILED": 200, "REQUEUED": 7200, "COMPLETED": 7200}


@pytest.mark.parametrize("first_log_has", [[], [row(7, "RUNNING", 20, 30, None, elapsed=20)]])
def test_each_run_of_a_requeued_job_has_its_own_name(tmp_path, first_log_has):
    exports = [row(7, "REQUEUED", 0, 10, 20), *first_log_has], [row(7, "COMPLETED", 20, 30, 80)]
    for logs in permutations(imported(tmp_path, *exports)):
        with api.open_logs(*logs) as opened:
            used = opened.analytics.usage_by("app").rows
        by_app = {each.key["app"]: each.resource_seconds for each in used if each.resource == "vcore"}
        assert by_app == {"job-7": 20, "job-7.2": 100}


def test_sql_has_each_job_and_node_once_but_every_event(tmp_path):
    with api.open_logs(*imported(tmp_path, [WHOLE], [WHOLE, OTHER])) as logs:
        assert sorted(logs.sql("SELECT app FROM allocations").fetchall()) == [("job-7",), ("job-9",)]
        assert logs.sql("SELECT count(*) FROM events WHERE type = 'Allocated'").fetchall() == [(3,)]
        assert logs.sql("SELECT sum(change) FROM node_capacity WHERE resource = 'vcore'").fetchall() == [(2000,)]


def test_a_trace_and_a_part_of_it_are_the_trace(tmp_path):
    api.import_history(EXAMPLES / "trace.swf", tmp_path / "whole")
    (tmp_path / "part.swf").write_text("\n".join((EXAMPLES / "trace.swf").read_text().splitlines()[:-2]))
    api.import_history(tmp_path / "part.swf", tmp_path / "part")
    assert figures([tmp_path / "part", tmp_path / "whole"]) == figures([tmp_path / "whole"])


def test_two_traces_that_count_from_the_same_start_are_different(tmp_path):
    for name, run_s in [("a", 10), ("b", 20)]:
        (tmp_path / f"{name}.swf").write_text(f"1 0 0 {run_s} 1 -1 -1 1 -1 -1 1 1 1 -1 1 -1 -1 -1\n")
        api.import_history(tmp_path / f"{name}.swf", tmp_path / name)
    assert figures([tmp_path / "a", tmp_path / "b"]) == (30, 2, 0, 2, 0)
