"""The engine alone, at two sizes. The notes have the figures; time and memory include setting the shape up."""

import json
from functools import partial

from harness import Case

TENFOLD = "-x10"  # Ends the name of a shape that is another at ten times the size.


def shapes_by_group(bench):
    return json.loads(bench.script("core_shape.py", "--list").output)


def measure(bench, script, *arguments):
    measured = bench.script(script, *arguments)
    measured.note = measured.output.strip()
    return measured


def cases(bench):
    for asks in (100, 10_000):  # A cycle should cost the same.
        yield Case(f"core waiting-{asks}", partial(measure, bench, "backlog_cycles.py", asks))
    for large in (shape for shape in shapes_by_group(bench)["wide"] if shape.endswith(TENFOLD)):
        small = large.removesuffix(TENFOLD)
        for size, shape in {"small": small, "large": large}.items():
            if size in bench.sizes:
                yield Case(f"core {small} {size}", partial(measure, bench, "core_shape.py", shape), tenfold=True)
