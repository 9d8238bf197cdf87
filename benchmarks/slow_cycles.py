"""Searches seeded random clusters for cycles that take far more CPU than their events call for.

Cost is the engine's CPU time for each event, as a multiple of that of a plain workload, which is measured first.
A seed is found if one cycle takes a second, or if one cycle of 0.1 s or more, or the whole run, has ten times the plain
cost. The exit status is 1 if any seed is found.
"""

import argparse
import cProfile
import gc
import sys
import time
from typing import NamedTuple

from random_cluster import RandomCluster
from schedlog.scheduler.core.engine import Engine
from schedlog.scheduler.history.gc_tuning import infrequent_gc
from shapes import many_apps

STALL_S = 1.0
NOTICEABLE_S = 0.1
TIMES_PLAIN = 10


class Cycle(NamedTuple):
    number: int
    phase: str
    seconds: float
    events: int


def play(engine, cycles, most_seconds=float("inf")):
    """Times each cycle, including those that go on with work that the budget cut short."""
    played, spent = [], 0.0
    for phase, now, inputs in cycles:
        while inputs is not None:
            started = time.process_time()
            events = engine.cycle(now, inputs)
            played.append(Cycle(len(played), phase, time.process_time() - started, max(1, len(events))))
            if (spent := spent + played[-1].seconds) > most_seconds:
                return played
            inputs = None if engine.state.at_rest else []
    return played


def per_event(cycles):
    return sum(cycle.seconds for cycle in cycles) / sum(cycle.events for cycle in cycles)


def plain_cost():
    shape = many_apps()
    return per_event(play(Engine(), [("plain", *cycle) for cycle in (*shape.setup, *shape.timed)]))


def is_slow(cycle, plain):
    return cycle.seconds >= STALL_S or (cycle.seconds >= NOTICEABLE_S and per_event([cycle]) >= TIMES_PLAIN * plain)


def is_found(cycles, plain):
    return per_event(cycles) >= TIMES_PLAIN * plain or any(is_slow(cycle, plain) for cycle in cycles)


def search(options):
    plain, ranked, found = plain_cost(), [], []
    print(f"A plain event takes {plain * 1e6:.1f} µs.")
    for seed in range(options.first, options.first + options.seeds):
        engine, cluster = Engine(), RandomCluster(seed, options.nodes, not options.no_preemption)
        gc.collect()  # Or else one of its cycles would pay for freeing the clusters before it.
        cycles = play(engine, cluster.cycles(engine.state, options.cycles), options.most_seconds)
        ranked += [(is_slow(cycle, plain), per_event([cycle]) / plain, seed, cycle) for cycle in cycles]
        print(
            f"seed {seed}: {sum(cycle.events for cycle in cycles):,} events in {len(cycles)} cycles,",
            f"{per_event(cycles) / plain:.1f}x plain, longest cycle {max(cycle.seconds for cycle in cycles):.2f} s",
            flush=True,
        )
        if is_found(cycles, plain):
            found.append(seed)
            print("  found:", *(f"{name}={value}" for name, value in cluster.mix.items()))
    print("\n| Seed | Cycle | Phase | Events | CPU ms | Times plain | Slow |\n|---:|---:|---|---:|---:|---:|---|")
    for slow, cost, seed, (number, phase, seconds, events) in sorted(ranked, reverse=True)[: options.top]:
        print(f"| {seed} | {number} | {phase} | {events} | {seconds * 1000:.1f} | {cost:.0f} | {'yes' * slow} |")
    print(f"\nFound {len(found)} of {options.seeds} seeds:", *found)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=20, help="how many seeds to try")
    parser.add_argument("--nodes", type=int, default=2_000, help="the size of the largest cluster")
    parser.add_argument("--cycles", type=int, default=200, help="how many cycles follow the filling of the cluster")
    parser.add_argument("--most-seconds", type=float, default=20, help="leave a seed after this much CPU time")
    parser.add_argument("--top", type=int, default=10, help="how many cycles to list")
    parser.add_argument("--no-preemption", action="store_true", help="turn preemption off in the same clusters")
    parser.add_argument("--profile", action="store_true", help="also print where the time went")
    options = parser.parse_args()
    with infrequent_gc():
        if not options.profile:
            return bool(search(options))
        profile = cProfile.Profile()
        found = profile.runcall(search, options)
        profile.print_stats("cumulative")
        return bool(found)


if __name__ == "__main__":
    sys.exit(main())
