"""Times the engine on one shape, inputs in and events out with nothing encoded: core_shape.py NAME"""

import statistics
import sys
import time

from schedlog.scheduler.core.engine import Engine
from schedlog.scheduler.writer.collector import seldom_collecting
from shapes import SHAPES
from wide_shapes import WIDE_SHAPES


def play(engine, time_ms, inputs):
    events = engine.cycle(time_ms, inputs)
    while not engine.state.at_rest:
        events += engine.cycle(time_ms, [])
    return events


def measure(shape):
    engine, count, durations = Engine(), 0, []
    for cycle in shape.setup:
        assert not [event for event in play(engine, *cycle) if event.type in ("Rejected", "Ignored")]
    for cycle in shape.timed:
        started = time.perf_counter()
        events = play(engine, *cycle)
        durations.append(time.perf_counter() - started)
        count += sum(event.type == shape.counted for event in events)
    assert count == shape.count, f"{count} {shape.counted}, not {shape.count}"
    note = f"{count:,} in {sum(durations):.3f} s, {count / sum(durations):,.0f} a second"
    if len(durations) >= 100:
        percentiles = statistics.quantiles(durations, n=100)
        note += f"; a cycle p50 {percentiles[49] * 1000:.3f} ms, p99 {percentiles[98] * 1000:.3f} ms"
    return note


if __name__ == "__main__":
    with seldom_collecting():
        print(measure((SHAPES | WIDE_SHAPES)[sys.argv[1]]()))
