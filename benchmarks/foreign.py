"""Writes another scheduler's history, the same on every run: foreign.py KIND FILE TIMES, where TIMES is the size."""

import gzip
import sys
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from generated import write_lines

START_S = 1_760_000_000
NODES, ALIVE = 100, 200


def _records(pods):
    """Applications of one pod each, as YuniKorn reports them. The pod from `ALIVE` before ends as each one starts."""
    clock = count(START_S * 10**9, 10**6)

    def record(kind, name, change, detail=0, reference="", cores=None):
        codes = {"type": kind, "eventChangeType": change, "eventChangeDetail": detail}
        resource = {"resources": {"vcore": {"value": 1000 * cores}}} if cores else {}
        return codes | {"objectID": name, "referenceID": reference, "timestampNano": next(clock), "resource": resource}

    yield from (record(4, queue, 2) for queue in ("root", "root.a"))
    yield from (record(3, f"n{node}", 2, cores=32) for node in range(NODES))
    for pod in range(pods):
        app, key, node = f"a{pod}", f"k{pod}", f"n{pod % NODES}"
        yield from (record(2, app, 2, 203), record(4, "root.a", 2, 405, app), record(2, app, 1, 204))
        yield from (record(2, app, 2, 201, key, 1), record(3, node, 2, 303, key, 1))
        yield from (record(5, "ann", 2, 603, "root.a", 1), record(2, app, 2, 200, key, 1))
        if pod >= ALIVE:
            app, key, node = f"a{pod - ALIVE}", f"k{pod - ALIVE}", f"n{(pod - ALIVE) % NODES}"
            yield from (record(5, "ann", 3, 603, "root.a", 1), record(2, app, 3, 500, key, 1))
            yield from (record(3, node, 3, 303, key, 1), record(4, "root.a", 3, 405, app), record(2, app, 3))


def yunikorn_stream(path, times):
    return write_lines(path, _records(2_000 * times))


def yunikorn_batch(path, times):
    records = list(_records(2_000 * times))
    return write_lines(
        path, [{"InstanceUUID": "i", "LowestID": 0, "HighestID": len(records) - 1, "EventRecords": records}]
    )


def yunikorn_overlap(path, times):
    """A batch and a stream of the same records, in one gzip file."""
    text = yunikorn_batch(path, times).read_bytes() + yunikorn_stream(path, times).read_bytes()
    path.write_bytes(gzip.compress(text, 1))


def yunikorn_dump(path, times):
    """Each queue has a quota, a limit for its one user, and an application with a pod on a node of its own."""
    queues, leaves, apps, nodes = [], [], [], []
    for n in range(300 * times):
        pod = {"allocationKey": f"k{n}", "applicationId": f"a{n}", "nodeId": f"n{n}", "resource": {"vcore": 1000}}
        limit = {"Users": [f"u{n}"], "MaxResources": {"vcore": "4"}}
        queues.append({"Name": f"q{n}", "Resources": {"Max": {"vcore": "8"}}, "Limits": [limit]})
        leaves.append({"queuename": f"root.q{n}", "maxResource": {"vcore": 8000}})
        apps.append({"applicationID": f"a{n}", "queueName": f"root.q{n}", "user": f"u{n}", "allocations": [pod]})
        nodes.append({"nodeID": f"n{n}", "capacity": {"vcore": 8000}, "allocations": [pod]})
    dump = {
        "timestamp": START_S * 10**9,
        "clusterInfo": [{"clusterName": "bench"}],
        "queues": [{"queuename": "root", "partition": "default", "isLeaf": False, "children": leaves}],
        "applications": apps,
        "nodes": [{"partitionName": "default", "nodesInfo": nodes}],
        "config": {"Partitions": [{"Name": "default", "Queues": [{"Name": "root", "Queues": queues}]}]},
    }
    return write_lines(path, [dump])


def sacct(path, times):
    def stamp(seconds):
        return f"{datetime.fromtimestamp(START_S + seconds, UTC):%Y-%m-%dT%H:%M:%S}"

    with path.open("w") as file:
        print("JobID|User|Account|Partition|State|Submit|Start|End|NodeList|NNodes|NCPUS|ReqMem", file=file)
        for job in range(1_000 * times):
            moments = "|".join(stamp(10 * job + after) for after in (0, 5, 600))
            print(f"{job + 1}|u{job % 50}|p{job % 20}|batch|COMPLETED|{moments}|n{job % NODES}|1|2|4G", file=file)
    return path


def openb(path, times):
    with path.open("w") as file:
        columns = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase"
        print(f"{columns},creation_time,deletion_time,scheduled_time", file=file)
        for pod in range(1_000 * times):
            print(f"p{pod},2000,4096,0,0,,LS,Running,{10 * pod},{10 * pod + 600},{10 * pod}", file=file)
    return path


def sls(path, times):
    def job(number):
        span = {"container.start.ms": 10_000 * number, "container.end.ms": 10_000 * number + 60_000}
        tasks = [span | {"container.type": "map", "container.priority": 20}] * 5
        return {"job.id": f"j{number}", "job.start.ms": 10_000 * number, "job.queue.name": "q", "job.tasks": tasks}

    return write_lines(path, map(job, range(400 * times)))


if __name__ == "__main__":  # A process of its own, since the harness must stay small.
    globals()[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
