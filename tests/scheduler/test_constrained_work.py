"""Selectors, taints and gangs must not make the engine's work grow faster than its job, nor change a decision."""

import cProfile
import pstats
import random

import pytest
from schedlog.scheduler.core.engine import Engine
from schedlog.scheduler.core.index import pool
from schedlog.schemas import events as ev
from support.data import REPOSITORY
from support.simulation.constrained import random_labels, random_updates
from support.simulation.runner import Referee


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")


def calls_for_each(shape):
    """Counts function calls, which unlike time are the same in every run."""
    from core_shape import play

    engine, profile = Engine(), cProfile.Profile()
    for cycle in shape.setup:
        play(engine, *cycle)
    events = [event for cycle in shape.timed for event in profile.runcall(play, engine, *cycle)]
    assert sum(event.type == shape.counted for event in events) == shape.count
    return pstats.Stats(profile).total_calls / shape.count


@pytest.mark.parametrize("change", ["taint", "label", "drain", "old-hosts", "new-hosts"])
def test_a_swap_costs_no_more_in_a_larger_gang(change):
    from wide_shapes import stranded_gang

    assert calls_for_each(stranded_gang(change, 800)) < 1.3 * calls_for_each(stranded_gang(change, 200))


def test_real_asks_that_differ_in_size_are_not_all_tried_again_when_a_node_changes():
    from wide_shapes import waiting_gang

    assert calls_for_each(waiting_gang(800)) < 1.3 * calls_for_each(waiting_gang(200))


def test_thousands_of_overlapping_selectors_cost_little_more_than_two():
    from wide_shapes import overlapping_selectors

    few, many = (calls_for_each(overlapping_selectors(families, 1_000, 1_500)) for families in (2, 14))
    assert many < 2 * few


def test_a_release_costs_no_more_when_more_selectors_wait():
    from wide_shapes import selector_backlog

    few, many = (calls_for_each(selector_backlog(families, 400)) for families in (8, 14))
    assert many < 2 * few


@pytest.mark.parametrize("kind", ["volume", "exists", "not-in", "range"])
def test_terms_for_every_node_cost_no_more_in_a_larger_cluster(kind):
    from term_shapes import backlog, placing

    for shape in (placing, backlog):  # Both sizes have more terms than there are cached pools.
        assert calls_for_each(shape(kind, 900)) < 1.3 * calls_for_each(shape(kind, 300))


def test_lifting_a_hold_costs_no_more_when_more_asks_are_held():
    from term_shapes import lifting_holds

    assert calls_for_each(lifting_holds(800)) < 1.3 * calls_for_each(lifting_holds(200))


@pytest.mark.parametrize(
    "name",
    ["ports-daemon-set", "ports-one-a-node-binpack", "ports-behind-daemons", "ports-evicting", "protected-evicting"],
)
def test_ports_and_protection_cost_little_more_in_a_larger_cluster(name):
    from port_shapes import PORT_SHAPES

    few, many = (calls_for_each(PORT_SHAPES[name](node_count=count)) for count in (60, 300))
    assert many < 1.5 * few


@pytest.mark.parametrize("policy", ["backfill", "yunikorn"])
def test_a_release_costs_little_more_when_more_jobs_with_ports_of_their_own_wait(policy):
    from port_shapes import jobs_apart

    few, many = (calls_for_each(jobs_apart(policy, waiting, 40)) for waiting in (100, 500))
    assert many < 2 * few


def test_a_fragmented_cluster_is_not_scanned_for_every_ask_that_fits_nowhere(monkeypatch):
    from wide_shapes import fragmented

    scanned = []

    class Block(pool._Block):
        def __setattr__(self, name, value):
            if name == "has_failed" and value:
                scanned.append(len(self.entries))
            super().__setattr__(name, value)

    monkeypatch.setattr(pool, "_Block", Block)
    shape = fragmented(3_200)
    calls_for_each(shape)
    assert 0 < sum(scanned) < shape.count * 3_200 / 3


@pytest.mark.parametrize("seed", range(8))
def test_random_clusters_are_decided_as_by_brute_force(seed, monkeypatch):
    from random_cluster import RandomCluster

    monkeypatch.setattr("schedlog.scheduler.core.index.pool._MIN_BLOCK", 1)
    monkeypatch.setattr("schedlog.scheduler.core.index.pool._FEW_NODES", 2)
    monkeypatch.setattr("schedlog.scheduler.core.index.pool._SCANS_FOR_A_TREE", 0)
    monkeypatch.setattr("schedlog.scheduler.core.index.labels._WORTH_A_BITMAP", 2)
    monkeypatch.setattr("schedlog.scheduler.core.index.reservation._LEAF", 2)
    monkeypatch.setattr("schedlog.scheduler.core.index.nodes.MANY_GROUPS", seed % 4)
    monkeypatch.setattr("schedlog.scheduler.core.index.pending_queue.MANY_GROUPS", 1)
    engine, referee, cluster = Engine(), Referee(), RandomCluster(seed, 16, preemption=False)
    cluster.mix |= {"nodes": 16, "tenants": 2, "apps": 2, "selected": 0.7}
    for _, now, inputs in cluster.cycles(engine.state, 16):
        referee.follow(engine.cycle(now, inputs))


def gang_request(rng, state, key):
    node, amounts = f"n{rng.randrange(6)}", {"vcore": rng.choice([1, 2, 2, 2, 2, 3])}
    labels, group = {"zone": rng.choice("abc")}, rng.choice("vw")
    wants = rng.choice([{}, {"node_selector": {"zone": rng.sample("abcd", 2)}}, {"required_node": node}])
    wants |= {"tolerations": rng.choice([[], ["x"], ["y=1"], ["x", "y"]]), "priority": rng.randrange(2)}
    ask = rng.choice([*state.asks.values()] or [None])
    return rng.choice(
        [
            *[ev.AskSubmitted("g", key, amounts, group, True, tolerations=["*"])] * 5,
            *[ev.AskSubmitted("g", key, amounts, group, **wants)] * 4,
            ev.NodeUpdated(node, labels=labels, taints=rng.sample(["x", "y=1", "y=2"], rng.randrange(3))),
            ev.NodeDecommissionRequested(node),
            ev.NodeRecommissioned(node),
            *([ev.ReleaseReported("g", ask.key, ask.release_requested or "STOPPED_BY_RM")] if ask else []),
        ]
    )


@pytest.mark.parametrize("with_updates", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_a_gang_whose_nodes_keep_changing_swaps_as_by_brute_force(seed, with_updates):
    from shapes import apps, config

    rng, engine, referee = random.Random(seed), Engine(), Referee()
    nodes = [ev.NodeAdded(f"n{i}", {"vcore": 16}, {"zone": "abc"[i % 3]}, ["x"]) for i in range(6)]
    gang = ev.AppSubmitted("g", "u", apps(1)[0].queue, gang_total={"vcore": 8})
    referee.follow(engine.cycle(0, [config(), *nodes, gang]))
    swaps = 0
    for now in range(30):
        inputs = [gang_request(rng, engine.state, f"k{now}-{k}") for k in range(4)]
        if with_updates:
            inputs += [ev.AskUpdated(**fields) for fields in random_updates(rng, engine.state, [*engine.state.nodes])]
            name = f"n{rng.randrange(6)}"
            inputs.append(ev.NodeUpdated(name, labels=random_labels(rng, name)))
        events = engine.cycle(now, inputs)
        referee.follow(events)
        swaps += sum(event.type == "ReplacementStarted" for event in events)
    assert swaps


@pytest.mark.parametrize("opened_by", ["release", "label"])
def test_an_ask_whose_terms_leave_few_of_many_nodes_is_placed_when_one_opens(opened_by):
    from shapes import apps, config

    nodes = [ev.NodeAdded(f"n{i}", {"vcore": 2}, {"age": str(i)}) for i in range(40)]
    ports = [{"protocol": "TCP", "address": "", "port": 80}]
    first = ev.AskSubmitted("a0", "first", {"vcore": 1}, node="n0", ports=ports)
    terms = [[[{"label": "age", "operator": "Lt", "values": ["1"]}]]]
    second, engine = ev.AskSubmitted("a0", "second", {"vcore": 1}, node_terms=terms, ports=ports), Engine()
    engine.cycle(0, [config(), *nodes, *apps(1), first, second])
    assert engine.state.asks["second"].node is None
    changes = {"release": ev.ReleaseReported("a0", "first"), "label": ev.NodeUpdated("n7", labels={"age": "0"})}
    engine.cycle(1, [changes[opened_by]])
    assert engine.state.asks["second"].node.name == {"release": "n0", "label": "n7"}[opened_by]
