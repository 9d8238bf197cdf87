"""The page's list of events, against `schedlog events`."""

import random
import re

import pytest
from playwright.sync_api import expect
from schedlog import api
from schedlog.scheduler.core.engine import Engine
from schedlog.schemas.events import KeyTrusted
from schedlog.schemas.formats import opening
from support.auditing import Forgery
from support.busy_cluster import BusyCluster
from support.cli import run_cli
from support.forgery import write_forged
from support.story import CONFIG, application, ask, node, play


def listed(machine, **filters):
    seqs, more = [], True
    while more:
        answer = machine.events(**{"type": "all", **filters}, offset=len(seqs))
        seqs, more = seqs + [row["seq"] for row in answer["rows"]], answer["more"]
    return seqs[::-1]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """The name `job` and the key `k` are used twice, and one request is signed."""
    folder = tmp_path_factory.mktemp("events")
    lines = [
        {"type": "ConfigLoaded", "text": CONFIG},
        *(node(name, actor="ops") for name in ("n1", "n2", "n3")),
        application("job", queue="MLOps", actor="ann"),
        ask("job", "k", 1),
        {"type": "AppRemoved", "app": "job", "at": 10},
        application("job", queue="root.nowhere", actor="zoë", at=20),
        application("job", queue="mlops", at=30),
        ask("job", "k", 1),
        *(ask("job", key, 1) for key in ("shop/db/1", "shop/db/1/x", "shop/db-0/2")),
        application("loud", queue="root.ML.Train"),
        {"type": "NodeDecommissionRequested", "node": "n1", "timeout_s": 1_209_600, "at": 40},
        {"type": "NodeDecommissionRequested", "node": "n2", "timeout_s": -1},
        {"type": "NodeDecommissionRequested", "node": "n3", "timeout_s": 0},
    ]
    forgery = Forgery(play(folder, lines), folder)
    forgery.find("AppSubmitted").signer = "ops"
    return forgery.write()


def test_typed_queues_senders_and_pods_are_found_as_the_command_finds_them(log):
    with api.open_log(log) as opened, api.TimeMachine(log) as machine:
        queues = [{"queue": name} for name in ("ml", "ml.train", "MLOps.", "root.mlops", "root")]
        for filters in (
            *queues,
            {"sender": "ops"},
            {"sender": "ann"},
            {"sender": "zoë"},
            {"type": "allocated,app-left"},
        ):
            assert listed(machine, **filters) == [event.seq for event in opened.events(**filters)] != [], filters
        assert listed(machine, name="shop/db") == [event.seq for event in opened.events(key="shop/db/1")]
        assert [row["senders"] for row in machine.events(sender="ops")["rows"]] == [
            {"proven": "ops", "claimed": "ann"},
            *[{"claimed": "ops"}] * 3,
        ]
        assert [(row["type"], row["senders"]) for row in machine.events(sender="zoë")["rows"]] == [
            ("Rejected", {"claimed": "zoë"})
        ]
        with pytest.raises(api.SchedlogError, match=r"Did you mean root\.mlops"):
            machine.events(queue="mlopz")
    assert len(run_cli("events", log, "--sender", "ops", expect=0).stdout.splitlines()) == 4
    assert "no sender 'eve'" in run_cli("events", log, "--sender", "eve", expect=2).stderr


@pytest.mark.parametrize("seed", range(2))
def test_each_filter_agrees_with_the_command_on_a_busy_log(tmp_path, seed):
    location, rng = BusyCluster(seed).play(tmp_path / "log", 40), random.Random(seed)
    with api.open_log(location) as log, api.TimeMachine(location) as machine:
        events = list(log.events())

        def values(field):
            return sorted({value for event in events if (value := getattr(event, field, None))})

        for field in ("type", "queue"):
            for value in rng.sample(values(field), 3):
                assert listed(machine, **{field: value}) == [event.seq for event in log.events(**{field: value})]
        for field in ("app", "key", "node"):
            name = rng.choice(values(field))
            as_partner = {event.seq for event in events if getattr(event, f"partner_{field}", None) == name}
            assert listed(machine, name=name) == sorted(as_partner | {each.seq for each in log.events(**{field: name})})


def test_an_event_leads_to_its_own_application_and_ask(log):
    with api.open_log(log) as opened, api.TimeMachine(log) as machine:
        apps, asks = (
            list(opened.events(type="AppAccepted", app="job")),
            list(opened.events(type="AskSubmitted", key="k")),
        )
        (refused,) = opened.events(type="Rejected")
        assert machine.event_subjects(refused.seq) == {}
        for event in opened.events(type="AppSubmitted,AskSubmitted,Allocated,Released,AppRemoved", app="job"):
            subjects, turn = machine.event_subjects(event.seq), event.seq > refused.seq
            assert subjects["app"] == {"app": "job", "app_seq": apps[turn].seq, "ask_seq": None}
            if getattr(event, "key", None) == "k":
                assert subjects["key"] == {"app": "job", "app_seq": apps[turn].seq, "ask_seq": asks[turn].seq}


def test_a_trusted_key_that_sent_nothing_is_a_known_sender(tmp_path):
    trusted = KeyTrusted("quiet", "ab" * 32, "administrator")
    log = write_forged(tmp_path / "log", [Engine().cycle(0, [opening("wall", log_id="x"), trusted])])
    assert run_cli("events", log, "--sender", "quiet", expect=0).stdout == ""
    assert "Did you mean quiet?" in run_cli("events", log, "--sender", "quite", expect=2).stderr


def test_a_refused_request_that_is_no_json_has_no_sender(log, tmp_path):
    forgery = Forgery(log, tmp_path)
    forgery.find("Rejected").original = b'{"actor": "zo\xff'
    with api.open_log(forged := forgery.write()) as opened, api.TimeMachine(forged) as machine:
        assert list(opened.events(sender="zo")) == []
        with pytest.raises(api.SchedlogError, match="The log has no sender 'zo'"):
            machine.events(sender="zo")
        assert machine.events(type="Rejected")["rows"][0]["senders"] == {}


def test_timeouts_read_as_durations(log):
    with api.TimeMachine(log) as machine:
        texts = [row["text"] for row in machine.events(type="NodeDecommissionRequested")["rows"]]
    assert texts == [
        "Node n3 began to drain, with a timeout of 0 s.",
        "Node n2 began to drain, with no timeout.",
        "Node n1 began to drain, with a timeout of 14 d.",
    ]
    assert texts[2] in run_cli("events", log, "--for", "n1", expect=0).stdout


def test_a_new_moment_shows_the_first_page_and_senders_can_be_followed(page, demo):
    page.open(demo, "view=events&type=all&offset=100")
    expect(page.get_by_role("heading", name="Earlier events")).to_be_visible()
    page.keyboard.press(",")
    expect(page.locator("tbody tr").first).to_contain_text("#205")
    page.get_by_role("link", name="Next", exact=True).click()
    page.rest().get_by_role("button", name="Latest").click()
    expect(page.get_by_role("heading", name="Latest events")).to_be_visible()
    assert page.rows()[0][0] == "#206"

    page.get_by_role("link", name="ops", exact=True).first.click()
    assert {row[-1] for row in page.rest().rows()} == {"claimed ops"}
    page.open(demo, "view=events&type=Allocated").locator("tbody a.seq").first.click()
    key = (link := page.locator("dt:text-is('key') + dd a")).inner_text()
    link.click()
    expect(page.get_by_role("heading", name=f"Why: {key}")).to_be_visible()
    assert re.search(r"app_seq=\d+&ask_seq=\d+", page.url) and page.rest().locator(".failure").count() == 0
