"""A short scenario with a swap, a backlog, refusals and a timer, for the tests that read a log back."""

import json

from schedlog.journal import open_store
from schedlog.scheduler.driver.virtual import open_virtual
from schedlog.schemas.requests import build_request
from support.cli import run_cli

CONFIG = """\
partitions:
  - name: default
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: ml
            queues:
              - {name: train, resources: {max: {vcore: 6}, guaranteed: {vcore: 2}}}
          - name: mlops
"""


def ask(app, key, vcore, **fields):
    return {"type": "AskSubmitted", "app": app, "key": key, "resources": {"vcore": vcore}, **fields}


def node(name, vcore=4, **fields):
    return {"type": "NodeAdded", "node": name, "resources": {"vcore": vcore, "memory": "8Gi"}, **fields}


def application(name, **fields):
    return {"type": "AppSubmitted", "app": name, "user": "ann", **fields}


STORY = [
    {"at": "2026-03-01T09:00:00Z", "type": "ConfigLoaded", "text": CONFIG},
    node("n1", labels={"zone": "a", "rack": "1", "disk": "ssd"}),
    node("n2"),
    application("gang", queue="root.ml.train", gang_total={"vcore": 2}, at="2026-03-01T09:10:00Z"),
    ask("gang", "p1", 2, task_group="w", placeholder=True),
    ask("gang", "r1", "1500m", task_group="w", at="2026-03-01T09:20:00Z"),
    {"at": "2026-03-01T09:21:00Z", "type": "ReleaseReported", "app": "gang", "key": "p1"}
    | {"reason": "PLACEHOLDER_REPLACED"},
    application("web", queue="root.mlops", at="2026-03-01T10:00:00Z"),
    ask("web", "w1", 3),
    ask("web", "huge", 64),
    application("lost", queue="root.nowhere", at="2026-03-01T10:30:00Z"),
    {"type": "NodeRemoved", "node": "n9"},
    {"at": "2026-03-01T11:00:00Z", "type": "ReleaseReported", "app": "gang", "key": "r1"},
    node("n3", at="2026-03-01T12:00:00Z"),
]


def write_scenario(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def play(folder, lines=STORY, log=None):
    """Runs the lines into a log, by default `folder/log`, and returns its location."""
    log = log or folder / "log"
    run_cli("run", write_scenario(folder / "scenario.jsonl", lines), "--log", log, expect=0)
    return log


def play_unvetted(folder, lines):
    """As release 0.1.0 played them, which gave any well-formed request to the engine. `at` is in seconds."""
    with open_store(folder / "log") as store, open_virtual(store) as writer:
        for line in lines:
            fields = dict(line)
            writer.play(round(fields.pop("at", 0) * 1000), [build_request(fields)])
    return folder / "log"


def events_of(log, *options):
    return run_cli("events", log, "--json", *options, expect=0).json_lines
