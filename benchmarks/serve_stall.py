"""Measures how long another client waits, and the memory taken, while `schedlog serve` works through one shape.

The state's memory is that of a standby at the end: the same program with the same state, but with no indexes.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from core_shape import ALL_SHAPES
from live_writer import cpu_s, require_accepted, require_new, resident_mb, serving
from schedlog import api
from schedlog.journal import Journal, open_store
from schedlog.scheduler.core.engine import Engine
from schedlog.scheduler.history.gc_tuning import infrequent_gc
from schedlog.scheduler.history.snapshots import Snapshot, SnapshotStore
from schedlog.schemas.events import ClockShifted, TimePassed
from schedlog.schemas.formats import opening
from schedlog.schemas.rendering import request_json
from serve_shape import count_between

LEAD_MS = 1_000  # The writer starts this long before the first timed cycle.
PAUSE_S = 0.01  # Between the other client's requests.


def write_setup(log, name):
    """Writes the set-up at the shape's own times, so that nobody waits for its delays. Returns the last position.

    It leaves the log's clock far behind, so `--shift-clock` makes time run on from the last event.
    """
    shape, engine = ALL_SHAPES[name](), Engine()
    with open_store(log) as store, Journal(store) as journal, infrequent_gc():

        def play(time_ms, inputs):
            if events := engine.cycle(time_ms, inputs):
                journal.append(events)
            while not engine.state.at_rest:
                journal.append(engine.cycle(time_ms, []))

        play(0, [opening("wall")])
        for cycle in shape.setup:
            play(*cycle)
        play(shape.timed[0][0] - LEAD_MS, [ClockShifted(-2 * time.time_ns() // 10**6)])
        journal.sync()
        SnapshotStore(store).save_for_restart(Snapshot(engine.state, journal.position, engine.state.time))
        return journal.position


def send_timed(log, name, ready):
    """Sends each timed cycle once its time has come and the writer is at rest. Returns how many events to expect."""
    shape = ALL_SHAPES[name]()
    timed = [(time_ms, list(map(request_json, inputs or [TimePassed()]))) for time_ms, inputs in shape.timed]
    with api.connect(log) as client, open_store(log) as store:
        ready.wait()
        for time_ms, requests in timed:
            while store.end_position().time < time_ms:
                time.sleep(PAUSE_S)
            client.submit_all(requests, timeout_s=None)
            while not store.end_position().commit.at_rest:
                time.sleep(PAUSE_S)
    return shape.counted, shape.count


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def measure(name, log):
    """The shape stays in another process, where it cannot delay the client that is timed."""
    waits = []
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(1) as pool:
        after, ready = pool.submit(write_setup, log, name).result(), manager.Barrier(2, timeout=600)
        sending = pool.submit(send_timed, log, name, ready)
        ready.wait()
        with api.connect(log) as client, serving(log, "--shift-clock") as pid:
            while not sending.done():
                start, used_s = time.perf_counter(), cpu_s(pid)
                require_accepted([client.submit(TimePassed(), timeout_s=None)])
                waits.append((time.perf_counter() - start, cpu_s(pid) - used_s))
                time.sleep(PAUSE_S)
            answer, writer_mb = client.submit(TimePassed()), peak_mb(pid)
            with serving(log, "--standby", until="standing by") as standby:
                state_mb = resident_mb(standby)
    counted, expected = sending.result()
    wait_s, used_s = map(max, zip(*waits, strict=True))
    return (
        f"{count_between(log, counted, after, answer.event.seq):,} of {expected:,} {counted}: "
        f"longest wait {wait_s:.2f} s ({used_s:.2f} s of the writer's CPU); "
        f"peak {writer_mb:.0f} MB, {writer_mb / state_mb:.1f} times the state's {state_mb:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=ALL_SHAPES, metavar="NAME", help="a shape, as core_shape.py --list names them")
    parser.add_argument("log", metavar="LOG", help="where to make a new log")
    options = parser.parse_args()
    require_new(options.log)
    print(measure(options.name, options.log))
