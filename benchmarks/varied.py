"""A scenario with some of everything that the views and the audit follow, which can grow wider or longer.

It has limits on users and groups, a tree ten deep, 20 resource types, reloads, gangs, resizes, foreign work, drains,
changing labels and preemption.
"""

import json

from generated import write_lines

ROUND_S = 100
RARE_TYPES = [f"r{number}" for number in range(18)]
PARENT = "root" + ".d" * 8


def config(width, version):
    """Each version changes a tenth of the limits."""
    limits = [
        {"users": [f"u{i}"], "maxresources": {"vcore": 100 + (version + i) // 10}, "maxapplications": 50}
        for i in range(2 * width)
    ]
    limits += [{"groups": [f"g{i}"], "maxresources": {"vcore": 1000}} for i in range(version % 2, width // 5)]
    limits.append({"users": ["*"], "maxresources": {"vcore": 100 + version}})
    room = {"max": {"vcore": 8 * width + version}}
    leaves = [{"name": f"q{i}", "resources": room, "maxapplications": 1000} for i in range(width // 5)]
    leaves.append({"name": "urgent", "resources": {"guaranteed": {"vcore": 4 * width}}})
    queues = [{"name": "d", "queues": leaves, "limits": limits}]
    for _ in range(7):
        queues = [{"name": "d", "queues": queues}]
    root = {"name": "root", "submitacl": "*", "queues": queues}
    return {"type": "ConfigLoaded", "text": json.dumps({"partitions": [{"name": "default", "queues": [root]}]})}


def node(number):
    resources = {"vcore": 8, "memory": "64Gi"} | dict.fromkeys(RARE_TYPES, 100)
    return {"type": "NodeAdded", "node": f"n{number}", "resources": resources, "labels": {"zone": str(number % 10)}}


def application(name, number, width, leaf=None, **fields):
    who = {"user": f"u{number % (3 * width)}", "groups": [f"g{number % (width // 5)}"]}
    queue = f"{PARENT}.{leaf or f'q{number % (width // 5)}'}"
    return {"type": "AppSubmitted", "app": name, "queue": queue, **who, **fields}


def ask(app, name, number, **fields):
    resources = {"vcore": 2, "memory": 2**30 + number} | dict.fromkeys(RARE_TYPES[: 18 if number % 8 == 0 else 1], 1)
    return {"type": "AskSubmitted", "app": app, "key": f"{app}-{name}", "resources": resources, **fields}


def one_round(width, turn):
    """Yields the seconds into the round, and an input. Batch work fills the cluster; urgent work evicts some."""
    numbers = range(turn * width, (turn + 1) * width)
    few = numbers[turn % 10 :: 10]
    if turn % 3 == 0:
        yield 0, config(width, turn // 3)
    if turn == 0:
        yield from ((0, node(number)) for number in range(width))
    for n in few:
        yield 1, application(f"gang{n}", n, width, gang_total={"vcore": 4})
        yield from ((1, ask(f"gang{n}", f"p{k}", 1, task_group="w", placeholder=True)) for k in range(2))
    for n in numbers:
        yield 2, application(f"a{n}", n, width)
        yield from ((2, ask(f"a{n}", k, n)) for k in range(4))
    for n in few:
        yield from ((3, ask(f"gang{n}", f"r{k}", 1, task_group="w")) for k in range(2))
        replaced = {"type": "ReleaseReported", "app": f"gang{n}", "reason": "PLACEHOLDER_REPLACED"}
        yield from ((4, replaced | {"key": f"gang{n}-p{k}"}) for k in range(2))
        yield 5, application(f"urgent{n}", n, width, "urgent")
        yield from ((5, ask(f"urgent{n}", k, 1) | {"resources": {"vcore": 2}}) for k in range(3))
        name = f"n{n % width}"
        yield 60, {"type": "AskResized", "app": f"a{n}", "key": f"a{n}-0", "resources": {"vcore": 1}}
        yield 61, {"type": "ForeignAllocationReported", "key": f"f{n}", "node": name, "resources": {"vcore": 1}}
        yield 62, {"type": "NodeUpdated", "node": name, "labels": {"zone": str(turn % 7)}}
        yield 63, {"type": "NodeDecommissionRequested", "node": name}
        yield 65, {"type": "NodeRecommissioned", "node": name}
        yield 76, {"type": "ReleaseReported", "key": f"f{n}"}
        yield from ((80, {"type": "AppRemoved", "app": f"{kind}{n}"}) for kind in ("gang", "urgent"))
    yield from ((70, {"type": "AppRemoved", "app": f"a{n}"}) for n in numbers)


def write_varied_scenario(path, width, rounds):
    """`width` is the number of nodes, and of applications in each round. Each of those gives about 26 events."""
    lines = (
        {"at": turn * ROUND_S + offset_s} | line
        for turn in range(rounds)
        for offset_s, line in sorted(one_round(width, turn), key=lambda timed: timed[0])
    )
    return write_lines(path, lines)
