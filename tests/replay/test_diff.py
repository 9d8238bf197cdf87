import pytest
from schedlog.cli.diff import _change
from schedlog.schemas.events import LogOpened
from support.cli import run_cli
from support.forgery import first_of, write_forged
from support.journals import read_events
from support.story import STORY, ask, node, play


def variant(tmp_path, old, *new):
    at = STORY.index(old)
    return play(tmp_path, [*STORY[:at], *new, *STORY[at + 1 :]])


def test_another_opening_is_no_difference(story, tmp_path):
    cycles = read_events(story)
    first_of(cycles, LogOpened).origin = "derived"
    assert "are the same" in run_cli("diff", story, write_forged(tmp_path / "copy", cycles), expect=0).stdout


@pytest.mark.parametrize("lines", [1, 3, 10, len(STORY) - 1])
def test_a_prefix_is_said_to_be_one(story, tmp_path, lines):
    short = play(tmp_path, STORY[:lines])
    assert "A is a prefix of B" in run_cli("diff", short, story, expect=1).stdout
    found = run_cli("diff", story, short, "--json", expect=1).json
    assert (found["relation"], found["parting"]["b"]["event"]) == ("b-is-prefix", None)


def test_waits_that_round_alike_are_given_in_seconds():
    assert _change("wait_s", 3601, 7200) == "wait 1 h → 2 h"
    assert _change("wait_s", 3601.0, 3602.5) == "wait 3,601 s → 3,602.5 s"


def test_the_parting_has_both_contexts(story, tmp_path):
    other = variant(tmp_path, ask("web", "w1", 3), ask("web", "w1", 30))
    found = run_cli("diff", story, other, "--json", expect=1).json
    a, b = found["parting"]["a"], found["parting"]["b"]
    assert found["parting"]["fields"] == ["resources"]
    assert (a["event"]["resources"], b["event"]["resources"]) == ({"vcore": 3}, {"vcore": 30})
    assert a["before"] == b["before"]
    assert (a["before"][-1]["type"], a["after"][0]["seq"]) == ("AppAccepted", a["event"]["seq"] + 1)
    (web,), (queue,) = found["outcomes"]["apps"], found["outcomes"]["queues"]
    assert (web["name"], web["a"]["wait_s"], web["b"]["wait_s"]) == ("web", 0, None)
    assert (queue["name"], queue["a"]["started"], queue["b"]["started"]) == ("root.mlops", 1, 0)
    assert "state Running → Accepted, wait 0 s → none" in run_cli("diff", story, other, expect=1).stdout
    assert "outcome" not in run_cli("diff", story, other, "--first", expect=1).stdout.split("Compared")[1]


def test_an_extra_node_does_not_hide_the_decision_that_it_changes(story, tmp_path):
    other = variant(tmp_path, node("n2"), node("n2"), node("z", vcore=64))
    found = run_cli("diff", story, other, "--json", expect=1).json
    assert found["parting"]["b"]["event"]["node"] == "z"
    assert found["decision"]["b"]["event"]["app"] == "web"


def test_a_missing_log_is_bad_input(story, tmp_path):
    assert "There is no log" in run_cli("diff", story, tmp_path / "none", expect=2).stderr
