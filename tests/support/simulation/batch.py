"""Histories under the backfill policy: time limits that are kept or overrun, whole gangs, and changes of policy."""

from .contended import ContendedHistory
from .history import ZONES, History

LIMITS_S = [0.5, 2, 2, 7, 10, 10, 40, 60, 5_000]


def _policy(name):
    return {"type": "PolicyChanged", "policy": name}


class BatchHistory(ContendedHistory):
    def __init__(self, rng):
        super().__init__(rng)
        self._limited = rng.choice([0.3, 0.8, 1, 1])
        # Plans form where jobs compete for room, so half the seeds leave out what else keeps a job waiting.
        self._is_plain = rng.random() < 0.5
        if self._is_plain:
            self._is_constrained, self._with_ports = False, 0
            self.weights |= {self.update: 0, self.rival: 0}
        self.weights |= {self.gang: rng.choice([6, 20]), self.switch: rng.choice([0, 1, 3])}
        self.weights[self.confirm] = rng.choice([4, 25, 25])  # An unconfirmed time limit is an overrun.
        self._gangs = 0
        self._late = []  # Members that their gangs still lack.

    def opening(self):
        lines = super().opening()
        if self.rng.random() < 0.85:
            lines.insert(self.rng.choice([1, len(lines)]), _policy("backfill"))
        else:
            self.weights[self.switch] = 4
        return lines

    def _limit(self, chance):
        return self._maybe(time_limit_s=(chance, self.rng.choice(LIMITS_S)))

    def _ask(self, app, **fields):
        line = History._ask(self, app, **fields) if self._is_plain else super()._ask(app, **fields)
        return line | self._limit(0.1 if fields.get("placeholder") else self._limited)

    def app(self, state):
        first, *placeholders = super().app(state)
        return [first | self._limit(self._limited), *placeholders]

    def switch(self, state):
        return [_policy(self.rng.choice(["backfill", "backfill", "yunikorn"]))]

    def gang(self, state):
        """A new gang, of real asks or of placeholders, or else the member that an earlier one lacks."""
        rng = self.rng
        if self._late and rng.random() < 0.4:
            return [self._late.pop(0)]
        self._gangs += 1
        name = f"g{self._gangs}"
        shared = {"resources": self._size()} | self._maybe(node_selector=(0.15, {"zone": [rng.choice(ZONES)]}))
        if rng.random() < 0.35:
            shared |= {"task_group": "w", "placeholder": True}
        members = [{"type": "AskSubmitted", "app": name} | shared for _ in range(rng.choice([1, 2, 2, 3, 4, 6]))]
        if rng.random() < 0.3:
            role = {field: shared[field] for field in ("task_group", "placeholder") if field in shared}
            members[rng.randrange(len(members))] = self._ask(name, **role)
        total = {}
        for number, member in enumerate(members):
            member["key"] = f"{name}-{number}"
            if number == 0 or rng.random() < 0.95:  # A few gangs have more members than they need.
                total |= {kind: total.get(kind, 0) + amount for kind, amount in member["resources"].items()}
        if rng.random() < 0.2:
            self._late.append(members.pop())
        return [self.app(state)[0] | {"app": name, "gang_total": total}, *members]

    def closing(self, state):
        """Ends all work as it starts, until hours go by in which nothing does."""
        yield [_policy("backfill")]
        quiet = 0
        while quiet < 2:
            ends = [self._release(ask) for ask in state.asks.values() if ask.state == "allocated"]
            ends += [{"type": "ReleaseReported", "key": key} for key in state.foreign]
            quiet = 0 if ends else quiet + 1
            self.at_ms += 1_000 if ends else 3_700_000
            yield ends or [{"type": "TimePassed"}]


class ApartHistory(BatchHistory):
    """A gang's members share a port at an address of their own, as in a simulated Slurm job. A few addresses clash."""

    def gang(self, state):
        lines = super().gang(state)
        address = self.rng.choice([lines[0]["app"]] * 6 + ["g1", "10.0.0.1"])
        ports = {"ports": [{"protocol": "TCP", "address": address, "port": 80}]}
        return [line | ports if line["type"] == "AskSubmitted" else line for line in lines]
