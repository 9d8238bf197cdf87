"""The page on logs that are live, imported, forged, large or full of markup."""

import json
import re
from urllib.parse import urlencode

from playwright.sync_api import expect
from schedlog import api
from support.auditing import Forgery
from support.backfill import BATCH
from support.cli import run_cli
from support.data import REPOSITORY
from support.live import Writer

MARKUP = '<img src=x onerror="alert(1)">&?#%'


def played(folder, lines):
    (folder / "lines.jsonl").write_text("\n".join(map(json.dumps, lines)))
    run_cli("run", folder / "lines.jsonl", "--log", folder / "log", expect=0)
    return folder / "log"


def test_it_follows_a_live_log_until_a_moment_is_chosen(page, tmp_path):
    log = tmp_path / "log"
    with Writer(log), api.connect(log) as client, page.serving(log) as link:
        page.open(link, "view=events")
        client.submit({"type": "NodeAdded", "node": "first", "resources": {"vcore": 1}})
        expect(page.locator("tbody tr").first).to_contain_text("Node first joined")
        page.keyboard.press(",")
        shown = page.rest().rows()
        client.submit({"type": "NodeAdded", "node": "second", "resources": {"vcore": 1}})
        for _ in range(2):  # The first may have been asked before the node came.
            page.wait_for_event("response", lambda response: "/span" in response.url)
        assert page.rest().rows() == shown
        page.get_by_role("button", name="Latest").click()
        page.keyboard.press("2")
        expect(page.locator(".heat .cell")).to_have_count(2)


def test_it_catches_up_with_an_end_that_moved_while_it_drew(page, demo):
    page.route("**/api/moment?*", lambda request: request.continue_(url=f"{demo}api/moment?at=%23151"), times=1)
    expect(page.load(demo).locator("#now .seq").first).to_have_text("#206")


def test_names_stay_text(page, tmp_path):
    app, key, node = (f"{MARKUP}{what}" for what in ("app", "key", "node"))
    size = {"vcore": 1, MARKUP: 1}
    lines = [
        {"type": "NodeAdded", "node": node, "resources": size, "labels": {MARKUP: MARKUP}, "comment": MARKUP},
        {"type": "AppSubmitted", "app": app, "user": "ann", "gang_total": size, "tags": {MARKUP: MARKUP}},
        {"type": "AskSubmitted", "app": app, "key": key, "resources": size, "task_group": MARKUP, "placeholder": True},
        {"at": 1, "type": "AskSubmitted", "app": app, "key": MARKUP, "resources": size, "task_group": MARKUP},
        {"at": 9, "type": "AppSubmitted", "app": "refused", "user": MARKUP, "queue": MARKUP},
    ]
    places = [
        {"view": "queues", "resource": MARKUP},
        {"view": "nodes", "node": node},
        {"view": "applications", "search": MARKUP},
        {"view": "applications", "app": app},
        {"view": "placeholders"},
        {"view": "events", "name": node, "event": 6},
        {"view": "audit"},
    ]
    with page.serving(played(tmp_path, lines)) as link:
        for place in places:
            page.open(link, urlencode(place))
            expect(page.locator("main")).to_contain_text(MARKUP)
            assert page.locator("main img, #now img, .failure").count() == 0, place
        page.open(link, "view=applications").get_by_role("link", name=app).click()
        page.get_by_role("link", name=node).click()
        expect(page.get_by_role("heading", name=node)).to_be_visible()


def test_five_thousand_nodes(page, tmp_path):
    lines = [{"type": "NodeAdded", "node": f"n{number}", "resources": {"vcore": 2}} for number in range(5_000)]
    lines += [
        {"type": "AppSubmitted", "app": "a", "user": "ann"},
        {"type": "AskSubmitted", "app": "a", "key": "stays", "resources": {"vcore": 1}, "node": "n4999"},
        {"type": "AskSubmitted", "app": "a", "key": "half", "resources": {"vcore": 1}, "node": "n10"},
        {"type": "AskSubmitted", "app": "a", "key": "whole", "resources": {"vcore": 2}, "required_node": "n10"},
        {"type": "NodeDecommissionRequested", "node": "n4999"},
    ]
    with page.serving(played(tmp_path, lines)) as link:
        cells = page.open(link, "view=nodes").locator(".heat .cell")
        assert cells.count() == 5_000
        expect(cells.nth(10)).to_have_class(re.compile("reserved"))
        page.locator(".heat .draining").click()
        assert page.rest().rows() == [["stays", "a", "1 core"]]
        page.get_by_role("slider").press("Home")  # All of it is one instant, so the slider counts events.
        expect(page.get_by_text("The cluster has no nodes at this moment.")).to_be_visible()


def test_a_short_log_of_one_instant(page, tmp_path):
    lines = [
        {"type": "NodeAdded", "node": "7", "resources": {"vcore": 1000}},
        {"type": "AppSubmitted", "app": "+1", "user": "ann"},
        {"type": "AskSubmitted", "app": "+1", "key": "-2h", "resources": {"vcore": 999}},
    ]
    with page.serving(played(tmp_path, lines)) as link:
        expect(page.open(link).get_by_text("there is nothing to chart")).to_be_visible()
        page.keyboard.press("2")
        expect(page.locator(".heat .level-4")).to_have_text("799%")  # Not yet full.
        page.get_by_role("slider").press("Home")
        expect(page.locator("#now")).to_contain_text("#1LogOpened")
        page.rest().get_by_role("slider").press("ArrowRight")
        expect(page.tab).to_have_url(re.compile("at=2$"))
        page.open(link, urlencode({"view": "applications", "app": "+1", "why": "-2h"}))
        expect(page.locator(".account")).to_contain_text("Ask -2h of +1")


def test_an_imported_log(page, tmp_path):
    run_cli("import", REPOSITORY / "examples" / "sacct.txt", "--log", tmp_path / "log", expect=0)
    with page.serving(tmp_path / "log") as link:
        for view in ("queues", "nodes", "placeholders", "events", "applications"):
            assert page.open(link, f"view={view}").locator(".failure").count() == 0, view
        expect(page.locator("#log-name")).to_contain_text("imported")
        page.locator("tbody a").first.click()
        expect(page.locator(".account").first).to_be_visible()
        expect(page.open(link, "view=audit").locator(".check").first).to_contain_text("not checkable")
        expect(page.locator(".heading:has(.verdict.warn) + p")).to_contain_text("not checkable")


def test_a_copy_says_what_kind_it_is(page, demo_log, tmp_path):
    run_cli("import", REPOSITORY / "examples" / "sacct.txt", "--log", tmp_path / "import", expect=0)
    run_cli("copy", tmp_path / "import", tmp_path / "copy", "--redact", expect=0)
    run_cli("whatif", demo_log, "--policy", "backfill", "--log", tmp_path / "trial", expect=0)
    for log, badges in (("copy", ["imported", "redacted"]), ("trial", ["what-if"])):
        with page.serving(tmp_path / log) as link:
            expect(page.open(link).locator("#log-name .badge")).to_have_text(badges)


def test_a_finding_leads_to_its_moment(page, demo_log, tmp_path):
    forgery = Forgery(demo_log, tmp_path)
    forged = forgery.all("UsageReported")[3]
    forged.resources = {"vcore": 1}
    with page.serving(forgery.write()) as link:
        page.open(link, "view=audit&at=1")
        expect(page.locator(".verdict.bad")).to_have_text("3 faults found.")
        expect(page.locator(".check").first).to_contain_text(
            re.compile("failed.*queue-totals-match.*after this moment")
        )
        page.locator(".findings a").first.click()
        expect(page.get_by_role("heading", name=f"#{forged.seq} UsageReported")).to_be_visible()
        expect(page.locator("#now")).to_contain_text(f"#{forged.seq}")


def test_it_carries_on_when_the_log_is_trimmed(page, tmp_path):
    whole = api.demo(tmp_path / "whole").log
    log = tmp_path / "log"
    run_cli("copy", whole, log, "--to", "#120", expect=0)
    run_cli("checkpoint", log, expect=0)
    with api.open_log(log) as opened:
        (taken,) = opened.events(type="CheckpointTaken")
        app = next(iter(opened.state()["apps"]))
    (tmp_path / "more").write_text(json.dumps({"type": "TimePassed", "at": api.any_time(taken.time + 5000)}))
    run_cli("run", tmp_path / "more", "--log", log, expect=0)
    with page.serving(log) as link:
        page.open(link, "view=events")
        run_cli("trim", log, "--before", "-0s", "--discard", expect=0)
        said = f"begins at a checkpoint after #{taken.checkpoint_seq},.*only the work that was still live.*erased"
        expect(page.locator("#beginning")).to_contain_text(re.compile(said))
        page.locator("#first").click()
        expect(page.locator("#now .seq").first).to_have_text(f"#{taken.checkpoint_seq}")
        for view in "123456":
            page.keyboard.press(view)
            expect(page.rest().locator(".failure")).to_have_count(0)
        page.open(link, urlencode({"view": "applications", "app": app}))
        expect(page.locator(".account").first).to_contain_text(f"Application {app}")
        expect(page.locator("main")).to_contain_text("The log begins at a checkpoint")


def test_a_gang_of_real_asks_shows_its_planned_start_until_it_runs(page, tmp_path):
    with page.serving(played(tmp_path, BATCH)) as link:
        page.open(link, "view=applications&app=wide&at=1970-01-01T00:00:30Z")
        expect(page.locator(".facts")).to_contain_text(re.compile("Planned start.*00:01:40 UTC for its gang"))
        page.open(link, "view=applications&app=wide&at=1970-01-01T00:02:00Z")
        expect(page.locator(".facts")).to_contain_text("4 placed, 0 pending")
        expect(page.locator(".facts")).not_to_contain_text("Planned start")
