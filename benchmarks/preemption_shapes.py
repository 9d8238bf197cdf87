"""Workloads in which a full cluster has to give room back."""

from functools import partial

from schedlog.schemas.events import AppSubmitted, AskSubmitted
from shapes import SIZES, TWENTY_LEAVES, Shape, apps, config, nodes, size


def preemption(size_of, victim_priority=0):
    """1,000 asks within their guarantee meet a full cluster of 50,000 allocations."""
    entitled = {"name": "urgent", "resources": {"guaranteed": {"vcore": 10_000}}}
    setup = [config([*TWENTY_LEAVES, entitled]), *nodes(2_000, size(25, 100)), *apps(500)]
    setup += [
        AskSubmitted(f"a{k % 500}", f"r{k}", SIZES[4], priority=victim_priority, node=f"n{k // 25}")
        for k in range(50_000)
    ]
    setup += [AppSubmitted(f"b{i}", "u", "root.urgent") for i in range(100)]
    setup += [AskSubmitted(f"b{k % 100}", f"k{k}", size_of(k)) for k in range(1_000)]
    return Shape([(0, setup), (29_000, [])], [(30_000, [])], 0 if victim_priority else 1_000, "PreemptionStarted")


PREEMPTION_SHAPES = {
    "preempt": partial(preemption, lambda k: SIZES[4]),
    "preempt-mixed": partial(preemption, lambda k: size(1 + k / 250, 4)),
    "preempt-in-vain": partial(preemption, lambda k: size(1 + k / 250, 4), victim_priority=1),
}
