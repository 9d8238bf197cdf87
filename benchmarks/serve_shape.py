"""Times a real `schedlog serve` on one shape, from the first request sent to the last committed answer.

The requests go through the Python client. The clock covers its checks, the inbox, the writer and reading the answers.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

from core_shape import ALL_SHAPES, latencies
from live_writer import cpu_s, require_accepted, require_new, serving
from schedlog import api
from schedlog.journal import open_store, read_cycles
from schedlog.scheduler.core import MIN_LIVE_BUDGET
from schedlog.schemas.events import ConfigLoaded, TimePassed
from schedlog.schemas.rendering import request_json


def partitioned_config(name, partitions):
    """The shape's one partition, under each of these names."""
    _, inputs = next(iter(ALL_SHAPES[name]().setup))
    (partition,) = json.loads(inputs[0].text)["partitions"]
    return json.dumps({"partitions": [partition | {"name": each} for each in partitions]})


def set_up(client, cycles):
    """Waits as long between cycles as the shape says. The writer was started with the config."""
    before_ms = 0
    for time_ms, inputs in cycles:
        time.sleep((time_ms - before_ms) / 1000)
        require_accepted(client.submit_all(request_json(each) for each in inputs if type(each) is not ConfigLoaded))
        before_ms = time_ms


def count_between(log, counted, after, last_seq):
    """Up to the commit of `last_seq`, so that nothing counts that was decided once the clock had stopped."""
    with open_store(log) as store:
        cycles = (cycle for cycle in read_cycles(store, after) if cycle.first_seq <= last_seq)
        return sum(event.type == counted for cycle in cycles for event in cycle.events())


def play(name, log, arguments, all_ready=None):
    shape = ALL_SHAPES[name]()
    timed = [list(map(request_json, inputs)) for _, inputs in shape.timed]
    if not all(timed):
        sys.exit(f"{name} times a cycle that no request starts.")
    with serving(log, *arguments) as pid, api.connect(log) as client, open_store(log) as store:
        set_up(client, shape.setup)
        after = store.end_position()
        if all_ready:
            all_ready.wait(timeout=600)
        writer_s, client_s, marks = cpu_s(pid), time.process_time(), [time.monotonic()]
        for requests in timed:
            answers = client.submit_all(requests)
            marks.append(time.monotonic())
            require_accepted(answers)
            # The writer may put slow decisions off. Asking takes time, which would swamp a cycle of few requests.
            while len(requests) > MIN_LIVE_BUDGET and not store.end_position().commit.at_rest:
                answers = [client.submit(TimePassed())]
                marks[-1] = time.monotonic()
        writer_s, client_s = cpu_s(pid) - writer_s, time.process_time() - client_s
    count = count_between(log, shape.counted, after, answers[-1].event.seq)
    assert count == shape.count, f"{count} {shape.counted}, not {shape.count}"
    return {"count": count, "marks": marks, "writer_cpu_s": writer_s, "client_cpu_s": client_s}


def measure(name, log, partitions):
    logs = {f"p{number}": f"{log}-p{number}" for number in range(partitions)} if partitions > 1 else {"d": log}
    for each in logs.values():
        require_new(each)
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "queues.yaml")
        config.write_text(partitioned_config(name, logs))
        plays = [(name, each, ["--config", config, "--partition", partition]) for partition, each in logs.items()]
        if partitions == 1:
            return [play(*plays[0])]
        with multiprocessing.Manager() as manager, ProcessPoolExecutor(partitions) as pool:
            all_ready = manager.Barrier(partitions)
            return [future.result() for future in [pool.submit(play, *each, all_ready) for each in plays]]


def summary(runs):
    figures = {
        "count": sum(run["count"] for run in runs),
        "seconds": max(run["marks"][-1] for run in runs) - min(run["marks"][0] for run in runs),
    }
    figures |= latencies([end - start for run in runs for start, end in pairwise(run["marks"])])
    return figures | {name: round(sum(run[name] for run in runs), 2) for name in ("writer_cpu_s", "client_cpu_s")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=ALL_SHAPES, metavar="NAME", help="a shape, as core_shape.py --list names them")
    parser.add_argument("log", metavar="LOG", help="where to make a new log")
    parser.add_argument(
        "--partitions",
        type=int,
        default=1,
        help="play the shape on this many at once, each with its own log (LOG-p0 and on), writer and client",
    )
    options = parser.parse_args()
    if options.partitions < 1:
        parser.error("--partitions is at least 1")
    print(json.dumps(summary(measure(options.name, options.log, options.partitions))))
