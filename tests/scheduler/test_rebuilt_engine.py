"""Under the backfill policy, an engine that is rebuilt from its state decides as one that kept its caches."""

import json
import random

import pytest
from schedlog.scheduler.core import Engine
from schedlog.scheduler.core.passes import backfill
from schedlog.scheduler.core.rules import backfill_packing
from schedlog.schemas import events as ev
from support.simulation.batch import ApartHistory, BatchHistory
from support.simulation.runner import play_seed


def _crowded_cycles(seed, is_rebuilt):
    rng, engine = random.Random(seed), Engine()
    root = {"name": "root", "submitacl": "*", "queues": [{"name": "default"}]}
    inputs = [ev.ConfigLoaded(json.dumps({"partitions": [{"name": "default", "queues": [root]}]}))]
    inputs += [ev.PolicyChanged("backfill"), *(ev.NodeAdded(f"n{n}", {"vcore": 8}) for n in range(5))]
    for cycle in range(50):
        for app in (f"a{cycle}-{n}" for n in range(2)):
            members, cores = rng.choice([1, 2, 4]), rng.choice([2, 3, 5])
            total, limit_s = {"vcore": members * cores}, float(rng.randrange(10, 400))
            inputs.append(ev.AppSubmitted(app, "ann", "root.default", gang_total=total, time_limit_s=limit_s))
            inputs += [ev.AskSubmitted(app, f"{app}-{n}", {"vcore": cores}) for n in range(members)]
        engine = Engine(engine.state) if is_rebuilt else engine
        yield engine.cycle(10_000 * cycle, inputs)
        ended = [ask for ask in engine.state.asks.values() if ask.node and rng.random() < 0.2]
        inputs = [ev.ReleaseReported(ask.app.name, ask.key) for ask in ended]


@pytest.mark.parametrize("seed", range(6))
def test_the_jobs_that_are_tried_before_the_refusals_run_out_do_not_depend_on_the_index(seed, monkeypatch):
    monkeypatch.setattr(backfill, "MAX_REFUSALS", 1)
    assert list(_crowded_cycles(seed, is_rebuilt=True)) == list(_crowded_cycles(seed, is_rebuilt=False))


def _gang(app, kind, amounts, limit_s):
    asks = [ev.AskSubmitted(app, f"{app}{n}", {kind: amount}) for n, amount in enumerate(amounts)]
    return [ev.AppSubmitted(app, "ann", gang_total={kind: sum(amounts)}, time_limit_s=limit_s), *asks]


def _keys(events, kind):
    return [event.key for event in events if isinstance(event, kind)]


def test_a_mixed_gang_is_tried_again_after_another_job_has_changed_the_order_of_nodes(monkeypatch):
    monkeypatch.setattr(backfill_packing, "_MAX_SEARCH_STEPS", 0)
    engine = Engine()
    inputs = [ev.PolicyChanged("backfill"), ev.NodeAdded("n0", {"vcore": 7}), ev.NodeAdded("n1", {"vcore": 5})]
    inputs += [ev.NodeAdded("n2", {"gpu": 1}), *_gang("running", "gpu", [1], 100.0), *_gang("planned", "gpu", [1], 1.0)]
    assert _keys(engine.cycle(0, [*inputs, *_gang("mixed", "vcore", [5, 3, 3], 10.0)]), ev.Allocated) == ["running0"]
    started = _keys(engine.cycle(1, _gang("small", "vcore", [1], 10.0)), ev.Allocated)
    assert started == ["small0", "mixed0", "mixed1", "mixed2"]
    assert _keys(Engine(engine.state).cycle(2, [ev.TimePassed()]), ev.Allocated) == []


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_swap_that_would_delay_a_plan_is_tried_again_when_only_time_has_passed(is_rebuilt):
    engine = Engine()
    inputs = [ev.PolicyChanged("backfill"), ev.NodeAdded("n1", {"vcore": 1})]
    inputs += [ev.NodeAdded("n2", {"vcore": 4}, {"zone": "a"}), ev.NodeAdded("n3", {"vcore": 4})]
    inputs += [ev.AppSubmitted(app, "ann") for app in ("gang", "late", "planned")]
    inputs += [
        ev.AppSubmitted("leaving", "ann", placeholder_timeout_s=5.0),
        ev.AskSubmitted("gang", "placeholder", {"vcore": 1}, task_group="w", placeholder=True, node="n1"),
        ev.AskSubmitted("late", "overruns", {"vcore": 3}, node="n2", time_limit_s=10.0),
        ev.AskSubmitted(
            "leaving", "goes", {"vcore": 4}, task_group="w", placeholder=True, node="n3", time_limit_s=20.0
        ),
        ev.AskSubmitted("planned", "large", {"vcore": 4}, time_limit_s=60.0),
    ]
    engine.cycle(0, inputs)
    real = ev.AskSubmitted("gang", "real", {"vcore": 1}, task_group="w", node_selector={"zone": ["a"]})
    events = [*engine.cycle(1, [real]), *engine.cycle(5_000, []), *engine.cycle(10_000, [])]
    assert (_keys(events, ev.ReleaseRequested), _keys(events, ev.ReplacementStarted)) == (["goes", "overruns"], [])
    # The work on n3 has been asked back already, so no event marks its limit. From then on the plan can do without n2.
    engine = Engine(engine.state) if is_rebuilt else engine
    assert _keys(engine.cycle(25_000, [ev.TimePassed()]), ev.ReplacementStarted) == ["real"]


@pytest.mark.parametrize("history_type", [BatchHistory, ApartHistory])
def test_caches_that_are_dropped_at_once_change_no_decision(history_type, tmp_path, monkeypatch):
    usual = play_seed(1, tmp_path / "usual", cycles=20, history_type=history_type).events
    assert _keys(usual, ev.StartPlanned)
    monkeypatch.setattr("schedlog.scheduler.core.index.indexes._MAX_UNUSED", 0)
    monkeypatch.setattr("schedlog.scheduler.core.index.backfill._MAX_REMEMBERED", 0)
    monkeypatch.setattr(backfill_packing, "_MAX_SIZES", 1)
    assert play_seed(1, tmp_path / "dropped", cycles=20, history_type=history_type).events == usual
