"""The queue tree, its chart and the nodes, against `state` and the usage report."""

import json
import re

import pytest
from playwright.sync_api import expect
from schedlog import api
from support.backfill import BACKFILL, gang
from support.cli import run_cli
from support.slices import commits, cut
from support.story import application, ask, node, play

DRAINING = "2026-03-02T09:22:00Z"


def config(*queues, at):
    root = {"name": "root", "submitacl": "*", "queues": list(queues)}
    text = json.dumps({"partitions": [{"name": "default", "queues": [root]}]})
    return {"at": at, "type": "ConfigLoaded", "text": text}


def work(name, queue, vcore, start, end):
    submission = application(name, queue=queue, at=start)
    return [submission, ask(name, name, vcore), {"at": end, "type": "AppRemoved", "app": name}]


def test_a_queue_is_charted_as_leaf_parent_and_leaf_again(tmp_path):
    leaf, other = {"name": "a"}, {"name": "b"}
    lines = [
        *(config(leaf, other, at=0), node("n1", 8), *work("early", "root.a", 3, 0, 60)),
        *(config(leaf | {"queues": [{"name": "x"}]}, other, at=60), *work("child", "root.a.x", 2, 60, 120)),
        *(config(leaf, other, at=120), *work("again", "root.a", 1, 120, 180)),
        *(config(other, at=180), config(leaf, other, at=240), *work("anew", "root.a", 4, 240, 300)),
    ]
    log = play(tmp_path, lines)
    with api.open_log(log) as opened:
        busy = next(seq for seq in commits(log) if opened.state(seq)["asks"])

    def minutes(machine, queue, **window):
        layers = machine.usage("vcore", queue, **window)["layers"]
        return {layer["name"]: layer["values"][30::60] for layer in layers}

    for location in (log, cut(log, busy, tmp_path / "slice")):
        with api.TimeMachine(location) as machine:
            assert minutes(machine, "a") == {"its own work": [3, 0, 1, 0, 4], "root.a.x": [0, 2, 0, 0, 0]}
            assert minutes(machine, "root") == {"root.a": [3, 2, 1, 0, 4]}
            assert minutes(machine, "a.x") == {"work": [0, 2, 0, 0, 0]}
            assert list(minutes(machine, "a", start="+130s")) == ["work"]


def test_the_demo_is_told_as_state_tells_it(demo_log):
    with api.TimeMachine(demo_log) as machine:
        root = machine.queues()["rows"][0]
        assert (root["apps"], root["running_apps"]) == ({"Running": 1, "Accepted": 1}, 2)
        assert machine.node("cpu-1", 132)["node"]["standing"] == "stopping"  # Its removal has only begun.
        draining = machine.node("cpu-3", DRAINING)["node"]
        assert (draining["capacity"]["vcore"], draining["original_capacity"]["vcore"]) == (12, 16)
    assert "(1 Running, 1 Accepted)" in run_cli("state", demo_log, expect=0).stdout
    printed = run_cli("state", demo_log, "--at", DRAINING, "--node", "cpu-3", expect=0).stdout
    assert re.search(r"capacity +original capacity.*\ncpu-3 +decommissioning .*vcore 12 .*vcore 16 ", printed)


@pytest.fixture(scope="module")
def large_cluster(tmp_path_factory):
    """Little of it is used. n2 leaves twice, a gang waits for n1 and n3 with no known start, and one ask is held."""
    tainted = {"taints": ["spare"]}
    lines = [
        *(BACKFILL, config({"name": "default", "maxapplications": 5, "resources": {"max": {"vcore": 900}}}, at=0)),
        *(node("n1"), node("n2", labels={"zone": "a"}), node("n3"), node("n10", 1000, **tainted)),
        application("old"),
        *(ask("old", f"on-{name}", vcore, node=name) for name, vcore in (("n1", 1), ("n2", 2), ("n3", 3))),
        {"at": 10, "type": "NodeDecommissionRequested", "node": "n2", "timeout_s": 10, "actor": "ann"},
        node("n2", 2, at=30),
        {"at": 40, "type": "NodeRemoved", "node": "n2"},
        *gang("wide", 2, 4, 50, at=50),
        application("gated", at=60),
        ask("gated", "gated", 2, held="scheduling-gate"),
        {"at": 70, "type": "NodeAdded", "node": "late", "resources": {"memory": "1Gi"}, "cordoned": True},
    ]
    return play(tmp_path_factory.mktemp("nodes"), lines)


def test_a_node_tells_when_it_joined_and_left(large_cluster):
    with api.TimeMachine(large_cluster) as machine:

        def told(name, at):
            answer = machine.node(name, at)
            return answer["node"] is not None, answer["left"], [event["type"] for event in answer["history"]]

        is_there, left, story = told("n2", "+25s")
        assert not is_there and story == ["NodeAdded", "NodeDecommissionRequested", "NodeLeft", "NodeAdded"]
        assert (left["reason"], left["resources"]["vcore"], left["labels"]) == ("timed-out", 4, {"zone": "a"})
        assert [(row["key"], row["resources"]) for row in left["lost"]["rows"]] == [("on-n2", {"vcore": 2})]
        assert [row["key"] for row in machine.node("n2", left["last_seq"])["rows"]] == ["on-n2"]
        assert told("n2", "+35s") == (True, left, story)
        is_there, left, story = told("n2", None)
        assert not is_there and story == ["NodeAdded", "NodeRemoved", "NodeLeft"]
        assert (left["reason"], left["resources"]["vcore"], left["lost"]["total"]) == ("removed", 2, 0)
        assert machine.node("n2", left["last_seq"])["node"]["state"] == "active"
        assert told("late", "+25s") == (False, None, ["NodeAdded"])
        assert told("never", None) == (False, None, [])
        gone = [machine.nodes(at, search="N2")["gone"]["total"] for at in ("+5s", "+25s", "+35s", None)]
        assert gone == [0, 1, 0, 1]


def test_a_slice_tells_of_the_departures_in_it(large_cluster, tmp_path):
    with api.TimeMachine(large_cluster) as whole:
        for start in ("+15s", "+35s"):
            with api.TimeMachine(cut(large_cluster, whole.moment(start)["seq"], tmp_path / start)) as part:
                assert part.node("n2") == whole.node("n2")


def test_nodes_are_sorted_before_they_are_paged(large_cluster):
    with api.TimeMachine(large_cluster) as machine:
        for order, names in {
            "name": ["late", "n1", "n3", "n10"],
            "fullest": ["n3", "n1", "n10", "late"],
            "emptiest": ["n10", "n1", "n3", "late"],
            "standing": ["n2", "n1", "n3", "n10"],
        }.items():
            at = "+15s" if order == "standing" else None
            assert [cell[0] for cell in machine.nodes(at, order=order)["rows"]] == names
            assert [cell[0] for cell in machine.nodes(at, order=order, offset=2)["rows"]] == names[2:]
        with pytest.raises(api.SchedlogError, match="cannot be sorted by 'size'"):
            machine.nodes(order="size")


def test_plans_and_held_work_are_those_of_state(large_cluster):
    with api.TimeMachine(large_cluster) as machine, api.open_log(large_cluster) as log:
        state, (root, leaf) = log.state(), machine.queues()["rows"]
        (plan,) = state["plans"]
        assert root["plan"] is None and leaf["plan"].items() >= plan.items()
        assert machine.node("n1")["node"]["plans"] == [leaf["plan"]] and not machine.node("n10")["node"]["plans"]
        assert [cell[0] for cell in machine.nodes(standing="planned")["rows"]] == plan["nodes"] == ["n1", "n3"]
        assert (leaf["pending"], leaf["held"]) == (10, state["queues"]["root.default"]["held"]["vcore"]) == (10, 2)
    assert "vcore 10 (vcore 2 held)" in run_cli("state", large_cluster, expect=0).stdout


def test_the_page_in_a_narrow_window(page, large_cluster):
    with page.serving(large_cluster) as link:
        page.set_viewport_size({"width": 400, "height": 600})
        page.open(link)
        expect(page.locator(".off-scale")).to_have_text("Above the scale: capacity 1,008 to 1,012")
        assert 6 <= page.evaluate("Chart.getChart(document.querySelector('canvas')).scales.y.max") < 7
        leaf = page.locator("tbody tr").last
        for text in ("1 running, 2 accepted", "1 of 5 against", "2 of it held", "wide, no known start, holds 2 nodes"):
            expect(leaf).to_contain_text(text)
        for width in (700, 400):
            page.set_viewport_size({"width": width, "height": 600})
            leaf.scroll_into_view_if_needed()
            for part in (leaf.get_by_role("link", name="default"), leaf.get_by_role("cell", name="900")):
                expect(part).to_be_in_viewport(ratio=0.9)
        leaf.get_by_role("link", name="default").click()
        expect(page.rest().locator("canvas")).to_be_in_viewport(ratio=0.9)

        leaf.get_by_role("link", name="2 nodes").click()
        page.get_by_label("Sort by").select_option("fullest")
        expect(page.locator(".heat .cell").first).to_contain_text("n3")
        page.rest().locator(".heat .cell").first.click()
        expect(page.get_by_text("holds it for the gang of")).to_be_in_viewport()
        page.get_by_label("Name or label").fill("n2")
        page.get_by_role("link", name="n2", exact=True).click()
        expect(page.get_by_text("because it was removed")).to_be_in_viewport()
        page.get_by_role("link", name="Go to its last moment").click()
        page.get_by_role("link", name="left at").click()
        expect(page.get_by_text("because its drain timed out")).to_be_visible()
        assert page.rest().rows() == [["on-n2", "old", "2 cores"]]
