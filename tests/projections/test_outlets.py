"""Rates in; CSV, relations and Parquet out."""

import csv
import gc
from fractions import Fraction
from zoneinfo import ZoneInfo

import duckdb
import pyarrow.parquet
import pytest
from schedlog.api import SchedlogError, open_log
from schedlog.projections import export
from schedlog.projections.rates import read_rates
from support.cli import run_cli
from support.ledger import allocated, append

CORE = {"vcore": 1000}


@pytest.fixture
def log(tmp_path):
    return append(tmp_path / "log", (0, allocated(CORE)), (3600,))


@pytest.mark.parametrize(
    "text",
    [
        "resource,rate\nvcore,1250.5\nmemory,0.005\n",
        "\ufeffPrices for 2026;;\r\n;;\r\nRate;Note;Resource\r\n1.250,50 €;new;VCore\r\n\r\n0,005 €;;memory\r\n",
        'resource, price, per\n# By the hour\nvcore, "$625.25", 500m\nmemory,5E-03,1Gi',
        'resource\trate\nvcore\t"1,250.50"\nmemory\t.005',
        "Resource;Rate (EUR);Unit\nvcore;1250,5;core-hour\nmemory;5,12;TiB\n",
        "resource,Price per hour,per,queue\nvcore,2501,2 CPUs,\nmemory,0.005,GiB / h,\ngpu, $ -   ,GPU\n",
        "resource,Hourly rate ($/h),per,Currency\nvcore,1250.5,hour,USD\nmemory,0.005,1073741824,usd\n",
    ],
)
def test_rates_as_people_save_them(tmp_path, text):
    (tmp_path / "rates").write_bytes(text.encode())
    prices = {name: rate.price for name, (rate,) in read_rates(tmp_path / "rates").rows.items()}
    hourly = [prices[name].millionths(stored * 3_600_000) for name, stored in [("vcore", 1000), ("memory", 2**30)]]
    assert hourly == [Fraction("1250.5") * 10**6, 5000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vcore: 1", "no header row"),
        ("resource,rate\nvcore,0,04", "line 2: there are more cells"),
        ("resource;rate\nvcore;1,250", "line 2: 1,250 is ambiguous"),
        ("resource,rate\nvcore,-1", "is not a rate"),
        ("resource,rate\nvcore,1\nVCORE,2", "line 3: vcore has a rate already"),
        ("resource,rate\nvcore,$1\ngpu,2 EUR", "mix $ and EUR"),
        ("resource,rate\nvcore,1\ncpu,2", "line 3: vcore has a rate already"),
        ("resource,rate\ngres/gpu:a100,2", "line 2: an import counts all models as gres/gpu;"),
        ("resource,rate,per\nvcore,1,0", "more than 0"),
        ("resource,rate\ncores,1", "no rate for vcore; add a row, with 0 if it is free. Or rename one that prices"),
        ("resource,rate per month\nvcore,1", "no header row with the columns resource and rate"),
        ("resource,rate,unit\nvcore,1,core-month", "line 2: 'core-month' is not an amount of vcore"),
        ("resource,rate,per\nvcore,1,GB", "line 2: 'GB' is not an amount of vcore"),
        ("resource,rate,per\nvcore,1,1\nmemory,1,1", "line 3: per 1 needs a unit, as in 1Gi"),
        ("resource,rate,queue\nvcore,1,ml\nvcore,2,root.ml", "line 3: vcore has a rate already"),
        ("resource,rate,currency\nvcore,1,USD\ngpu,1,EUR", "mix EUR and USD"),
    ],
)
def test_bad_rates(log, tmp_path, text, message):
    (tmp_path / "rates").write_text(text)
    assert message in run_cli("usage", log, "--rates", tmp_path / "rates", expect=2).stderr


@pytest.mark.parametrize("start", [b"PK\x03\x04\x14\x00", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"])
def test_a_spreadsheet_is_named_as_one(log, tmp_path, start):
    (tmp_path / "rates").write_bytes(start + bytes(range(256)))
    assert 'Save the rates as "CSV UTF-8"' in run_cli("usage", log, "--rates", tmp_path / "rates", expect=2).stderr


@pytest.mark.parametrize(
    ("per", "size"),
    [("", 2**30), ("GB", 10**9), ("gib", 2**30), ("2 KB", 2000), ("KiB", 1024), ("Mi", 2**20), ("1B", 1)],
)
def test_memory_is_priced_in_the_unit_given(tmp_path, per, size):
    (tmp_path / "rates").write_text(f"resource,rate,per\nmemory,3,{per}")
    assert read_rates(tmp_path / "rates").rows["memory"][0].price.millionths(size * 3_600_000) == 3_000_000


def test_names_stay_text(tmp_path):
    shown = {"=1+1": "'=1+1", "'=1+1": "''=1+1", " @A1": "' @A1", "a;-1": "a;'-1", "\t=1": "\\t=1"}
    shown |= {"\x1b[2J\n": "\\x1b[2J\\n", '<b>,"x"': '<b>,"x"', "x'); DROP VIEW events": "x'); DROP VIEW events"}
    log = append(tmp_path / "log", (0, *(allocated(CORE, app) for app in shown)), (1,))
    header, *rows = csv.reader(run_cli("usage", log, "--by", "app", "--csv", expect=0).stdout.splitlines())
    assert header[:4] == ["app", "resource", "unit", "resource_seconds"]
    assert sorted(rows) == sorted([name, "vcore", "core", "1", "0", "0"] for name in shown.values())
    assert "\x1b" not in run_cli("usage", log, "--by", "app", expect=0).stdout
    assert {row["key"]["app"] for row in run_cli("usage", log, "--by", "app", "--json").json["rows"]} == set(shown)


def test_a_relation_outlives_the_call_and_the_handle(log):
    relation = open_log(log).view("allocations").select("app")
    gc.collect()
    assert relation.to_arrow_table().to_pylist() == [{"app": "app"}]


def test_relations_follow_the_log_and_join(log):
    with open_log(log) as opened:
        earlier = opened.view("allocations")
        append(log, (3601, allocated(CORE, "later")))
        later = opened.sql("SELECT seq AS start_seq FROM events WHERE time > '1970-01-01 01:00'")
        assert earlier.join(later, "start_seq").select("app").fetchall() == [("later",)]
        for mistake in (lambda: opened.sql("DROP VIEW events"), lambda: opened.view("nope")):
            with pytest.raises(SchedlogError):
                mistake()
    with pytest.raises(duckdb.Error):
        later.fetchall()


def exported_seqs(directory):
    return pyarrow.parquet.read_table(directory, columns=["seq"])["seq"].to_pylist()


def contents(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def test_export_adds_only_what_is_new(tmp_path):
    log = tmp_path / "log"
    lake = tmp_path / "it's a=lake [1]"
    assert run_cli("export", append(log, (1,)), lake, "--json", expect=0).json["new_events"] == 5
    before = contents(lake)
    assert "Nothing is new" in run_cli("export", log, lake, expect=0).stdout
    assert "Added 2 events in 1 file" in run_cli("export", append(log, (2, allocated(CORE))), lake).stdout
    assert before.items() < contents(lake).items()
    assert exported_seqs(lake) == list(range(1, 8))


def test_export_leaves_out_a_cycle_that_is_not_committed(log, tmp_path):
    (segment,) = log.glob("*.avro")
    durable = (log / "durable").read_bytes()
    append(log, (3601, allocated(CORE)))
    segment.write_bytes(segment.read_bytes()[:-40])
    (log / "durable").write_bytes(durable)
    run_cli("export", log, tmp_path / "lake", expect=0)
    assert exported_seqs(tmp_path / "lake") == list(range(1, 8))


def test_an_interrupted_export_carries_on(log, tmp_path, monkeypatch):
    def interrupt(done, total):
        raise KeyboardInterrupt

    lake = tmp_path / "lake"
    monkeypatch.setattr(export, "FILE_EVENTS", 2)
    with open_log(log) as opened:
        opened.analytics.sql("SELECT 1")
        with pytest.raises(KeyboardInterrupt):
            opened.analytics.export(lake, progress=interrupt)
        (lake / ".draft-schedlog-killed").mkdir()
        (lake / ".draft-schedlog-killed" / "draft").write_bytes(b"PAR1 cut short by a kill")
        assert exported_seqs(lake) == [1, 2, 3, 4]
        assert opened.analytics.export(lake).new_events == 3
    assert (exported_seqs(lake), len(list(lake.iterdir()))) == (list(range(1, 8)), 4)


@pytest.mark.parametrize("harm", ["another log", "notes.txt", "no file starts at seq 1", "damaged"])
def test_export_refuses_a_directory_that_is_not_its_own(log, tmp_path, monkeypatch, harm):
    lake = tmp_path / "lake"
    monkeypatch.setattr(export, "FILE_EVENTS", 2)
    run_cli("export", log, lake, expect=0)
    if harm == "another log":
        log = append(tmp_path / "other", (0, allocated(CORE, "ppa")), (3600,), (3601,))
    elif harm == "notes.txt":
        (lake / harm).write_text("mine")
    else:
        first = min(lake.glob("*.parquet"))
        first.write_bytes(b"PAR1") if harm == "damaged" else first.unlink()
    before = contents(lake)
    assert harm in run_cli("export", log, lake, expect=2).stderr
    assert contents(lake) == before


def test_a_query_finds_each_view_by_name_and_in_the_catalog(log):
    with open_log(log) as opened:
        listed = [row["name"] for row in opened.analytics.sql("SHOW TABLES")]
        assert len(listed) == 13
        assert opened.analytics.sql("SELECT count(*) AS n FROM NODE_CAPACITY") == [{"n": 0}]


def test_export_does_not_take_a_url_for_a_directory(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "local directory" in run_cli("export", log, "s3://bucket/events", expect=2).stderr
    assert not (tmp_path / "s3:").exists()


def test_export_does_not_take_its_directory_for_a_pattern(tmp_path):
    ours, theirs = append(tmp_path / "ours", (1,)), append(tmp_path / "theirs", (2,))
    run_cli("export", ours, tmp_path / "lake1", expect=0)
    run_cli("export", theirs, tmp_path / "lake[1]", expect=0)
    assert "another log" in run_cli("export", ours, tmp_path / "lake[1]", expect=2).stderr
    run_cli("export", theirs, tmp_path / "lake[1]", expect=0)


def test_a_zone_may_be_an_object(log):
    with open_log(log) as opened:
        by_day = opened.analytics.usage_by
        assert by_day("day", tz=ZoneInfo("America/Lima")) == by_day("day", tz="America/Lima") != by_day("day")


def test_an_array_of_fixed_size_prints_as_a_list(log):
    assert run_cli("sql", log, "SELECT [1, NULL]::INT[2] AS a", expect=0).stdout == "a\n[1, NULL]\n"
