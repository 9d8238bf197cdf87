"""Slurm's billing units as a resource, rates that depend on who used what where, and waits counted by job."""

import json

import pytest
from schedlog import api
from support.cli import run_cli

HOUR = 3600


def job(app, user, partition, qos, at=0):
    tags = {"slurm/partition": partition, "slurm/qos": qos, "Team": user.upper()}
    return {"at": at, "type": "AppSubmitted", "app": app, "user": user, "tags": tags}


def ask(app, key, cores, billing, **tags):
    tags = {"slurm/billing": str(billing)} | {f"slurm/{name}": value for name, value in tags.items()}
    return {"type": "AskSubmitted", "app": app, "key": key, "resources": {"vcore": cores}, "tags": tags}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """For two hours ann has 2 cores and bo 1. The node is relabelled half way. Then cy, who waited, has an hour."""
    lines = [
        {"at": 0, "type": "NodeAdded", "node": "n", "resources": {"vcore": 3}, "labels": {"tier": "old"}},
        *(job("a", "ann", "cpu", "normal"), ask("a", "a1", 1, 3), ask("a", "a2", 1, 2)),
        *(job("b", "bo", "gpu", "high"), ask("b", "b1", 1, 10)),
        {"at": HOUR, "type": "NodeUpdated", "node": "n", "labels": {"tier": "new"}},
        *(job("c", "cy", "cpu", "high", HOUR), ask("c", "c1", 1, 1)),
        *({"at": 2 * HOUR, "type": "ReleaseReported", "app": app} for app in "ab"),
        {"at": 2.5 * HOUR, "type": "ReleaseReported", "app": "c", "key": "c1"},
        ask("c", "c2", 1, 1, resumed="true"),
        {"at": 3 * HOUR, "type": "ReleaseReported", "app": "c"},
    ]
    folder = tmp_path_factory.mktemp("prices")
    (folder / "jobs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    api.run_scenario(folder / "jobs.jsonl", folder / "log")
    return folder / "log"


def bill(log, tmp_path, rates, expect=0):
    (tmp_path / "rates.csv").write_text(rates)
    result = run_cli("usage", log, "--by", "user", "--rates", tmp_path / "rates.csv", "--json", expect=expect)
    return result.stderr if expect else [charge["total_cost"] for charge in result.json["charges"]]


def test_a_row_that_matches_no_usage_is_named(log, tmp_path):
    rows = ["resource,rate,partition", "vcore,1,", "vcore,2,gpu", "vcore,3,cpus", "cores,4,cpu", "gpu,5,"]
    (tmp_path / "rates.csv").write_text("\n".join(rows))
    result = run_cli("usage", log, "--rates", tmp_path / "rates.csv", "--json", expect=0)
    assert result.json["unmatched_rates"] == [4, 5]
    assert "No usage here matches line 4, line 5 of" in result.stderr
    (tmp_path / "rates.csv").write_text("\n".join(rows[:3]))
    assert not run_cli("usage", log, "--rates", tmp_path / "rates.csv", expect=0).stderr


def test_billing_units_are_a_resource(log):
    rows = run_cli("usage", log, "--by", "user", "--json", expect=0).json["rows"]
    assert [row["resource_seconds"] / HOUR for row in rows if row["resource"] == "billing"] == [10, 20, 1]
    used = run_cli("usage", log, "--json", expect=0).json["queues"]["root"]["billing"]
    assert (used["resource_seconds"], used["peak"], used["now"]) == (31 * HOUR, 15, 0)


@pytest.mark.parametrize(
    ("rates", "owed"),
    [
        ("resource,rate\nvcore,1", [4, 2, 1]),
        ("resource,rate\nvcore,0\nbilling,0.5", [5, 10, 0.5]),
        ("resource,rate,partition\nvcore,1,\nvcore,5,gpu", [4, 10, 1]),
        ("resource,rate,Partition,QOS\nvcore,7,cpu,high\nvcore,2,cpu,\nvcore,3,,high", [8, 6, 7]),
        ("resource,rate,partition,qos\nvcore,2,cpu,\nvcore,2.0,,high", [8, 4, 2]),
        ("resource,rate,tag:Team\nvcore,1,\nvcore,0,ANN", [0, 2, 1]),
        ("resource,rate,label:tier\nvcore,1,old\nvcore,10,new", [22, 11, 10]),
        ("resource,rate,queue,user\nvcore,1,root,\nvcore,2,default,\nvcore,3,root,cy", [8, 4, 3]),
        ("resource,rate,queue\nvcore,1,\nvcore,2,Root.Default", [8, 4, 2]),
        ("resource,rate,partition\nvcore,1,\ncpu,1,\nCPU,5,gpu", [4, 10, 1]),
        # Rounded apart, the two halves of bo's cost would come to two millionths.
        ("resource,rate,label:tier\nvcore,0.0000005,old\nvcore,0.0000006,new", [0.000002, 0.000001, 0.000001]),
    ],
)
def test_the_most_specific_rate_applies(log, tmp_path, rates, owed):
    assert bill(log, tmp_path, rates) == owed


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ("resource,rate,partition,qos\nvcore,2,cpu,\nvcore,3,,high", "lines 2 and 3 are equally specific"),
        ("resource,rate,partition\nvcore,2,cpu", "no rate for vcore with tag:slurm/partition 'gpu'"),
        ("resource,rate,partition\nvcore,1,\nvcore,2,Gpu", "line 3: the log spells 'Gpu' as 'gpu'"),
        ("resource,rate,partition\nvcore,1,\nvcore,2,gpu\x1b[0m", "has a control character"),
        ("resource,rate,label:teir\nvcore,1,\nvcore,2,new", "Did you mean tier"),
    ],
)
def test_a_price_is_never_guessed(log, tmp_path, rates, message):
    assert message in bill(log, tmp_path, rates, expect=2)


@pytest.mark.parametrize(
    ("size", "rates", "owed"),
    [
        ({"vcore": 2, "memory": "4Gi", "gpu": 1}, "cpu,1,\nMem,5,GiB\ngres/gpu,100,GPU", 122),
        ({"vcore": 2, "mem": 3, "gres/gpu": 1}, "cpu,1,\nmem,10,\ngres/gpu,100,", 132),
    ],
)
def test_slurms_names_are_taken_unless_the_log_has_them(tmp_path, size, rates, owed):
    lines = [
        {"at": 0, "type": "NodeAdded", "node": "n", "resources": size},
        job("a", "ann", "cpu", "normal"),
        {"type": "AskSubmitted", "app": "a", "key": "k", "resources": size},
        {"at": HOUR, "type": "ReleaseReported", "app": "a"},
    ]
    (tmp_path / "jobs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    api.run_scenario(tmp_path / "jobs.jsonl", tmp_path / "log")
    assert bill(tmp_path / "log", tmp_path, f"resource,rate,per\n{rates}") == [owed]


def test_jobs_with_no_billing_units_are_not_free(tmp_path):
    lines = [job("a", "ann", "cpu", "normal"), {"type": "NodeAdded", "node": "n", "resources": {"vcore": 3}}]
    (tmp_path / "jobs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    api.run_scenario(tmp_path / "jobs.jsonl", tmp_path / "old")
    assert "the log old has none" in bill(tmp_path / "old", tmp_path, "resource,rate\nvcore,0\nbilling,1", expect=2)


@pytest.mark.parametrize(("count", "asked"), [("asks", [2, 1, 1]), ("jobs", [1, 1, 1])])
def test_waits_count_asks_or_jobs_but_no_later_stretch(log, count, asked):
    rows = run_cli("waits", log, "--by", "user", "--count", count, "--json", expect=0).json["rows"]
    assert [(row["asked"], row["mean_s"]) for row in rows] == list(zip(asked, [0, 0, HOUR], strict=True))


def test_a_job_still_waits_at_the_end_of_the_window(log):
    (total,) = run_cli("waits", log, "--count", "jobs", "--to", "+90m", "--json", expect=0).json["totals"]
    assert (total["placed"], total["waiting"], total["longest_waiting_s"]) == (2, 1, 1800)
    assert "choose from asks, jobs" in run_cli("waits", log, "--count", "users", expect=2).stderr
