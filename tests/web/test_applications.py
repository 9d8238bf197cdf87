"""The pages of applications: their waits and runs, reused names, refusals, holds and plans."""

import json
import re

import pytest
from playwright.sync_api import expect
from schedlog import api
from support import yunikorn
from support.backfill import BACKFILL, end, job
from support.busy_cluster import BusyCluster
from support.story import application, ask, node

SCENARIO = [
    BACKFILL,
    node("n1", 2),
    node("n2", 1),
    *job("cron", 1, 900),
    end("cron", at=13),
    application("fickle", at=20),
    ask("fickle", "too-large", 9),
    end("fickle", at=25),
    ask("fickle", "modest", 1, at=45),
    end("fickle", at=47),
    ask("fickle", "again", 1, at=50),
    end("fickle", at=53),
    application("quitter", at=55),
    ask("quitter", "vast", 9),
    end("quitter", at=62),
    application("lost", user="no body?", at=63),
    ask("ghost", "orphan", 1),
    ask("fickle", "last", 1, at=65),
    application("gang", gang_total={"vcore": 1}, at=70),
    ask("gang", "seat", 1, task_group="w", placeholder=True),
    ask("gang", "member", 1, task_group="w", at=72),
    {"type": "NodeRemoved", "node": "n2", "at": 75},
    {"type": "AppRemoved", "app": "gang", "at": 80},
    end("fickle", at=90),
    *job("cron", 1, 900, at=100),
    ask("fickle", "cron", 1),
    *job("next", 2, 50, at=110),
    application("gated"),
    ask("gated", "pod", 1, held="scheduling gate example.com/quota"),
    node("speck", "1m", at=200),
]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("applications")
    (folder / "lines.jsonl").write_text("\n".join(map(json.dumps, SCENARIO)))
    api.run_scenario(folder / "lines.jsonl", folder / "log")
    return folder / "log"


@pytest.fixture(scope="module")
def machine(log):
    with api.TimeMachine(log) as opened:
        yield opened


def at(seconds):
    return api.iso_time(seconds * 1000)


def job_waits(log, **window):
    with api.open_log(log) as opened:
        return {row.key["app"]: row for row in opened.analytics.waits("app", count="jobs", **window).rows}


def test_the_completing_timer_counts_in_neither_wait_nor_run(log, machine):
    times = {app["app"]: (app["waited_ms"], app["ran_ms"]) for app in machine.applications(at(79))["rows"]}
    assert (times["cron"], times["fickle"], times["quitter"]) == ((0, 13_000), (5_000, 19_000), (7_000, None))
    waits = job_waits(log, end=at(79))
    assert (waits["fickle"].max_s, waits["quitter"].withdrawn, waits["quitter"].longest_waiting_s) == (5, 1, None)
    with api.open_log(log) as opened:
        assert opened.whatif().total.before.waits.max_s == 5


def test_the_waits_are_those_of_the_report(tmp_path):
    log = BusyCluster(3).play(tmp_path / "log", 100)
    with api.TimeMachine(log) as machine:
        apps = machine.applications()["rows"]
    shown = {}
    for app in apps:
        if app["ran_ms"] is not None and app["waited_ms"] is not None:
            shown[app["app"]] = max(app["waited_ms"], shown.get(app["app"], 0))
    assert any(shown.values())
    assert shown == {name: round(row.max_s * 1000) for name, row in job_waits(log).items() if row.placed}


def test_an_earlier_use_of_a_name_or_key_has_its_own_run_and_why(machine):
    (first,) = machine.applications(search="cron", state="Completed")["rows"]
    latest = machine.application("cron", key="cron")
    earlier = machine.application("cron", app_seq=first["app_seq"], key="cron")
    assert [each["rows"][0]["ran_ms"] for each in (earlier, latest)] == [13_000, 100_000]
    assert machine.application("cron", key="cron", ask_seq=earlier["ask"]["seq"]) == earlier
    for part, kind in (("use", 0), ("ask", -1)):
        assert [other["seq"] for other in earlier[part]["others"]] == [latest[part]["seq"]]
        told = [machine.why("cron", each[part]["why_seq"]).accounts[kind].status for each in (earlier, latest)]
        assert told == ["ended", "placed"]
    (duplicate,) = machine.application("fickle")["rejected"]["rows"]
    refused = machine.application("fickle", key="cron", ask_seq=duplicate["seq"])["ask"]
    assert (refused["outcome"], refused["why_seq"]) == ("rejected", None)  # `why` would explain the live one.


def test_an_application_is_explained_from_its_submission_on(machine):
    use = machine.application("gated")["use"]
    before, submitted = (machine.application("gated", use["first_seq"] + step) for step in (-1, 0))
    assert (before["app"], before["use"]["why_seq"], submitted["app"]) == (None, None, None)
    assert "is being submitted" in machine.why("gated", submitted["use"]["why_seq"]).accounts[0].summary


def test_a_slice_claims_no_more_than_its_checkpoint_keeps(log, tmp_path):
    with api.open_log(log) as whole:
        whole.copy(tmp_path / "slice", start=at(85))
    with api.TimeMachine(tmp_path / "slice") as machine:
        answer = machine.application("fickle")
    app = answer["app"]
    assert answer["before_start"] and app["ran_longer"] and app["ran_ms"] == 25_000  # Of 30 s, in three runs.
    assert app["wait_inferred"]


def test_a_dump_alone_tells_only_the_waits_that_still_go_on(tmp_path):
    story = yunikorn.gang_story()
    story.app("queued")
    story.ask("queued", "pod", 500)
    story.pods["pod"]["requestTime"] = story.now + 3 * yunikorn.TICK - 60 * 10**9
    story.app("finished")
    dump = story.dump()
    dump["applications"][-1]["applicationState"] = "Completing"
    (tmp_path / "dump.json").write_text(json.dumps(dump))
    api.import_history(tmp_path / "dump.json", log := tmp_path / "log")
    with api.TimeMachine(log) as machine:
        apps = {app["app"]: app for app in machine.applications()["rows"]}
        (pod,) = machine.application("queued")["rows"]
        (running,) = machine.why("db-1").accounts
        assert "pending for 1 min" in machine.why("pod").accounts[0].summary
    waits = {name: app["waited_ms"] for name, app in apps.items()}
    assert waits == {"db": None, "gang": None, "finished": None, "queued": 60_000}
    assert (pod["waited_ms"], pod["wait_inferred"], apps["finished"]["ran_longer"]) == (60_000, True, True)
    assert {name: row.longest_waiting_s for name, row in job_waits(log).items()} == {"queued": 60}
    assert "or earlier" in running.summary and "after an unknown wait" in running.statements[1].text


def test_holds_plans_holders_reversals_and_refusals_are_in_sight(page, log):
    with page.serving(log) as link:
        page.open(link, "view=applications&state=held")
        expect(page.locator("tbody tr")).to_have_text([re.compile("gated.*1 ask held: scheduling gate")])
        page.get_by_label("State").select_option("planned")
        expect(page.locator("tbody tr")).to_have_text([re.compile("next.*Planned start: 1970-01-01 00:16:40")])
        page.set_viewport_size({"width": 420, "height": 500})
        page.get_by_role("link", name="next", exact=True).click()
        expect(page.locator(".stretch.planned")).to_have_attribute("title", "planned start: 1970-01-01 00:16:40 UTC")
        expect(page.locator(".why")).not_to_be_in_viewport()
        page.locator("td").get_by_role("link", name="next").click()
        expect(page.get_by_role("heading", name="Why: next")).to_be_in_viewport()
        page.rest().locator(".holders").get_by_role("link", name="cron").click()
        page.get_by_text("This is number 2 of 2 applications").get_by_role("link").click()
        expect(page.locator(".facts")).to_contain_text("Ran13 s")
        expect(page.locator(".account").first).to_contain_text("ended at 1970-01-01T00:00:43Z")

        page.open(link, "view=nodes&node=n1&at=1970-01-01T00:00:05Z").get_by_role("link", name="cron").click()
        page.get_by_role("button", name="Latest").click()
        expect(page.locator(".facts")).to_contain_text("Ran13 s")  # It is still the first of that name.

        page.open(link, "view=applications&app=gang")
        expect(page.locator(".stretch.reversed")).to_have_attribute(
            "title", re.compile("reversed swap: 3 s.*node lost")
        )
        page.open(link, "view=events&type=Rejected&name=lost")
        page.locator("tbody a.seq").first.click()
        page.locator(".fields").get_by_role("link", name="lost", exact=True).click()
        expect(page.locator(".account")).to_contain_text("Application lost was rejected at")
        page.open(link, "view=events&type=Rejected&name=orphan").locator("tbody a.seq").click()
        page.locator(".fields").get_by_role("link", name="orphan").click()
        expect(page.locator(".account")).to_contain_text("Ask orphan was rejected at")


def test_a_followed_import_that_overflowed_shows_what_it_does_not_know(page, tmp_path, one_check):
    story, log = yunikorn.Story(), tmp_path / "log"
    story.node("n1")
    buffer = yunikorn.Buffer(story.records, capacity=8)

    def steps():
        with page.serving(log) as link:
            expect(page.open(link, "view=applications").get_by_text("No application had been")).to_be_visible()
            story.app("missed")
            story.run("missed", "old", 1000, "n1")
            story.app("seen")
            story.run("seen", "new", 1000, "n1")
            story.say(2, "seen", 1, 206)
            buffer.records, buffer.dump = story.records, story.dump()
            yield
            missed = page.get_by_role("row", name="missed")
            expect(missed).to_contain_text(re.compile("unknown.*at least .* inferred"))
            expect(page.get_by_role("row", name="seen")).not_to_contain_text("unknown")
            missed.get_by_role("link").click()
            expect(page.locator(".why")).to_contain_text("Found running on n1, after an unknown wait")
            assert page.rows()[0][2] == "unknown"
            page.get_by_role("link", name="Audit").click()
            expect(page.locator(".verdict")).to_contain_text("1 gap", ignore_case=True)

    with yunikorn.serving(buffer) as url:
        api.import_history(url, log, follow=True, stop=yunikorn.Steps(steps()))
    assert set(job_waits(log)) == {"seen"}
