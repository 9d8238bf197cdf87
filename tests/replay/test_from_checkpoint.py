"""Questions to a log that begins at a checkpoint, on hostile histories that are cut at random commits.

SCHEDLOG_CUT_SEEDS sets how many histories are tried, and has every live ask explained.
"""

import json
import os
import random
import re
from dataclasses import asdict, replace

import pytest
from schedlog import api
from schedlog.journal import BeforeStart, Journal, open_store
from schedlog.replay.why import past
from schedlog.schemas import events as ev
from support.cli import run_cli
from support.simulation.batch import BatchHistory
from support.simulation.history import History
from support.simulation.runner import play_seed
from support.slices import commits, cut

SEEDS = range(int(os.environ.get("SCHEDLOG_CUT_SEEDS", "2")))
MOST_ASKS = 1000 if "SCHEDLOG_CUT_SEEDS" in os.environ else 8


@pytest.fixture(scope="module", params=SEEDS)
def logs(request, tmp_path_factory):
    """The whole log, a slice of it, the seq of the cut, and a later commit."""
    folder = tmp_path_factory.mktemp("cut")
    play_seed(request.param, folder / "whole", history_type=BatchHistory if request.param % 2 else History)
    seqs = commits(folder / "whole")
    seq, later = sorted(random.Random(request.param).sample(seqs[len(seqs) // 4 :], 2))
    with api.open_log(folder / "whole") as whole, api.open_log(cut(folder / "whole", seq, folder / "part")) as part:
        yield whole, part, seq, later


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's log, a slice of its second half, and the seq of the cut."""
    folder = tmp_path_factory.mktemp("demo")
    whole = api.demo(folder / "whole").log
    seq = (seqs := commits(whole))[len(seqs) // 2]
    return whole, cut(whole, seq, folder / "part"), seq


def live_names(state):
    """Of a large state it takes a sample, since each answer tries remedies."""
    asks = list(state["asks"])
    return [*state["apps"], *random.Random(state["seq"]).sample(asks, min(len(asks), MOST_ASKS))]


def knowable(account, time):
    """Leaves out what only events up to `time` could tell: ended asks, lost room, past plans and more.

    The rest is overtaking, updates, the input that reversed a swap, and how the cluster stood at a placement.
    """
    told = asdict(account)
    told["summary"] = re.sub(r", with (no asks|\d+ asks?: .*)", "", account.summary)
    told["asks"] = {each.name: knowable(each, time) for each in account.asks if each.status == "pending"}
    placed = [event for each in account.statements if each.topic == "node" for event in each.facts.get("events", ())]
    early = {"wait", "node", "backfilled"} if placed and placed[0]["time"] <= time else set()
    # After a reversed swap, the event that began the wait does not show when the ask was sent.
    waits = [each.facts["events"][-1] for each in account.statements if each.topic == "began"]
    if old := any(event["time"] <= time or event["type"] != "AskSubmitted" for event in waits):
        early |= {"starvation", "policy", "changes"}
    if any("task_group" in event for event in waits):  # It is told the plan of its placeholders, which may be older.
        early.add("changes")
    # Statements about plans share one topic, so their facts tell them apart.
    told["statements"] = [
        each
        for each in account.statements
        if {"lost-room", *early}.isdisjoint(each.facts if each.topic == "plan" else [each.topic])
    ]
    for at, each in enumerate(told["statements"]):
        if each.topic == "began" and old:
            details = [line for line in each.details if not re.match(r"updated at|since |\d+ earlier change", line)]
            if (began := each.facts["events"][-1])["time"] <= time:
                told["statements"][at] = began, each.text.partition(", because")[0], details
            else:
                told["statements"][at] = replace(each, details=details)
        elif each.topic == "reversed":
            told["statements"][at] = each.text, each.facts
    return told


def test_state_and_why_equal_the_whole_logs(logs):
    whole, part, seq, later = logs
    time = whole.state(seq)["time"]
    for at in (seq, later):
        state = whole.state(at)
        assert part.state(at) == state
        for name in live_names(state):
            ours, theirs = (
                [
                    knowable(each, time)
                    for each in log.why(name, at).accounts
                    if each.status not in ("ended", "rejected")
                ]
                for log in (part, whole)
            )
            assert ours == theirs


def test_why_does_not_depend_on_checkpoints(logs, tmp_path, monkeypatch):
    whole, _, seq, later = logs
    monkeypatch.setattr(past, "HORIZON_EVENTS", later - seq)
    plain, marked = whole._store.location, tmp_path / "marked"
    run_cli("copy", plain, marked, expect=0)
    with api.open_log(cut(plain, seq, tmp_path / "part")) as part, api.open_log(marked) as other:
        checkpoint = part._store.start()
        other._store.put_checkpoint(checkpoint, next(c.position for c in other._store.read(None) if c.last_seq == seq))
        vouch(other._store, checkpoint)
        names = {*live_names(whole.state(later)), *live_names(whole.state(seq // 2))}
        for name in sorted(names):
            assert other.why(name, later) == whole.why(name, later)


def vouch(store, checkpoint):
    with Journal(store) as journal:
        journal.append_own(ev.CheckpointTaken(checkpoint.header.seq, checkpoint.sha256))


def test_a_slice_does_not_differ_from_its_source_or_another_slice(logs, tmp_path):
    whole, part, _, later = logs
    with api.open_log(cut(whole._store.location, later, tmp_path / "shorter")) as shorter:
        for a, b in ((whole, part), (shorter, part)):
            assert a.diff(b).relation == "same"
            assert not (changes := a.outcome_changes(b)).apps and not changes.queues


def test_an_unchanged_whatif_repeats_a_slice(logs):
    assert logs[1].whatif().fidelity.identical


def test_the_scenario_of_a_slice_plays(logs, tmp_path):
    export = logs[1].as_scenario()
    (tmp_path / "lines").write_text("\n".join(export.text()))
    assert export.crash is None and not export.same_head
    run_cli("run", tmp_path / "lines", "--log", tmp_path / "again", expect=2 if export.refused else 0)


def test_a_moment_before_the_start_is_refused(demo):
    whole, part, seq = demo
    with api.open_log(part) as log:
        span = log.span()
        assert span.first_seq == seq + 1 and log.state("+0s")["seq"] >= seq
        for ask in (
            lambda: log.state(seq - 1),
            lambda: log.config("-30d"),
            lambda: log.why("anything", 1),
            lambda: list(log.events(start=seq)),
            lambda: list(log.story("anything", end="2001-01-01")),
            lambda: log.whatif(start=2),
        ):
            with pytest.raises(BeforeStart, match=f"begins after #{seq}"):
                ask()
        assert log.config() == api.open_log(whole).config()


def test_commands_say_where_a_slice_begins(demo):
    whole, part, seq = demo
    begins = f"begins at a checkpoint after #{seq}"
    name = next(iter(api.open_log(part).state(seq)["apps"]))
    for more in ((), ("--follow", "--limit", "1"), ("--for", name), ("--as-scenario",)):
        assert begins in run_cli("events", part, *more, expect=0).stderr
    assert begins in run_cli("why", part, name, expect=0).stdout
    assert "may have ended earlier" in run_cli("why", part, "nobody", expect=2).stderr
    ours, theirs = (run_cli("events", log, "--for", name, expect=0).stdout.splitlines() for log in (part, whole))
    assert ours[0] == theirs[0]
    ours, theirs = (run_cli("config", "history", log, "--json", expect=0).json for log in (part, whole))
    assert [(each["seq"], each["time"]) for each in ours] == [(e["seq"], e["time"]) for e in theirs[-len(ours) :]]


def test_a_whatif_of_a_slice_writes_a_log_that_verifies(demo, tmp_path):
    _, part, seq = demo
    with api.open_log(part) as log:
        node = next(iter(log.state(seq)["nodes"]))
        result = log.whatif(remove_nodes=node, log=tmp_path / "tried")
    assert result.fidelity.identical and result.ended
    with api.open_log(tmp_path / "tried") as tried:
        assert tried.verify(strict=False).ok and node not in tried.state()["nodes"]


def test_shrink_starts_from_the_checkpoint(demo):
    with api.open_log(demo[1]) as log:
        key = next(key for key, ask in log.state()["asks"].items() if ask["state"] == "pending")
        shrunk = log.shrink(pending=key)
    assert shrunk.symptom.startswith(f"{key} is pending") and shrunk.inputs < shrunk.inputs_before


def test_a_trimmed_log_names_its_archive_and_keeps_its_losses(demo, tmp_path):
    log, archive = tmp_path / "log", tmp_path / "archive"
    run_cli("copy", demo[0], log, expect=0)
    with Journal(open_store(log)) as journal:
        journal.append_own(ev.LossAccepted(207, 3, "0" * 64))
    run_cli("checkpoint", log, expect=0)
    with api.open_log(log) as opened:
        gone = next(event.app for event in opened.events(type="AppStateChanged") if event.state == "Completed")
        live, later = next(iter(opened.state()["apps"])), api.any_time(opened.span().last_ms + 1)
    (tmp_path / "more").write_text(json.dumps({"type": "TimePassed", "at": later}))
    run_cli("run", tmp_path / "more", "--log", log, expect=0)
    run_cli("copy", log, archive, expect=0)
    run_cli("trim", log, "--before", "-0s", "--archive", archive, expect=0)
    for command in (("state", log), ("why", log, live)):
        assert "lost 3 synced events" in run_cli(*command, expect=0).stdout
    for command in (("why", log, gone), ("events", log, "--app", gone), ("state", log, "--at", "#5")):
        assert str(archive) in run_cli(*command, expect=2).stderr
    assert f"Application {gone}" in run_cli("why", log, gone, "--archive", archive, expect=0).stdout
