"""`COMPACTION_SEEDS=200 pytest tests/scheduler/test_compaction.py` tries more histories."""

import os

import pytest
from schedlog import api
from schedlog.journal import Journal, open_store, read_cycles
from schedlog.scheduler.core import State
from schedlog.scheduler.history import compaction
from schedlog.scheduler.history.compaction import compact
from schedlog.scheduler.history.folding import fold
from schedlog.schemas import events as ev
from schedlog.workloads.importing.import_writer import ImportWriter
from support.simulation.batch import BatchHistory
from support.simulation.contended import ContendedHistory
from support.simulation.history import History
from support.simulation.runner import play_seed
from support.slices import cut
from support.story import application, ask, node, play


def retained_at_each_commit(log):
    state, retained = State(), []
    for cycle in read_cycles(open_store(log)):
        fold(state, events := cycle.events())
        retained = compact([*retained, *events], state)
        yield state, events, retained


@pytest.mark.parametrize("seed", range(int(os.environ.get("COMPACTION_SEEDS", 3))))
def test_compacting_in_steps_equals_compacting_at_once(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "ENDED_PLACEHOLDERS", 2)
    play_seed(seed, tmp_path / "log", history_type=(History, ContendedHistory, BatchHistory)[seed % 3])
    everything = []
    for state, events, retained in retained_at_each_commit(tmp_path / "log"):
        everything += events
        assert retained == compact(everything, state)
        assert {each.seq for each in (*state.apps.values(), *state.asks.values())} <= {e.seq for e in retained}
        assert {plan.seq for plan in state.plans.values()} <= {e.seq for e in retained}


def test_what_lives_for_long_retains_no_more_as_it_ages(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "ENDED_PLACEHOLDERS", 2)
    lines = [node("n1", 16), application("a"), ask("a", "server", 1)]
    for hour in range(1, 31):
        hourly = [
            {"type": "NodeUpdated", "node": "n1", "labels": {"hour": str(hour)}},
            *({"type": kind, "node": "n1"} for kind in ("NodeCordoned", "NodeUncordoned")),
            *({"type": kind, "node": "n1"} for kind in ("NodeDecommissionRequested", "NodeRecommissioned")),
            {"type": "AskResized", "app": "a", "key": "server", "resources": {"vcore": 1 + hour % 2}},
            ask("a", "held", 1, task_group="w", placeholder=True),
            ask("a", "task", 1, task_group="w"),
            {"type": "ReleaseReported", "app": "a", "key": "held", "reason": "PLACEHOLDER_REPLACED"},
            {"type": "ReleaseReported", "app": "a", "key": "task"},
        ]
        lines += [{**line, "at": hour * 3600 + second} for second, line in enumerate(hourly)]
    sizes = [len(retained) for _, _, retained in retained_at_each_commit(play(tmp_path, lines))]
    assert len(sizes) > 300 and max(sizes) == max(sizes[:60])


def test_every_type_has_a_rule_or_is_known_to_need_none():
    never_retained = {
        *("CycleCommitted", "WriterStarted", "InboxChanged", "CheckpointRequested", "CheckpointTaken", "LogTrimmed"),
        *("Rejected", "Ignored", "TimePassed", "UsageReported", "RequestsSigned"),
        *("AskResized", "ReleaseReported"),  # The decisions that follow say the same.
        *("NodeLeft", "TimerCancelled", "KeyRevoked"),  # Nothing refers to what they end.
    }
    assert {name for name, kind in ev.EVENT_TYPES.items() if kind not in compaction._RULES} == never_retained


def imported_with_gaps(log):
    """Applications are found, most at the time of a gap, and later run. Returns the commit before they do."""
    size = {"vcore": 1000}

    def found(app, time_ms, *before):
        writer.at(time_ms)
        for event in before:
            writer.record(event)
            writer.commit()
        writer.accept_app(ev.AppSubmitted(app, "ann", tags={"state": "old"}), "root.q", inferred=True)
        writer.record(ev.AskSubmitted(app, app, size, ask_seq=writer.state.seq + 1))
        writer.change_state(app, "Accepted")
        writer.commit()

    with Journal(open_store(log)) as journal:
        writer = ImportWriter(journal, State())
        writer.at(0)
        writer.ensure_queue("root.q", inferred=True)
        found("after-a-gap", 1000, ev.Gap("overflow", "first"))
        found("after-a-discrepancy", 2000, ev.Discrepancy("second"))
        found("before-a-gap", 3000)
        writer.record(ev.Gap("incomplete", "third"))
        found("known", 4000)
        for second, event in enumerate(
            [ev.Gap("restart", "fourth"), ev.Discrepancy("fifth"), ev.Gap("restart", "last")]
        ):
            writer.at(5000 + 1000 * second)
            writer.record(event)
            writer.record(ev.AppTagsChanged("known", {"state": event.text}))
            writer.commit()
        seq = writer.state.seq
        writer.at(9000)
        writer.record(ev.NodeAdded("n1", {"vcore": 4000}))
        for app in list(writer.state.apps):
            writer.allocate(app, "n1")
            writer.change_state(app, "Running")
        writer.finish()
    return seq


def test_a_slice_of_an_import_knows_the_gaps_and_tags_of_its_live_work(tmp_path):
    def answers(log):
        with api.open_log(log) as opened:
            waits = opened.analytics.waits("app", count="jobs")
            tags = opened.analytics.sql("SELECT tags['state'] AS state FROM applications WHERE app = 'known'")
            knows_gap = "history is missing at" in str(opened.why("known"))
            return [row.key["app"] for row in waits.rows], [row["state"] for row in tags], knows_gap

    seq = imported_with_gaps(whole := tmp_path / "whole")
    assert answers(cut(whole, seq, tmp_path / "part")) == answers(whole) == (["known"], ["last"], True)
    everything = []
    for state, events, retained in retained_at_each_commit(whole):
        everything += events
        assert retained == compact(everything, state)
    kept = [event.text for event in retained if isinstance(event, ev.Gap | ev.Discrepancy)]
    assert kept == ["first", "second", "third", "last"]
