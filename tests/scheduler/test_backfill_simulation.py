"""Seeded hostile histories under the backfill policy. `BACKFILL_SEEDS=2000` runs many more."""

import json
import os

import pytest
from schedlog import api
from schedlog.journal import Journal, open_store, read_cycles
from schedlog.scheduler.core import Engine
from schedlog.scheduler.history.checkpoints import CheckpointMaker, state_in
from schedlog.schemas import events as ev
from support.simulation.batch import ApartHistory, BatchHistory
from support.simulation.promises import left_waiting
from support.simulation.runner import Outcome, Referee, logged_inputs, play_seed

SEEDS = int(os.environ.get("BACKFILL_SEEDS", 10))
SEEDS_A_TEST = 10
WANTED = {
    *(f"StartPlanned {why}" for why in ("planned", "earlier", "job-ahead", "overrun", "no-known-end")),
    *(f"PlanDropped {why}" for why in ("started", "withdrawn", "displaced", "policy-changed")),
    *("ReleaseRequested TIME_LIMIT", "ReleaseRequested PREEMPTED_BY_SCHEDULER", "Allocated swap"),
}


@pytest.mark.parametrize("first_seed", range(0, SEEDS, SEEDS_A_TEST))
def test_hostile_histories_with_limits_gangs_and_changes_of_policy(first_seed, tmp_path):
    reached = set()
    for seed in range(first_seed, first_seed + SEEDS_A_TEST):
        location, outcome = tmp_path / str(seed), Outcome()
        try:
            play_seed(seed, location, cycles=35, outcome=outcome, history_type=BatchHistory)
            assert left_waiting(outcome.referee) == []
            with api.open_log(location) as log:
                assert log.verify(strict=True).ok
        except Exception as error:
            error.add_note(f"Seed {seed}; its inputs are in {outcome.save(tmp_path / f'seed-{seed}.jsonl')}")
            raise
        reached |= {f"{event.type} {getattr(event, 'reason', None)}" for event in outcome.events}
    if first_seed == 0:
        assert sorted(WANTED - reached) == []


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(2368, id="a planned gang loses its last placed placeholder"),
        pytest.param(1261, id="another leaf's plan takes the last slot from the first job"),
        pytest.param(2535, id="a required node is held by two members of a gang"),
        pytest.param(729, id="only some of five plans come forward to now"),
    ],
)
def test_rare_histories(seed, tmp_path):
    outcome = play_seed(seed, tmp_path / "log", cycles=35, history_type=BatchHistory)
    assert left_waiting(outcome.referee) == []


@pytest.mark.parametrize("seed", range(max(1, SEEDS // 3)))
def test_gangs_with_ports_of_their_own(seed, tmp_path):
    outcome = play_seed(seed, tmp_path / "log", cycles=35, history_type=ApartHistory)
    assert left_waiting(outcome.referee) == []


@pytest.mark.parametrize("seed", range(max(1, SEEDS // 100)))
def test_an_engine_rebuilt_from_a_checkpoint_before_each_cycle_decides_the_same(seed, tmp_path):
    play_seed(seed, tmp_path / "kept", cycles=25, history_type=BatchHistory)
    maker, engine = CheckpointMaker(), Engine()
    with open_store(tmp_path / "kept") as kept, open_store(tmp_path / "rebuilt") as store, Journal(store) as journal:
        for cycle in read_cycles(kept):
            *events, commit = cycle.events()
            journal.append(engine.cycle(commit.time, logged_inputs(events), commit.budget))
            assert journal.position.head == cycle.position.head
            maker.fold(cycle)
            engine = Engine(state_in(maker.checkpoint(cycle.position)))


def test_the_thirty_third_leaf_gets_a_plan_when_another_plan_ends():
    root = {"name": "root", "submitacl": "*", "queues": [{"name": f"q{n:02}"} for n in range(34)]}
    inputs = [ev.ConfigLoaded(json.dumps({"partitions": [{"name": "default", "queues": [root]}]}))]
    inputs += [ev.PolicyChanged("backfill"), ev.NodeAdded("n1", {"vcore": 1})]
    for n in range(34):
        inputs.append(ev.AppSubmitted(f"a{n}", "ann", f"root.q{n:02}", time_limit_s=10.0))
        inputs.append(ev.AskSubmitted(f"a{n}", f"k{n}", {"vcore": 1}))
    engine, referee = Engine(), Referee()
    for now, cycle in ((0, inputs), (10_000, [ev.ReleaseReported("a0", "k0")])):
        referee.follow(engine.cycle(now, cycle))
        assert [plan.start for plan in engine.state.plans.values()] == [now + 10_000 * n for n in range(1, 33)]


def test_a_member_joins_the_node_that_another_kind_of_member_has_made_the_fullest():
    root = {"name": "root", "submitacl": "*", "queues": [{"name": "default"}]}
    partition = {"name": "default", "nodesortpolicy": {"type": "binpacking"}, "queues": [root]}
    inputs = [ev.ConfigLoaded(json.dumps({"partitions": [partition]})), ev.PolicyChanged("backfill")]
    inputs += [ev.NodeAdded(name, {"vcore": cores}) for name, cores in {"a": 2, "b": 2, "z": 8}.items()]
    inputs.append(ev.AppSubmitted("gang", "ann", gang_total={"vcore": 5}))
    inputs += [ev.AskSubmitted("gang", "large", {"vcore": 4}), ev.AskSubmitted("gang", "small", {"vcore": 1})]
    assert [event.node for event in Engine().cycle(0, inputs) if isinstance(event, ev.Allocated)] == ["z", "z"]
