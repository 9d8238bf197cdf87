"""Reporting demand costs no more for each ask when more queues wait, and agrees with brute force."""

import cProfile
import json
import os
import pstats
import random

import pytest
from schedlog.scheduler.core.engine import Engine
from schedlog.schemas import events as ev
from support.simulation.runner import Referee

CORE = 1000


def opening(parent=None, leaf=None, user=None, group=None, apps=None):
    """Each number is a max in cores: of root.p, of each dynamic queue below it, of a user, and of the group."""

    def most(cores):
        return {"resources": {"max": {"vcore": cores}}} if cores else {}

    holders = [("users", "*", user), ("groups", "lab", group)]
    limits = [{"limit": "l", kind: [name], "maxresources": {"vcore": cores}} for kind, name, cores in holders if cores]
    template = most(leaf) | ({"maxapplications": apps} if apps else {})
    queue = {"name": "p", "parent": True, "childtemplate": template, **most(parent)}
    root = {"name": "root", "submitacl": "*", "limits": limits, "queues": [queue]}
    partition = {"name": "default", "placementrules": [{"name": "provided", "create": True}], "queues": [root]}
    return [ev.ConfigLoaded(json.dumps({"partitions": [partition]})), ev.NodeAdded("n", {"vcore": 3 * CORE})]


def unplaceable(number):
    app = f"a{number:04}"
    asks = [ev.AskSubmitted(app, f"{app}-{each}", {"vcore": 4 * CORE}) for each in range(3)]
    return [ev.AppSubmitted(app, f"u{number}", f"root.p.{app}"), *asks]


def calls_in(engine, inputs, **options):
    """Counts function calls, which unlike time are the same in every run."""
    profile = cProfile.Profile()
    events = profile.runcall(engine.cycle, 0, inputs, **options)
    return pstats.Stats(profile).total_calls, sum(event.type == "DemandReported" for event in events)


@pytest.mark.parametrize(
    ("quotas", "reported"),
    [({"user": 8}, 2), ({"parent": 10**6}, 3), ({"parent": 16, "user": 8}, 0), ({"parent": 16, "leaf": 8}, 0)],
)
def test_a_new_queue_costs_no_more_when_more_wait(quotas, reported):
    def cost(queues):
        engine = Engine()
        engine.cycle(0, [*opening(**quotas), *(each for number in range(queues) for each in unplaceable(number))])
        engine.cycle(0, unplaceable(queues))
        calls, demand = calls_in(engine, unplaceable(queues + 1))
        assert demand == reported
        return calls

    assert cost(280) < 1.3 * cost(70)


def test_a_cycle_that_goes_on_reporting_costs_no_more_when_more_is_left():
    def cost(queues):
        engine = Engine()
        engine.cycle(0, [*opening(), *(each for number in range(queues) for each in unplaceable(number))], budget=10)
        calls, demand = calls_in(engine, [], budget=10)
        assert demand == 10
        return calls

    assert cost(200) < 1.3 * cost(50)


def random_request(rng, state, name):
    size = {"vcore": rng.choice([1, 2, 4, 4, 5, 7]) * CORE}
    if not state.apps or rng.random() < 0.2:
        groups = rng.choice([None, ["lab"]])
        return ev.AppSubmitted(name, f"u{rng.randrange(5)}", f"root.p.q{rng.randrange(4)}", groups)
    app, ask = rng.choice(list(state.apps)), rng.choice([*state.asks.values()] or [None])
    requests = [ev.AskSubmitted(app, name, size, priority=rng.randrange(2))] * 10
    requests += [ev.AppRemoved(app), ev.NodeUpdated("n", {"vcore": rng.choice([2, 3, 4]) * CORE})]
    if ask:
        requests += [ev.ReleaseReported(ask.app.name, ask.key)] * 3 + [ev.AskResized(ask.app.name, ask.key, size)]
        requests.append(ev.AskUpdated(ask.app.name, ask.key, held=rng.choice([None, "gate"])))
    return rng.choice(requests)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 8))))
def test_demand_under_mixed_quotas_is_that_of_brute_force(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr("schedlog.scheduler.core.index.rivals._MAX_RIVALS", rng.choice([2, 64, 64]))
    monkeypatch.setattr("schedlog.scheduler.core.passes.demand._CLASSES_A_CLAIM", rng.choice([0, 16]))
    choices = {"parent": [20, 50], "leaf": [9, 14], "user": [8, 11], "group": [12, 30], "apps": [1, 2]}
    quotas = {name: rng.choice([None, *values]) for name, values in choices.items()}
    engine, referee = Engine(), Referee()
    referee.follow(engine.cycle(0, opening(**quotas)))
    assert "root.p" in engine.state.queues
    for step in range(70):
        inputs = [random_request(rng, engine.state, f"k{step}-{each}") for each in range(rng.randrange(4))]
        referee.follow(engine.cycle(step * 1000, inputs, budget=rng.choice([1, 100, 100])))
