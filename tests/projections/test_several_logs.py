"""One `sql`, `usage`, `waits` or `placeholders` over several logs, in which seqs and names repeat."""

import shutil
from collections import Counter

import pytest
from schedlog import api
from schedlog.journal import Journal, open_store
from schedlog.projections.database import VIEWS
from schedlog.schemas.events import CycleCommitted, Released
from schedlog.schemas.formats import opening
from support.cli import run_cli
from support.ledger import allocated, append
from support.story import STORY, ask, play


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The same names at the same seqs, but west has another user and larger asks, and runs a day longer."""
    folder = tmp_path_factory.mktemp("pair")
    lines = [line | {"user": "bob"} if "user" in line else line for line in STORY]
    lines = [
        line | {"resources": {"vcore": 2}} if line.get("key") == "r1" and "resources" in line else line
        for line in lines
    ]
    lines.append(ask("web", "w2", 1, at="2026-03-02T12:00:00Z"))
    return play(folder, STORY, folder / "east"), play(folder, lines, folder / "west")


def answer(*arguments):
    return run_cli(*arguments, "--json", expect=0).json


def refusal(*arguments):
    return run_cli(*arguments, expect=2).stderr


def cores(count):
    return allocated({"vcore": count * 1000})


def released(count):
    return Released(
        "app", "key", 0, "root.default", "ann", "n1", {"vcore": count * 1000}, False, None, "STOPPED_BY_RM", "reported"
    )


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_the_rows_of_each_log(pair, view):
    each = [row | {"log_name": log.name} for log in pair for row in answer("sql", log, f"FROM {view}")]
    assert Counter(map(repr, answer("sql", *pair, f"FROM {view}"))) == Counter(map(repr, each))


def test_a_query_written_for_several_logs_runs_on_one(pair):
    query = (
        "SELECT log_name, count(*) placed, max(last_at) AS last FROM allocations JOIN logs USING (log_name) GROUP BY 1"
    )
    east = {"log_name": "east", "placed": 3, "last": "2026-03-01T12:00:00Z"}
    assert answer("sql", pair[0], query) == [east]
    west = {"log_name": "west", "placed": 4, "last": "2026-03-02T12:00:00Z"}
    assert answer("sql", *pair, f"{query} ORDER BY 1") == [east, west]


@pytest.mark.parametrize("command", ["usage", "waits"])
@pytest.mark.parametrize("window", [(), ("--from", "2026-03-01 09:15", "--to", "2026-03-01 18:00")])
def test_by_log_gives_each_its_own_report(pair, command, window):
    by = ["--by", "app,day,group,queue,user", *window]
    each = [row | {"key": {"log": log.name} | row["key"]} for log in pair for row in answer(command, log, *by)["rows"]]
    assert answer(command, *pair, "--by", "log", *by)["rows"] == each


def test_rows_of_one_name_are_added_before_they_are_priced(pair, tmp_path):
    (tmp_path / "rates.csv").write_text("resource,rate\nvcore,1\n")
    report = answer("usage", *pair, "--by", "app,group", "--rates", tmp_path / "rates.csv")
    assert [(row["key"]["app"], row["resource_seconds"], row["cost"]) for row in report["rows"]] == [
        ("gang", 3.5 * 99 * 60, 5.775),
        ("web", 3 * (2 + 26) * 3600, 84),
    ]
    assert (report["seq"], [log["name"] for log in report["logs"]]) == (None, ["east", "west"])


def test_placeholders_stay_with_their_log(pair):
    report = answer("placeholders", *pair)
    assert report["groups"] == [answer("placeholders", log)["groups"][0] | {"log": log.name} for log in pair]
    assert (report["total"]["asked"], report["total"]["replaced"]) == (2, 2)


@pytest.mark.parametrize("command", [["usage"], ["usage", "--by", "user"], ["waits"], ["placeholders"]])
def test_tables_name_the_logs(pair, command):
    shown = run_cli(*command, *pair, expect=0).stdout
    assert "\neast " in shown
    assert "\nwest " in shown


@pytest.mark.parametrize("order", [1, -1])
def test_a_timeline_adds_levels_at_the_same_time(tmp_path, order):
    # At 10 s work moves from one to the other. The first ends at 30 s, with a core in use.
    first = append(tmp_path / "a", (0, cores(4)), (10, released(4)), (20, cores(1)), (30,))
    second = append(tmp_path / "b", (10, cores(5)), (35, released(5), cores(2)), (40,))
    logs = [first, second][::order]
    used = answer("usage", *logs, "--points", 4)["queues"]["root"]["vcore"]
    assert [(point["mean"], point["peak"]) for point in used["series"]] == [(4, 4), (5, 5), (6, 6), (3.5, 5)]
    assert (used["now"], used["peak"], used["resource_seconds"]) == (3, 6, 185)
    late = answer("usage", *logs, "--from", "+36s")["queues"]["root"]["vcore"]
    assert (late["now"], late["peak"], late["resource_seconds"]) == (2, 2, 8)


def test_a_log_is_not_charged_for_the_years_until_another(pair, tmp_path):
    old = append(tmp_path / "old", (0, cores(2)), (10,))
    rows = answer("usage", old, pair[0], "--by", "log,month")["rows"]
    assert [tuple(row["key"].values()) for row in rows] == [("east", "2026-03"), ("old", "1970-01")]
    assert rows[1]["resource_seconds"] == 20
    assert answer("usage", old, pair[0])["queues"]["root.default"]["vcore"]["resource_seconds"] == 20
    assert answer("usage", old, pair[0], "--by", "log", "--from", "1980-01-01", "--to", "1990-01-01")["rows"] == []


def test_a_seq_needs_its_log(pair):
    assert "as in 'east#5'" in refusal("usage", *pair, "--from", "#5")
    assert "choose from east, west" in refusal("usage", *pair, "--from", "north#5")
    last = answer("usage", pair[1])["seq"]
    assert "east has no seq" in refusal("usage", *pair, "--from", f"east#{last}")
    assert answer("usage", *pair, "--from", f"west#{last}")["start"] == "2026-03-02T12:00:00Z"


def test_names_are_as_long_as_they_need_to_be(tmp_path):
    paths = ["east/log", "west/log", "it's; other"]
    logs = [append(tmp_path / path, (1, cores(count))) for count, path in enumerate(paths, 1)]
    rows = answer("sql", *logs, "SELECT log_name FROM allocations ORDER BY resources['vcore']")
    assert [row["log_name"] for row in rows] == paths


def test_the_same_events_never_count_twice(tmp_path):
    log = append(tmp_path / "log", (1, cores(1)))
    (tmp_path / "link").symlink_to(log)
    assert "is given twice" in refusal("usage", log, tmp_path / "link")
    copy = shutil.copytree(log, tmp_path / "copy")
    assert "are copies of one log" in refusal("sql", log, copy, "SELECT 1")
    append(log, (2, cores(1)))
    assert "are copies of one log" in refusal("usage", log, copy)
    assert "are copies of one log" in refusal("usage", copy, log)


def test_copies_of_a_wall_clock_log_are_known_after_they_part(tmp_path):
    def opened(name, log_id, count):
        events = [opening("wall", log_id=log_id), CycleCommitted()]
        for seq, event in enumerate(events, 1):
            event.seq, event.time = seq, 0
        with open_store(tmp_path / name) as store, Journal(store) as journal:
            journal.append(events)
        return append(tmp_path / name, (1, cores(count)))

    log = opened("log", "one", 1)
    assert "are copies of one log" in refusal("usage", log, opened("fork", "one", 2))
    assert answer("usage", log, opened("other", "two", 1))["queues"]["root"]["vcore"]["now"] == 2


def test_stores_can_be_mixed_and_relations_follow_each(log_location, tmp_path):
    other = append(tmp_path / "other", (1, cores(2)))
    append(log_location, (1, cores(1)))
    with api.open_logs(log_location, other) as logs:
        total = logs.sql("SELECT count(DISTINCT log_name), sum(change) FROM allocation_changes")
        assert total.fetchall() == [(2, 3000)]
        append(log_location, (2, cores(4)))
        assert len(logs.view("allocations")) == 3
        assert total.fetchall() == [(2, 7000)]
        assert logs.analytics.usage().queues["root"]["vcore"].now == 7
        with pytest.raises(api.SchedlogError, match="An export holds one log"):
            logs.analytics.export(tmp_path / "lake")
