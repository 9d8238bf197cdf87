"""Writes the scenario of a full cluster: `python full_cluster.py FILE RUNNING`.

It fills up in the first 100 seconds. For the next 100, allocations end and others take their room. All that time two
asks wait, since no node is large enough. `stuck` may evict nobody, and `entitled` is within its queue's guarantee.
"""

import json
import sys
from pathlib import Path

from generated import write_lines

PER_NODE, PER_APP, QUEUES, STEPS = 40, 50, 100, 100
SIZE = {"vcore": 1, "memory": "4Gi"}
TOO_LARGE = {"vcore": PER_NODE + 1}


def lines(running):
    apps, per_step = running // PER_APP, running // STEPS
    queues = [{"name": f"q{q}", "resources": {"guaranteed": {"vcore": running // QUEUES}}} for q in range(QUEUES)]
    queues.append({"name": "idle", "resources": {"guaranteed": TOO_LARGE}})
    root = {"name": "root", "submitacl": "*", "queues": queues}
    yield {"at": 0, "type": "ConfigLoaded", "text": json.dumps({"partitions": [{"name": "default", "queues": [root]}]})}
    for n in range(running // PER_NODE):
        yield {"type": "NodeAdded", "node": f"n{n}", "resources": {"vcore": PER_NODE, "memory": f"{4 * PER_NODE}Gi"}}
    for a in range(apps):
        yield {"type": "AppSubmitted", "app": f"a{a}", "user": f"u{a % 500}", "queue": f"root.q{a % QUEUES}"}
    yield {"type": "AppSubmitted", "app": "b", "user": "u0", "queue": "root.idle"}
    for k in range(2 * running):
        at, app = k // per_step, f"a{k % apps}"
        if k == running:
            yield {"at": at, "type": "AskSubmitted", "app": "a0", "key": "stuck", "resources": TOO_LARGE}
            yield {"type": "AskSubmitted", "app": "b", "key": "entitled", "resources": TOO_LARGE}
        if k >= running:
            yield {"at": at, "type": "ReleaseReported", "app": app, "key": f"k{k - running}"}
        yield {"at": at, "type": "AskSubmitted", "app": app, "key": f"k{k}", "resources": SIZE}


if __name__ == "__main__":
    write_lines(Path(sys.argv[1]), lines(int(sys.argv[2])))
