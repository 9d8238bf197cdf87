"""Each view of the demo's morning, in Chromium."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect
from schedlog import api

VIEWS = ["queues", "nodes", "applications", "placeholders", "events", "audit"]
DRAINING = "at=2026-03-02T09:22:00Z"
DATASETS = """Object.fromEntries(
    Chart.getChart(document.querySelector("canvas")).data.datasets.map(each => [each.label, each.data])
)"""


def place(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))  # `page.url` may lag.


def test_queues_show_the_tree_and_stacked_usage_with_quota_lines(page, demo):
    page.open(demo, DRAINING)
    assert [[row[0], *row[2:]] for row in page.rows()] == [
        ["root", "40", "0", "none", "76", "4 running"],
        ["analytics", "18", "0", "none", "32", "2 running"],
        ["ml", "16", "0", "16", "48", "1 running"],
        ["web", "6", "0", "8", "none", "1 running"],
    ]
    at_0922 = {label: points[66]["y"] for label, points in page.evaluate(DATASETS).items()}
    assert at_0922 == {"analytics": 18, "ml": 16, "web": 6, "capacity": 76}

    page.get_by_role("link", name="ml", exact=True).click()
    page.get_by_label("Resource").select_option("gpu")
    expect(page.get_by_role("heading", name="Use of gpu in root.ml")).to_be_visible()
    last = {label: points[-1]["y"] for label, points in page.rest().evaluate(DATASETS).items()}
    assert (last["work"], last["placeholders"]) == (0, 8)
    assert place(page) == {"at": "2026-03-02T09:22:00Z", "queue": "root.ml", "resource": "gpu"}
    page.get_by_label("Find").fill("WEB")
    expect(page.locator(".twig")).to_have_text(["root.web"])


def test_a_drag_zooms_the_chart_and_a_click_moves_the_moment(page, demo):
    box = page.open(demo).locator("canvas").bounding_box()
    y = box["y"] + box["height"] / 3
    page.mouse.move(box["x"] + box["width"] * 0.25, y)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.5, y, steps=3)
    page.mouse.up()
    zoomed = place(page)
    assert "2026-03-02T09:15" < zoomed["from"] < "2026-03-02T09:22" and "T09:37" < zoomed["to"][10:] < "T09:42"
    expect(page.get_by_text("Each step is the mean of 5 s")).to_be_visible()
    page.rest().mouse.click(box["x"] + box["width"] / 2, y)
    assert zoomed["from"] < place(page)["at"] < zoomed["to"]
    page.get_by_role("link", name="Show all time").click()
    expect(page.get_by_text("Each step is the mean of 20 s")).to_be_visible()


def test_nodes_mark_a_drain_and_open_from_the_keyboard(page, demo):
    page.open(demo, f"view=nodes&{DRAINING}")
    expect(page.get_by_role("option", name="cpu-3 75% draining")).to_have_class(re.compile("draining"))
    page.get_by_label("Colour by").focus()
    for key in ("Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert place(page)["node"] == "cpu-3"
    assert ["daily-etl-driver-1", "daily-etl", "2 cores\n8Gi"] in page.rest().rows()
    expect(page.locator(".facts dd").first).to_have_text("12 of 16 original capacitycapacity now 12")
    page.get_by_label("Name or label").fill("pool=gpu")
    expect(page.locator(".heat .cell")).to_have_count(3)


def test_applications_are_searched_and_filtered_as_they_stood(page, demo):
    page.open(demo, "view=applications&at=2026-03-02T09:03:00Z")
    assert [row[:2] for row in page.rows()] == [["train-ranker gang", "Running"], ["storefront", "Running"]]
    page.get_by_role("button", name="Latest").click()
    page.get_by_label("Name or user").fill("TRAIN")
    expect(page.locator("tbody tr")).to_have_text([re.compile("train-speech"), re.compile("train-ranker.*Completed")])
    page.get_by_label("State").select_option("waiting")
    expect(page.locator("tbody tr")).to_have_text([re.compile("train-speech.*40 min.*not started")])
    page.get_by_label("Go to a time").fill("-30m")  # Long after the event before it.
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_text([re.compile("train-speech.*0010 min")])
    page.get_by_label("Name or user").fill("nobody")
    expect(page.get_by_text("No application at this moment matches Name or user “nobody”")).to_be_visible()


def test_an_application_has_a_timeline_and_says_why(page, demo):
    page.open(demo, "view=applications&app=train-speech")
    expect(page.locator(".remedy")).to_contain_text("add 1 node like gpu-1")
    expect(page.locator(".stretch.wait")).to_have_attribute("title", "wait: 40 min from 2026-03-02 09:40:00 UTC")
    page.locator(".account").get_by_role("link", name="#176").click()
    expect(page.get_by_text("It has not been accepted yet at this moment.")).to_be_visible()

    page.open(demo, "view=applications&app=sales-report&at=2026-03-02T09:12:17Z")
    assert [row[4] for row in page.rows()] == ["holding", "swapping", "holding", "swapping"]
    page.get_by_role("button", name="Latest").click()
    lane = page.rest().get_by_role("row", name=re.compile("^sales-report-executor-1")).locator(".stretch")
    assert lane.evaluate_all("bars => bars.map(bar => bar.title.split(' from')[0])") == [
        "reversed swap: 3 s",
        "run: 18 min 42 s",
    ]
    assert [row[4] for row in page.rows()] == ["node lost", "ended", "node lost", "ended"]
    page.get_by_role("link", name="sales-report-executor-1", exact=True).click()
    expect(page.locator(".account").first).to_contain_text("Ask sales-report-executor-1 of sales-report")
    page.route("**/api/application?*", lambda request: request.abort())
    page.keyboard.press(",")
    expect(page.locator(".account, .facts")).to_have_count(0)  # Both were of another moment.
    page.forgive("ERR_FAILED")


def test_placeholders_count_outcomes_and_list_open_swaps_by_age(page, demo):
    page.open(demo, "view=placeholders&at=2026-03-02T09:12:17Z")
    expect(page.locator(".tile")).to_have_text(
        ["7confirmed", "0reversed", "2open", "7replaced", "0timed out", "0lost", "2open"]
    )
    assert page.rows()[0][:3] == ["2 s", "sales-report", "sales-report-hold-executor-1 on cpu-1"]
    expect(page.locator(".figure")).to_have_text("1,192 core-seconds in all")
    page.get_by_role("button", name="Latest").click()
    expect(page.locator(".tile").nth(1)).to_have_text("2reversed")
    expect(page.get_by_text("No swap is in flight at this moment.")).to_be_visible()
    page.get_by_role("link", name="2 reversed").click()
    expect(page.get_by_role("heading", name="Reversed swaps")).to_be_in_viewport()
    first = page.locator("tbody tr").first
    expect(first).to_contain_text("node cpu-1 was removed")
    first.locator("a.seq").first.click()
    expect(page.locator(".fields")).to_contain_text("node-removed")
    page.go_back()
    page.get_by_role("button", name="First event").click()
    expect(page.get_by_text("No gang had asked for a placeholder by this moment.")).to_be_visible()


def test_events_are_paged_and_filtered(page, demo, demo_log):
    page.open(demo, "view=events&type=all")
    seqs = [row[0] for row in page.rows()]
    for _ in range(2):
        page.get_by_role("link", name="Next", exact=True).click()
        seqs += [row[0] for row in page.rest().rows()]
        expect(page.locator("tbody tr").first).to_be_in_viewport()
    assert seqs == [f"#{seq}" for seq in range(206, 0, -1)]
    assert place(page)["at"] == "206"

    page.get_by_label("Type").select_option("Allocated")
    page.get_by_label("Name").fill("gpu-3")
    page.keyboard.press("Enter")
    with api.open_log(demo_log) as log:
        expected = [f"#{event.seq}" for event in log.events(type="Allocated", node="gpu-3")][::-1]
    assert [row[0] for row in page.rest().rows()] == expected != []
    page.get_by_role("link", name=expected[0], exact=True).click()
    expect(page.locator(".fields")).to_contain_text("train-ranker")


def test_the_slider_and_the_keys_move_every_view(page, demo):
    slider = page.open(demo).get_by_role("slider")
    box = slider.bounding_box()
    page.mouse.move(box["x"] + box["width"] - 9, box["y"] + 12)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.275, box["y"] + 12, steps=20)
    page.mouse.up()
    expect(page.locator("#when")).to_have_value(re.compile("2026-03-02 09:2[12]"))
    assert page.rest().rows()[0][2] == "40"
    for key, view in enumerate(VIEWS[:-1], 1):
        page.keyboard.press(str(key))
        assert place(page)["view"] == view and place(page)["at"].startswith("2026-03-02T09:2")
    for key in ",,,.":
        page.keyboard.press(key)
    expect(page.locator("#now")).to_contain_text("#149NodeDecommissionRequestedNode cpu-3 began to drain")
    assert page.rest().rows()[0][0] == "#149"
    page.keyboard.press("t")
    page.keyboard.type("-1h\n")
    expect(page.locator("#when")).to_have_value("2026-03-02 09:20:00 UTC")
    slider.press("Home")
    expect(page.locator("#when")).to_have_value("2026-03-02 09:00:00 UTC")


def test_a_copied_link_shows_the_same_and_back_undoes_a_step(page, demo):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.open(demo, "view=applications")
    page.get_by_label("State").select_option("Completed")
    rows = page.rest().rows()
    page.get_by_role("button", name="Copy link").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == f"{demo}?view=applications&state=Completed&at=206"
    page.go_back()
    assert len(page.rest().rows()) > len(rows)
    assert page.load(copied).rows() == rows
    expect(page.get_by_label("State")).to_have_value("Completed")


def test_every_view_fits_the_window_in_both_themes(page, demo):
    page.emulate_media(color_scheme="dark")
    expect(page.open(demo).get_by_role("button", name="Light theme")).to_be_visible()
    background = "getComputedStyle(document.body).backgroundColor"
    dark = page.evaluate(background)
    for view in VIEWS:
        page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()
        for width in (1440, 390):
            page.rest().resize(width, 800)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, view
            assert page.locator("#tabs").evaluate("tabs => tabs.scrollWidth <= tabs.clientWidth")
    page.get_by_role("button", name="Light theme").click()
    light = page.evaluate(background)
    assert light != dark and page.load(demo).evaluate(background) == light
    page.get_by_role("button", name="Dark theme").click()  # That is the system's again, so the choice is forgotten.
    page.emulate_media(color_scheme="light")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("at=9999", "#9999 is outside the log, which covers #1 to #206"),
        ("at=yesterday", "'yesterday' is not a moment"),
        ("at=2020-01-01", "is outside the log, which covers #1 to #206, from 2026-03-02T09:00:00Z"),
        ("view=constructor", "There is no view named constructor."),
        ("view=applications&app=nope", "The log has no application 'nope'."),
        ("view=events&queue=mll", "Did you mean root.ml"),
        ("view=events&offset=-1", "offset: Input should be greater than or equal to 0"),
    ],
)
def test_a_bad_link_says_what_is_wrong(page, demo, query, message):
    # A moment that is bad from the start leaves the page with none to fall back on.
    expect((page.load if query == "at=9999" else page.open)(demo, query).get_by_role("alert")).to_contain_text(message)
    page.forgive("status of 400")


def test_a_slow_answer_and_a_lost_server_are_shown(page, demo):
    page.open(demo, "view=nodes")
    held = []
    page.route("**/api/nodes?*", lambda request: held.append(request))
    page.keyboard.press(",")
    expect(page.locator(".progress:visible")).to_have_text("Loading…")
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("schedlog ui is not answering")
    page.route("**/api/span?*", lambda request: request.abort())
    expect(page.locator("#notice")).to_contain_text("What is shown may be out of date.")
    page.unroute_all()
    expect(page.locator("#notice")).to_be_hidden()
    expect(page.locator(".heat .cell")).to_have_count(4)
    page.forgive("ERR_FAILED")
