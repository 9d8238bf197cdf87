"""Searching for names and showing them, on a log of names as real clusters have them."""

import json
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from schedlog import api
from schedlog.cli.audit import html_report
from support.cli import run_cli

APPS = [f"spark-3f2a9c7e1b0d4e55{middle}c41d7be09a6f358" for middle in "ab"]
NODES = [f"ip-10-128-37-{host}.eu-west-1.compute.internal" for host in (201, 202)]
NODES += [f"gke-prod-default-pool-8a1b2c3d-x9z{last}" for last in (7, 8)]
TEAM = "root.engineering.data-platform.batch-processing"
LEAVES = [f"nightly-feature-extraction-for-recommendations-{region}-tier1" for region in ("eu", "us")]
POD = "analytics/spark-pi-3f2a9c7e1b0d4e55-exec-117"
KEYS = [f"{POD[:-1]}{last}/0b7e5c1a-93d4-4f6e-8a21-5c9d7e3f1b4{last}" for last in (7, 8)]
HEBREW, ARABIC, HEBREW_NODE, OVERRIDE = "שלום", "مرحبا", "צומת", "a\u2069\u202eb"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    queues = [{"name": leaf} for leaf in LEAVES]
    for part in reversed(TEAM.split(".")[1:]):
        queues = [{"name": part, "queues": queues}]
    root = {"name": "root", "submitacl": "*", "queues": [*queues, {"name": "default"}]}
    core = {"vcore": 1}
    lines = [{"type": "ConfigLoaded", "text": json.dumps({"partitions": [{"name": "default", "queues": [root]}]})}]
    lines += [{"type": "NodeAdded", "node": node, "resources": core, "actor": "Ops-Bot"} for node in NODES]
    lines += [{"type": "NodeAdded", "node": HEBREW_NODE, "resources": {"vcore": 8}}]
    for app, leaf, key in zip(APPS, LEAVES, KEYS, strict=True):
        member = {"type": "AskSubmitted", "app": app, "resources": core, "task_group": "executors"}
        lines += [
            {"type": "AppSubmitted", "app": app, "user": "Ann", "queue": f"{TEAM}.{leaf}", "gang_total": core},
            {**member, "key": f"tg-{app}-executors-0", "placeholder": True},
            {**member, "key": key},
        ]
    for app, key in ((HEBREW, ARABIC), (OVERRIDE, f"{OVERRIDE}-1")):
        lines += [
            {"type": "AppSubmitted", "app": app, "user": "bob", "queue": "root.default"},
            {"type": "AskSubmitted", "app": app, "key": key, "resources": {"vcore": 2}},
        ]
    lines += [{"type": "AskSubmitted", "app": APPS[0], "key": f"{APPS[0]}-driver", "resources": core}]
    lines += [{"type": "AppSubmitted", "app": "refused", "user": "bob", "queue": "Never-Made"}]
    folder = tmp_path_factory.mktemp("names")
    (folder / "lines.jsonl").write_text("\n".join(json.dumps({"at": at, **line}) for at, line in enumerate(lines)))
    run_cli("run", folder / "lines.jsonl", "--log", folder / "log", expect=0)
    return folder / "log"


@pytest.fixture(scope="module")
def link(log, shared_tab):
    with shared_tab.serving(log) as served:
        yield served


def test_a_part_suggests_names_and_stands_for_the_only_one_that_has_it(log):
    with api.TimeMachine(log) as machine:
        for kind, part, names in [
            ("application", " 3F2A9 ", APPS),
            ("key", "exec-11", KEYS),
            ("node", "EU-WEST", NODES[:2]),
            ("queue", "us-tier", [f"{TEAM}.{LEAVES[1]}"]),
            ("user", "an", ["Ann"]),
            ("sender", "bot", ["Ops-Bot"]),
            ("node", "%", []),
        ]:
            assert machine.names(kind, part) == {"rows": names, "total": len(names)}
        everything = machine.names("application,key,node,queue")
        assert len(everything["rows"]) == 12 < everything["total"]
        for kinds, part, name in [
            ("node", " X9Z7 ", NODES[2]),
            ("application,key", APPS[0].upper(), APPS[0]),  # It is also a part of two keys.
            ("key", POD, POD),
            ("queue,requested queue", "never-made", "root.never-made"),
            ("queue", "Engineering", "root.engineering"),
        ]:
            assert machine.name(kinds, part)["name"] == name
        assert machine.name("node", "gke") == {"name": None, "problem": "2 names contain 'gke'.", "offers": NODES[2:]}
        slip = machine.name("node", misspelt := NODES[2].replace("prod", "prdo"))
        hint = f"{slip['problem']} Did you mean {' or '.join(slip['offers'])}?"
        assert hint in " ".join(run_cli("events", log, "--node", misspelt).stderr.split())
        assert machine.events(name=" X9Z7")["rows"] == machine.events(name=NODES[2])["rows"] != []
        assert [row["app"] for row in machine.applications(search=" EXEC-118 ")["rows"]] == APPS[1:]
        assert machine.nodes(search=" GKE ")["total"] == machine.queues(search=" Nightly ")["total"] == 2
        assert len(machine.events(sender="ops")["rows"]) == len(NODES)
        with pytest.raises(api.SchedlogError, match=f"2 names contain 'gke'. Did you mean {NODES[2]} or {NODES[3]}"):
            machine.events(name="gke")
        with pytest.raises(api.SchedlogError, match="Did you mean node"):
            machine.names("nodes")


def test_a_box_suggests_names_and_keeps_only_what_is_in_force(page, link):
    box, offered = page.open(link, "view=events").get_by_label("Name"), page.locator(".suggestions [role=option]")
    box.fill(" X9Z7 ")
    box.press("Enter")
    expect(box).to_have_value(NODES[2])
    box.fill("eu-west")
    expect(offered).to_have_text(NODES[:2])
    box.press("Escape")
    expect(box).to_have_value(NODES[2])
    box.fill("eu-west")
    box.blur()
    expect(page.get_by_text("2 names contain 'eu-west'. Choose one:")).to_be_visible()
    expect(box).to_have_value(NODES[2])
    offered.last.click()
    expect(page.locator("tbody tr").last).to_contain_text(NODES[1])
    box.fill("exec-11")
    expect(offered).to_have_text(KEYS)
    for key in ("ArrowUp", "Enter"):
        box.press(key)
    expect(box).to_have_value(KEYS[1])
    box.fill("half a na")
    page.go_back()
    expect(box).to_have_value(NODES[1])

    page.get_by_role("link", name="Nodes").click()
    box = page.get_by_label("Name or label")
    for typed, count in ((" GKE ", 2), (" GKE-prod-default-pool-8a1b2c3d-x9z8 ", 1)):
        box.fill(typed)
        expect(page.locator(".heat .cell")).to_have_count(count)
    page.go_back()
    expect(box).to_have_value("")
    box.fill("nowhere")
    expect(page.get_by_text("No node at this moment matches Name or label “nowhere”.")).to_be_visible()
    page.get_by_role("link", name="Clear Name or label").click()
    expect(page.locator(".heat .cell")).to_have_count(5)


# The text of every element that a box around it cuts off at the side, or that the top bar cuts off below.
CUT = """() => [...document.querySelectorAll("main .name, main bdi, #now bdi")].filter((each) => {
  const { right, bottom } = each.getBoundingClientRect();
  const box = each.closest(".scroll, .cell, .card, #now").getBoundingClientRect();
  const isClipped = each.scrollWidth > each.clientWidth + 1;
  return isClipped || right > box.right + 1 || (each.closest("#now") && bottom > box.bottom + 1);
}).map((each) => each.textContent)"""
# Whether these parts of an element's text are drawn from left to right.
IN_ORDER = """(element, parts) => {
  const [walker, texts] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) texts.push(walker.currentNode);
  const lefts = parts.map((part) => {
    const [text, range] = [texts.find((each) => each.data.includes(part)), new Range()];
    range.setStart(text, text.data.indexOf(part));
    range.setEnd(text, text.data.indexOf(part) + part.length);
    return range.getBoundingClientRect().left;
  });
  return lefts.every((left, at) => !at || lefts[at - 1] < left);
}"""
IS_ON_TOP = """(element) => {
  const { x, y } = element.getBoundingClientRect();
  return document.elementFromPoint(x + 5, y + 5) === element;
}"""


def test_names_are_whole_at_every_width_and_what_is_chosen_is_in_sight(page, link):
    for place, names in [
        ({"view": "queues", "queue": TEAM}, LEAVES),
        ({"view": "nodes", "node": NODES[0]}, NODES),
        ({"view": "applications"}, APPS),
        ({"view": "applications", "app": APPS[0]}, KEYS[:1]),
        ({"view": "placeholders"}, KEYS),
        ({"view": "events"}, KEYS),
    ]:
        page.open(link, urlencode(place))
        for width in (1440, 1024, 700, 400):
            page.resize(width, 700)
            assert page.evaluate(CUT) == [], (place, width)
        shown = page.locator("main").inner_text()
        assert all(name in shown for name in names), place
    for width in (400, 900):
        page.set_viewport_size({"width": width, "height": 700})
        (oldest := page.locator("tbody .seq").last).click()
        close = page.rest().get_by_role("link", name="Close")
        assert close.evaluate(IS_ON_TOP), width
        close.click()
        expect(oldest).to_be_in_viewport()


def test_no_name_reorders_what_is_around_it(page, link, log, tmp_path):
    page.open(link, "view=events&type=Allocated")
    for parts in ([ARABIC, "of", HEBREW, "placed", HEBREW_NODE, "with"], ["-1", "of", "placed"]):
        assert page.locator("td.prose", has_text=parts[0] + " of").last.evaluate(IN_ORDER, parts)
    cell = page.locator("td.prose", has_text=OVERRIDE)
    assert OVERRIDE in cell.evaluate("cell => (getSelection().selectAllChildren(cell), String(getSelection()))")

    # A comment of two Hebrew words keeps its place, and its first word is on the right.
    sentence = f"{HEBREW}, {ARABIC} #12 {HEBREW_NODE}: 34 (בוקר טוב) 56."
    parts = [HEBREW, ARABIC, "#", "12", HEBREW_NODE, "34", "טוב", "בוקר", "56"]
    draw = """async (text) => {
      const { fill, h } = await import("./dom.js");
      const told = h("p", { title: text }, text);
      fill(document.querySelector("main"), told, h("p", told.title));
    }"""
    page.evaluate(draw, sentence)
    assert (
        page.locator("main > p").evaluate_all(f"(all, parts) => all.map(p => ({IN_ORDER})(p, parts))", parts)
        == [True] * 2
    )

    with api.open_log(log) as opened:
        report = replace(opened.audit(["amounts-not-negative"]), losses=[sentence])
    page.goto("about:blank")
    page.set_content(html_report(report, "log"))
    assert page.locator("p", has_text=HEBREW).evaluate(IN_ORDER, parts)
