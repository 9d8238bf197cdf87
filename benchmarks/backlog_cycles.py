"""Prints the engine's CPU time for one cycle on a full cluster with N asks waiting: backlog_cycles.py N

In each cycle the oldest allocation ends, an application of one ask arrives, and one waiting ask is placed.
"""

import sys
import time
from collections import deque
from itertools import count

from schedlog.scheduler.core.engine import Engine
from schedlog.schemas.events import Allocated, AppRemoved, AppSubmitted, AskSubmitted, NodeAdded
from schedlog.schemas.formats import opening

NODES = 100
ASKS_PER_NODE = 4
CYCLES = 5000


def arrival(number):
    name = f"a{number}"
    return [AppSubmitted(name, "ann"), AskSubmitted(name, f"{name}-0", {"vcore": 1000, "memory": 1 + number % 8})]


def microseconds_per_cycle(backlog):
    engine, numbers, running = Engine(), count(), deque()

    def play(time_ms, inputs):
        running.extend(event.app for event in engine.cycle(time_ms, inputs) if type(event) is Allocated)

    nodes = [NodeAdded(f"n{node}", {"vcore": 1000 * ASKS_PER_NODE, "memory": 1000}) for node in range(NODES)]
    play(0, [opening("virtual"), *nodes])
    for _ in range(NODES * ASKS_PER_NODE + backlog):
        play(0, arrival(next(numbers)))
    started = time.process_time()
    for time_ms in range(1, CYCLES + 1):
        play(time_ms, [AppRemoved(running.popleft()), *arrival(next(numbers))])
    elapsed_s = time.process_time() - started
    assert (len(running), len(engine.state.asks)) == (NODES * ASKS_PER_NODE, NODES * ASKS_PER_NODE + backlog)
    return elapsed_s / CYCLES * 1e6


if __name__ == "__main__":
    print(f"{microseconds_per_cycle(int(sys.argv[1])):.0f} µs a cycle")
