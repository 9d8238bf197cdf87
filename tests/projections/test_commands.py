"""What `sql`, `usage` and `placeholders` print."""

import re
from decimal import Decimal

import pytest
from schedlog.api import open_log
from support.cli import run_cli
from support.ledger import allocated, append
from support.story import application, ask, node, play


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    return play(tmp_path_factory.mktemp("story"))


def cells(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


def test_sql_json_has_stored_numbers_and_maps_as_objects(story):
    query = "SELECT resources, ended_at, 2::HUGEINT << 100 AS big, 1.5 AS exact, 1 AS a, 2 AS a FROM allocations"
    assert run_cli("sql", story, f"{query} WHERE key = 'r1'", "--json", expect=0).json == [
        {
            "resources": {"vcore": 1500},
            "ended_at": "2026-03-01T11:00:00Z",
            "big": 2**101,
            "exact": 1.5,
            "a": 1,
            "a_1": 2,
        }
    ]


@pytest.mark.parametrize("count", [0, 10_000, 10_001])
def test_sql_prints_every_row(story, count):
    query = f"SELECT range AS n FROM range({count})"
    assert run_cli("sql", story, query, "--json", expect=0).json == [{"n": n} for n in range(count)]
    assert len(re.findall(r"\d+", run_cli("sql", story, query, expect=0).stdout)) == count


@pytest.mark.parametrize(
    "query",
    [
        "FROM events",
        "SUMMARIZE queue_usage;",
        "SHOW TABLES",
        "EXPLAIN ANALYZE FROM allocations",
        "PIVOT allocations ON node USING count(*) GROUP BY app",
        "SELECT now(), INTERVAL 3 SECOND, 'nan'::DOUBLE, uuid(), '\\xff'::BLOB, 'infinity'::TIMESTAMP, TIME '01:02'",
        "SELECT MAP {1.5: 1}, MAP {true: 1}, MAP {[1]: 2}, MAP {DATE '2020-01-01': 1}, row(1, 2), '101'::BIT",
        "SELECT '12000-01-01'::TIMESTAMP, '2020-01-01'::TIMESTAMP_NS, '01:02:03+02'::TIMETZ, NULL, '{}'::JSON",
    ],
)
def test_sql_prints_any_type(story, query):
    assert run_cli("sql", story, query, "--json", expect=0).json
    assert run_cli("sql", story, query, expect=0).stdout.strip()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "Give one query"),
        ("SELECT 1; SELECT 2", "Give one query"),
        ("SELEC 1", "syntax error"),
        ("FROM allocation", "The views are events,"),
        ("SELECT nod FROM events", "node"),
        ("SELECT type::INT FROM events", "LogOpened"),
        ("SELECT $1", "parameter"),
        ("SELECT '\udcff'", "not UTF-8"),
        ("DELETE FROM events", "only reads"),
        ("DROP VIEW events", "only reads"),
        ("SET enable_external_access = true", "only reads"),
        ("COPY events TO 'FILE'", "only reads"),
        ("EXPLAIN ANALYZE COPY events TO 'FILE'", "only reads"),
        ("COPY (PIVOT allocations ON node) TO 'FILE'", "only reads"),
        ("FROM read_text('FILE')", "reads no files"),
    ],
)
def test_sql_explains_what_it_cannot_do(story, tmp_path, query, message):
    result = run_cli("sql", story, query.replace("FILE", str(tmp_path / "file")), "--json", expect=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert not (tmp_path / "file").exists()


def test_usage_of_a_short_log(tmp_path):
    log = append(tmp_path / "log", (5, allocated({"vcore": 1500, "memory": 2**31, "gpu": 1})), (10,))
    assert cells(run_cli("usage", log, "--queue", "default", "--points", 10, expect=0).stdout)[2:5] == [
        ["root.default", "gpu", "1", "1", "0.50", "5 unit-seconds", "-", "-", "·····█████"],
        ["memory (GiB)", "2", "2", "1", "10 GiB-seconds", "-", "-", "·····█████"],
        ["vcore (cores)", "1.50", "1.50", "0.75", "7.50 core-seconds", "-", "-", "·····█████"],
    ]


def test_usage_of_a_long_log_is_exact_beyond_64_bits(tmp_path):
    year_s, most = 365 * 86_400, 2**63 - 1
    log = append(tmp_path / "log", (0.001, allocated({"memory": most, "vcore": 1})), (year_s,))
    with open_log(log) as opened:
        used = opened.analytics.usage().queues["root"]
    assert used["memory"].resource_seconds == Decimal(f"{most * (year_s * 1000 - 1)}e-3")
    assert '"resource_seconds": 31535.999999,' in run_cli("usage", log, "--json", expect=0).stdout
    assert "8.76 core-hours" in run_cli("usage", log, expect=0).stdout


def test_a_log_of_one_instant(tmp_path):
    log = append(tmp_path / "log")
    assert "Nothing was allocated" in run_cli("usage", log, expect=0).stdout
    assert "No placeholders" in run_cli("placeholders", log, expect=0).stdout
    assert run_cli("placeholders", log, "--json", expect=0).json["total"]["asked"] == 0
    used = run_cli("usage", append(log, (0, allocated({"vcore": 2000}))), "--json", expect=0).json["queues"]["root"]
    assert [used["vcore"][figure] for figure in ("now", "peak", "mean", "resource_seconds")] == [2, 2, 2, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["usage", "--queue", "mlop"], "Did you mean root.mlops"),
        (["usage", "--points", "0"], "from 1 to 10,000"),
        (["placeholders", "--queue", "root.m"], "no queue"),
        (["placeholders", "--app", "gan"], "no application 'gan'"),
    ],
)
def test_a_mistyped_option_is_not_an_empty_report(story, arguments, message):
    assert message in run_cli(*arguments, story, expect=2).stderr


def test_placeholders_of_one_swap(story):
    last_row = cells(run_cli("placeholders", story, "--app", "gang", expect=0).stdout)[-1]
    assert last_row == ["gang", "w", "1", "1", "0", "0", "0", "0", "1 min", "1 min", "1,320 core-seconds"]


def test_placeholders_that_need_attention_come_first_and_names_stay_text(tmp_path):
    lines, odd = [node("n1", 100)], "\x1b[2J'; --"
    for app in [*(f"fine{index}" for index in range(25)), odd]:
        lines += [application(app), ask(app, f"p{app}", 1, task_group="w", placeholder=True)]
        lines += [{"type": "TimePassed"}, ask(app, f"r{app}", 1, task_group="w"), {"type": "TimePassed"}]
        reason = "STOPPED_BY_RM" if app == odd else "PLACEHOLDER_REPLACED"
        lines.append({"type": "ReleaseReported", "app": app, "key": f"p{app}", "reason": reason})
    log = play(tmp_path, lines)
    shown = run_cli("placeholders", log, expect=0).stdout
    assert shown.index("\\x1b[2J'; --") < shown.index("fine")
    assert (shown.count("fine"), "6 more are not shown: use --all" in shown) == (19, True)
    assert run_cli("placeholders", log, "--all", expect=0).stdout.count("fine") == 25
    assert run_cli("placeholders", log, "--app", odd, "--json", expect=0).json["total"]["lost"] == 1
    assert "\x1b" not in shown + run_cli("sql", log, "FROM allocations", expect=0).stdout
