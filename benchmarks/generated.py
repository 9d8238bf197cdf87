"""Inputs for the benchmarks, the same on every run."""

import json
import random

CORES = 100


def write_trace(path, jobs):
    """A Standard Workload Format trace that keeps a machine of 100 cores busy, with a queue that comes and goes."""
    draw = random.Random(1)
    submitted_s = 0
    with path.open("w") as file:
        file.write(f"; MaxProcs: {CORES}\n")
        for job in range(1, jobs + 1):
            submitted_s += round(draw.expovariate(1 / 480))
            cores = draw.choices([1, 2, 4, 8, 16, 32, 64], [30, 15, 20, 15, 10, 7, 3])[0]
            run_s = 1 + round(draw.expovariate(1 / 3600))
            user = draw.randint(1, 50)
            file.write(f"{job} {submitted_s} 0 {run_s} {cores} -1 -1 {cores} {run_s} -1 1 {user} 1 -1 -1 -1 -1 -1\n")
    return path


def scenario_lines(apps):
    """100 nodes; each second one application of 10 asks arrives, and the one from 200 seconds before is removed."""
    for node in range(100):
        yield {"at": 0, "type": "NodeAdded", "node": f"n{node}", "resources": {"vcore": 32, "memory": "128Gi"}}
    for app in range(apps):
        yield {"at": app + 1, "type": "AppSubmitted", "app": f"a{app}", "user": f"u{app % 50}"}
        for ask in range(10):
            resources = {"vcore": 1 + ask % 2, "memory": "4Gi"}
            yield {"type": "AskSubmitted", "app": f"a{app}", "key": f"a{app}-{ask}", "resources": resources}
        if app >= 200:
            yield {"type": "AppRemoved", "app": f"a{app - 200}"}


def write_lines(path, lines):
    with path.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path


def write_scenario(path, apps):
    return write_lines(path, scenario_lines(apps))


def write_stuck_scenario(path, by_quota, apps=4200):
    """50,000 inputs. The last ask finds no node empty or, `by_quota`, its queue filled by 2,000 others."""
    queue = {"name": "default", "resources": {"max": {"vcore": 3020 if by_quota else 10_000}}}
    config = {"partitions": [{"name": "default", "queues": [{"name": "root", "submitacl": "*", "queues": [queue]}]}]}
    lines = [{"at": 0, "type": "ConfigLoaded", "text": json.dumps(config)}, *scenario_lines(apps)]
    if by_quota:
        lines.append(
            {"at": apps + 1, "type": "NodeAdded", "node": "spare", "resources": {"vcore": 32, "memory": "128Gi"}}
        )
    lines.append({"at": apps + 1, "type": "AppSubmitted", "app": "late", "user": "u0"})
    lines.append({"type": "AskSubmitted", "app": "late", "key": "stuck", "resources": {"vcore": 32}})
    return write_lines(path, lines)
