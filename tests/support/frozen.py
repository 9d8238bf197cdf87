"""What each release made of its frozen logs, and the checks that today's release makes the same of them."""

import json

from schedlog.scheduler.core.engine import ENGINE_VERSION
from support.releases import FROZEN, TODAY

EXPECTED = {file.parent.name: json.loads(file.read_bytes()) for file in sorted(FROZEN.glob("*/expected.json"))}
NEW_NODE = {"type": "NodeAdded", "node": "new", "resources": {"vcore": 64, "memory": "64Gi"}}


def verify(log, expected, *options):
    """Only the engine that decided a log can prove it."""
    return TODAY.cli("verify", log, *options, "--json", expect=0 if expected["engine"] == ENGINE_VERSION else 3).json


def assert_verifies(log, expected):
    verdict = verify(log, expected)
    decisions = "passed" if expected["engine"] == ENGINE_VERSION else "not checkable"
    assert (verdict["head"], verdict["events"]) == (expected["head"], expected["events"])
    assert verdict["checks"] == {"chain": "passed", "fold": "passed", "decisions": decisions}
    assert verdict.get("checkpoints", 0) == expected.get("checkpoints", 0)


def _as_far_as(frozen, state):
    """A later release may say more of a state or of a thing in it, but names the same things."""
    state = {part: state[part] for part in frozen}
    for part in ("nodes", "queues", "apps", "asks"):
        state[part] = {
            name: {field: thing[field] for field in frozen[part].get(name, thing)}
            for name, thing in state[part].items()
        }
    return state


def assert_reads_as_it_did(log, release, expected):
    assert_verifies(log, expected)
    assert TODAY.events(log)[-1]["seq"] == expected["state"]["seq"]
    assert _as_far_as(expected["state"], TODAY.cli("state", log, "--json").json) == expected["state"]
    for title, rows in expected["sql"].items():
        assert TODAY.cli("sql", log, EXPECTED[release]["queries"][title], "--json").json == rows, title


def assert_audits_as_it_did(log, expected):
    audit = TODAY.cli("audit", log, "--json", expect=0 if expected["audit"]["ok"] else 1).json
    assert {check["name"]: check["status"] for check in audit["checks"]}.items() >= expected["audit"]["checks"].items()


def added_to(log, expected):
    """The events after the frozen ones, in a log that still verifies and once had the frozen head."""
    verify(log, expected, "--head", expected["head"])
    return [event for event in TODAY.events(log) if event["seq"] > expected["state"]["seq"]]
