"""`whatif`, against arithmetic that needs no scheduler."""

import heapq
import json
import random

import pytest
from schedlog import api
from schedlog.journal import Journal, open_store
from schedlog.scheduler.core.engine import Engine
from schedlog.schemas.formats import opening
from schedlog.schemas.requests import build_request
from support.cli import run_cli
from support.simulation.batch import BatchHistory
from support.simulation.runner import play_seed

ONLY_OTHER = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: other}]}]}]"


def line(at, kind, **fields):
    return {"at": at, "type": kind, **fields}


def node(name, cores, at=0):
    return line(at, "NodeAdded", node=name, resources={"vcore": cores})


def ask(at, app, key, cores=1, **fields):
    return line(at, "AskSubmitted", app=app, key=key, resources={"vcore": cores}, **fields)


def job(at, app, cores=1, queue="root.default", **fields):
    return [line(at, "AppSubmitted", app=app, user="u", queue=queue), ask(at, app, f"{app}1", cores, **fields)]


def end(at, app, key=None, **fields):
    return line(at, "ReleaseReported", app=app, key=key or f"{app}1", **fields)


def spans(log):
    """Each ask's start and end, in seconds."""
    found = {}
    with api.open_log(log) as opened:
        assert opened.verify(strict=True).ok
        for event in opened.events(type=["Allocated", "Released"]):
            found.setdefault(event.key, []).append(event.time / 1000)
    return found


@pytest.fixture
def tried(tmp_path):
    def run(lines, **changes):
        (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
        api.run_scenario(tmp_path / "in.jsonl", tmp_path / "log")
        with api.open_log(tmp_path / "log") as log:
            result = log.whatif(log=tmp_path / "derived", **changes)
        assert result.fidelity.identical
        return result, spans(tmp_path / "derived")

    return run


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return api.demo(tmp_path_factory.mktemp("whatif") / "demo")


def first_come_waits(jobs, cores):
    running, now, waits = [], 0, []
    for submitted, size, run in jobs:
        now = max(now, submitted)
        while cores < size:
            ends, freed = heapq.heappop(running)
            now, cores = max(now, ends), cores + freed
        cores -= size
        heapq.heappush(running, (now + run, size))
        waits.append(now - submitted)
    return waits


@pytest.mark.parametrize("cores", [8, 12])
def test_a_resized_machine_gives_the_waits_of_first_come_first_served(tmp_path, cores):
    rng = random.Random(cores)
    jobs = [
        (at, rng.randint(1, 8), rng.choice([0, 30, 70, 400])) for at in sorted(rng.choices(range(0, 3000, 10), k=60))
    ]
    before, after = first_come_waits(jobs, 10), first_come_waits(jobs, cores)
    rows = [f"{n + 1} {at} {before[n]} {run} {size}" + " -1" * 13 for n, (at, size, run) in enumerate(jobs)]
    (tmp_path / "t.swf").write_text("\n".join(["; MaxProcs: 10", *rows]))
    api.simulate(tmp_path / "t.swf", tmp_path / "log", policy="yunikorn")
    report = run_cli("whatif", tmp_path / "log", "--resize-node", f"node-*=vcore:{cores}", "--json", expect=0).json
    assert report["fidelity"]["identical"]
    assert report["total"]["before"]["waits"]["mean_s"] == pytest.approx(sum(before) / 60)
    assert report["total"]["after"]["waits"]["mean_s"] == pytest.approx(sum(after) / 60)
    top = report["winners" if cores > 10 else "losers"][0]
    assert abs(top["wait_before_s"] - top["wait_after_s"]) == max(
        abs(b - a) for b, a in zip(before, after, strict=True)
    )


def test_another_gpu_node_starts_the_demos_stuck_gang_in_a_log_that_verifies(demo, tmp_path):
    derived = tmp_path / "new" / "derived"
    shown = run_cli("whatif", demo.log, "--add-nodes", "1:like=gpu-1", "--log", derived, expect=0).stdout
    assert "5 of 5 applications start with the change, 4 without." in shown
    assert "train-speech-hold-worker-3~real" in spans(derived)
    with api.open_log(derived) as log:
        first = next(log.events())
    assert (first.origin, first.parent_head) == ("derived", demo.head)
    assert run_cli("whatif", derived, "--json", expect=0).json["fidelity"]["identical"]


def test_a_gang_keeps_its_delays(tried):
    gang = [
        line(10, "AppSubmitted", app="g", user="u", queue="root.default", gang_total={"vcore": 1}),
        ask(10, "g", "p", task_group="w", placeholder=True),
        end(100, "a"),
        ask(107, "g", "r", task_group="w"),
        end(110, "g", "p", reason="PLACEHOLDER_REPLACED"),
        line(130, "AskResized", app="g", key="r", resources={"vcore": 0.5}),
        line(160, "AppRemoved", app="g"),
    ]
    result, ran = tried([node("n", 1), *job(0, "a"), *gang], add_nodes="1:like=n")
    assert ran == {"a1": [0, 100], "p": [10, 20], "r": [20, 70]}
    assert result.total.after.placeholder_waste == {"vcore": 10}
    assert result.total.after.utilisation == {"vcore": (100 + 20 + 30 / 2) / (2 * 160)}


def test_what_never_ran_or_was_evicted_gets_an_estimate_and_what_still_ran_runs_on(tried):
    lines = [node("n", 1), *job(0, "a"), *job(5, "b"), end(8, "b"), end(40, "a"), *job(50, "c")]
    lines += [line(60, "NodeRemoved", node="n"), node("m", 1, 70), *job(200, "d"), line(900, "TimePassed")]
    result, ran = tried(lines, add_nodes="1:like=n")
    assert ran == {"a1": [0, 40], "b1": [5, 45], "c1": [50, 60], "d1": [200]}
    times = result.run_times
    assert (times.known, times.never_placed, times.evicted, times.still_running) == (1, 1, 1, 1)


def test_changes_wait_for_their_time(tried):
    lines = [node("n", 1), *job(0, "a"), *job(5, "b"), end(100, "a"), end(110, "b")]
    result, ran = tried(lines, resize_nodes="n=vcore:2", start="+30s")
    assert ran["b1"] == [30, 40]
    assert (result.total.after.applications, result.total.after.waits.mean_s) == (1, 25)


def test_restored_work_outlives_its_node_and_foreign_work_keeps_its_room(tried):
    lines = [
        node("n", 1),
        node("m", 1),
        line(0, "ForeignAllocationReported", key="f", node="m", resources={"vcore": 1}),
    ]
    lines += [*job(1, "a", node="n"), line(20, "ReleaseReported", key="f"), end(51, "a")]
    assert tried(lines, remove_nodes="n")[1] == {"a1": [20, 70]}


def test_an_application_that_now_completes_early_still_gets_its_later_ask(tried):
    lines = [node("n", 1), *job(0, "a"), *job(1, "b"), end(100, "a"), ask(105, "b", "b2"), end(110, "b")]
    assert tried([*lines, end(130, "b", "b2")], add_nodes="1:like=n")[1]["b2"] == [105, 125]


def test_a_name_that_is_used_again_does_not_collide_with_its_delayed_holder(tried):
    lines = [node("n", 2), *job(0, "a"), *job(0, "b"), line(10, "AppRemoved", app="b"), *job(20, "b"), end(25, "b")]
    ran = tried([*lines, end(100, "a")], resize_nodes="n=vcore:1")[1]
    assert sorted(ran.values()) == [[0, 100], [100, 110], [110, 115]]


def test_a_gathering_gang_asks_again_for_a_placeholder_that_it_now_loses(tried):
    hold = {"task_group": "w", "placeholder": True}
    lines = [node("n", 1), line(0, "AppSubmitted", app="g", user="u", queue="root.default", gang_total={"vcore": 2})]
    lines += [ask(0, "g", "p", **hold), ask(0, "g", "q", **hold), node("m", 2, 50), line(60, "TimePassed")]
    result, ran = tried(lines, remove_nodes="n", start="+10s")
    assert (ran["p+"], result.total.after.waits.mean_s) == ([50], 50)


def test_a_new_queue_takes_what_was_rejected(tried, tmp_path):
    (tmp_path / "q.yaml").write_text(ONLY_OTHER)
    lines = [line(0, "ConfigLoaded", text=ONLY_OTHER.replace("other", "first")), node("n", 1)]
    lines += [*job(0, "a", queue="root.first"), end(9, "a"), *job(20, "b", queue="root.other")]
    result, ran = tried(lines, config=tmp_path / "q.yaml")
    assert ran == {"b1": [20, 29]}
    assert [(app.app, app.after and app.after[:8]) for app in result.never_started] == [("a", "rejected"), ("b", None)]


def test_a_live_log_whose_timer_fired_late_is_repeated(tmp_path):
    """Its writer was down when a gang timed out, so the room came free minutes late."""
    hold = {"task_group": "w", "placeholder": True}
    gang = {"gang_total": {"vcore": 2}, "gang_style": "Hard", "placeholder_timeout_s": 10}
    cycles = {
        0: [node("n", 1), line(0, "AppSubmitted", app="g", user="u", queue="root.default", **gang)],
        1: [ask(1, "g", "p", **hold), ask(1, "g", "q", **hold), *job(1, "a")],
        500: [],
        501: [end(501, "g", "p", reason="TIMEOUT")],
    }
    engine = Engine()
    with open_store(tmp_path / "live") as store, Journal(store) as journal:
        for at, lines in cycles.items():
            inputs = [build_request({k: v for k, v in fields.items() if k != "at"}) for fields in lines]
            journal.append(engine.cycle(at * 1000, inputs if at else [opening("wall", log_id="x"), *inputs]))
    report = run_cli("whatif", tmp_path / "live", "--log", tmp_path / "derived", "--json", expect=0).json
    assert report["fidelity"]["identical"] and report["fidelity"]["baseline_mean_wait_s"] == 500
    assert "put off a cycle that was due" in run_cli("verify", tmp_path / "derived", expect=3).stdout
    assert run_cli("whatif", tmp_path / "derived", "--json", expect=0).json["fidelity"]["identical"]


@pytest.mark.parametrize("seed", [0, 1, 13, 40, 103, 110])
def test_a_hostile_log_is_repeated_and_its_changed_run_verifies(tmp_path, seed):
    play_seed(seed, tmp_path / "log")
    with api.open_log(tmp_path / "log") as log:
        assert log.whatif(resize_nodes="*=vcore:3", log=tmp_path / "derived").fidelity.identical
    run_cli("verify", tmp_path / "derived", "--strict", expect=0)


def requests(lines):
    return [build_request(dict(each)) for each in lines]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_hostile_log_of_a_late_writer_with_changes_of_policy_is_repeated(tmp_path, seed):
    history, engine = BatchHistory(rng := random.Random(seed)), Engine()
    with open_store(tmp_path / "live") as store, Journal(store) as journal:
        journal.append(engine.cycle(0, [opening("wall", log_id="x"), *requests(history.opening())]))
        for _ in range(40):
            inputs = requests(history.next_cycle(engine.state))
            while (due := engine.next_wakeup()) is not None and (late := due + rng.choice([0, 3, 700])) < history.at_ms:
                if events := engine.cycle(late, []):
                    journal.append(events)
            journal.append(engine.cycle(history.at_ms, inputs))
    with api.open_log(tmp_path / "live") as log:
        fidelity = log.whatif().fidelity
    assert fidelity.identical and fidelity.recorded_allocations


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--config", "q.yaml"], "No queue takes the applications"),
        (["--remove-node", "gpu-9*"], "Did you mean gpu-"),
        (["--remove-node", "*"], "leaves no node"),
        (["--remove-node", "gpu-3", "--from", "-5m"], "no node of the log"),
        (["--add-nodes", "1:like=gpu1"], "Did you mean gpu-1"),
        (["--add-nodes", "0:like=gpu-1"], "between 1 and"),
        (["--add-nodes", "gpu-1"], "N:like=NODE"),
        (["--resize-node", "*=vcores:4"], "Did you mean vcore"),
        (["--resize-node", "*=vcore:-4"], "negative"),
        (["--resize-node", "*=vcore:many"], "many"),
        (["--from", "2030-01-01"], "which covers"),
        (["--policy", "backfil"], "Did you mean backfill"),
        (["--scale-nodes", "20%"], "with its sign"),
        (["--scale-nodes", "-100%"], "leaves none"),
        (["--scale-nodes", "+1%"], "less than half a node"),
        (["--scale-nodes", "+50%", "--scale-nodes", "gpu-*=+50%"], "twice for gpu-1"),
        (["--max", "mll=64"], "Did you mean root.ml"),
        (["--max", "ml=64Gi"], "ml=memory:256Gi"),
        (["--max", "ml=gpus:4"], "Did you mean gpu"),
        (["--max", "ml=1"], "guaranteed more than its max"),
        (["--max", "ml=1,000"], "write 1000"),
        (["--guarantee", "root=1"], "whole cluster"),
        (["--max", "ml=32,64"], "--log keeps one run"),
        (["--max", "ml=32,64", "--scale-nodes", "+20%,+50%"], "varies one thing"),
        (["--only", "last week"], "FROM..TO"),
        (["--only", "+20m..+10m"], "must end after it begins"),
        (["--only", "2030-01-01.."], "outside the log"),
        (["--only", "+10m..+20m", "--from", "+30m"], "outside --only"),
    ],
)
def test_a_meaningless_whatif_is_refused_and_leaves_nothing(demo, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.yaml").write_text(ONLY_OTHER)
    assert cause in run_cli("whatif", demo.log, *options, "--log", "out/derived", expect=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["q.yaml"]


def test_a_log_that_rejected_every_application_is_repeated_but_takes_no_change_of_nodes(tried, tmp_path):
    _, ran = tried([line(0, "ConfigLoaded", text=ONLY_OTHER), node("n", 1), *job(1, "a")])
    assert ran == {}
    assert "No queue takes" in run_cli("whatif", tmp_path / "log", "--add-nodes", "1:like=n", expect=2).stderr


def test_an_existing_log_is_never_written_to(demo):
    assert "is not empty" in run_cli("whatif", demo.log, "--log", demo.log, expect=2).stderr


def test_a_running_application_keeps_the_placeholder_that_it_asks_for_after_a_loss(tried):
    hold = {"task_group": "w", "placeholder": True}
    lines = [node("n", 1), *job(0, "a"), node("m", 1, 1), ask(1, "a", "p", **hold), line(5, "NodeRemoved", node="m")]
    assert tried([*lines, node("o", 1, 6), ask(7, "a", "q", **hold)])[1]["q"] == [7]


def test_diff_counts_the_same_waits(demo, tmp_path):
    options = ["--add-nodes", "1:like=gpu-1", "--log", tmp_path / "derived", "--json"]
    report = run_cli("whatif", demo.log, *options, expect=0).json["queues"]["root.ml"]
    (queue,) = run_cli("diff", demo.log, tmp_path / "derived", "--json", expect=1).json["outcomes"]["queues"]
    waits = [report[side]["waits"]["mean_s"] for side in ("before", "after")]
    assert [queue["a"]["mean_wait_s"], queue["b"]["mean_wait_s"]] == waits == [0, 0]
