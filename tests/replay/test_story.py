import pytest
from schedlog.replay.sentences import sentence
from support.cli import run_cli
from support.journals import read_events
from support.story import CONFIG, application, ask, node, play


def told(log, name, *options):
    return [line["sentence"] for line in run_cli("events", log, "--for", name, "--json", *options, expect=0).json_lines]


@pytest.fixture(scope="module")
def preemption(tmp_path_factory):
    lines = [{"at": 0, "type": "ConfigLoaded", "text": CONFIG}, node("n1")]
    lines += [application("web", queue="root.mlops"), ask("web", "w1", 2), ask("web", "w2", 2)]
    lines += [application("train", queue="root.ml.train", at=1), ask("train", "t1", 2)]
    lines += [{"at": 100, "type": "NodeCordoned", "node": "n1"}]
    lines += [{"at": 200, "type": "ReleaseReported", "app": "web", "key": "w2", "reason": "PREEMPTED_BY_SCHEDULER"}]
    return play(tmp_path_factory.mktemp("preemption"), lines)


def test_an_ask_is_told_with_its_swap_partner(story):
    assert [line for line in told(story, "r1") if "p1" in line] == [
        "r1, bound for n1, began to replace placeholder p1 on n1.",
        "Placeholder p1 of gang was asked to leave n1 for r1 to replace it.",
        "The cluster reported the end of p1 (PLACEHOLDER_REPLACED).",
        "Placeholder p1 of gang left n1: it was replaced by r1.",
        "Placeholder p1 made way for r1.",
        "r1 of gang was placed on n1 with vcore 1.5, in place of placeholder p1.",
    ]
    assert not any("web" in line for line in told(story, "gang"))
    assert "Node n3 joined with memory 8Gi, vcore 4." in run_cli("events", story, "--for", "n3", expect=0).stdout


@pytest.mark.parametrize("name", ["web", "w2", "train", "t1", "n1"])
def test_both_sides_of_a_preemption_hear_of_each_other(preemption, name):
    assert {
        "t1 of train in root.ml.train began to preempt on n1 (guarantee).",
        "w2 of web was asked to leave n1 for t1, which preempted it to reach its queue's guarantee.",
        "w2 of web left n1: it was preempted.",
    } <= set(told(preemption, name))


def test_every_event_of_the_story_has_a_whole_sentence(story):
    assert [text for cycle in read_events(story) for event in cycle if set(text := sentence(event)) & set("{[")] == []


def test_ranges_and_mistakes(story):
    assert told(story, "gang", "--from", "2026-03-01T11:00", "--limit", "1") == ["The cluster reported the end of r1."]
    assert "Nothing happened" in run_cli("events", story, "--for", "n3", "--to", "+1h", expect=0).stderr
    assert "Did you mean gang?" in run_cli("events", story, "--for", "gnag", expect=2).stderr
    assert "--for chooses" in run_cli("events", story, "--for", "gang", "--node", "n1", expect=2).stderr
