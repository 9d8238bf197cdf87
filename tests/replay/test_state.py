import pytest
from schedlog.api import open_log
from schedlog.scheduler.core.engine import Engine
from schedlog.schemas.events import LogOpened
from support.cli import run_cli
from support.forgery import first_of, write_forged
from support.journals import read_events
from support.story import application, ask, events_of, node, play


def state_of(log, *options):
    return run_cli("state", log, "--json", *options, expect=0).json


def test_the_end_is_folded_without_deciding(story, monkeypatch):
    monkeypatch.delattr(Engine, "cycle")
    state = state_of(story)
    assert (state["seq"], state["time"]) == (len(events_of(story)), "2026-03-01T12:00:00Z")
    assert state["queues"]["root.mlops"]["allocated"] == {"vcore": 3}
    assert state["queues"]["root.mlops"]["pending"] == {"vcore": 64}
    assert {key: each["state"] for key, each in state["asks"].items()} == {"w1": "allocated", "huge": "pending"}


@pytest.mark.parametrize("when", ["2026-03-01T09:20:00Z", "2026-03-01 09:20:59", "+20m", "-2h40m"])
def test_a_swap_in_flight(story, when):
    asks = state_of(story, "--at", when)["asks"]
    assert asks["r1"]["state"] == "replacing"
    assert asks["p1"]["release_requested"] == "PLACEHOLDER_REPLACED"


def test_every_seq_can_be_shown_even_in_mid_cycle(story):
    running = set()
    for event in events_of(story):
        if event["type"] in ("Allocated", "Released"):
            running ^= {event["key"]}
        state = state_of(story, "--at", f"#{event['seq']}")
        assert state["seq"] == event["seq"]
        assert {key for key, each in state["asks"].items() if each["state"] == "allocated"} == running
        assert f"At #{event['seq']}, " in run_cli("state", story, "--at", f"#{event['seq']}", expect=0).stdout


@pytest.mark.parametrize("when", ["#0", "#9999", "2020-01-01", "2026-03-01T12:00:01Z", "-4h", "+999999999999999w"])
def test_a_moment_outside_says_what_the_log_covers(story, when):
    covers = f"#1 to #{len(events_of(story))}, from 2026-03-01T09:00:00Z to 2026-03-01T12:00:00Z"
    assert covers in run_cli("state", story, "--at", when, expect=2).stderr


def test_a_log_on_the_wall_clock_holds_until_now(tmp_path):
    cycles = read_events(play(tmp_path, [node("n1")]))
    first_of(cycles, LogOpened).clock = "wall"
    log = write_forged(tmp_path / "wall", cycles)
    assert list(state_of(log, "--at", "2001-01-01")["nodes"]) == ["n1"]
    run_cli("state", log, "--at", "8000-01-01", expect=2)


def test_the_tree_puts_applications_under_their_queues(story):
    lines = run_cli("state", story, "--at", "2026-03-01T10:00", expect=0).stdout.splitlines()
    top = next(index for index, line in enumerate(lines) if line.startswith("root"))
    expected = ["root ", "├─ root.ml ", "│  └─ root.ml.train ", "│     └─ gang ", "└─ root.mlops ", "   └─ web "]
    assert [line[: len(start)] for line, start in zip(lines[top:], expected, strict=False)] == expected
    assert lines[top + 3].split()[-4:] == ["Running", "ann", "vcore", "1.5"]


def test_a_large_cluster_is_summed_up_unless_all_is_asked_for(tmp_path):
    lines = [node(f"n{i:04}", vcore=1) for i in range(1000)]
    lines += [line for i in range(1500) for line in (application(f"a{i}"), ask(f"a{i}", f"k{i}", 1))]
    log = play(tmp_path, [*lines, {"at": 1, "type": "NodeCordoned", "node": "n0777"}])
    brief = run_cli("state", log, expect=0).stdout
    assert len(brief.splitlines()) < 120
    assert "1,470 more applications" in brief
    assert "1 cordoned" in brief
    assert "n0777  " in brief
    everything = run_cli("state", log, "--all", expect=0).stdout
    assert all(f"n{i:04} " in everything and f" a{i} " in everything for i in range(1000))


def test_the_api_gives_what_the_command_prints(story):
    with open_log(story) as log:
        assert log.state(at=20) == state_of(story, "--at", "#20")


@pytest.mark.parametrize(
    ("options", "queues", "apps", "asks", "nodes"),
    [
        (["--queue", "ML"], ["root", "root.ml", "root.ml.train"], ["gang"], ["r1"], ["n1"]),
        (["--app", "web"], ["root", "root.mlops"], ["web"], ["w1", "huge"], ["n2"]),
        (["--node", "n2"], ["root", "root.mlops"], ["web"], ["w1"], ["n2"]),
        (["--user", "ann", "--node", "n1"], ["root", "root.ml", "root.ml.train"], ["gang"], ["r1"], ["n1"]),
        (["--app", "web", "--queue", "ml"], ["root", "root.ml"], [], [], []),
    ],
)
def test_filters(story, options, queues, apps, asks, nodes):
    state = state_of(story, "--at", "+1h", *options)
    assert [list(state[part]) for part in ("queues", "apps", "asks", "nodes")] == [queues, apps, asks, nodes]
    assert ("gang" in run_cli("state", story, "--at", "+1h", *options, expect=0).stdout) == ("gang" in apps)


def test_an_unknown_name_suggests_near_ones(story):
    assert "no application 'wbe'. Did you mean web?" in run_cli("state", story, "--app", "wbe", expect=2).stderr


def test_a_bar_shows_use_against_the_guarantee_and_the_max(story):
    assert "███░|░░░░░░░░ vcore 25% of max, 75% of guaranteed" in run_cli("state", story, "--at", "+1h").stdout


def test_a_bar_says_whose_max_it_ends_at(tmp_path):
    tree = "{name: a, resources: {max: {vcore: 16}}}, {name: b, resources: {max: {vcore: 2}}, queues: [{name: c}]}"
    text = f'partitions: [{{name: default, queues: [{{name: root, submitacl: "*", queues: [{tree}]}}]}}]'
    lines = [{"type": "ConfigLoaded", "text": text}, node("n1", 10)]
    lines += [application("x", queue="a"), ask("x", "k1", 4), application("y", queue="root.b.c"), ask("y", "k2", 1)]
    shown = run_cli("state", play(tmp_path, lines), expect=0).stdout
    assert [line.partition("░  vcore ")[2] for line in shown.splitlines() if "░" in line] == [
        "50% of the cluster",
        "40% of the cluster",
        "50% of max",
        "50% of the max of root.b",
    ]
