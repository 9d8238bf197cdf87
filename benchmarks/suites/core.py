"""The engine alone. The notes have the figures; wall time, CPU and memory include setting the shape up."""

from functools import partial
from pathlib import Path

from harness import Case

SHAPES = (
    *(f"upstream-{nodes}" for nodes in (500, 1000, 2000, 5000)),
    *("many-apps", "binpack", "gangs", "backlog", "backlog-small", "trickle"),
    *("preempt", "preempt-mixed", "preempt-in-vain"),
    *("distinct-sizes", "distinct-sizes-binpack", "distinct-backlog", "reserving", "twenty-types", "zone-selectors"),
    *("host-selectors", "limited-users", "fair-apps", "deep-tree", "reloads", "remove-node", "remove-app"),
)


def measure(bench, script, *arguments):
    measured = bench.python(Path(__file__).parents[1] / script, *arguments)
    measured.note = measured.output.strip()
    return measured


def cases(bench):
    for name in SHAPES:
        yield Case(f"core {name}", partial(measure, bench, "core_shape.py", name))
    for asks in (100, 10_000):  # The two should cost the same.
        yield Case(f"core waiting-{asks}", partial(measure, bench, "backlog_cycles.py", asks))
