"""A seeded history of a cluster that stays full, where guarantees are close to usage and like asks come again."""

import json

from schedlog.schemas import events as ev

SIZES = [
    *({"vcore": cores, "memory": memory} for cores, memory in [(1, 1), (1, 3), (2, 2), (3, 1), (4, 4), (6, 7)]),
    {"vcore": 2},
    {"memory": 2, "gpu": 1},
]
NODE = {"vcore": 12, "memory": 14, "gpu": 2}
LEAVES = [f"root.p{p}.q{q}" for p in range(3) for q in range(3)]


class Crowd:
    def __init__(self, rng, node_count):
        self._rng, self._node_count, self._made = rng, node_count, 0
        self._priorities = rng.choice([[0], [0, 0, 0, 1], [0, 1, 2]])
        self._reluctance = rng.choice([0, 0.1, 0.4])
        self._wanted = rng.sample(SIZES, rng.choice([1, 2, len(SIZES)]))
        self._oddness = rng.choice([0, 0, 0.3])

    def opening(self):
        rng = self._rng
        parents = [self._queue(f"p{p}", 3) | {"queues": [self._queue(f"q{q}", 1) for q in range(3)]} for p in range(3)]
        root = {"name": "root", "submitacl": "*", "properties": {"preemption.delay": "1s"}, "queues": parents}
        inputs = [ev.ConfigLoaded(json.dumps({"partitions": [{"name": "d", "queues": [root]}]}))]
        inputs += [self._node(f"n{i}") for i in range(self._node_count)]
        inputs += [ev.AppSubmitted(leaf, "u", leaf) for leaf in LEAVES]
        weights, fill = [rng.choice([0.1, 1, 2]) for _ in LEAVES], rng.choice([8, 11, 11])
        for i in range(self._node_count):
            cores = 0
            while (size := rng.choice(SIZES[:5])) and (cores := cores + size["vcore"]) <= fill + 1:
                inputs.append(self._ask(rng.choices(LEAVES, weights)[0], size, node=f"n{i}"))
        return inputs

    def next_cycle(self, state):
        rng, asks = self._rng, list(state.asks.values())
        leaving = [ask for ask in asks if ask.release_requested and rng.random() < 0.6]
        leaving += rng.sample(asks, min(len(asks), rng.choice([0, 0, 1, 3])))
        inputs = [ev.ReleaseReported(ask.app.name, ask.key, ask.release_requested) for ask in leaving]
        leaf = rng.choice(LEAVES)
        if leaf not in state.apps:
            inputs.append(ev.AppSubmitted(leaf, "u", leaf))
        inputs += [self._pending(leaf) for _ in range(rng.choice([0, 1, 2, 2 + self._node_count // 8]))]
        if rng.random() < 0.3:
            inputs.append(self._upset(rng.choice(list(state.nodes)), rng.choice(asks)))
        return inputs

    def _queue(self, name, ninths):
        rng, queue = self._rng, {"name": name, "resources": {}, "properties": {}}
        if rng.random() < (0.8 if ninths == 1 else 0.3):
            share = self._node_count * (rng.uniform(0.3, 1.4) if ninths == 1 else 4.2) / 9
            types = rng.choice([["vcore"], ["vcore", "memory"]]) if ninths == 1 else ["vcore", "memory"]
            queue["resources"]["guaranteed"] = {kind: _quantity(kind, share * NODE[kind]) for kind in types}
        elif ninths > 1 and rng.random() < 0.5:
            queue["resources"]["max"] = {"vcore": _quantity("vcore", self._node_count * NODE["vcore"] * 4.2 / 9)}
        for key, value in [
            ("priority.offset", rng.choice(["-1", "1"])),
            ("priority.policy", "fence"),
            ("preemption.policy", rng.choice(["fence", "disabled"])),
        ]:
            if rng.random() < 0.08:
                queue["properties"][key] = value
        return queue

    def _node(self, name):
        return ev.NodeAdded(name, NODE, {"rack": str(self._rng.randrange(5))})

    def _ask(self, app, size, **fields):
        rng = self._rng
        self._made += 1
        ask = ev.AskSubmitted(app, f"k{self._made}", size, priority=rng.choice(self._priorities), **fields)
        ask.preemptible, ask.originator = rng.random() >= self._reluctance, rng.random() < self._reluctance
        return ask

    def _pending(self, app):
        rng = self._rng
        size = rng.choice(self._wanted)
        if rng.random() < self._oddness:
            size = {"vcore": rng.randint(1, 9), "memory": rng.randint(1, 9)}
        ask = self._ask(app, size)
        if rng.random() < 0.1:
            ask.node_selector = {"rack": [str(rng.randrange(5))]}
        elif rng.random() < 0.05:
            ask.required_node = f"n{rng.randrange(self._node_count)}"
        return ask

    def _upset(self, node, ask):
        rng = self._rng
        changes = [
            ev.AskResized(ask.app.name, ask.key, rng.choice(SIZES)),
            self._ask(ask.app.name, rng.choice(SIZES), node=node),
            ev.NodeCordoned(node),
            ev.NodeUncordoned(node),
            self._node(f"m{self._made}"),
        ]
        return rng.choices(changes, [6, 6, 1, 2, 0.5])[0]


def _quantity(kind, amount):
    return f"{int(amount)}{'m' if kind == 'vcore' else ''}"
