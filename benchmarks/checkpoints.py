"""Measures starts with no cache on a long log with a large cluster, and what taking a checkpoint costs.

`write` makes the log, and the other measurements take it. `start` and `delay` add a few events to it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count, islice

from live_writer import require_accepted, require_new, serving
from schedlog import api
from schedlog.journal import Journal, open_store
from schedlog.scheduler.core.engine import Engine
from schedlog.scheduler.history.checkpoints import CheckpointMaker, state_in
from schedlog.scheduler.history.gc_tuning import infrequent_gc
from schedlog.scheduler.history.serialization import deserialize, serialize
from schedlog.scheduler.history.taking import CheckpointRun, interval_for
from schedlog.schemas.events import AskSubmitted, ReleaseReported, TimePassed
from schedlog.schemas.formats import opening
from shapes import SIZES, apps, config, nodes, size

BATCH = 200


def inputs(allocations, applications):
    """Fills the cluster, and then for ever replaces its oldest allocation. Each request has an id."""

    def asks():
        for k in count():
            if (old := k - allocations) >= 0:
                yield ReleaseReported(f"a{old % applications}", f"r{old}")
            yield AskSubmitted(f"a{k % applications}", f"r{k}", SIZES[4])

    yield opening("wall")
    for number, request in enumerate(
        chain([config()], nodes(allocations // 16 + 1, size(32, 128)), apps(applications), asks())
    ):
        request.request_id = f"{number:022}"
        yield request


def write(options):
    """As a writer would, but with no inbox. It ends just before the next checkpoint is due: the worst moment."""
    require_new(options.log)
    source, engine, last_seq = inputs(options.allocations, options.apps), Engine(), 0
    state, clock = engine.state, count(time.time_ns() // 10**6 - options.events, 10)
    with open_store(options.log) as store, Journal(store) as journal, infrequent_gc():

        def play(given):
            journal.append(engine.cycle(next(clock), given))

        run = CheckpointRun(store)
        while True:
            play(list(islice(source, BATCH)))
            if state.seq - last_seq < interval_for(state) - 20 * BATCH:
                continue
            if state.seq >= options.events:
                break
            journal.sync()
            journal.end_segment()
            play(list(run.up_to(last_seq := state.seq)))
    with open_store(options.log) as store:
        store.compress_closed()
    return f"{state.seq:,} events, {state.seq - last_seq:,} since the last checkpoint; {len(state.asks):,} allocations"


def timed(work, clock=time.perf_counter):
    start = clock()
    return work(), clock() - start


def forms(options):
    """Compares the last checkpoint with a snapshot of the same state, in CPU time."""
    with open_store(options.log) as store, infrequent_gc():
        seq, cpu = store.checkpoint_seqs()[-1], time.process_time
        state, load_s = timed(lambda: state_in(store.checkpoint(seq)), cpu)
        maker, position = CheckpointMaker(store.checkpoint(seq)), store.checkpoint_position(seq)
        file, make_s = timed(lambda: maker.checkpoint(position).file(), cpu)
        data, save_s = timed(lambda: serialize(state), cpu)
        _, restore_s = timed(lambda: deserialize(data), cpu)
    return (
        f"{len(state.asks):,} allocations and {len(state.request_seqs):,} request ids: a checkpoint of "
        f"{len(file) / 1e6:.1f} MB is made in {make_s:.2f} s and loaded in {load_s:.2f} s; "
        f"a snapshot in {save_s:.2f} s and {restore_s:.2f} s"
    )


def state(options):
    """Asks for the state just before the last checkpoint, which is the longest fold."""
    with open_store(options.log) as store:
        seq = store.checkpoint_seqs()[-1] - 1
    command = [sys.executable, "-m", "schedlog.cli", "state", options.log, "--at", f"#{seq}"]
    _, elapsed_s = timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
    return f"state --at '#{seq}' in {elapsed_s:.1f} s"


def start(options):
    began = time.perf_counter()
    with serving(options.log), api.connect(options.log) as client:
        require_accepted([client.submit(TimePassed(), timeout_s=None)])
        return f"first answer {time.perf_counter() - began:.1f} s after the start"


def delay(options):
    """One client sends a request every 10 ms: first for as long as a checkpoint takes, then for as long again."""

    def waits_until(done):
        waits = []
        while not done():
            waits.append(1000 * timed(lambda: require_accepted([client.submit(TimePassed())]))[1])
            time.sleep(0.01)
        waits.sort()
        p50, p99 = (waits[int(len(waits) * share)] for share in (0.5, 0.99))
        return f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, longest {waits[-1]:.0f} ms"

    command = [sys.executable, "-m", "schedlog.cli", "checkpoint", options.log]
    arguments = ("--checkpoint-events", str(10**9))
    with serving(options.log, *arguments), api.connect(options.log) as client, ThreadPoolExecutor() as pool:
        time.sleep(5)  # The writer saves a snapshot of what it has folded.
        taking = pool.submit(timed, lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
        during, elapsed_s = waits_until(taking.done), taking.result()[1]
        otherwise = waits_until(pool.submit(time.sleep, elapsed_s).done)
    return f"during a checkpoint of {elapsed_s:.1f} s: {during}; otherwise: {otherwise}"


if __name__ == "__main__":
    measurements = {each.__name__: each for each in (write, forms, state, start, delay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("log", metavar="LOG")
    parser.add_argument("--events", type=int, default=10_000_000, help="for `write`: at least so many")
    parser.add_argument("--allocations", type=int, default=100_000, help="for `write`")
    parser.add_argument("--apps", type=int, default=2_000, help="for `write`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        print(measurements[options.measurement](options))
