import json

from support.cli import run_cli

CONFIG = """partitions:
- name: default
  placementrules: [{name: provided, create: true}]
  queues:
  - name: root
    submitacl: "*"
    queues:
    - {name: batch, resources: {max: {vcore: %s}}%s}
"""
LIMIT = ", limits: [{users: [bob], maxapplications: 2}]"


def quota_tag(cores):
    return {"namespace.resourcequota": json.dumps({"resources": {"vcore": {"value": 1000 * cores}}})}


def test_every_change_and_refusal_is_listed(tmp_path):
    load = {"type": "ConfigLoaded"}
    app = {"type": "AppSubmitted", "user": "cy", "queue": "root.team"}
    lines = [
        {"type": "NodeAdded", "node": "n1", "resources": {"vcore": 4}},
        load | {"text": CONFIG % (4, LIMIT)},
        load | {"text": CONFIG % ("8500m", ""), "actor": "ann", "comment": "more\x1b[2J", "at": 60},
        load | {"text": CONFIG % ("8500m", "") + "# reworded"},
        load | {"text": CONFIG % ("8500m", "") + "# reworded"},
        load | {"text": '"actor": "eve"\n[' + "#" * 70_000, "actor": 'b"ob', "comment": "oops"},
        app | {"app": "a", "tags": quota_tag(1)},
        app | {"app": "b", "tags": quota_tag(2)},
        app | {"app": "c", "queue": "root.other"},
    ]
    (tmp_path / "inputs").write_text("\n".join(map(json.dumps, lines)))
    run_cli("run", tmp_path / "inputs", "--log", tmp_path / "log")
    changes = run_cli("config", "history", tmp_path / "log", "--json", expect=0).json
    kinds = ["built-in", "loaded", "loaded", "loaded", "ignored", "rejected", "tags", "tags"]
    assert [change["kind"] for change in changes] == kinds
    _, _, raised, reworded, _, rejected, _, tagged = changes
    assert (raised["time"], raised["actor"]) == ("1970-01-01T00:01:00Z", "ann")
    assert [tuple(each.values()) for each in raised["differences"]] == [
        ("queue", "root.batch", None, "max", "vcore", 4, 8.5),
        ("user", "root.batch", "bob", "exists", None, True, None),
        ("user", "root.batch", "bob", "max_apps", None, 2, None),
    ]
    assert reworded["differences"] == []
    assert (rejected["actor"], rejected["comment"], rejected["differences"]) == ('b"ob', "oops", [])
    assert tagged["app"] == "b"
    assert [(each["queue"], each["before"], each["after"]) for each in tagged["differences"]] == [("root.team", 1, 2)]

    text = run_cli("config", "history", tmp_path / "log", expect=0).stdout
    assert "  queue root.batch: max vcore 4 -> 8.5\n  limit of user bob in root.batch: removed\n" in text
    assert "claimed actor ann" in text and "\x1b" not in text


def test_placement_rules_and_refusals_are_printed_briefly(tmp_path):
    rule = "{name: user, create: true, parent: {name: fixed, value: root.people}}, {name: provided}"
    before = CONFIG % (4, "")
    texts = [before, before.replace("{name: provided, create: true}", rule), "a: ["]
    (tmp_path / "inputs").write_text("\n".join(json.dumps({"type": "ConfigLoaded", "text": text}) for text in texts))
    run_cli("run", tmp_path / "inputs", "--log", tmp_path / "log")
    printed = run_cli("config", "history", tmp_path / "log", expect=0).stdout
    assert 'rules provided(create) -> user(create) under fixed(value "root.people"), then provided\n' in printed
    assert printed.count("[syntax]") == 1
