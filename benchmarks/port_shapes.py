"""Workloads in which every node has a host port in use, each job has its own, or all the victims are protected."""

import random
from functools import partial

from schedlog.schemas.events import AppSubmitted, AskSubmitted, PolicyChanged, ProtectionChanged, ReleaseReported
from shapes import Shape, config, nodes, size

WEB = [{"protocol": "TCP", "address": "", "port": 80}]
SMALL = size(1, 1)


def _cluster(node_count, node_sort="fair"):
    """Application `owed` is within its guarantee, and may evict `free`."""
    queues = [{"name": "free"}, {"name": "owed", "resources": {"guaranteed": {"vcore": 4 * node_count}}}]
    apps = [AppSubmitted(name, "u", f"root.{name}") for name in ("free", "owed")]
    return [config(queues, node_sort), *nodes(node_count, size(4, 16)), *apps]


def _daemons(node_count):
    return [AskSubmitted("free", f"d{i}", SMALL, required_node=f"n{i}", ports=WEB) for i in range(node_count)]


def daemon_set(node_count=5_000):
    return Shape([(0, _cluster(node_count))], [(1, _daemons(node_count))], node_count)


def one_a_node(node_sort, node_count=5_000):
    """Only the port spreads these asks, and a tenth of them find no node."""
    asks = [AskSubmitted("free", f"k{k}", SMALL, ports=WEB) for k in range(node_count * 11 // 10)]
    return Shape([(0, _cluster(node_count, node_sort))], [(1, asks)], node_count)


def behind_daemons(node_count=5_000):
    """Asks that may preempt want the daemons' port, while other work comes and goes on every node."""
    setup = [*_cluster(node_count), *_daemons(node_count)]
    setup += [AskSubmitted("free", f"r{i}", SMALL, node=f"n{i}") for i in range(node_count)]
    stuck = [AskSubmitted("owed", f"s{k}", size(1, 1 + k), ports=WEB) for k in range(5)]
    churn = [
        (40_000 + i, [ReleaseReported("free", f"r{i}"), AskSubmitted("free", f"k{i}", SMALL)])
        for i in range(node_count)
    ]
    return Shape([(0, setup), (1, stuck), (35_000, [])], churn, node_count)


def evicting(ports, node_count=5_000):
    """Protected work fills the nodes. An ask preempts in each cycle, and in every other one a victim is unprotected."""
    whole, count = size(4, 4), node_count // 2
    setup = _cluster(node_count)
    setup += [
        AskSubmitted("free", f"r{i}", whole, node=f"n{i}", ports=ports, protected=True) for i in range(node_count)
    ]
    timed = []
    for k in range(count):
        ask = AskSubmitted("owed", f"k{k}", size(2, 1 + k / count), ports=ports, created_at=0)
        exposed = [ProtectionChanged("free", f"r{node_count - k}", False)] if k % 2 else []
        timed.append((40_000 + k, [*exposed, ask]))
    return Shape([(0, setup)], timed, count, "PreemptionStarted")


def jobs_apart(policy, waiting=1_000, node_count=500, ports=True):
    """A Slurm cluster as `simulate` presents it: a port at the job's name gives each member a node of its own.

    Work of 4 cores fills the nodes, and gangs wait. Each cycle ends one allocation, before its limit.
    """
    rng, running = random.Random(0), 8 * node_count

    def job(name, members, cores, ports):
        total, limit_s = size(members * cores, members * cores), float(rng.randrange(3_600, 86_400))
        app = AppSubmitted(name, "u", "root.q", gang_total=total if members > 1 else None, time_limit_s=limit_s)
        own = [{"protocol": "TCP", "address": name, "port": 1}] if ports else None
        return [app, *(AskSubmitted(name, f"{name}-{k}", size(cores, cores), ports=own) for k in range(members))]

    setup = [config([{"name": "q"}]), PolicyChanged(policy), *nodes(node_count, size(32, 128))]
    setup += [event for n in range(running) for event in job(f"r{n}", 1, 4, False)]
    gangs = [e for n in range(waiting) for e in job(f"j{n}", rng.choice([2, 4, 8, 16]), rng.choice([4, 8, 16]), ports)]
    ending = rng.sample(range(running), running // 4)
    timed = [(5_000 + 1_000 * step, [ReleaseReported(f"r{n}", f"r{n}-0")]) for step, n in enumerate(ending)]
    return Shape([(0, setup), (1_000, gangs), (4_000, [])], timed, len(ending), "Released")


PORT_SHAPES = {
    "ports-daemon-set": daemon_set,
    "ports-one-a-node": partial(one_a_node, "fair"),
    "ports-one-a-node-binpack": partial(one_a_node, "binpacking"),
    "ports-behind-daemons": behind_daemons,
    "ports-evicting": partial(evicting, WEB),
    "ports-jobs-apart": partial(jobs_apart, "yunikorn"),
    "ports-jobs-apart-backfill": partial(jobs_apart, "backfill"),
    "protected-evicting": partial(evicting, None),
}
