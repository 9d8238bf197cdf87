"""The page's placeholders and swaps, against the command, the events and `why`."""

import csv
import random
from collections import Counter

import pytest
from schedlog import api
from schedlog.journal import Journal, open_store
from schedlog.scheduler.core import State, ask_events
from schedlog.schemas import events as ev
from schedlog.workloads.importing.import_writer import ImportWriter
from support.cli import run_cli
from support.data import shared_data
from support.simulation.runner import play_seed
from support.slices import commits, cut
from support.story import application, ask, node, play

OUTCOMES = ("replaced", "timed_out", "lost", "open", "confirmed", "reversed", "swapping")


def compare(location):
    """Checks that the page's end equals the command's, and that each count is the length of its list."""
    with api.open_log(location) as log, api.TimeMachine(location) as machine:
        report = log.analytics.placeholders(outcome="lost")
        pages = {outcome: machine.placeholders(outcome=outcome) for outcome in OUTCOMES}
    page, total = pages["lost"], report.total
    assert page["counts"] == {name: getattr(total, name, total.replaced) for name in OUTCOMES}
    assert page["counts"] == {name: each["total"] for name, each in pages.items()}
    assert [(row["end_seq"], row["cause"]) for row in page["rows"]] == [(e.end_seq, e.cause) for e in report.listed]
    assert all(row["cause"] for name in ("lost", "timed_out", "reversed") for row in pages[name]["rows"])
    assert {name: idle["seconds"] for name, idle in page["idle"].items()} == total.idle_resource_seconds
    assert page["notes"] == [*report.starts, *report.losses, *report.notes]
    return report, pages


def told_of(log, name, at):
    statements = [each for account in log.why(name, at).accounts for each in account.statements]
    return " ".join(line for each in statements for line in (each.text, *each.details))


@pytest.mark.parametrize("seed", [13])
def test_a_hostile_history_and_its_slice(tmp_path, seed):
    events = play_seed(seed, location := tmp_path / "log").events
    _, pages = compare(location)
    reversals = [event for event in events if event.type == "ReplacementReversed"]
    assert [row["end_seq"] for row in pages["reversed"]["rows"]] == [event.seq for event in reversals][::-1] != []
    with api.open_log(location) as log, api.TimeMachine(location) as machine:
        for event in reversals:
            for name in (event.key, event.partner_key, event.app):
                assert f"(#{event.seq}), because" in told_of(log, name, event.seq)
        for seq in random.Random(seed).sample(range(1, len(events)), 5):
            so_far, page = Counter(event.type for event in events[:seq]), machine.placeholders(seq, outcome="open")
            ended = page["counts"]["confirmed"], page["counts"]["reversed"]
            assert ended == (so_far["ReplacementConfirmed"], so_far["ReplacementReversed"])
            live = {key: each["node"] for key, each in log.state(seq)["asks"].items() if each["placeholder"]}
            assert {row["placeholder_key"]: row["placeholder_node"] for row in page["rows"]} == live
    part, _ = compare(cut(location, next(seq for seq in commits(location) if seq > reversals[0].seq), tmp_path / "cut"))
    assert part.starts


def test_every_reversal_is_found_and_namesakes_stay_apart(tmp_path):
    def gang(at, *keys):
        holds = (ask("g", key, 4, task_group="w", placeholder=True) for key in keys)
        return [application("g", gang_total={"vcore": 4}, at=at), *holds]

    lines = [
        *(node(name, 4) for name in ("n1", "n2", "n3")),
        *gang(0, "p1", "p2", "p3"),
        ask("g", "real", 4, task_group="w", at=5),
        {"at": 10, "type": "NodeRemoved", "node": "n1", "actor": "ops"},
        {"at": 20, "type": "NodeRemoved", "node": "n2"},
        {"at": 30, "type": "ReleaseReported", "app": "g", "key": "p3", "reason": "PLACEHOLDER_REPLACED"},
        {"at": 40, "type": "AppRemoved", "app": "g"},
        *gang(50, "p1"),
        {"at": 60, "type": "AppRemoved", "app": "g"},
    ]
    location = play(tmp_path, lines)
    report, pages = compare(location)
    second, first = pages["reversed"]["rows"]
    assert [row["cause"] for row in (first, second)] == ["node n1 was removed", "node n2 was removed"]
    holders = [(each["app_seq"], each["seconds"], each["reused"]) for each in pages["open"]["idle"]["vcore"]["most"]]
    assert holders == [(report.groups[0].app_seq, 240, True), (report.groups[1].app_seq, 40, True)]
    with api.open_log(location) as log:
        for at in ("+25s", "+35s", "+45s"):  # It is swapping, placed and ended.
            for name, rows in {"real": (first, second), "g": (first, second), "p1": (first,)}.items():
                told = told_of(log, name, at)
                assert told.count("was reversed at") == len(rows)
                assert all(f"(#{row['end_seq']}), because a node of the swap was removed" in told for row in rows)
                assert "(n1), claimed actor ops" in told
        assert "reversed" not in told_of(log, "g", None) + told_of(log, "p1", None)
    assert "node n2 was removed" in run_cli("placeholders", location, "--list", "reversed", expect=0).stdout
    listed = csv.DictReader(run_cli("placeholders", location, "--list", "lost", "--csv", expect=0).stdout.splitlines())
    assert [row["reason"] for row in listed] == ["app-removed", "node-removed", "node-removed"]
    assert "choose from replaced" in run_cli("placeholders", location, "--list", "gone", expect=2).stderr


def test_an_import_with_a_gap_claims_no_swap_time(tmp_path):
    files = [shared_data("yunikorn", "recorded", "overflow", name) for name in ("events-batch.json", "dump-end.json")]
    run_cli("import", *files, "--log", tmp_path / "log", expect=0)
    report, _ = compare(tmp_path / "log")
    assert (report.total.replaced, report.total.swap_mean_s) == (2, None)
    assert "1 gap" in report.notes[1] and "how long 2 confirmed swaps took" in report.notes[2]


def test_an_import_that_pairs_the_same_two_again_counts_each_once(tmp_path):
    with open_store(tmp_path / "log") as store, Journal(store) as journal:
        writer = ImportWriter(journal, State())
        writer.ensure_queue("root.a")
        writer.record(ev.NodeAdded("n", {"vcore": 8000}))
        writer.submit_app("g", "ann", "root.a")
        held, unseen = (writer.submit_ask("g", key, {"vcore": 1000}, task_group="w", placeholder=True) for key in "pq")
        real = writer.submit_ask("g", "real", {"vcore": 1000}, task_group="w")
        for key in "pq":
            writer.allocate(key, "n")
        writer.start_swap(real, held, "n")
        writer.record(ask_events.swap_step(ev.ReplacementReversed, real, real.node, held, "placeholder-released"), True)
        writer.start_swap(real, held, "n")
        writer.finish_swap(real, held)
        writer.end(unseen.key, inferred=True)
        writer.finish()
    report, pages = compare(tmp_path / "log")
    assert (report.total.asked, report.total.replaced, report.total.reversed) == (2, 1, 1)
    assert pages["reversed"]["rows"][0]["inferred"] and [each.reason for each in report.listed] == ["unknown"]


def test_many_reversals_are_paged_and_why_counts_those_that_it_does_not_list(tmp_path):
    asks = [ask("g", f"{kind}{at}", 1, task_group="w", placeholder=kind == "p") for kind in "pr" for at in range(205)]
    location = play(tmp_path, [node("n", 205), application("g"), *asks, {"at": 5, "type": "AppRemoved", "app": "g"}])
    with api.open_log(location) as log, api.TimeMachine(location) as machine:
        pages = [machine.placeholders(outcome="reversed", offset=offset) for offset in (0, 100, 200)]
        told = told_of(log, "g", None)
    assert [row["real_key"] for page in pages for row in page["rows"]] == [f"r{at}" for at in reversed(range(205))]
    assert told.count("was reversed at") == 200 and "5 earlier swaps, because the application was removed" in told
