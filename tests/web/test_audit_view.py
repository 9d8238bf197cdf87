"""The page gives the verdict that `schedlog audit` gives now, however the log has changed."""

import shutil
import time

import pytest
from kafka import KafkaAdminClient
from playwright.sync_api import expect
from schedlog import api
from schedlog.journal import open_store
from schedlog.journal.kafka.location import KafkaLocation
from support.cli import run_cli
from support.data import REPOSITORY
from support.live import wait_until
from support.slices import commits, cut
from support.story import CONFIG, application, ask, node, play

FORCED = [
    {"type": "ConfigLoaded", "text": CONFIG},
    node("n1"),
    application("fay", user="fay", queue="nowhere", tags={"application.create.force": "true"}),
    ask("fay", "fay-1", 4, actor="shim"),
    application("web", queue="mlops"),
    ask("web", "w1", 3),
    {"type": "NodeUpdated", "node": "n1", "labels": {"a": "b"}, "at": 60},
    {"type": "TimePassed", "at": 3660},
]


def assert_as_the_command(machine, log):
    now = machine.audit().now
    printed = run_cli("audit", log).stdout
    assert printed.splitlines()[-1] == f"{now.headline} {now.summary}"
    assert all(caveat in printed for caveat in now.caveats) and machine.audit_verdict() == now
    return now


def test_no_verdict_outlives_a_change_to_the_log(tmp_path, one_check):
    log, started_ms = play(tmp_path), time.time() * 1000
    (segment,) = log.glob("*.avro")
    whole = segment.read_bytes()
    with api.TimeMachine(log) as machine:
        assert machine.audit_verdict() is None
        first = assert_as_the_command(machine, log)
        assert (first.headline, first.tone) == ("No fault found.", "good")
        assert started_ms <= first.made_ms <= time.time() * 1000

        segment.write_bytes(whole + b"x")
        assert machine.audit_verdict() is None
        torn = assert_as_the_command(machine, log)
        assert "NOT whole" in torn.headline and torn.tone == "bad" and torn.made_ms > first.made_ms
        segment.write_bytes(whole)
        assert assert_as_the_command(machine, log).tone == "good"

        for damaged in (whole[:-500] + bytes([whole[-500] ^ 1]) + whole[-499:], whole[:-40]):
            segment.write_bytes(damaged)
            refused = run_cli("audit", log, expect=2).stderr
            for question in (machine.audit_verdict, machine.audit, lambda: machine.moment(1)):
                with pytest.raises(api.SchedlogError) as error:
                    question()
                assert str(error.value) in refused
        api.accept_loss(log)
        lost = assert_as_the_command(machine, log)
        assert (lost.headline, lost.tone) == ("No fault found, but the log has LOST events.", "bad")

        shutil.rmtree(log)
        play(tmp_path, FORCED)
        assert machine.audit_verdict() is None
        seq = machine.audit().seq
        play(tmp_path, [node("late")])
        grown = machine.audit().now
        assert (grown.headline, grown.tone) == (f"No fault found up to #{seq}, but the log has GROWN since.", "warn")
        assert machine.audit(at_least=seq + 1).now.tone == "good"


def test_a_gap_is_in_the_headline(tmp_path, one_check):
    run_cli("import", REPOSITORY / "examples" / "yunikorn-dump.json", "--log", log := tmp_path / "log", expect=0)
    with api.TimeMachine(log) as machine:
        now = assert_as_the_command(machine, log)
    assert (now.headline, now.tone) == ("No fault found, but the log has 1 GAP in its history.", "warn")
    assert "No events lead up to this state dump" in now.caveats[0]
    run_cli("audit", log, "--html", tmp_path / "report.html", expect=0)
    assert f"<p class=warn>{now.headline}" in (tmp_path / "report.html").read_text()


def test_the_page_shows_a_slice_with_its_gains_and_then_a_torn_write(hurried_page, tmp_path, request):
    whole = play(tmp_path, FORCED)
    start = commits(whole)[-2]
    log = cut(whole, start, tmp_path / "slice")
    page = hurried_page
    with page.serving(log) as link:
        page.open(link, "view=audit")
        expect(page.locator(".verdict.warn")).to_have_text(f"No fault found after #{start}.")
        expect(page.locator(".facts").first).to_contain_text(f"checkpoint after #{start}")
        expect(page.locator(".facts").first).to_contain_text(f"Audited#{start + 1} to")
        expect(page.locator(".check > .badge")).to_have_text(["passed"] * 31)
        expect(page.locator(".heading:has(.verdict.warn) + p")).to_contain_text("Worth a look: 1")
        with api.open_log(log) as opened:
            expect(page.locator(".head")).to_have_text([opened.verify(chain_only=True).head] * 2)
        for words in ("Gainedfay in", "Waitedann for 1 h (w1)", "Sent byclaimed actor shim"):
            expect(page.locator(".gains > li")).to_contain_text(words)
        page.locator(".gains a").first.click()
        expect(page.locator("#now")).to_contain_text(f"#{start}")
        page.go_back()
        expect(page.rest().locator(".verdict.warn")).to_be_visible()

        request.getfixturevalue("one_check")
        with next(log.glob("*.avro")).open("ab") as segment:
            segment.write(b"x")
        page.clock.fast_forward(10_000)
        expect(page.locator(".verdict.bad")).to_contain_text("NOT whole")


def test_an_audit_of_a_kafka_log_goes_stale(hurried_page, tmp_path, kafka_location, kafka_broker, one_check):
    play(tmp_path, [node("n1")], kafka_location)
    page = hurried_page
    with page.serving(kafka_location) as link:
        expect(page.open(link, "view=audit").locator(".verdict.good")).to_have_text("No fault found.")
        play(tmp_path, [node("n2")], kafka_location)
        page.clock.fast_forward(10_000)
        expect(page.locator(".verdict.warn")).to_contain_text("but the log has GROWN since")
        page.get_by_role("link", name="Audit it again").click()
        expect(page.locator(".verdict.good")).to_be_visible()

        where = KafkaLocation.parse(kafka_location)
        with KafkaAdminClient(bootstrap_servers=kafka_broker) as admin, open_store(kafka_location) as store:
            admin.delete_topics([where.journal_topic])
            wait_until(lambda: not store.exists())
        page.clock.fast_forward(10_000)
        expect(page.locator("main .failure").first).to_contain_text("no log")
        expect(page.locator(".verdict")).to_have_count(0)
        play(tmp_path, FORCED, kafka_location)
        page.clock.fast_forward(10_000)
        with api.open_log(kafka_location) as anew:
            expect(page.locator(".head").first).to_have_text(anew.verify(chain_only=True).head)
    page.forgive("400")
