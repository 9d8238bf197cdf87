"""A cluster of 50,000 nodes and 1,000 leaves, with a million live allocations and 100,000 asks."""

from itertools import chain

from schedlog.schemas.events import AppSubmitted, AskSubmitted, ReleaseReported
from shapes import SIZES, Shape, config, nodes, size

NODES, APPS, RUNNING, WAITING = 50_000, 20_000, 1_000_000, 100_000
BATCH = 10_000


def cluster(capacity):
    """Yields its cycles one at a time, so that the peak memory is the engine's and not the inputs'."""
    queues = [{"name": f"p{p}", "queues": [{"name": f"q{q}"} for q in range(25)]} for p in range(40)]
    yield 0, [config(queues), *nodes(NODES, capacity)]
    yield 0, [AppSubmitted(f"a{i}", f"u{i % 500}", f"root.p{i % 1_000 // 25}.q{i % 25}") for i in range(APPS)]
    for start in range(0, RUNNING, BATCH):
        batch = range(start, start + BATCH)
        yield 0, [AskSubmitted(f"a{k % APPS}", f"r{k}", SIZES[4], node=f"n{k % NODES}") for k in batch]


def with_room():
    """The 100,000 asks arrive at once, and all fit."""
    asks = [AskSubmitted(f"a{k // 5}", f"k{k}", SIZES[k % 8]) for k in range(WAITING)]
    return Shape(cluster(size(32, 128)), [(1, asks)], WAITING)


def full():
    """The asks have waited long enough to reserve every node. Then 20,000 allocations end, a hundred a cycle."""
    asks = [AskSubmitted(f"a{k // 5}", f"k{k}", size(0.65 + 0.05 * (k % 8), 4)) for k in range(WAITING)]
    releases = [ReleaseReported(f"a{k % APPS}", f"r{k}") for k in range(20_000)]
    timed = [(3_001 + start, releases[start : start + 100]) for start in range(0, len(releases), 100)]
    return Shape(chain(cluster(size(20, 80)), [(0, asks), (3_000, [])]), timed, len(releases))


SCALE_SHAPES = {"scale": with_room, "scale-full": full}
