"""A month's bill from Slurm's history, as a spreadsheet or a notebook takes it."""

import csv
import io
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from schedlog import api
from support.cli import run_cli
from support.ledger import allocated, append

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    log = tmp_path_factory.mktemp("chargeback") / "week"
    api.import_history(EXAMPLES / "sacct.txt", log)
    return log


def csv_of(*arguments):
    return list(csv.DictReader(run_cli(*arguments, "--csv", expect=0).stdout.splitlines()))


def test_usage_and_waits_by_tag(week):
    rows = csv_of("usage", week, "--by", "tag:slurm/state,node,tag:slurm/account")
    assert [(*list(row.values())[:3], int(row["resource_seconds"])) for row in rows if row["resource"] == "vcore"] == [
        ("COMPLETED", "g1", "vision", 16 * 6300),
        ("COMPLETED", "n1", "physics", 32 * 9000),
        ("COMPLETED", "n2", "physics", 32 * 7200),
        ("FAILED", "g1", "vision", 8 * 1800),
        ("TIMEOUT", "n2", "physics", 32 * 3600),
    ]
    rows = csv_of("waits", week, "--by", "tag:slurm/partition,user")
    assert [list(row.values())[:4] for row in rows] == [["batch", "ann", "false", "4"], ["gpu", "bo", "false", "2"]]
    for command in ("usage", "waits"):
        assert "Did you mean slurm/account" in run_cli(command, week, "--by", "tag:account", expect=2).stderr


def test_slurm_s_columns_go_by_their_own_names(week, tmp_path):
    (tmp_path / "rates.csv").write_text("resource,rate,account\nvcore,0.04,\nvcore,0.06,vision\nmemory,0,\ngpu,0,")
    rows = csv_of("usage", week, "--by", "Account,node", "--rates", tmp_path / "rates.csv")
    costs = [(row["account"], row["node"], row["cost"]) for row in rows if row["resource"] == "vcore"]
    assert costs == [("physics", "n1", "3.2"), ("physics", "n2", "3.84"), ("vision", "g1", "1.92")]
    rows = csv_of("waits", week, "--by", "partition,tag:slurm/partition,user", "--count", "jobs")
    keys = [(row["partition"], row["tag:slurm/partition"], row["user"], row["asked"]) for row in rows]
    assert keys == [("batch", "batch", "ann", "3"), ("gpu", "gpu", "bo", "2")]
    assert "ever had the tag 'slurm/qos'" in run_cli("waits", week, "--by", "qos", expect=2).stderr


def test_a_name_that_is_used_again_has_the_tags_of_each_life(week, tmp_path):
    lines = ['{"type": "NodeAdded", "node": "n", "resources": {"vcore": 1}}']
    for at, run_s, tags in [(0, 10, '{"team": "a"}'), (1000, 20, "{}"), (2000, 40, '{"team": "b"}')]:
        lines += [
            f'{{"at": {at}, "type": "AppSubmitted", "app": "cron", "user": "ann", "tags": {tags}}}',
            '{"type": "AskSubmitted", "app": "cron", "key": "k", "resources": {"vcore": 1}}',
            f'{{"at": {at + run_s}, "type": "ReleaseReported", "app": "cron"}}',
        ]
    (tmp_path / "cron.jsonl").write_text("\n".join(lines))
    api.run_scenario(tmp_path / "cron.jsonl", tmp_path / "log")
    rows = csv_of("usage", tmp_path / "log", "--by", "tag:team")
    assert {row["tag:team"]: row["resource_seconds"] for row in rows} == {"a": "10", "": "20", "b": "40"}
    rows = csv_of("waits", tmp_path / "log", week, "--by", "tag:team")
    assert {row["tag:team"]: row["asked"] for row in rows} == {"a": "1", "": "7", "b": "1"}


def test_each_key_has_one_charge(week):
    arguments = ("usage", week, "--by", "user", "--rates", EXAMPLES / "rates.csv")
    # ann: 176 core-hours and 608 GiB-hours. bo: 32 core-hours, 256 GiB-hours and 8 GPU-hours.
    assert run_cli(*arguments, "--json").json["charges"] == [
        {"key": {"user": "ann"}, "total_cost": 10.08},
        {"key": {"user": "bo"}, "total_cost": 22.56},
    ]
    assert "ann        10.08\nbo         22.56\n" in run_cli(*arguments).stdout


def test_the_table_rounds_half_up(tmp_path):
    (tmp_path / "rates").write_text("resource,rate\nvcore,0.125")
    log = append(tmp_path / "log", (0, allocated({"vcore": 1000})), (3600,))
    assert "Total cost: 0.13" in run_cli("usage", log, "--rates", tmp_path / "rates").stdout


def test_a_month_is_its_first_moment_in_the_zone(tmp_path):
    log = append(tmp_path / "log", (0, allocated({"vcore": 1000})), (100 * 86_400,))
    report = run_cli("usage", log, "--from", " 1970-02", "--to", "1970/3", "--tz", "Asia/Tokyo", "--json").json
    assert (report["start"], report["end"]) == ("1970-02-01T00:00:00+09:00", "1970-03-01T00:00:00+09:00")


def test_a_saved_query_gives_csv(week, monkeypatch):
    query = """\ufeff-- A comment\r
        SELECT -2 AS n, 1e-9::DOUBLE AS x, '=1+1' AS name, NULL AS nothing, true AS yes, min(started_at) AS first,
            max(started_at - asked_at) AS wait FROM allocations;"""
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(query.encode())))
    (row,) = csv_of("sql", week, "-")
    assert list(row.values()) == ["-2", "0.000000001", "'=1+1", "", "true", "2026-03-02 09:00:05", "5410.0"]


def test_placeholders_as_csv(tmp_path):
    api.run_scenario(EXAMPLES / "gang.jsonl", tmp_path / "log")
    (row,) = csv_of("placeholders", tmp_path / "log")
    assert [row[name] for name in ("app", "user", "replaced", "idle_vcore_core_seconds")] == [
        *("train", "ml-pipeline", "2", "72")
    ]


def test_a_tilde_is_home_where_no_shell_expands_it(tmp_path, monkeypatch):
    home = shutil.copytree(EXAMPLES, tmp_path / "home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    api.import_history("~/sacct.txt", "~/week")
    api.simulate("~/trace.swf", "~/trace", nodes="~/nodes.jsonl", limit=1)
    with api.open_log("~/week") as log:
        assert log.analytics.usage_by(rates="~/rates.csv").total_cost == Decimal("32.64")
        assert log.analytics.export("~/lake").new_files == [each.name for each in home.glob("lake/*.parquet")]
    assert not Path("~").exists()
