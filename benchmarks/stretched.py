"""Scenarios that each stretch one dimension of a small cluster, the same on every run.

In all of them the application `late` ends with the ask `placed` on a node and `stuck` pending, behind any others.
"""

import json
from dataclasses import dataclass

APPS_A_CYCLE = 20


@dataclass(frozen=True)
class Cluster:
    nodes: int = 20
    queues: int = 4
    users: int = 4
    apps: int = 20
    asks_each: int = 10
    waiting: int = 0
    reloads: int = 0

    def config(self, version=0):
        """Every queue has a quota and every user a limit, though none is reached."""
        leaves = [{"name": f"q{q}", "resources": {"max": {"vcore": 10**6 + version}}} for q in range(self.queues)]
        limits = [{"users": [f"u{u}"], "maxresources": {"vcore": 10**6 + u}} for u in range(self.users)]
        root = {"name": "root", "submitacl": "*", "limits": limits, "queues": leaves}
        return json.dumps({"partitions": [{"name": "default", "queues": [root]}]}, indent=1)

    def lines(self):
        """Each node has room for its share of what runs, and a little more."""
        cores = self.apps * self.asks_each // self.nodes + 3
        yield {"at": 0, "type": "ConfigLoaded", "text": self.config()}
        for node in range(self.nodes):
            yield {"type": "NodeAdded", "node": f"n{node}", "resources": {"vcore": cores}}
        for app in range(self.apps):
            yield self._app(app // APPS_A_CYCLE, f"a{app}", app)
            yield from (_ask(f"a{app}", f"a{app}-{ask}", 1) for ask in range(self.asks_each))
        now = self.apps // APPS_A_CYCLE + 1
        for version in range(1, self.reloads + 1):
            yield {"at": now, "type": "ConfigLoaded", "text": self.config(version)}
        for ask in range(self.waiting):
            if ask % 10 == 0:
                yield self._app(now, f"w{ask // 10}", 0)
            yield _ask(f"w{ask // 10}", f"w{ask // 10}-{ask % 10}", cores)
        yield self._app(now + 1, "late", 0)
        yield _ask("late", "placed", 1)
        yield _ask("late", "stuck", cores if self.nodes <= self.apps * self.asks_each else cores + 1)

    def _app(self, at, name, number):
        queue, user = f"root.q{number % self.queues}", f"u{number % self.users}"
        return {"at": at, "type": "AppSubmitted", "app": name, "queue": queue, "user": user}


def _ask(app, key, cores):
    return {"type": "AskSubmitted", "app": app, "key": key, "resources": {"vcore": cores}}


DIMENSIONS = {
    "live": lambda times: Cluster(apps=300 * times, nodes=100 * times),
    "nodes": lambda times: Cluster(nodes=2_000 * times),
    "queues": lambda times: Cluster(queues=500 * times, apps=500 * times, asks_each=1),
    "users": lambda times: Cluster(users=500 * times, apps=500 * times, asks_each=1),
    "backlog": lambda times: Cluster(waiting=2_000 * times),
    "one-app": lambda times: Cluster(apps=1, asks_each=2_000 * times),
    "reloads": lambda times: Cluster(reloads=200 * times),
}
