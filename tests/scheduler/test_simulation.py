"""Seeded hostile histories. `SEEDS=5000 pytest tests/scheduler/test_simulation.py` runs many more."""

import os
from collections import Counter

import pytest
from schedlog import api
from schedlog.journal import Journal, open_store
from schedlog.scheduler.core.engine import Engine
from schedlog.scheduler.core.state import State
from schedlog.scheduler.history.folding import fold
from schedlog.schemas.events import EVENT_TYPES, WriterEvent
from schedlog.schemas.quantities import json_amounts
from support.auditing import faults
from support.simulation.constrained import ConstrainedHistory
from support.simulation.contended import ContendedHistory
from support.simulation.runner import Outcome, logged_inputs, play_seed

SEEDS = int(os.environ.get("SEEDS", 100))
SEEDS_A_TEST = 100
# Planning the queries costs more than playing a seed.
VIEWS_EVERY, AUDIT_EVERY = (1, 1) if os.environ.get("AUDIT_ALL") else (10, 50)


def check_views(log):
    """DuckDB's account of the log's end against the scheduler's."""
    state = log.state()
    rows = log.analytics.sql("""
        SELECT 'queue' AS what, queue AS name, NULL AS node, map(list(resource), list(level)) AS resources
        FROM (SELECT queue, resource, arg_max(allocated, seq) AS level FROM queue_usage GROUP BY ALL)
        WHERE level <> 0 GROUP BY queue
        UNION ALL SELECT 'allocated', key, node, resources FROM allocations WHERE ended_at IS NULL
        UNION ALL SELECT 'replacing', real_key, real_node, NULL FROM replacements WHERE outcome = 'open'
    """)
    from_sql = {
        (row["what"], row["name"]): (row["node"], row["resources"] and json_amounts(row["resources"])) for row in rows
    }
    from_state = {("queue", path): (None, q["allocated"]) for path, q in state["queues"].items() if q["allocated"]}
    for key, ask in state["asks"].items():
        if ask["state"] != "pending":
            from_state[ask["state"], key] = (ask["node"], ask["resources"] if ask["state"] == "allocated" else None)
    assert len(rows) == len(from_sql) and from_sql == from_state


def _reached(events):
    for event in events:
        yield event.type
        for field in ("reason", "detail", "state"):
            yield f"{event.type} {getattr(event, field, None)}"
        if event.type == "ReplacementConfirmed":
            yield f"confirmed {'in place' if event.node == event.partner_node else 'elsewhere'}"
        if event.type == "Released" and event.partner_key:
            yield f"replaced when {event.detail}"


WRITER_EVENTS = {name for name, kind in EVENT_TYPES.items() if issubclass(kind, WriterEvent)}
NOT_IN_PLAIN_HISTORIES = {
    *("FormatChanged", "Gap", "Discrepancy", "AppTagsChanged", "CheckpointRequested", "LogTrimmed"),
    *("AskUpdated", "ProtectionChanged"),
    *("PolicyChanged", "StartPlanned", "PlanDropped"),
    *("KeyTrusted", "KeyRevoked", "RequestsSigned"),
}
WANTED = {
    *EVENT_TYPES.keys() - NOT_IN_PLAIN_HISTORIES - WRITER_EVENTS,
    *("confirmed in place", "confirmed elsewhere", "replaced when reported", "replaced when node-removed"),
    *(
        f"{event_type} {value}"
        for event_type, values in {
            "ReplacementReversed": "node-removed drain-timeout ask-withdrawn placeholder-released app-removed "
            "placeholder-timeout",
            "ReleaseRequested": "swap incompatible placeholder-timeout leftover guarantee required-node quota",
            "AppStateChanged": "Accepted Running Completing Completed Resuming Failing Failed",
            "Unreserved": "placed withdrawn node-changed outgrown displaced moved expired",
            "Allocated": "scheduled swap restored external",
            "NodeLeft": "removed drained timed-out",
            "TimerFired": "placeholder completing backoff decommission quota",
        }.items()
        for value in values.split()
    ),
}


@pytest.mark.parametrize("first_seed", range(0, SEEDS, SEEDS_A_TEST))
def test_hostile_histories(first_seed, tmp_path):
    reached = Counter()
    for seed in range(first_seed, first_seed + SEEDS_A_TEST):
        location, outcome = tmp_path / str(seed), Outcome()
        try:
            play_seed(seed, location, outcome=outcome)
            with api.open_log(location) as log:
                assert log.verify(strict=True).ok
                if seed % VIEWS_EVERY == 0:
                    check_views(log)
                assert seed % AUDIT_EVERY or faults(log.audit()) == []
        except Exception as error:
            error.add_note(f"Seed {seed}; its inputs are in {outcome.save(tmp_path / f'seed-{seed}.jsonl')}")
            raise
        reached.update(_reached(outcome.events))
    if first_seed == 0:  # The seeds that every run plays must reach everything by themselves.
        assert sorted(WANTED - reached.keys()) == []


def _play_and_verify(history_type, tmp_path):
    reached = set()
    for seed in range(SEEDS // 4):
        reached.update(_reached(play_seed(seed, tmp_path / str(seed), history_type=history_type).events))
        with api.open_log(tmp_path / str(seed)) as log:
            assert log.verify(strict=True).ok, seed
    return reached


def test_hostile_histories_with_terms_effects_and_holds(tmp_path):
    reached = _play_and_verify(ConstrainedHistory, tmp_path)
    wanted = {"Unreserved ask-changed", "Ignored not-pending", "confirmed in place", "confirmed elsewhere"}
    assert wanted | {"ReleaseRequested required-node", "TimerFired backoff", "Allocated external"} <= reached


def test_hostile_histories_with_ports_barriers_and_protection(tmp_path):
    reached = _play_and_verify(ContendedHistory, tmp_path)
    wanted = {"Unreserved port-taken", "ProtectionChanged", "confirmed in place", "confirmed elsewhere"}
    assert (
        wanted | {"ReleaseRequested required-node", "ReleaseRequested guarantee", "TimerFired placeholder"} <= reached
    )


def test_a_displaced_preemptor_leaves_its_guarantee_to_another_ask(tmp_path):
    events = play_seed(244, tmp_path / "log").events
    assert "k336" in {event.key for event in events if event.type == "PreemptionStarted"}


@pytest.mark.parametrize("seed", range(6))
def test_rebuilding_everything_before_each_cycle_gives_the_same_head(seed, tmp_path):
    events = play_seed(seed, tmp_path / "kept").events
    start = 0
    with open_store(tmp_path / "rebuilt") as store, Journal(store) as journal:
        for commit in (event for event in events if event.type == "CycleCommitted"):
            fold(state := State(), events[:start])
            journal.append(Engine(state).cycle(commit.time, logged_inputs(events[start : commit.seq]), commit.budget))
            start = commit.seq
        with api.open_log(tmp_path / "kept") as kept:
            assert journal.position.head == kept.verify().head


def test_indexes_that_only_large_clusters_would_use(tmp_path, monkeypatch):
    monkeypatch.setattr("schedlog.scheduler.core.index.pool._MIN_BLOCK", 1)
    monkeypatch.setattr("schedlog.scheduler.core.index.nodes._MAX_POOLS", 2)
    monkeypatch.setattr("schedlog.scheduler.core.index.pool._FEW_NODES", 2)
    monkeypatch.setattr("schedlog.scheduler.core.index.pool._SCANS_FOR_A_TREE", 0)
    monkeypatch.setattr("schedlog.scheduler.core.index.labels._WORTH_A_BITMAP", 2)
    monkeypatch.setattr("schedlog.scheduler.core.index.reservation._LEAF", 2)
    monkeypatch.setattr("schedlog.scheduler.core.index.pending_queue._MANY_CLASSES", 1)
    monkeypatch.setattr("schedlog.scheduler.core.index.pending._MAX_CHANGES", 7)
    for module, many in {"nodes": 0, "pending_queue": 2, "blocked_groups": 2}.items():
        monkeypatch.setattr(f"schedlog.scheduler.core.index.{module}.MANY_GROUPS", many)
    monkeypatch.setattr("schedlog.scheduler.core.index.classes._MAX_CLASSES", 10)
    monkeypatch.setattr("schedlog.scheduler.core.index.rivals._MAX_RIVALS", 2)
    monkeypatch.setattr("schedlog.scheduler.core.passes.demand._CLASSES_A_CLAIM", 0)
    monkeypatch.setattr("schedlog.scheduler.core.vectors._MAX_INTERNED", 5)
    for seed in range(SEEDS, SEEDS + max(30, SEEDS // 10)):
        play_seed(seed, tmp_path / str(seed))
    for seed in range(SEEDS, SEEDS + SEEDS // 10):
        play_seed(seed, tmp_path / f"constrained-{seed}", history_type=ConstrainedHistory)
        play_seed(seed, tmp_path / f"contended-{seed}", history_type=ContendedHistory)
