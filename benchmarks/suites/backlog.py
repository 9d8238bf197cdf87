"""What waiting asks add to a cycle. The two backlogs should cost the same."""

from functools import partial
from pathlib import Path

from harness import Case


def measure(bench, asks):
    measured = bench.python(Path(__file__).parents[1] / "backlog_cycles.py", asks)
    measured.note = measured.output.strip()
    return measured


def cases(bench):
    for asks in (100, 10_000):
        yield Case(f"backlog {asks}", partial(measure, bench, asks))
