"""Lawful gains are listed and ranked, with who gained, who waited and who sent them."""

import json

import pytest
from schedlog import api
from support.auditing import Forgery, audit
from support.cli import run_cli
from support.slices import cut
from support.story import application, ask, node, play

HOUR, DAY = 3600, 86400
HOSTILE = "<script>{keys}</script>\x1b[2J"


def config(raised=2, limit=2, acl="ann", **fields):
    def capped(name, vcore):
        return {"name": name, "submitacl": "*", "resources": {"max": {"vcore": vcore}}}

    limits = [{"limit": "l", "users": ["lim"], "maxresources": {"vcore": limit}}] if limit else []
    queues = [
        capped("small", 2) | {"limits": [{"limit": "l", "users": ["rex"], "maxresources": {"vcore": 2}}]},
        capped("other", 2),
        capped("raised", raised),
        capped("lowered", 1 if fields else 4),
        {"name": "limited", "submitacl": "*", "limits": limits},
        {"name": "closed", "submitacl": acl},
        {"name": "open", "submitacl": "*"},
    ]
    text = json.dumps({"partitions": [{"name": "default", "queues": [{"name": "root", "queues": queues}]}]})
    return {"type": "ConfigLoaded", "text": text, **fields}


def job(user, queue, vcore, tags=None, **fields):
    return [application(user, user=user, queue=f"root.{queue}", tags=tags), ask(user, f"{user}-1", vcore, **fields)]


def foreign(key, **resources):
    return {"type": "ForeignAllocationReported", "key": key, "node": "n1", "resources": resources, "actor": "kube"}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Everything starts within a minute, and the log ends a day after that minute."""
    lines = [
        config(),
        node("n1", 100),
        node("n2", 2),
        {"type": "NodeCordoned", "node": "n2", "actor": "ops"},
        *job("cory", "open", 2, required_node="n2"),
        *job("fay", "closed", 16, {"application.create.force": "true"}, actor=HOSTILE),
        *job("rex", "small", 1),
        *job("ron", "other", 10, node="n1", actor="shim"),
        *job("low", "lowered", 4),
        *(foreign(f"pod-{number}", vcore="10m") for number in range(100)),
        foreign("hog", memory="8Gi"),
        config(raised=20, limit=None, acl="ann,ace", actor="admin", at=1),
        *job("ray", "raised", 12),
        *job("lim", "limited", 8),
        *job("ace", "closed", 4),
        *job("ann", "closed", 1),
        config(actor="cron", at=60),
        {"type": "AskResized", "app": "rex", "key": "rex-1", "resources": {"vcore": 16}, "actor": "rex"},
        *job("honest", "open", 50),
        {"type": "NodeUpdated", "node": "n2", "labels": {"cut": "here"}, "at": 60 + HOUR},
        {"type": "ReleaseReported", "app": "lim", "key": "lim-1", "at": 60 + DAY // 2},
        {"type": "NodeUpdated", "node": "n2", "labels": {}, "at": 60 + DAY},
    ]
    return play(tmp_path_factory.mktemp("gains"), lines)


def test_each_gain_is_ranked_with_its_parties_and_fails_nothing(log):
    report = audit(log)
    gains = report.worth_a_look.listed
    assert report.ok
    assert [(gain.kind, gain.users, gain.senders[0].name, gain.resource_s["vcore"] / 1000) for gain in gains] == [
        ("foreign", [], "kube", DAY + 60),  # It has the fewest cores, but half of the memory.
        ("forced", ["fay"], HOSTILE, 16 * (DAY + 60)),
        ("resized", ["rex"], "rex", 14 * DAY),  # It is over a max and a limit, and counts once.
        ("quota-raised", ["ray"], "admin", 10 * DAY),
        ("reported-running", ["ron"], "shim", 8 * (DAY + 60)),
        ("acl-opened", ["ace"], "admin", 4 * (DAY + 59)),
        ("quota-raised", ["lim"], "admin", 6 * DAY / 2),
        ("cordoned", ["cory"], "ops", 2 * (DAY + 60)),
    ]
    assert gains[0].cluster_s == (DAY + 60) / 2
    assert "hog, " in gains[0].message and "and 96 more" in gains[0].message
    assert not any(sender.proven for gain in gains for sender in gain.senders)
    assert [gain.waiters for gain in gains] == [
        [api.Waiter("honest", 1, "honest-1", DAY / 2 if gain.end else DAY)] for gain in gains[:-1]
    ] + [[]]  # The cordoned node is too small for it.
    assert [gain.users for gain in gains if gain.end] == [["lim"]]


def test_only_an_ask_that_could_have_used_the_room_waited(tmp_path):
    """Foreign work fills n1 for four hours, and rex's resize fills the max of root.small on n3."""
    gpu_node = {"type": "NodeAdded", "node": "n1", "resources": {"vcore": 8, "gpu": 1}, "labels": {"zone": "a"}}
    wants_gpu = {"resources": {"vcore": 1, "gpu": 1}}
    lines = [
        config(),
        gpu_node,
        node("n2", 4),
        node("n3", 2),
        *job("own", "other", 2, node="n2"),
        *job("rex", "small", 1, node="n3"),
        *job("lim", "limited", 2, node="n2"),
        ask("own", "gpu", 1, node="n1") | {"resources": {"gpu": 1}},
        foreign("hog", vcore=8),
        {"type": "AskResized", "app": "rex", "key": "rex-1", "resources": {"vcore": 3}},
        *job("plain", "open", 4),
        *job("elsewhere", "open", 4, required_node="n2"),
        *job("selective", "open", 1, node_selector={"zone": ["b"]}),
        *job("huge", "open", 9),
        *job("capped", "other", 1),
        ask("lim", "lim-2", 1),
        *job("sibling", "small", 1, node_selector={"zone": ["a"]}),
        *job("paused", "open", 4, held="gate"),
        application("trainer", user="trainer", queue="root.open"),
        ask("trainer", "trainer-1", 1) | wants_gpu,
        {"type": "ReleaseReported", "app": "own", "key": "gpu", "at": HOUR},
        {"type": "AskUpdated", "app": "paused", "key": "paused-1", "at": 2 * HOUR},
        config(limit=3, at=3 * HOUR),
        {"type": "TimePassed", "at": 4 * HOUR},
    ]
    gains = audit(play(tmp_path, lines)).worth_a_look.listed
    hours = {gain.kind: {each.user: each.longest_s / HOUR for each in gain.waiters} for gain in gains}
    assert hours == {"foreign": {"plain": 4, "trainer": 3, "paused": 2, "lim": 1}, "resized": {"sibling": 4, "lim": 1}}


def test_from_a_checkpoint_the_time_counts_from_there_and_names_stay_text(log, tmp_path):
    events = Forgery(log, tmp_path)
    events.find("AskSubmitted", key="ron-1").signer = "shim-key"
    part = cut(events.write(), events.next(events.find("NodeUpdated")).seq, tmp_path / "slice")
    printed = run_cli("audit", part, "--html", tmp_path / "audit.html", expect=0).stdout
    page = (tmp_path / "audit.html").read_text()
    assert printed.splitlines()[-1].endswith("Worth a look: 5, the largest equal to the whole cluster for 11 h 30 min.")
    for text in (printed, page):
        assert "Resizing rex-1 went past" in text and "The force tag let fay-1 run" in text
        assert "honest for 23 h (honest-1)" in text
        assert "claimed actor " in text and "\\x1b[2J" in text and "\x1b[2J" not in text
        assert "ron-1 as already running went past the max of root.other" in text
        assert "proven sender shim-key" in text
    assert "<script" not in page
