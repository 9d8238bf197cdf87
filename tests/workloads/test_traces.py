"""Alibaba's GPU trace and YARN's simulator traces, and files as people save them."""

import csv
import gzip
import json
from datetime import datetime
from itertools import count
from pathlib import Path

import pytest
from support.cli import run_cli
from support.data import shared_data

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,creation_time,deletion_time,scheduled_time\n"
NODES = "sn,cpu_milli,memory_mib,gpu,model\ncpu,8000,1024,0,\nt4,8000,1024,1,T4\nv100,8000,1024,2,V100\n"
PODS = HEADER + "a,1000,1,1,600,T4,LS,0,100,0\nb,2000,1,1,400,T4|T4,BE,0,60,10\nc,500,1,1,100,T4|A10,BE,5,15,\n"
RACKS = '{"rack": "r", "nodes": [{"node": "n", "vcores": 1}]}'


@pytest.fixture
def save(tmp_path):
    names = count()

    def save(content):
        if isinstance(content, Path):
            return content
        path = tmp_path / f"file-{next(names)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def simulate(tmp_path, save):
    logs = count()

    def simulate(trace, nodes, *options, refused=False):
        log = tmp_path / f"log-{next(logs)}"
        nodes = ["--nodes", save(nodes)] if nodes else []
        result = run_cli("simulate", save(trace), "--log", log, *nodes, *options, "--json")
        assert bool(result.exit_code) == refused, result
        if refused:
            assert not log.exists()
            return " ".join(result.stderr.split())
        summary = result.json
        parts = ("jobs_run", "jobs_never_started", "jobs_rejected", "rows_skipped")
        assert summary["rows"] == sum(summary[part] for part in parts)
        return summary | {"log": log}

    return simulate


def events(summary, kind):
    return [event for event in run_cli("events", summary["log"], "--json").json_lines if event["type"] == kind]


def starts(summary):
    rows = events(summary, "Allocated")
    return {event["key"]: (event["node"], seconds(event["time"])) for event in rows}


def seconds(time):
    return time / 1000 if isinstance(time, int) else datetime.fromisoformat(time).timestamp()


def counts(tally):
    return {cause: entry["count"] for cause, entry in tally.items()}


def job(name, start_ms, *tasks, **more):
    containers = [{key if key == "count" else f"container.{key}": item for key, item in t.items()} for t in tasks]
    return {"job.id": name, "job.start.ms": start_ms, "job.queue.name": "q", "job.tasks": containers, **more}


def jobs(*objects, indent=None):
    return "\n".join(json.dumps(each, indent=indent) for each in objects)


def test_pods_share_a_gpu_of_their_model_and_wait_when_it_is_full(simulate):
    summary = simulate(PODS, NODES)
    assert starts(summary) == {"a": ("t4", 0), "b": ("t4", 0), "c": ("t4", 50)}
    assert summary["core_seconds"] == 100 + 2 * 50 + 0.5 * 10
    assert (summary["mean_wait_s"], summary["recorded_mean_wait_s"]) == (15, 5)
    assert list(counts(summary["adjusted"]).values()) == [1]
    assert not any(event.get("placeholder") for event in events(summary, "AskSubmitted"))
    run_cli("verify", summary["log"], expect=0)


def test_every_pod_is_run_or_counted(simulate):
    rows = ["a,1,1,0,0,,,9,10,9", "a,1,1,0,0,,,5,5,5", "a.2,1,1,0,0,,,9,10,9", "big,9000,1,0,0,,,9,10,9"]
    rows += ["two,1,1,2,1000,T4,,9,10,9", "open,1,1,0,0,,,9,,", "back,1,1,0,0,,,9,8,9", "nil,0,0,0,0,,,9,10,9"]
    summary = simulate(HEADER + "\n".join([*rows, "blank,,1,0,0,,,9,10,9"]), NODES)
    assert list(starts(summary)) == ["a.3", "a", "a.2"]
    causes = [
        "no cpu_milli or memory_mib",
        "larger than any node",
        "fits no node that its labels allow",
        "no deletion time",
    ]
    assert counts(summary["skipped"]) == dict.fromkeys([*causes, "its times run backwards", "asks for nothing"], 1)


def test_whole_cards_are_not_taken_for_thousandths(simulate):
    summary = simulate(PODS + "d,1,1,0,0,,,9,10,9", None, "--nodes", "1xvcore=8,memory=1Gi,gpu=8")
    assert counts(summary["skipped"]) == {"no node has gpu_milli": 3}


def test_queue_and_speedup_apply_to_pods_and_containers(simulate):
    pods = simulate(PODS, NODES, "--queue", "root.{qos}", "--speedup", 5)
    asked = [(event["queue"], seconds(event["time"])) for event in events(pods, "AppSubmitted")]
    assert asked == [("root.ls", 0), ("root.be", 0), ("root.be", 1)]
    trace = jobs(job("j", 0, {"duration.ms": 1}, **{"job.user": "Ann"}))
    assert (
        events(simulate(trace, RACKS, "--queue", "{queue}.{user}"), "AppSubmitted")[0]["queue"]
        == "root.q.ann-3054de4912"
    )


def test_containers_go_by_priority_and_reducers_follow_the_maps(simulate):
    tasks = [{"duration.ms": 1000, "type": "reduce", "priority": 10}, {"start.ms": 5, "end.ms": 2005, "count": 2}]
    summary = simulate(jobs(job("j", 0, *tasks, {"duration.ms": 4000, "priority": 1})), RACKS)
    assert {key: at for key, (_, at) in starts(summary).items()} == {"j-c3": 0, "j-c1": 4, "j-c2": 6, "j-c4": 8}
    assert (summary["core_seconds"], summary["mean_wait_s"]) == (9, 0)


@pytest.mark.parametrize("delay_ms", [30_999, 31_000, 31_001, 500_000])
def test_a_late_container_runs_though_its_application_went_idle(simulate, delay_ms):
    summary = simulate(
        jobs(job("j", 0, {"duration.ms": 1000}, {"duration.ms": 2000, "request.delay": delay_ms})), RACKS
    )
    assert (summary["jobs_run"], summary["core_seconds"]) == (1, 3)
    assert list(starts(summary).values()) == [("n", 0), ("n", delay_ms / 1000)]


def test_an_exclusive_label_keeps_a_node_for_the_jobs_that_ask_for_it(simulate):
    racks = '{"nodes": [{"node": "a", "labels": "x"}, {"node": "b", "labels": "y(exclusive=false)"}, {}]}'
    task = {"duration.ms": 1}
    trace = [job("x", 0, task, **{"job.label.expression": "x"}), job("any", 0, task, **{"job.count": 2})]
    summary = simulate(jobs(*trace, job("empty", 0), job("endless", 0, {})), racks)
    assert starts(summary) == {"x": ("a", 0), "any-1": ("b", 0), "any-2": ("b", 0)}
    assert counts(summary["skipped"]) == {"no containers": 1, "a container has no run time": 1}
    assert counts(summary["adjusted"]) == {"an entry of the node file names no node, so it is left out": 1}


def test_a_preempted_container_is_not_run_again(simulate, save):
    queue = "{name: %s, resources: {guaranteed: {vcore: 1}}}"
    config = f"partitions: [{{name: default, queues: [{{name: root, submitacl: '*', queues: [{queue}, {queue}]}}]}}]"
    late = job("late", 1000, {"duration.ms": 5000}, **{"job.queue.name": "other"})
    trace = jobs(job("hog", 0, {"duration.ms": 100_000, "count": 2}), late)
    summary = simulate(trace, RACKS.replace("1", "2"), "--config", save(config % ("q", "other")))
    assert (summary["jobs_run"], counts(summary["cut_short"])) == (2, {"preempted": 1})
    assert summary["core_seconds"] == 100 + starts(summary)["late"][1] + 5


def as_saved(text):
    yield gzip.compress(text.encode())
    yield "\ufeff" + text.replace("\n", "\r\n")
    yield f"Export of last week\n\n{text}"


def test_a_table_gives_the_same_log_however_it_is_saved(simulate):
    def forms(text):
        yield from as_saved(text)
        header, body = text.split("\n", 1)
        yield f"\n{header.upper()}\n\n,,,\n{body}".replace(",", ";")
        yield "\n".join("\t".join(reversed(line.split(","))) for line in text.splitlines())

    head = simulate(PODS, NODES)["written"]["head"]
    assert {simulate(*files)["written"]["head"] for files in zip(forms(PODS), forms(NODES), strict=True)} == {head}


def test_json_gives_the_same_log_however_it_is_saved(simulate):
    trace = [job("one", 0, {"duration.ms": 5}), job("two", 9, {"duration.ms": 5})]
    long = json.dumps([trace[0] | {"notes": ["word"] * 150_000}, trace[1]])
    forms = [*as_saved(jobs(*trace, indent=2)), json.dumps(trace, indent=1).replace("job.", "JOB."), long]
    head = simulate(jobs(*trace), RACKS)["written"]["head"]
    racks = [*as_saved(RACKS), f"[{RACKS}]", RACKS]
    assert {simulate(*files)["written"]["head"] for files in zip(forms, racks, strict=True)} == {head}


@pytest.mark.parametrize(
    ("command", "place", "name"),
    [("run", 0, "gang.jsonl"), ("run", 1, "queues.yaml"), ("simulate", 0, "trace.swf")],
)
def test_scenarios_configs_and_swf_give_the_same_log_however_they_are_saved(tmp_path, save, command, place, name):
    def head(content):
        files = [EXAMPLES / ("gang.jsonl" if place else name), EXAMPLES / "queues.yaml"]
        files[place] = save(content)
        log = tmp_path / f"{files[place].name}.log"
        written = run_cli(command, files[0], "--config", files[1], "--log", log, "--json", expect=0).json
        return written.get("written", written)["head"]

    text = (EXAMPLES / name).read_text()
    assert {head(form) for form in as_saved(text)} == {head(text)}


def test_an_error_below_a_configs_title_keeps_its_line(save):
    result = run_cli("config", "check", save("Our queues\n\npartitions:\n  - nmae: default\n"), "--json")
    assert 4 in [error["line"] for error in result.json["errors"]]


@pytest.mark.parametrize(
    ("trace", "nodes", "message"),
    [
        (PODS + "d,lots,1,0,0,,,9,10,9", NODES, "line 5: cpu_milli: 'lots' is not a whole number"),
        (PODS + "d,1,1", NODES, "line 5: the header has 10 columns, and this line has 3"),
        (PODS, NODES + "t4,1,1,0,", "line 5: node: t4 is added twice"),
        (PODS, None, "names no machine. Give one with --nodes"),
        (PODS, PODS, "looks like the pods"),
        (jobs(job("j", 0, {"duration.ms": 1})), None, "names no machine. Give one with --nodes"),
        (jobs(job("j", 0, {"duration.ms": 1})) + '\n{"job.id":\n}', RACKS, "line 3: not JSON"),
        (jobs(job("j", 0, {"duration.ms": 1, "vcores": -1})), RACKS, "line 1: container.vcores: '-1'"),
    ],
    ids=range(8),
)
def test_bad_input_is_refused_before_a_log_is_made(simulate, trace, nodes, message):
    assert message in simulate(trace, nodes, refused=True)


@pytest.mark.parametrize(
    ("pods", "nodes", "size"), [("default", "all_node", 1523), ("gpuspec33", "gpu_node", 1213)], ids=["any", "models"]
)
def test_alibabas_pods_hold_what_the_trace_says(simulate, pods, nodes, size):
    trace = shared_data("openb", f"openb_pod_list_{pods}.csv")
    summary = simulate(trace, shared_data("openb", f"openb_node_list_{nodes}.csv"), "--limit", 200)
    rows = list(csv.DictReader(trace.read_text().splitlines()))[:200]
    lives = [int(row["deletion_time"]) - int(row["scheduled_time"] or row["creation_time"]) for row in rows]
    assert (summary["jobs_run"], summary["nodes"]) == (200, size)
    assert summary["core_seconds"] == sum(int(row["cpu_milli"]) * s for row, s in zip(rows, lives, strict=True)) / 1000
    held = {event["key"]: event["resources"].get("gpu_milli", 0) for event in events(summary, "Allocated")}
    assert held == {row["name"]: int(row["num_gpu"]) * int(row["gpu_milli"]) for row in rows}


@pytest.mark.parametrize(("nodes", "size", "cores"), [("nodes.json", 19, 190), ("nodes-with-resources.json", 4, 38)])
def test_hadoops_sample_holds_what_the_trace_says(simulate, nodes, size, cores):
    trace = shared_data("sls", "inputsls.json")
    summary = simulate(trace, shared_data("sls", nodes))
    tasks = [
        task for each in json.loads("[" + trace.read_text().replace("}\n{", "},{") + "]") for task in each["job.tasks"]
    ]
    assert (
        summary["core_seconds"] == sum(task["container.end.ms"] - task["container.start.ms"] for task in tasks) / 1000
    )
    assert (summary["jobs_run"], summary["nodes"], summary["cores"]) == (2, size, cores)


@pytest.mark.parametrize(
    ("file", "looks_like"),
    [
        ("openb/openb_pod_list_multigpu50.csv", "without times"),
        ("openb/alibaba2017_batch_jobs.csv.gz", "2017 batch trace"),
        ("openb/openb_node_list_all_node.csv", "takes as --nodes"),
        ("sls/nodes.json", "takes as --nodes"),
        ("sls/2jobs2min-rumen-jh.json", "Rumen"),
        ("sls/syn.json", "recipe"),
        ("sls/syn_generic.json", "recipe"),
        *(
            (f"sls/capacity-scheduler-{name}.xml", "holds queues")
            for name in ("ambari", "dynoyarn", "hadoop-default", "sls", "submarine")
        ),
    ],
)
def test_other_files_are_refused_with_what_they_look_like(simulate, file, looks_like):
    message = simulate(shared_data(file), RACKS, refused=True)
    assert "looks like" in message
    assert looks_like in message
