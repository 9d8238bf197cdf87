"""The time bar: typed moments, zones, Back, and what the page says when the log or its server stops."""

import json
import re
import shutil
import signal
import time
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect
from schedlog import api
from schedlog.journal import open_store
from support.cli import run_cli
from support.data import REPOSITORY
from support.live import Writer, wait_until

WORK = [
    {"type": "NodeAdded", "node": "n", "resources": {"vcore": 1}},
    {"type": "AppSubmitted", "app": "a", "user": "ann"},
    {"type": "AskSubmitted", "app": "a", "key": "runs", "resources": {"vcore": 1}},
    {"type": "AppSubmitted", "app": "b", "user": "ann"},
    {"type": "AskSubmitted", "app": "b", "key": "waits", "resources": {"vcore": 1}},
]


def place(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def poll_until(page, condition):
    """Moves the page's clock on, so that no poll is waited for."""
    wait_until(lambda: page.clock.fast_forward(5000) or page.wait_for_timeout(300) or condition(), 60)


def test_a_quiet_log_reaches_now_and_stands_still_without_its_writer(page, tmp_path):
    log = tmp_path / "log"
    with Writer(log) as writer, api.connect(log) as client, api.TimeMachine(log) as machine:
        for request in WORK:
            client.submit(request)
        wait_until(lambda: (span := machine.span())["now_ms"] > span["last_ms"] + 50)
        live, chart = machine.span(), machine.usage("vcore")
        assert live["no_writer"] is None and chart["end_ms"] >= live["now_ms"]
        assert chart["layers"][0]["values"][-1] == 1
        assert machine.locate(api.iso_time(live["now_ms"])) == {"time_ms": live["now_ms"]}
        writer.kill()
        said = machine.span()["no_writer"]
        assert machine.moment()["time_ms"] == machine.span()["now_ms"] >= live["now_ms"]
        assert run_cli("status", log, expect=1).stdout.splitlines()[0] in said
        assert run_cli("why", log, "waits", expect=0).stdout.splitlines()[1] in said
    with page.serving(log) as link:  # It never saw the writer, so its time ends at the last event.
        waits = page.open(link, "view=applications").get_by_role("row", name="Accepted").last
        expect(waits).to_contain_text(f"as of {api.iso_time(live['last_ms'])[11:19]}not started")


def test_a_frozen_writer_gets_the_notice_of_status(page, tmp_path, monkeypatch):
    log = tmp_path / "log"
    with Writer(log) as writer, api.connect(log) as client, page.serving(log) as link:
        for request in (*WORK, {"type": "NodeDecommissionRequested", "node": "n", "timeout_s": 600}):
            client.submit(request)
        writer.signal(signal.SIGSTOP)
        monkeypatch.setattr("schedlog.common.moments.time_ns", lambda: time.time_ns() + 4200 * 10**9)
        expect(page.open(link).locator("#notice")).to_have_text(re.compile("^A timer is 1 h late. The writer's"))
        expect(page.locator("#latest")).to_have_attribute("aria-pressed", "false")
        assert "A timer is 1 h" in run_cli("status", log, expect=1).stdout


def test_only_an_import_that_was_seen_at_work_is_missed(tmp_path, demo_log):
    run_cli("import", REPOSITORY / "examples" / "sacct.txt", "--log", tmp_path / "log", expect=0)
    with api.TimeMachine(tmp_path / "log") as machine, api.TimeMachine(demo_log) as finished:
        assert machine.span()["no_writer"] is finished.span()["no_writer"] is None
        with open_store(tmp_path / "log") as store, closing(store.open_sink()):
            assert machine.span()["no_writer"] is None
        assert "The import has stopped" in machine.span()["no_writer"]


def test_a_stopped_writer_on_kafka(hurried_page, kafka_location):
    page = hurried_page
    notice, latest = page.locator("#notice"), page.locator("#latest")
    with Writer(kafka_location) as writer, api.connect(kafka_location) as client, page.serving(kafka_location) as link:
        client.submit(WORK[0])
        page.open(link, "view=events").locator("tbody .prose").first.select_text()
        selected = page.evaluate("getSelection().toString()")
        client.submit(WORK[1])
        poll_until(page, lambda: latest.inner_text() == "Paused")
        assert page.evaluate("getSelection().toString()") == selected != ""
        page.evaluate("getSelection().empty()")
        poll_until(page, lambda: "AppSubmitted" in page.locator("tbody").inner_text() and notice.is_hidden())
        expect(latest).to_have_attribute("aria-pressed", "true")
        page.keyboard.press("3")
        expect(page.locator("tbody")).to_contain_text("not started")
        writer.stop()
        poll_until(page, lambda: "NO WRITER is alive" in notice.inner_text())
        poll_until(page, lambda: "as of" in page.locator("tbody").inner_text())
        expect(latest).to_have_attribute("aria-pressed", "false")
        with Writer(kafka_location):
            poll_until(page, notice.is_hidden)
            expect(latest).to_have_attribute("aria-pressed", "true")


def test_a_server_that_hangs_and_then_serves_another_log(hurried_page, demo):
    page = hurried_page
    page.open(demo, "view=events&at=151&name=cpu-3&tz=Asia/Tokyo")
    held = []
    page.route("**/api/span?*", lambda request: held.append(request), times=1)
    poll_until(page, lambda: held and "Is it suspended" in page.locator("#notice").inner_text())
    with page.expect_event("load"):
        held[0].fulfill(json=held[0].fetch().json() | {"log_id": "another"})
    assert place(page) == {"view": "events", "tz": "Asia/Tokyo"}
    expect(page.locator("#latest")).to_have_attribute("aria-pressed", "true")


def test_another_log_in_the_same_place_is_told_apart(tmp_path, demo_log):
    log = shutil.copytree(demo_log, tmp_path / "log")
    with api.TimeMachine(log) as machine:
        before = machine.span()["log_id"]
        shutil.rmtree(log)
        (tmp_path / "lines").write_text(json.dumps(WORK[0]))
        run_cli("run", tmp_path / "lines", "--log", log, expect=0)
        assert machine.span()["log_id"] != before


def test_typing_stepping_and_going_back(page, demo):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    box, problem = (
        page.open(demo, "view=events&type=all&at=200&offset=100").locator("#when"),
        page.locator("#when-problem"),
    )
    shown, rows = box.input_value(), page.rows()
    box.fill("25:61")
    box.press("Enter")
    expect(problem).to_contain_text("'25:61' is not a moment")
    assert (page.rows(), place(page)["at"]) == (rows, "200")
    box.press("Escape")
    assert (box.input_value(), problem.is_hidden()) == (shown, True)
    box.fill("nonsense")
    box.blur()
    expect(box).to_have_value(shown)
    page.forgive("status of 400")

    page.keyboard.type("t9:22\n,,")
    expect(page.locator("#now .seq").first).to_have_text("#149")
    assert "offset" not in place(page)
    box.fill("half typed")
    page.go_back()
    expect(box).to_have_value("2026-03-02 09:22:00 UTC")

    track = page.get_by_role("slider").bounding_box()
    page.mouse.move(track["x"] + track["width"] / 2, track["y"] + 12)
    page.mouse.down()
    for share in (0.6, 0.8):
        before = place(page)
        page.mouse.move(track["x"] + track["width"] * share, track["y"] + 12)
        wait_until(lambda before=before: place(page) != before)
    page.mouse.up()
    page.rest().go_back()
    expect(box).to_have_value("2026-03-02 09:22:00 UTC")

    box.fill("#120")
    page.locator("#copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").endswith("at=120")


def test_a_chosen_zone_applies_to_all_that_is_shown_or_typed(page, demo):
    page.open(demo, "at=151").locator("#zone").fill("kathmandu")
    with page.expect_event("load"):
        page.keyboard.press("Enter")
    expect(page.locator("#span-start")).to_have_text("2026-03-02 14:45:00")
    page.locator(".chart canvas").wait_for()
    ticks = page.rest().evaluate("Chart.getChart(document.querySelector('canvas')).scales.x.ticks.map((t) => t.label)")
    assert "15:00" in ticks
    page.keyboard.type("t15:07:30\n")
    expect(page.locator("#when")).to_have_value("2026-03-02 15:07:30 +05:45")
    assert place(page)["at"] == "2026-03-02T09:22:30Z"
    page.keyboard.press("3")
    page.rest().locator("tbody a").first.click()
    expect(page.locator(".account").first).to_contain_text("+05:45")
    assert not re.search(r"UTC|\dZ", page.rest().locator("body").inner_text())


def test_a_time_of_day_is_on_the_day_shown(page, tmp_path):
    lines = [WORK[0] | {"at": "2026-03-01T12:00:00Z"}, {"type": "TimePassed", "at": "2026-03-04T12:00:00Z"}]
    (tmp_path / "lines").write_text("\n".join(map(json.dumps, lines)))
    run_cli("run", tmp_path / "lines", "--log", tmp_path / "log", expect=0)
    with api.TimeMachine(tmp_path / "log") as machine:
        evening = machine.locate("2026-03-02T20:00Z")["time_ms"]  # It is the next day in Tokyo.
        assert machine.usage("vcore", start="2026-03-03 05:00", tz="Asia/Tokyo")["start_ms"] == evening
        with pytest.raises(api.SchedlogError, match="more than once"):
            machine.moment("09:22")
    with page.serving(tmp_path / "log") as link:
        page.open(link, "at=2026-03-02T20:00:00Z&tz=Asia/Tokyo").keyboard.type("t09:22\n")
        expect(page.locator("#when")).to_have_value("2026-03-03 09:22:00 +09:00")
        page.get_by_label("From").fill("9:00")
        page.keyboard.press("Enter")
        expect(page.get_by_label("From")).to_have_value("2026-03-03 9:00")
        assert page.rest().locator(".failure").count() == 0
