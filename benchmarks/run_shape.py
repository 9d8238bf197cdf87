"""Times `run` on one shape, parsed, encoded, hashed and fsynced: run_shape.py NAME [--keep DIRECTORY]

"seconds" runs from reading the first timed line until the log is durable. "process_seconds" is a whole `schedlog run`
of the same file, with start-up and set-up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from core_shape import ALL_SHAPES
from schedlog import api
from schedlog.journal import open_store, read_cycles
from schedlog.schemas.events import TimePassed
from schedlog.schemas.rendering import request_json

SETTING_UP = "set-up"  # On the line that ends each cycle of it.


def as_typed(request):
    fields = request_json(request)
    resources = fields.get("resources", {})
    for suffix, unit in (("Gi", 2**30), ("Mi", 2**20)):
        if resources.get("memory") and resources["memory"] % unit == 0:
            resources["memory"] = f"{resources['memory'] // unit}{suffix}"
            break
    return fields


def write_cycle(file, time_ms, inputs):
    for request in inputs or [TimePassed()]:
        print(json.dumps({"at": time_ms / 1000, **as_typed(request)}), file=file)


def write_scenario(path, shape):
    """Returns the number of cycles that set the shape up."""
    cycles = 0
    with path.open("w") as file:
        for time_ms, inputs in shape.setup:
            write_cycle(file, time_ms, [*inputs, TimePassed(comment=SETTING_UP)])
            cycles += 1
        for time_ms, inputs in shape.timed:
            write_cycle(file, time_ms, inputs)
    return cycles


def timed_events(log, setup_cycles):
    with open_store(log) as store:
        events = (event for cycle in read_cycles(store) for event in cycle.events())
        for _ in range(setup_cycles):
            next(event for event in events if event.type == "TimePassed" and event.comment == SETTING_UP)
        next(event for event in events if event.type == "CycleCommitted" and event.at_rest)
        yield from events


def measure(name, directory):
    shape, scenario = ALL_SHAPES[name](), directory / "scenario.jsonl"
    setup_cycles, counted, expected = write_scenario(scenario, shape), shape.counted, shape.count
    del shape

    cycle_ends = []
    written = api.run_scenario(
        scenario, directory / "log", progress=lambda *_: cycle_ends.append((time.perf_counter(), time.process_time()))
    )
    started, cpu_started = cycle_ends[setup_cycles - 1]
    figures = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu_started}
    count = sum(event.type == counted for event in timed_events(directory / "log", setup_cycles))
    assert count == expected, f"{count} {counted}, not {expected}"
    assert not written.rejected and not written.ignored, written

    command = [sys.executable, "-m", "schedlog.cli", "run", scenario, "--log", directory / "again", "--json"]
    started = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    figures["process_seconds"] = time.perf_counter() - started
    assert json.loads(output)["head"] == written.head
    return {"count": count, **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=ALL_SHAPES, metavar="NAME")
    parser.add_argument("--keep", metavar="DIRECTORY", help="leave the scenario and the log in this new directory")
    options = parser.parse_args()
    if options.keep:
        Path(options.keep).mkdir(parents=True)
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as directory:
        print(json.dumps(measure(options.name, Path(directory))))
