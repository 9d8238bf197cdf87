"""A seeded cluster in which everything happens that could confuse a sum: names come back, swaps break, sizes change."""

import random

from schedlog.journal import open_store
from schedlog.scheduler.driver.virtual import open_virtual
from schedlog.schemas import events as e

LEAVES = ["root.a.x", "root.a.xy", "root.ab", "root.c"]
APPS = ["app0", "app1", "app2", "app3"]
NODES = ["n0", "n1", "n2"]


def _config(with_c):
    queues = "[{name: a, queues: [{name: x}, {name: xy}]}, {name: ab}" + (", {name: c}]" if with_c else "]")
    return e.ConfigLoaded(
        f"partitions: [{{name: default, queues: [{{name: root, submitacl: '*', queues: {queues}}}]}}]"
    )


class BusyCluster:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._time_ms = 1_700_000_000_000
        self._requested = []
        self._live = {}
        self._started = False

    def play(self, log, steps):
        """May be called again, to make the log grow."""
        with open_store(log) as store, open_virtual(store) as writer:
            if not self._started:
                writer.play(self._time_ms, [_config(True), *map(self._node, NODES)])
                self._started = True
            for _ in range(steps):
                self._time_ms += self._random.choice([0, 1, 750, 1000, 4000])
                for event in writer.play(self._time_ms, self._inputs()):
                    self._watch(event)
        return log

    def _watch(self, event):
        if isinstance(event, e.ReleaseRequested):
            self._requested.append(event)
        elif isinstance(event, e.AskSubmitted):
            self._live[event.app, event.key] = event
        elif isinstance(event, e.Released | e.AskWithdrawn):
            self._live.pop((event.app, event.key), None)

    def _node(self, name):
        return e.NodeAdded(name, {"vcore": 8000, "memory": 2**35, "gpu": 4}, labels={"name": name})

    def _size(self):
        extra = self._random.choice([{}, {"memory": 2**30}, {"gpu": 1}])
        return {"vcore": self._random.choice([500, 1000, 1500]), **extra}

    def _inputs(self):
        pick = self._random.choice
        app, node, group = pick(APPS), pick(NODES), pick("vw")
        live = pick(list(self._live.values())) if self._live else e.AskSubmitted(app, "k0", {"vcore": 1})
        submitted = e.AppSubmitted(app, pick(["ann", "bo"]), pick(LEAVES), placeholder_timeout_s=pick([5.0, 60.0]))
        gang = [
            e.AskSubmitted(app, f"p{group}{index}", {"vcore": 1500, "memory": 2**30}, group, placeholder=True)
            for index in range(pick([1, 2, 3]))
        ]
        selector = pick([None, {"name": [node]}])
        real = e.AskSubmitted(app, f"r{pick('012')}", {"vcore": pick([1000, 1500])}, group, node_selector=selector)
        confirmations = [e.ReleaseReported(asked.app, asked.key, asked.reason) for asked in self._requested[:2]]
        choices = [
            (5, [submitted, *gang, real]),
            (2, [submitted, e.AskSubmitted(app, f"k{pick('01')}", self._size())]),
            (1, [submitted, e.AskSubmitted(app, "restored", self._size(), node=node)]),
            (2, [e.AskResized(live.app, live.key, self._size())]),
            (4, [e.ReleaseReported(live.app, live.key)]),
            (6, confirmations),
            (1, [e.AppRemoved(app)]),
            (1, [e.NodeRemoved(node), self._node(node)]),
            (1, [_config(pick([True, False]))]),
        ]
        inputs = self._random.choices([inputs for _, inputs in choices], [weight for weight, _ in choices])[0]
        if inputs is confirmations:
            del self._requested[:2]
        return inputs
