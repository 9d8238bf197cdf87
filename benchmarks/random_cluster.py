"""A seeded multi-tenant cluster and its traffic. Each seed draws its own mix, so that some go far in one direction."""

import json
import random

from schedlog.schemas import events as ev
from shapes import size

FAMILIES = [f"f{number}" for number in range(12)]
MACHINES = [(8, 32), (16, 64), (32, 128), (16, 128), (32, 64)]


class RandomCluster:
    """Plays the resource manager: it sends work, ends some, changes nodes and confirms what the scheduler requests."""

    def __init__(self, seed, most_nodes, preemption=True):
        self._rng = rng = random.Random(seed)
        self._preemption = preemption
        pick = rng.choice
        self.mix = {
            "nodes": max(4, most_nodes // pick([1, 1, 2, 4])),
            "tenants": pick([5, 40, 200, 500]),
            "apps": pick([1, 3, 10]),  # For each tenant.
            "load": pick([0.6, 1.1, 1.5]),
            "sizes": pick([4, 70, 5_000]),
            "selectors": pick([0, 20, 300, 5_000]),
            "selected": pick([0.2, 0.9]),  # This and the rest are shares.
            "tainted": pick([0, 0.05, 0.4]),
            "gangs": pick([0, 0.1, 0.5]),
            "max": pick([0, 0.3, 1]),
            "guaranteed": pick([0, 0.3, 1]),
            "limited": pick([0, 0, 0.5]),
            "fenced": pick([0, 0, 0.5]),
            "node_sort": pick(["fair", "fair", "binpacking"]),
        }
        self._node_count = self._key_count = 0
        self._sizes = [size(rng.uniform(1, 7), rng.uniform(2, 24)) for _ in range(self.mix["sizes"])]
        self._selectors = [self._selector() for _ in range(self.mix["selectors"])]
        self._apps = []
        self._real_asks = []  # Gangs send these a little after their placeholders.

    def _has(self, feature):
        return self._rng.random() < self.mix[feature]

    def _selector(self):
        rng, nodes = self._rng, self.mix["nodes"]
        family, zone = rng.sample(FAMILIES, rng.randint(1, 6)), rng.sample("abcd", rng.randint(1, 3))
        hosts = [f"n{rng.randrange(nodes)}" for _ in range(rng.choice([1, 3, 40]))]
        rack = [str(rng.randrange(nodes) // 40)]
        return rng.choice([{"family": family}, {"family": family, "zone": zone}, {"host": hosts}, {"rack": rack}])

    def _tenant(self, number):
        rng, share = self._rng, max(8, 20 * self.mix["nodes"] // self.mix["tenants"])
        tenant = {"name": f"t{number}", "resources": {}, "queues": [{"name": "a"}, {"name": "b"}]}
        if self._has("max"):
            tenant["resources"]["max"] = {"vcore": int(share * rng.uniform(1, 2))}
        if self._has("guaranteed"):
            tenant["resources"]["guaranteed"] = {"vcore": int(share * rng.uniform(0.5, 1))}
        if self._has("limited"):
            tenant["limits"] = [{"users": ["*"], "maxresources": {"vcore": share // 2}}]
        if self._has("fenced"):
            tenant["properties"] = {"preemption.policy": "fence"}
        tenant["queues"][1]["properties"] = {"application.sort.policy": "fair"}
        return tenant

    def _config(self):
        root = {"name": "root", "submitacl": "*", "queues": list(map(self._tenant, range(self.mix["tenants"])))}
        partition = {"name": "d", "nodesortpolicy": {"type": self.mix["node_sort"]}, "queues": [root]}
        return ev.ConfigLoaded(json.dumps({"partitions": [partition | {"preemption": {"enabled": self._preemption}}]}))

    def _node(self):
        rng, number = self._rng, self._node_count
        self._node_count += 1
        labels = {"host": f"n{number}", "rack": str(number // 40), "zone": rng.choice("abcd")}
        family = rng.randrange(len(FAMILIES))
        taints = [f"team={rng.randrange(20)}"] if self._has("tainted") else []
        return ev.NodeAdded(f"n{number}", size(*MACHINES[family % 5]), labels | {"family": FAMILIES[family]}, taints)

    def _app(self, tenant, **fields):
        rng, name = self._rng, f"a{self._key()}"
        return ev.AppSubmitted(name, f"u{rng.randrange(50)}", f"root.t{tenant}.{rng.choice('ab')}", **fields)

    def _key(self):
        self._key_count += 1
        return f"k{self._key_count}"

    def _constraints(self):
        rng, fields = self._rng, {}
        if self._selectors and self._has("selected"):
            fields["node_selector"] = rng.choice(self._selectors)
        if self._has("tainted"):
            fields["tolerations"] = [rng.choice(["team", f"team={rng.randrange(20)}"])]
        return fields

    def _work(self, count):
        """Returns about `count` asks, in jobs whose asks are alike. Half the gangs' real asks differ from the rest."""
        rng, requests = self._rng, []
        while len(requests) < count:
            amounts, fields = rng.choice(self._sizes), self._constraints()
            if self._has("gangs"):
                members = min(count, rng.choice([2, 4, 8, 8, 16, 100]))
                total = {name: members * amount for name, amount in amounts.items()}
                requests.append(gang := self._app(rng.randrange(self.mix["tenants"]), gang_total=total))
                differs = rng.random() < 0.5
                for _ in range(members):
                    requests.append(ev.AskSubmitted(gang.app, self._key(), amounts, "w", True, **fields))
                    wants = self._constraints() if differs else fields
                    self._real_asks.append(ev.AskSubmitted(gang.app, self._key(), amounts, "w", **wants))
            else:
                app, fields["priority"] = rng.choice(self._apps), rng.randrange(3)
                requests += [ev.AskSubmitted(app, self._key(), amounts, **fields) for _ in range(rng.choice([1, 1, 8]))]
        return requests

    def _node_change(self, state):
        name = self._rng.choice(list(state.nodes))
        changes = [ev.NodeUpdated(name, taints=["repair"]), ev.NodeDecommissionRequested(name), ev.NodeCordoned(name)]
        return self._rng.choice([*changes, ev.NodeRemoved(name), self._node(), self._node()])

    def cycles(self, state, count):
        """Yields the name of each cycle's phase, its time and its inputs. It reads the state between them."""
        rng, mix = self._rng, self.mix
        submitted = [self._app(number % mix["tenants"]) for number in range(mix["tenants"] * mix["apps"])]
        self._apps = [app.app for app in submitted]
        yield "start", 0, [self._config(), *(self._node() for _ in range(mix["nodes"])), *submitted]
        for now in range(1, 5):
            yield "fill", now, self._work(int(mix["load"] * mix["nodes"] * 5 / 4))
        for step in range(count):
            now += 35_000 if step == count // 2 else 50  # By then every waiting ask is old enough to preempt.
            asks = list(state.asks.values())
            leaving = [ask for ask in asks if ask.release_requested]
            phase = rng.choice(["release"] * 4 + ["submit", "submit", "node", "confirm", "gangs"])
            if phase == "confirm" and leaving:
                inputs = [ev.ReleaseReported(ask.app.name, ask.key, ask.release_requested) for ask in leaving]
            elif phase == "gangs" and self._real_asks:
                inputs, self._real_asks = self._real_asks, []
            elif phase == "node" and state.nodes:
                inputs = [self._node_change(state)]
            elif phase == "submit":
                inputs = self._work(rng.choice([1, 20]))
            else:
                phase, ending = "release", rng.sample(asks, min(len(asks), rng.choice([2, 20])))
                inputs = [ev.ReleaseReported(ask.app.name, ask.key) for ask in ending if ask.state == "allocated"]
            yield phase, now, inputs
