"""Random queue configurations, small enough that their limits are hit."""

import json

USERS = ["ann", "bo", "cy"]
GROUPS = ["ml", "ops"]
LEAVES = ["root.a", "root.b", "root.p.c", "root.p.d", "root.p.q.e", "root.ab"]


def _properties(rng, is_leaf):
    options = {
        "application.sort.policy": (0.15, ["fair", "fifo"]),
        "application.sort.priority": (0.15, ["disabled", "enabled"]),
        "priority.policy": (0.1, ["fence"]),
        "priority.offset": (0.2, ["-2", "1", "3"]),
        "preemption.policy": (0.08, ["fence", "disabled"]),
        "preemption.delay": (0.6, ["1s", "5s"]),
        "quota.preemption.delay": (0.4, ["2s", "20s"]),
        "application.unschedasks.backoff": (0.12 if is_leaf else 0.02, ["1", "2"]),
        "application.unschedasks.backoff.delay": (1, ["45s", "2m"]),
    }
    return {name: rng.choice(values) for name, (chance, values) in options.items() if rng.random() < chance}


def _limits(rng):
    def allowance():
        return rng.choice([{"maxresources": {"vcore": rng.randint(2, 5)}}, {"maxapplications": 1}])

    entries = [{"users": [rng.choice(USERS)], **allowance()}, {"users": ["*"], **allowance()}]
    entries = [entry for entry in entries if rng.random() < 0.5]
    if rng.random() < 0.6:
        entries.append({"groups": rng.sample(GROUPS, rng.randint(1, 2)), **allowance()})
        if rng.random() < 0.4:
            entries.append({"groups": ["*"], **allowance()})
    return entries


def _queue(rng, name, below, most_cores, limited_above):
    queue = {"name": name, "properties": _properties(rng, not below), "resources": {}}
    if rng.random() < 0.35:
        most_cores = rng.randint(min(5, most_cores), most_cores)
        queue["resources"]["max"] = {"vcore": most_cores, **({"gpu": 0} if rng.random() < 0.1 else {})}
    if not below and rng.random() < 0.6:
        guaranteed = {"vcore": rng.randint(1, 4 if name in ("a", "b", "ab") else 2), "memory": rng.randint(2, 8)}
        queue["resources"]["guaranteed"] = dict(rng.sample(sorted(guaranteed.items()), rng.randint(1, 2)))
    if below and rng.random() < 0.3:
        queue["resources"]["guaranteed"] = {"vcore": min(most_cores, 6)}
    if not below and rng.random() < 0.2:
        queue["maxapplications"] = rng.randint(1, 2)
    if not limited_above and rng.random() < 0.2:
        queue["limits"] = _limits(rng)
    queue["queues"] = _children(rng, below, most_cores, limited_above or "limits" in queue)
    return queue


def _children(rng, paths, most_cores, limited_above):
    names = dict.fromkeys(path[0] for path in paths)
    below = {name: [path[1:] for path in paths if path[0] == name and path[1:]] for name in names}
    return [_queue(rng, name, below[name], most_cores, limited_above) for name in names]


def random_config(rng):
    """JSON, which is YAML. Now and then it is invalid, or turns a leaf into a parent."""
    leaves = [leaf for leaf in LEAVES if rng.random() < 0.8] or LEAVES[:2]
    if rng.random() < 0.05:
        leaves[0] += ".x"
    root = {"name": "root", "submitacl": "*", "properties": _properties(rng, False)}
    if rng.random() < 0.15:
        root["limits"] = _limits(rng)
    root["queues"] = _children(rng, [leaf.split(".")[1:] for leaf in leaves], 12, "limits" in root)
    if rng.random() < 0.4:
        root["childtemplate"] = {"resources": {"max": {"vcore": 6}, "guaranteed": {"vcore": 2}}, "maxapplications": 2}
    partition = {
        "name": "default",
        "queues": [root],
        "placementrules": [{"name": "provided", "create": rng.random() < 0.5}],
        "nodesortpolicy": {"type": rng.choice(["fair", "binpacking"])},
        "preemption": {"enabled": rng.random() < 0.9, "quotapreemptionenabled": rng.random() < 0.8},
    }
    if rng.random() < 0.3:
        partition["nodesortpolicy"]["resourceweights"] = {"vcore": 1.5, "gpu": 2}
    return json.dumps({"partitions": [partition]})
