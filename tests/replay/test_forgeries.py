"""Logs that were changed and hashed again: the chain holds, so only the replay can tell."""

from copy import copy

import pytest
from schedlog.scheduler.core.engine import ENGINE_VERSION, MIN_LIVE_BUDGET, Engine
from schedlog.schemas.events import (
    Allocated,
    AppSubmitted,
    AskSubmitted,
    CycleCommitted,
    Decision,
    Ignored,
    LogOpened,
    LossAccepted,
    NodeAdded,
    NodeDecommissionRequested,
    Rejected,
    Released,
    ReleaseRequested,
    TimerFired,
    TimerSet,
    WriterStarted,
)
from schedlog.schemas.formats import opening
from schedlog.schemas.rendering import quoting, request_bytes
from support.cli import run_cli
from support.forgery import cycle_with, first_of, unproven, write_forged
from support.journals import read_events
from support.story import application, ask, node, play


@pytest.fixture
def cycles(story):
    return read_events(story)


@pytest.fixture
def forge(tmp_path):
    return lambda cycles, name="forged": write_forged(tmp_path / name, cycles)


def finding_in(log):
    verdict = run_cli("verify", log, "--json", expect=1).json
    assert not verdict["ok"]
    assert verdict["checks"]["chain"] == "passed"
    assert verdict["findings"][0]["message"] in run_cli("verify", log, expect=1).stdout
    return verdict["findings"][0]


def claim_engine(cycles, version):
    for cycle in cycles:
        cycle[-1].engine = version


def test_hashing_again_without_a_change_gives_the_same_log(story, cycles, forge):
    assert run_cli("verify", forge(cycles), "--json", expect=0).json == run_cli("verify", story, "--json").json


def test_a_moved_allocation_shows_both_events(cycles, forge):
    allocated = first_of(cycles, Allocated)
    assert allocated.node == "n1"
    allocated.node = "n2"
    log = forge(cycles)
    finding = finding_in(log)
    assert (finding["seq"], finding["recorded"]["node"], finding["replayed"]["node"]) == (allocated.seq, "n2", "n1")
    report = run_cli("verify", log).stdout
    assert f"recorded  #{allocated.seq} " in report
    assert f"replayed  #{allocated.seq} " in report
    assert 'node: recorded "n2", replayed "n1"' in report
    assert "were not checked" in unproven(log, "--chain-only")


@pytest.mark.parametrize("copies", [0, 2])
def test_every_dropped_or_repeated_decision_is_caught(story, forge, copies):
    original = read_events(story)
    places = [(i, j) for i, cycle in enumerate(original) for j, event in enumerate(cycle) if is_conclusion(event)]
    assert len(places) > 20
    for i, j in places:
        cycles = [[copy(event) for event in cycle] for cycle in original]
        cycles[i][j : j + 1] = [copy(cycles[i][j]) for _ in range(copies)]
        verdict = run_cli("verify", forge(cycles, f"{i}-{j}"), "--json", expect=1).json
        assert verdict["findings"][0]["seq"] == original[i][j].seq + copies // 2


def is_conclusion(event):
    return isinstance(event, Decision) and not isinstance(event, Rejected | Ignored)


def test_a_changed_input_no_longer_explains_its_decisions(cycles, forge):
    first_of(cycles, AskSubmitted).resources = {"vcore": 1000}
    assert finding_in(forge(cycles))["kind"] == "difference"


def test_a_changed_stamp_on_an_input(cycles, forge):
    submitted = first_of(cycles, AskSubmitted)
    submitted.ask_seq = 1
    assert finding_in(forge(cycles))["seq"] == submitted.seq


def refuse_last_node(cycles, original=None):
    added = cycles[-1][0]
    cycles[-1][0] = refusal = quoting(Rejected, original or request_bytes(added), "malformed", "No.", time=added.time)
    return refusal


def test_a_forged_refusal_of_a_good_request(cycles, forge):
    refusal = refuse_last_node(cycles)
    finding = finding_in(forge(cycles))
    assert (finding["seq"], finding["replayed"]["type"]) == (refusal.seq, "NodeAdded")


@pytest.mark.parametrize("change", [{"original_length": 70_000}, {"original": b"?" * 87, "original_length": 87}])
def test_a_forged_refusal_cannot_pose_as_unreadable(cycles, forge, change):
    refusal = refuse_last_node(cycles)
    for name, value in change.items():
        setattr(refusal, name, value)
    finding = finding_in(forge(cycles))
    assert (finding["kind"], finding["seq"]) == ("malformed", refusal.seq)


def test_a_skipped_wakeup(cycles, forge):
    fired = first_of(cycles, TimerFired)
    seq = fired.seq
    cycles.remove(cycle_with(cycles, fired))
    finding = finding_in(forge(cycles))
    assert "skips a cycle at 2026-03-01T11:00:30Z" in finding["message"]
    assert (finding["seq"], finding["replayed"]["type"]) == (seq, "TimerFired")


@pytest.fixture
def overtaken():
    """A what-if's log in which a gang's timeout is put off until the next request."""
    engine = Engine()
    gang = AppSubmitted("g", "ann", gang_total={"vcore": 2}, gang_style="Hard", placeholder_timeout_s=10.0)
    holds = [AskSubmitted("g", key, {"vcore": 1}, "w", placeholder=True) for key in "pq"]
    first = engine.cycle(0, [opening("virtual", "derived"), NodeAdded("n", {"vcore": 1}), gang, *holds])
    return [first, engine.cycle(10_500, [NodeAdded("m", {"vcore": 1})])]


@pytest.mark.parametrize("checkpoints", [False, True])
def test_a_skipped_wakeup_leaves_a_derived_log_unproven(overtaken, forge, checkpoints):
    log = forge(overtaken)
    if checkpoints:
        run_cli("checkpoint", log, expect=0)
    assert f"only its source can show why: #{overtaken[1][0].seq}." in unproven(log)


def test_a_forgery_after_a_skipped_wakeup_is_still_found(overtaken, forge):
    requested = first_of(overtaken, ReleaseRequested)
    requested.user = "bob"
    assert finding_in(forge(overtaken))["seq"] == requested.seq


@pytest.mark.parametrize(("clock", "exit_code"), [("virtual", 1), ("wall", 3)])
def test_only_virtual_time_waits_for_rest(forge, clock, exit_code):
    engine = Engine()
    asks = [AskSubmitted("a", f"k{i}", {"vcore": 1}) for i in range(20)]
    busy = engine.cycle(0, [opening(clock), NodeAdded("n", {"vcore": 99}), AppSubmitted("a", "ann"), *asks], budget=2)
    assert not busy[-1].at_rest
    result = run_cli("verify", forge([busy, engine.cycle(5, [], budget=3)]), expect=exit_code)
    assert ("come to rest" in result.stdout) == (clock == "virtual")
    assert ("smaller budget" in result.stdout) == (clock == "wall")


@pytest.mark.parametrize("engine", [ENGINE_VERSION, ENGINE_VERSION + 1])
@pytest.mark.parametrize(("time_ms", "fault"), [(5, "goes back in time"), (2**62, "outside the years")])
def test_impossible_times(cycles, forge, engine, time_ms, fault):
    claim_engine(cycles, engine)
    for event in cycles[-1]:
        event.time = time_ms
    log = forge(cycles)
    finding = finding_in(log)
    assert (finding["seq"], fault in finding["message"]) == (cycles[-1][0].seq, True)
    for command in (["events"], ["events", "--json"], ["state"]):
        assert run_cli(*command, log).exit_code in (0, 2)


def test_a_deadline_that_no_calendar_holds_is_still_shown(cycles, forge):
    first_of(cycles, TimerSet).deadline = 2**62
    assert finding_in(forge(cycles))["recorded"]["deadline"] == 2**62


def test_another_engine_is_folded_and_never_passes_as_decided_again(cycles, forge):
    claim_engine(cycles, ENGINE_VERSION + 1)
    log = forge(cycles)
    result = run_cli("verify", log, "--json", expect=3)
    assert result.json["checks"] == {"chain": "passed", "fold": "passed", "decisions": "not checkable"}
    assert result.json["redecided_events"] == 0
    assert "not decided again" in result.stderr
    assert f"engine version {ENGINE_VERSION + 1}" in unproven(log)


def test_an_older_engine_names_its_release(story, monkeypatch):
    monkeypatch.setattr("schedlog.replay.redecide.ENGINE_VERSION", ENGINE_VERSION + 1)
    assert "schedlog 0.1 decides them again" in unproven(story)


def test_cycles_after_those_of_another_engine_are_decided_again(cycles, forge):
    claim_engine(cycles[:2], ENGINE_VERSION + 1)
    verdict = run_cli("verify", forge(cycles), "--json", expect=3).json
    assert verdict["redecided_events"] == sum(map(len, cycles[2:]))
    assert verdict["checks"]["decisions"] == "not checkable"
    released = first_of(cycles, Released)
    released.user = "bob"
    assert finding_in(forge(cycles, "second"))["seq"] == released.seq


@pytest.mark.parametrize("engine", [None, 0, -1])
def test_an_engine_version_that_never_was(cycles, forge, engine):
    claim_engine(cycles, engine)
    assert finding_in(forge(cycles))["kind"] == "malformed"


@pytest.mark.parametrize("origin, said", [("imported", "is imported"), ("derived", "says that it is a redacted copy")])
def test_a_log_that_says_no_engine_decided_it_is_not_proven(cycles, forge, origin, said):
    claim_engine(cycles, None)
    first_of(cycles, LogOpened).origin = origin
    assert f"the log {said}" in unproven(forge(cycles))


@pytest.mark.parametrize(("clock", "budget"), [("virtual", MIN_LIVE_BUDGET), ("wall", MIN_LIVE_BUDGET - 1)])
def test_a_small_budget_cannot_let_a_later_request_go_first(forge, clock, budget):
    engine = Engine()
    asks = [AskSubmitted("a", f"k{k}", {"vcore": 1}) for k in range(budget + 1)]
    cluster = [opening(clock), NodeAdded("n", {"vcore": len(asks)}), AppSubmitted("a", "ann")]
    first = engine.cycle(0, [*cluster, *asks], budget)
    second = engine.cycle(0, [AskSubmitted("a", "late", {"vcore": 1}, priority=9)])
    assert first_of([second], Allocated).key == "late"
    assert f"a later request: #{first[-1].seq}." in unproven(forge([first, second]))


def test_a_schema_that_is_not_the_formats_own(cycles, forge):
    opened = first_of(cycles, LogOpened)
    opened.text += " "
    assert "not that of its format" in unproven(forge(cycles))


def test_a_late_timer_on_the_wall_clock_is_named(forge):
    engine = Engine()
    running = [NodeAdded("n", {"vcore": 1}), AppSubmitted("a", "ann"), AskSubmitted("a", "k", {"vcore": 1}, node="n")]
    first = engine.cycle(0, [opening("wall"), *running, NodeDecommissionRequested("n", 1.0)])
    late = engine.cycle(3_600_000, [])
    assert f"no writer is at work: #{late[0].seq}." in run_cli("verify", forge([first, late]), expect=0).stdout


def test_losses_may_be_accepted_while_decisions_are_still_due(forge):
    asks = [AskSubmitted("a", key, {"vcore": 1}) for key in "xyz"]
    busy = Engine().cycle(0, [opening("wall"), NodeAdded("n", {"vcore": 9}), AppSubmitted("a", "ann"), *asks], 1)
    end = busy[-1].seq
    accepted = [[LossAccepted(*loss, "ab" * 32), copy(busy[-1])] for loss in [(end + 1, 3), (end + 3, 4)]]
    losses = run_cli("verify", forge([busy, *accepted]), "--json", expect=0).json["losses"]
    assert [(loss["first"], loss["last"]) for loss in losses] == [(end + 1, end + 3), (end + 3, end + 6)]


def test_an_accepted_loss_is_in_the_verdict(forge):
    engine = Engine()
    first = engine.cycle(0, [opening("wall"), NodeAdded("n", {"vcore": 1})])
    log = forge([first, engine.cycle(1, [WriterStarted("0.2"), LossAccepted(first[-1].seq + 1, 5, "ab" * 32)])])
    end = first[-1].seq
    report = run_cli("verify", log, expect=0).stdout
    assert report.startswith("OK, but events were lost") and f"had synced #{end + 1} to #{end + 5}," in report
    losses = run_cli("verify", log, "--json").json["losses"]
    assert losses == [{"seq": end + 2, "first": end + 1, "last": end + 5, "head": "ab" * 32}]


@pytest.mark.parametrize("budget", [None, 0])
def test_a_cycle_without_a_budget(cycles, forge, budget):
    first_of(cycles, CycleCommitted).budget = budget
    assert "no budget" in finding_in(forge(cycles))["message"]


def test_a_log_that_cannot_be_folded(cycles, forge):
    claim_engine(cycles, ENGINE_VERSION + 1)
    allocated = first_of(cycles, Allocated)
    allocated.node = "nowhere"
    log = forge(cycles)
    finding = finding_in(log)
    assert (finding["kind"], finding["seq"]) == ("unfoldable", allocated.seq)
    assert f"Event #{allocated.seq} (Allocated) cannot follow" in run_cli("state", log, expect=2).stderr
    run_cli("state", log, "--at", f"#{allocated.seq - 1}", expect=0)


def test_totals_past_64_bits(cycles, forge):
    first_of(cycles, NodeAdded).resources = {"vcore": 2**63 - 1}
    log = forge(cycles)
    finding_in(log)
    assert "no writer accepts" in run_cli("state", log, expect=2).stderr


def test_refused_requests_of_every_shape_replay(tmp_path):
    tags = {"creationTime": "5", "yunikorn.apache.org/requiredNode": "n1"}
    lines = [
        node("n1"),
        node("n1", vcore="1500m", labels={"b": "é", "a": ""}, taints={"gpu": "yes"}, sent_at=1.5),
        application("a"),
        application("a", queue="root.nowhere", placeholder_timeout_s=0, groups=[]),
        ask("unknown", "k", -1, tags=tags, node_selector={"zone": "a"}, may_preempt=False),
        {"type": "ReleaseReported", "app": "unknown", "reason": "timeout", "ask_seq": 3},
    ]
    log = play(tmp_path, lines)
    assert len(run_cli("events", log, "--type", "Rejected,Ignored", "--json").json_lines) == 4
    assert run_cli("verify", log, "--json", expect=0).json["refusals_taken_as_given"] == 0
