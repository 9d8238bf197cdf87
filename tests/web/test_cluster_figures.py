"""The page reads queues and nodes from SQL, and `state` folds events. `PAGE_SEEDS=20` tries more histories."""

import json
import os
import random
from collections import Counter

import pytest
from schedlog import api
from schedlog.schemas.quantities import parse_amount
from support.cli import run_cli
from support.simulation.batch import BatchHistory
from support.simulation.runner import play_seed
from support.slices import commits, cut

ASK_FIELDS = ("app", "ask_seq", "state", "node", "resources", "placeholder", "task_group", "reserved_node")
NODE_FIELDS = ("state", "cordoned", "capacity", "allocated", "occupied", "available", "original_capacity", "labels")


def plan_of(told):
    return told and {field: value for field, value in told.items() if field not in ("seq", "start_ms")}


def check_queues(machine, seq, state, resource):
    plans, expected = {plan["queue"]: plan for plan in state["plans"]}, {}
    for path, queue in state["queues"].items():
        below = (app for app in state["apps"].values() if f"{app['queue']}.".startswith(f"{path}."))
        expected[path] = {
            "path": path,
            **{part: queue.get(part, {}).get(resource) for part in ("allocated", "pending", "held", "guaranteed")},
            **{part: queue[part] for part in ("leaf", "draining", "running_apps", "max_apps")},
            "max": 0 if resource in queue["forbidden"] and path != "root" else queue["max"].get(resource),
            "apps": Counter(app["state"] for app in below),
            "plan": plans.get(path),
        }
    rows = machine.queues(seq, resource)["rows"]
    assert {row["path"]: {**row, "plan": plan_of(row["plan"])} for row in rows} == expected


def check_heat_map(machine, seq, state, resource):
    planned, expected = {name for plan in state["plans"] for name in plan["nodes"]}, {}
    for name, node in state["nodes"].items():
        parts = (node["original_capacity"] or node["capacity"], node["allocated"], node["occupied"])
        size, *used = (parse_amount(resource, part.get(resource, 0)) for part in parts)
        standings = {
            "stopping": node["state"] == "stopping",
            "draining": node["state"] == "decommissioning",
            "cordoned": node["cordoned"],
            "reserved": node["reserved_for"],
            "planned": name in planned,
            "open": True,
        }
        share = pytest.approx(sum(used) / size, abs=0.001) if size else None
        expected[name] = (share, next(each for each, holds in standings.items() if holds))
    assert {name: (share, standing) for name, share, standing in machine.nodes(seq, resource)["rows"]} == expected


def check_node(machine, seq, state, name):
    answer, node = machine.node(name, seq), state["nodes"][name]
    for field in (*NODE_FIELDS, "taints"):
        assert answer["node"][field] == node[field], field
    assert [*map(plan_of, answer["node"]["plans"])] == [plan for plan in state["plans"] if name in plan["nodes"]]
    listed = {ask["key"]: ask for ask in answer["rows"] if ask["state"] != "foreign"}
    for key, ask in listed.items():
        for field in (*ASK_FIELDS, "release_requested"):
            assert ask[field] == state["asks"][key][field], field
    running = {key for key, ask in state["asks"].items() if (ask["state"], ask["node"]) == ("allocated", name)}
    assert {key for key, ask in listed.items() if ask["state"] != "replacing"} == running | {*node["reserved_for"]}


# Between them, these two have holds, plans, drains, foreign work, reservations, resizes and reversed swaps.
@pytest.mark.parametrize("seed", sorted({15, 21, *range(int(os.environ.get("PAGE_SEEDS", 0)))}))
def test_queues_and_nodes_equal_the_state_also_in_mid_cycle_and_on_a_slice(tmp_path, seed):
    rng, whole = random.Random(seed), tmp_path / "log"
    events = play_seed(seed, whole, history_type=BatchHistory).events
    start = rng.choice(commits(whole)[10:30])
    for location, first in ((whole, 1), (cut(whole, start, tmp_path / "slice"), start)):
        # The moments are the first, and one just after each type of event.
        later = rng.sample(events[first:], len(events) - first)
        seqs = {event.type: event.seq for event in later}.values()
        with api.open_log(location) as log, api.TimeMachine(location) as machine:
            for seq in [first, *sorted(seqs)]:
                state, event = log.state(seq), events[seq - 1]
                named = [name for name in getattr(event, "resources", None) or () if name in state["max_allocation"]]
                resource = rng.choice(named or ["vcore"])
                check_queues(machine, seq, state, resource)
                check_heat_map(machine, seq, state, resource)
                if (node := getattr(event, "node", None)) in state["nodes"]:
                    check_node(machine, seq, state, node)


def test_after_the_last_checkpoint_they_are_worked_out_from_there(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    lines, location = play_seed(15, tmp_path / "draft", history_type=BatchHistory).lines, tmp_path / "log"

    def play(part):
        (tmp_path / "part.jsonl").write_text("\n".join(map(json.dumps, part)))
        run_cli("run", tmp_path / "part.jsonl", "--log", location, expect=0)
        return commits(location)[-1]

    start = play(lines[: len(lines) // 2])
    run_cli("checkpoint", location, expect=0)
    end = play(lines[len(lines) // 2 :])
    with api.open_log(location) as log, api.TimeMachine(location) as machine:
        for seq in (start, *range(start + 1, end, (end - start) // 5)):
            state = log.state(seq)
            check_queues(machine, seq, state, "vcore")
            check_heat_map(machine, seq, state, "vcore")
            for node in list(state["nodes"])[:1]:
                check_node(machine, seq, state, node)
            assert any((tmp_path / "cache").rglob("shortcut")) == (seq > start)
