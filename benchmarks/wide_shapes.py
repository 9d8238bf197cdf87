"""Workloads that each push one dimension far, to show anything that grows faster than its job."""

import random
from functools import partial
from itertools import combinations, pairwise

from schedlog.schemas.events import (
    AppRemoved,
    AppSubmitted,
    AskSubmitted,
    NodeAdded,
    NodeDecommissionRequested,
    NodeRemoved,
    NodeUpdated,
    ReleaseReported,
)
from shapes import SIZES, TWENTY_LEAVES, Shape, apps, config, nodes, size

BIG = size(32, 128)


def placing(setup, size_of=lambda k: SIZES[k % 8], fields_of=lambda k: {}, app_count=2_000, count=20_000):
    asks = [AskSubmitted(f"a{k * app_count // count}", f"k{k}", size_of(k), **fields_of(k)) for k in range(count)]
    return Shape([(0, setup)], [(1, asks)], count)


def odd_size(k):
    rng = random.Random(k)
    return {"memory": rng.randrange(2**29, 2**33), "vcore": rng.randrange(250, 2_000)}


def distinct_sizes(node_sort):
    return placing([config(node_sort=node_sort), *nodes(2_000, BIG), *apps(2_000)], odd_size)


def twenty_types():
    extra = {f"r{number}": 100 for number in range(18)}
    sizes = [shape | dict.fromkeys(extra, 1) for shape in SIZES]
    return placing([config(), *nodes(2_000, BIG | extra), *apps(2_000)], lambda k: sizes[k % 8])


def selectors(label, values):
    labelled = [NodeAdded(f"n{i}", BIG, {label: str(i % values)}) for i in range(2_000)]
    return placing(
        [config(), *labelled, *apps(2_000)],
        fields_of=lambda k: {"node_selector": {label: [str(k // 8 % values)]}},
        size_of=lambda k: SIZES[k % 7],
    )


def limited_users():
    limits = [{"users": [f"u{i}"], "maxresources": {"vcore": 100 + i}} for i in range(5_000)]
    users = [AppSubmitted(f"a{i}", f"u{i}", "root.q") for i in range(5_000)]
    return placing([config([{"name": "q", "limits": limits}]), *nodes(2_000, BIG), *users], app_count=5_000)


def fair_apps():
    queue = {"name": "q", "properties": {"application.sort.policy": "fair"}}
    submitted = [AppSubmitted(f"a{i}", "u", "root.q") for i in range(10_000)]
    return placing([config([queue]), *nodes(2_000, BIG), *submitted], app_count=10_000)


def deep_tree():
    queues, path = TWENTY_LEAVES, "root"
    for depth in range(8):
        queues, path = [{"name": "d", "queues": queues}, {"name": f"idle{depth}"}], f"{path}.d"
    submitted = [AppSubmitted(f"a{i}", "u", f"{path}.p{i % 20 // 5}.q{i % 20}") for i in range(2_000)]
    return placing([config(queues), *nodes(2_000, BIG), *submitted])


def reloads():
    shape = placing([config(), *nodes(2_000, BIG), *apps(2_000)])
    asks = shape.timed[0][1]
    shape.timed = [(n, [config([*TWENTY_LEAVES, {"name": f"new{n}"}]), *asks[n::10]]) for n in range(10)]
    return shape


def removal(request):
    running = [AskSubmitted("a0", f"k{k}", SIZES[0], node="n0") for k in range(10_000)]
    return Shape(
        [(0, [config(), *nodes(1, size(10_000, 10_000)), *apps(1), *running])], [(1, [request])], 10_000, "Released"
    )


def reserving():
    """Every node is nearly full, in its own way, and no two waiting asks are alike."""
    setup = [config(), *nodes(2_000, size(4, 16)), *apps(2_000)]
    for i in range(2_000):
        held = {name: size(4, 16)[name] - amount for name, amount in odd_size(i).items()}
        setup.append(AskSubmitted(f"a{i}", f"r{i}", held, node=f"n{i}"))
    wanted = [{name: size(2, 8)[name] + amount for name, amount in odd_size(-k).items()} for k in range(10_000)]
    setup += [AskSubmitted(f"a{k // 5}", f"k{k}", amounts) for k, amounts in enumerate(wanted)]
    return Shape([(0, setup)], [(3_000, [])], 2_000, "Reserved")


def distinct_backlog():
    """One release a cycle, with 10,000 asks waiting and no two alike."""
    setup = [config(), *nodes(1_000, size(4, 16)), *apps(1_000)]
    setup += [AskSubmitted(f"a{i}", f"r{i}", size(4, 16), node=f"n{i}") for i in range(1_000)]
    wanted = [{name: size(2, 8)[name] + amount for name, amount in odd_size(k).items()} for k in range(10_000)]
    setup += [AskSubmitted(f"a{k // 10}", f"k{k}", amounts) for k, amounts in enumerate(wanted)]
    return Shape([(0, setup)], [(1 + i, [ReleaseReported(f"a{i}", f"r{i}")]) for i in range(1_000)], 1_000)


def at_quota(queues, submitted):
    """Every application's quota holds two asks and it wants six, in a cluster with room. One release a cycle."""
    setup = [config(queues), *nodes(2_000, BIG), *submitted]
    setup += [AskSubmitted(app.app, f"{app.app}-{j}", SIZES[4]) for app in submitted for j in range(6)]
    releases = [(1 + i, [ReleaseReported(app.app, f"{app.app}-0")]) for i, app in enumerate(submitted[:1_000])]
    return Shape([(0, setup)], releases, 1_000)


def users_at_limit():
    queue = {"name": "q", "limits": [{"users": ["*"], "maxresources": {"vcore": 2}}]}
    return at_quota([queue], [AppSubmitted(f"a{i}", f"u{i}", "root.q") for i in range(5_000)])


def queues_at_max():
    queues = [{"name": f"q{i}", "resources": {"max": {"vcore": 2}}} for i in range(1_000)]
    return at_quota(queues, [AppSubmitted(f"a{i}", "u", f"root.q{i}") for i in range(1_000)])


def past_max():
    """A full cluster whose queues each want twice their max, so that each release changes what counts as demand."""
    queues = [{"name": f"q{i}", "resources": {"max": {"vcore": 300}}} for i in range(20)]
    setup = [config(queues), *nodes(250, size(4, 16))]
    setup += [AppSubmitted(f"a{i}", "u", f"root.q{i % 20}") for i in range(1_000)]
    setup += [AskSubmitted(f"a{i}", f"r{i}", SIZES[4], node=f"n{i // 4}") for i in range(1_000)]
    setup += [AskSubmitted(f"a{k // 10}", f"k{k}", SIZES[4]) for k in range(10_000)]
    return Shape([(0, setup)], [(1 + i, [ReleaseReported(f"a{i}", f"r{i}")]) for i in range(1_000)], 1_000)


def host_backlog():
    """Each application wants three asks on a host of its own, which holds one. One release a cycle."""
    setup = [config(), *(NodeAdded(f"n{i}", SIZES[4], {"host": str(i)}) for i in range(2_000)), *apps(2_000)]
    setup += [
        AskSubmitted(f"a{k // 3}", f"k{k}", SIZES[4], node_selector={"host": [str(k // 3)]}) for k in range(6_000)
    ]
    releases = [(3_001 + i, [ReleaseReported(f"a{i}", f"k{3 * i}")]) for i in range(1_000)]
    return Shape([(0, setup), (3_000, [])], releases, 1_000)


def family_selectors(families):
    """Returns every way to select half of the instance families, in a seeded order."""
    halves = list(combinations(map(str, range(families)), families // 2))
    random.Random(1).shuffle(halves)
    return [{"family": list(half)} for half in halves]


def overlapping_selectors(families, node_count=5_000, count=20_000):
    """Ten families give 252 selectors and fourteen give 3,432. Each node meets half of them."""
    choices = family_selectors(families)
    labelled = [NodeAdded(f"n{i}", BIG, {"family": str(i % families)}) for i in range(node_count)]
    setup = [config(), *labelled, *apps(2_000)]
    return placing(setup, fields_of=lambda k: {"node_selector": choices[k % len(choices)]}, count=count)


def selector_backlog(families, node_count=2_000):
    """The selected families are full and another is idle, so the cluster always has room. One release a cycle."""
    choices, app_count = family_selectors(families), node_count // 2
    setup = [config(), *apps(app_count), NodeAdded("idle", BIG)]
    setup += [NodeAdded(f"n{i}", SIZES[4], {"family": str(i % families)}) for i in range(node_count)]
    setup += [AskSubmitted(f"a{i // 2}", f"r{i}", SIZES[4], node=f"n{i}") for i in range(node_count)]
    setup += [
        AskSubmitted(f"a{k % app_count}", f"k{k}", SIZES[4], node_selector=choices[k % len(choices)])
        for k in range(2 * node_count)
    ]
    releases = [(1 + i, [ReleaseReported(f"a{i // 2}", f"r{i}")]) for i in range(app_count)]
    return Shape([(0, setup)], releases, app_count)


def fragmented(node_count=5_000):
    """Half the nodes have only cores left and half only memory, so each new ask, of its own size, fits none."""
    setup = [config(), *nodes(node_count, BIG), *apps(1)]
    for i in range(node_count):
        setup.append(AskSubmitted("a0", f"r{i}", size(31.5, 64) if i % 2 else size(16, 126), node=f"n{i}"))
    asks = [AskSubmitted("a0", f"k{k}", size(1 + k / 1_000, 8 - k / 1_000)) for k in range(2_000)]
    timed = [(1, [ask, ReleaseReported("a0", earlier.key)]) for earlier, ask in pairwise(asks)]
    return Shape([(0, [*setup, asks[0]])], timed, len(timed), "DemandReported")


def stranded_gang(change, members=5_000):
    """One gang, whose real asks cannot simply take the oldest placeholder. `change` says why."""
    hosts = members // 8
    old = [NodeAdded(f"n{i}", size(8, 32), {"host": f"n{i}", "pool": "a"}) for i in range(hosts)]
    new = [NodeAdded(f"m{i}", size(8, 32), {"host": f"m{i}", "pool": "a"}) for i in range(hosts)]
    setup = [config(), *old, *apps(1, gang_total=size(members, 4 * members))]
    setup += [AskSubmitted("a0", f"p{k}", SIZES[4], "w", True) for k in range(members)]
    updates = {
        "taint": [NodeUpdated(node.node, taints=["repair"]) for node in old],
        "label": [NodeUpdated(node.node, labels={"pool": "b"}) for node in old],
        "drain": [NodeDecommissionRequested(node.node) for node in old],
    }
    selector_of = {
        "old-hosts": lambda k: {"host": [f"n{hosts - 1 - k // 8}"]},
        "new-hosts": lambda k: {"host": [f"m{k // 8}"]},
    }.get(change, lambda k: {"pool": ["a"]})
    real = [AskSubmitted("a0", f"r{k}", SIZES[4], "w", node_selector=selector_of(k)) for k in range(members)]
    return Shape([(0, setup), (1, [*updates.get(change, []), *new])], [(2, real)], members, "ReplacementStarted")


def outgrown_gang(members=5_000):
    """Each real ask has its own size, and every other placeholder is too small for any of them."""
    setup = [config(), *nodes(members // 8, BIG), *apps(1, gang_total=size(members, 4 * members))]
    setup += [AskSubmitted("a0", f"p{k}", SIZES[4 if k % 2 else 0], "w", True) for k in range(members)]
    real = [AskSubmitted("a0", f"r{k}", {"memory": 2**31 + k, "vcore": 1_000}, "w") for k in range(members // 2)]
    return Shape([(0, setup)], [(1, real)], members // 2, "ReplacementStarted")


def waiting_gang(members=5_000):
    """No node suits the real asks, which all differ. In each cycle one node gets the label that they select."""
    shape = stranded_gang("label", members)
    shape.setup[1] = (1, [update for update in shape.setup[1][1] if isinstance(update, NodeUpdated)])
    real = [
        AskSubmitted("a0", f"r{k}", {"memory": 2**31 + k, "vcore": 1_000}, "w", node_selector={"pool": ["a"]})
        for k in range(members)
    ]
    shape.setup.append((2, real))
    shape.timed = [(3 + i, [NodeUpdated(f"n{i}", labels={"pool": "a"})]) for i in range(members // 8)]
    return shape


def reserving_at_once(node_count=8_000):
    """Nodes of three kinds are full in different ways, and asks of 70 sizes come of age in one cycle."""
    kinds, setup = [size(8, 32), size(16, 128), size(32, 64)], [config(), *apps(1)]
    for i in range(node_count):
        held = {name: kinds[i % 3][name] - amount for name, amount in odd_size(i).items()}
        setup += [NodeAdded(f"n{i}", kinds[i % 3]), AskSubmitted("a0", f"r{i}", held, node=f"n{i}")]
    setup += [AskSubmitted("a0", f"k{k}", size(2 + k % 10 / 2, 8 + 2 * (k % 7))) for k in range(node_count)]
    return Shape([(0, setup)], [(3_000, [])], node_count, "Reserved")


GANG_CHANGES = ("taint", "label", "drain", "old-hosts", "new-hosts")

WIDE_SHAPES = {
    **{f"gang-{change}": partial(stranded_gang, change) for change in GANG_CHANGES},
    "gang-outgrown": outgrown_gang,
    "gang-waiting": waiting_gang,
    "reserving-at-once": reserving_at_once,
    "fragmented": fragmented,
    "selectors-252": partial(overlapping_selectors, 10),
    "selectors-3432": partial(overlapping_selectors, 14),
    "selector-backlog-252": partial(selector_backlog, 10),
    "selector-backlog-3432": partial(selector_backlog, 14),
    "host-backlog": host_backlog,
    "distinct-tolerations": lambda: placing(
        [config(), *nodes(2_000, BIG), *apps(2_000)], fields_of=lambda k: {"tolerations": [f"t{k}"]}
    ),
    "past-max": past_max,
    "users-at-limit": users_at_limit,
    "queues-at-max": queues_at_max,
    "distinct-sizes": partial(distinct_sizes, "fair"),
    "distinct-sizes-binpack": partial(distinct_sizes, "binpacking"),
    "twenty-types": twenty_types,
    "zone-selectors": partial(selectors, "zone", 10),
    "host-selectors": partial(selectors, "host", 2_000),
    "limited-users": limited_users,
    "fair-apps": fair_apps,
    "deep-tree": deep_tree,
    "reloads": reloads,
    "remove-node": partial(removal, NodeRemoved("n0")),
    "remove-app": partial(removal, AppRemoved("a0")),
    "reserving": reserving,
    "distinct-backlog": distinct_backlog,
}
