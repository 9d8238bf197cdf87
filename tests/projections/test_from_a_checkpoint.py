"""Views, reports and exports of a log that begins at a checkpoint.

`CUT_SEEDS=100 pytest tests/projections/test_from_a_checkpoint.py` cuts more histories, each in three places.
"""

import os
import random
import shutil
from collections import Counter
from contextlib import closing

import pytest
from schedlog import api
from schedlog.journal import BeforeStart, open_store
from schedlog.projections import loading
from schedlog.projections.browsing.applications import application as timeline_of
from schedlog.projections.browsing.paging import latest_seqs
from schedlog.projections.browsing.session import Session
from support.cli import run_cli
from support.cuts import assert_same_after, audited
from support.forgery import write_forged
from support.journals import read_events
from support.simulation.runner import play_seed
from support.slices import commits, cut
from support.story import application, ask, node, play

SEEDS = int(os.environ.get("CUT_SEEDS", 0))


@pytest.mark.parametrize("seed", range(SEEDS) if SEEDS else [1])
def test_the_views_and_the_audit_of_a_hostile_history_equal_the_whole_logs(seed, tmp_path):
    play_seed(seed, whole := tmp_path / "whole")
    report = audited(whole)
    for seq in random.Random(seed).sample(commits(whole)[5:], 3 if SEEDS else 1):
        assert_same_after(whole, cut(whole, seq, tmp_path / str(seq)), seq, report)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The whole log, its first 30 s, the rest, and the commit between them."""
    folder = tmp_path_factory.mktemp("slices")
    resizes = [(5, 3), (6, 1), (7, 2), (50, 1)]
    lines = [
        node("n1", 4, labels={"rack": "a"}),
        application("a", tags={"project": "x"}),
        ask("a", "long", 1, tags={"slurm/billing": "5"}),
        ask("a", "short", 1),
        *({"at": at, "type": "AskResized", "app": "a", "key": "long", "resources": {"vcore": n}} for at, n in resizes),
        {"at": 10, "type": "ReleaseReported", "app": "a", "key": "short"},
        application("b", at=20),
        ask("b", "late", 4, at=20),
        {"at": 30, "type": "NodeUpdated", "node": "n1", "labels": {"rack": "b"}},
        {"at": 60, "type": "ReleaseReported", "app": "a", "key": "long"},
        {"at": 100, "type": "ReleaseReported", "app": "b", "key": "late"},
    ]
    whole = play(folder, sorted(lines, key=lambda line: line.get("at", 0)))
    cycles = list(read_events(whole))
    count = next(n for n, cycle in enumerate(cycles, 1) if any(each.type == "NodeUpdated" for each in cycle))
    seq = cycles[count - 1][-1].seq
    return whole, write_forged(folder / "early", cycles[:count]), cut(whole, seq, folder / "late"), seq


def test_the_bills_of_adjoining_slices_add_up_to_the_whole(logs, tmp_path):
    (rates := tmp_path / "rates.csv").write_text("resource,rate\nvcore,36\nbilling,72\n")

    def bill(log):
        with api.open_log(log) as opened:
            by = "queue,user,group,app,tag:project,node,label:rack,day,month"
            rows = opened.analytics.usage_by(by, rates=rates).rows
            root = opened.analytics.usage().queues["root"]
        return Counter(
            {(*row.key.values(), row.resource): row.total_cost for row in rows}
            | {resource: used.resource_seconds for resource, used in root.items()}
        )

    whole, early, late = map(bill, logs[:3])
    assert early + late == whole and (late["vcore"], late["billing"]) == (2 * 20 + 10 + 4 * 40, 5 * 30)


def test_a_report_says_where_it_begins_and_refuses_to_reach_before(logs):
    _, _, late, seq = logs
    assert f"begins at a checkpoint after #{seq}" in run_cli("usage", late).stdout
    assert f"after #{seq}" in run_cli("placeholders", late, "--json").json["starts"][0]
    with api.open_log(late) as opened:
        assert opened.analytics.sql("SELECT min(seq) AS seq FROM events") == [{"seq": seq + 1}]
        assert opened.analytics.sql("SELECT min(seq) AS seq, min(log_name) AS log FROM events")[0]["seq"] == seq + 1
        for window in ({"start": "-1h"}, {"end": "-1h"}, {"start": "#2"}):
            with pytest.raises(BeforeStart, match=f"begins after #{seq}"):
                opened.analytics.usage_by(**window)


def test_what_waits_at_the_start_keeps_its_true_wait(logs):
    with api.open_log(logs[2]) as opened:
        for count in ("asks", "jobs"):
            (row,) = opened.analytics.waits("app,day", count=count).rows
            assert (row.key["app"], row.asked, row.max_s) == ("b", 1, 40)
        assert opened.analytics.waits(start="+1s").rows == []


def test_parts_of_one_log_are_not_added_up(logs):
    whole, early, late, _ = logs
    for other in (whole, early):
        with api.open_logs(other, late) as opened, pytest.raises(api.SchedlogError, match="parts of one log"):
            opened.analytics.usage()


def test_an_export_carries_on_past_a_start_only_if_nothing_is_missing(logs, tmp_path):
    whole, early, late, seq = logs
    assert f"holds events {seq + 1} to" in run_cli("export", late, tmp_path / "own").stdout
    with api.open_log(late) as opened:
        assert opened.verify(export=tmp_path / "own").export.outcome == "passed"
    run_cli("export", early, older := tmp_path / "older")
    shutil.copytree(older, behind := tmp_path / "behind")
    done = run_cli("export", late, older, "--json").json
    assert (done["first_seq"], done["new_events"]) == (1, done["seq"] - seq)
    assert run_cli("export", whole, older, "--json").json["new_events"] == 0  # It checks every value.
    later = cut(whole, commits(whole)[-2], tmp_path / "later")
    assert run_cli("export", later, older, "--json").json["new_events"] == 0
    with api.open_log(later) as opened, pytest.raises(BeforeStart, match=f"go on from #{seq + 1}"):
        opened.analytics.export(behind)


def test_a_cache_is_for_one_start(logs, tmp_path):
    whole, _, late, seq = logs
    for source, first in ((whole, 1), (late, seq + 1), (whole, 1)):
        shutil.rmtree(tmp_path / "log", ignore_errors=True)
        with api.open_log(shutil.copytree(source, tmp_path / "log")) as opened:
            assert opened.analytics.sql("SELECT min(seq) AS seq FROM events") == [{"seq": first}]


def test_the_page_shows_true_births_and_nothing_before_the_start(logs):
    whole, _, late, seq = logs
    with closing(Session(open_store(whole), None)) as of_whole, closing(Session(open_store(late), None)) as session:
        start, end = session.moment(seq), session.moment(None)
        assert session.moment("+0s") == start == of_whole.moment(seq)
        in_slice, in_whole = (timeline_of(each, end, "b", 0, None, None, None) for each in (session, of_whole))
        assert in_slice == in_whole | {"before_start": True}
        assert latest_seqs(session, end, None, None, None, 1000) == list(range(end.seq, seq, -1))
        with pytest.raises(BeforeStart):
            session.moment(seq - 1)


def test_a_bill_from_an_archive_loads_only_from_the_checkpoint_before_it(tmp_path, monkeypatch):
    log = play(tmp_path, [node("n1"), application("a"), ask("a", "long", 1), ask("a", "more", 1, at=100)])
    run_cli("checkpoint", log)
    seq = open_store(log).checkpoint_seqs()[-1]
    play(tmp_path, [ask("a", "late", 1, at=1000), ask("a", "last", 1, at=1100)])
    run_cli("copy", log, archive := (tmp_path / "archive").as_uri())
    with api.open_log(log) as opened:
        expected = opened.analytics.usage_by("app", start="-200s"), opened.analytics.waits(start="-200s")
    loaded, convert = [], loading.events_table
    monkeypatch.setattr(loading, "events_table", lambda cycles, file: loaded.extend(cycles) or convert(cycles, file))
    with api.open_log(log, archive) as opened:
        assert (opened.analytics.usage_by("app", start="-200s"), opened.analytics.waits(start="-200s")) == expected
    assert loaded[0].first_seq == seq + 1 and expected[0].rows[0].resource_seconds == 2 * 200 + 100
