"""Workloads for the scheduler alone. Each has cycles that set it up, cycles that are timed, and a count to reach.

These are the ones on which YuniKorn was measured; docs/performance.md describes them.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from schedlog.schemas.events import (
    AppSubmitted,
    AskSubmitted,
    ConfigLoaded,
    NodeAdded,
    ReleaseReported,
)

GIB = 2**30


@dataclass
class Shape:
    setup: Iterable  # (time in ms, inputs)
    timed: list
    count: int
    counted: str = "Allocated"


def size(cores, gib):
    return {"memory": int(gib * GIB), "vcore": int(cores * 1000)}


SIZES = [size(*pair) for pair in [(0.25, 0.5), (0.5, 1), (0.5, 2), (1, 2), (1, 4), (2, 4), (2, 8), (4, 16)]]
TWENTY_LEAVES = [{"name": f"p{p}", "queues": [{"name": f"q{5 * p + q}"} for q in range(5)]} for p in range(4)]


def config(queues=TWENTY_LEAVES, node_sort="fair"):
    root = {"name": "root", "submitacl": "*", "queues": queues}
    return ConfigLoaded(
        json.dumps({"partitions": [{"name": "d", "nodesortpolicy": {"type": node_sort}, "queues": [root]}]})
    )


def nodes(count, capacity):
    return [NodeAdded(f"n{i}", capacity) for i in range(count)]


def apps(count, **fields):
    return [AppSubmitted(f"a{i}", f"u{i % 50}", f"root.p{i % 20 // 5}.q{i % 20}", **fields) for i in range(count)]


def upstream(node_count):
    guaranteed = {"a": 100_000, "b": 1_000_000}
    queues = [{"name": q, "resources": {"guaranteed": {"memory": m, "vcore": 10_000}}} for q, m in guaranteed.items()]
    each = 10_000 // node_count + 1
    setup = [config(queues), *nodes(node_count, {"memory": 10 * each, "vcore": each})]
    setup += [AppSubmitted(name, "u", f"root.{name}") for name in guaranteed]
    asks = [AskSubmitted(name, f"{name}{j}", {"memory": 10, "vcore": 1}) for name in guaranteed for j in range(5_000)]
    return Shape([(0, setup)], [(1, asks)], 10_000)


def many_apps(node_sort="fair"):
    setup = [config(node_sort=node_sort), *nodes(2_000, size(32, 128)), *apps(2_000)]
    asks = [AskSubmitted(f"a{i}", f"k{i}-{j}", SIZES[(i + j) % 8]) for i in range(2_000) for j in range(10)]
    return Shape([(0, setup)], [(1, asks)], 20_000)


def gangs():
    members = [(f"a{i}", f"{i}-{j}") for i in range(500) for j in range(16)]
    setup = [config(), *nodes(1_000, size(32, 128))]
    setup += apps(500, gang_total=size(16, 64), gang_style="Hard", placeholder_timeout_s=900.0)
    setup += [AskSubmitted(app, f"p{name}", SIZES[4], "w", True) for app, name in members]
    real = [AskSubmitted(app, f"r{name}", SIZES[4], "w") for app, name in members]
    confirmations = [ReleaseReported(app, f"p{name}", "PLACEHOLDER_REPLACED") for app, name in members]
    return Shape([(0, setup)], [(1, real), (2, confirmations)], 8_000, "ReplacementConfirmed")


def backlog(running):
    setup = [config(), *nodes(1_000, size(16, 64)), *apps(1_000)]
    for i in range(1_000):
        setup += [AskSubmitted(f"a{i}", f"r{i}-{j}", held, node=f"n{i}") for j, held in enumerate(running)]
    sizes = [size(2.25 + 0.25 * s, 9 + s) for s in range(8)]
    setup += [AskSubmitted(f"a{i}", f"k{i}-{j}", sizes[(i + j) % 8]) for i in range(1_000) for j in range(10)]
    releases = [(3_001 + i, [ReleaseReported(f"a{i}", f"r{i}-0")]) for i in range(1_000)]
    return Shape([(0, setup), (3_000, [])], releases, 1_000)


def trickle():
    setup = [config(), *nodes(1_000, size(32, 128)), *apps(200)]
    return Shape([(0, setup)], [(k, [AskSubmitted(f"a{k % 200}", f"k{k}", SIZES[k % 8])]) for k in range(2_000)], 2_000)


SHAPES = {
    **{f"upstream-{count}": partial(upstream, count) for count in (500, 1_000, 2_000, 5_000)},
    "many-apps": many_apps,
    "binpack": partial(many_apps, "binpacking"),
    "gangs": gangs,
    "backlog": partial(backlog, [size(4, 16)] * 4),
    "backlog-small": partial(backlog, [size(2.25, 9), size(5.75, 23), size(4, 16), size(4, 16)]),
    "trickle": trickle,
}
