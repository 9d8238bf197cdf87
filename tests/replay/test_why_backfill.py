"""What `why` and `state` say under the backfill policy."""

import pytest
from schedlog.api import Mirror, open_log
from support.cli import run_cli
from support.slices import commits, cut
from support.story import application, ask, node, play

BACKFILL = {"at": 0, "type": "PolicyChanged", "policy": "backfill"}
NOW = {"at": 100, "type": "TimePassed"}


def job(name, cores, limit=None, **fields):
    return [application(f"{name}-app", time_limit_s=limit, **fields), ask(f"{name}-app", name, cores)]


def said(log, name, topic):
    with open_log(log) as opened:
        (account,) = opened.why(name).accounts
    return [s for each in (account, *account.asks) for s in each.statements if s.topic == topic]


def blocked(limit=1000):
    """One core of four is free, and `wide` needs them all."""
    return [BACKFILL, node("n", 4), *job("running", 3, limit), *job("wide", 4, 50, at=10)]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    lines = [*blocked(), *job("short", "500m", 200, at=20), *job("long", "500m", 5000, at=30), *job("huge", 9), NOW]
    return play(tmp_path_factory.mktemp("backfill"), lines)


def test_a_planned_start_and_what_it_waits_for(log):
    (plan,) = said(log, "wide", "plan")
    assert plan.facts["start"] == "1970-01-01T00:16:40Z"
    assert [each["key"] for each in plan.facts["in_the_way"]] == ["running", "short"]
    assert said(log, "wide", "remedy")[0].facts["works"]


def test_a_job_that_would_delay_it_is_told_the_limit_that_would_do(log, tmp_path):
    (obstacle,) = said(log, "long", "obstacle")
    assert (obstacle.facts["kind"], obstacle.facts["key"]) == ("WouldDelay", "long")
    assert "would delay wide of wide-app" in obstacle.text and "one of 900 s (15 min) or less" in obstacle.details[0]
    assert said(log, "long", "plan")[0].facts["cause"] == "not-first"
    assert said(log, "long", "remedy")[0].facts["works"]
    lines = [*blocked(), *job("over", 1, 900.001, at=100), *job("within", 1, 900)]
    asks = run_cli("state", play(tmp_path, lines), "--json", expect=0).json["asks"]
    assert (asks["over"]["state"], asks["within"]["state"]) == ("pending", "allocated")


def test_a_backfilled_job_and_one_that_could_never_run(log):
    (backfilled,) = said(log, "short", "plan")
    assert [each["key"] for each in backfilled.facts["passed"]] == ["wide"]
    assert "its time limit ends by" in backfilled.details[0]
    assert not said(log, "running", "plan")
    assert said(log, "huge", "plan")[0].facts["cause"] == "cannot-run"


def test_the_state_shows_policy_plans_and_limits(log):
    state = run_cli("state", log, "--json", expect=0).json
    assert state["policy"] == "backfill"
    assert [(plan["key"], plan["start"]) for plan in state["plans"]] == [("wide", "1970-01-01T00:16:40Z")]
    assert (state["asks"]["short"]["time_limit_s"], state["asks"]["short"]["ends_at"]) == (200, "1970-01-01T00:03:40Z")
    text = " ".join(run_cli("state", log, expect=0).stdout.split())
    assert "policy backfill" in text and "wide-app wide vcore 4 1970-01-01T00:16:40Z planned" in text
    assert not run_cli("state", log, "--app", "long-app", "--json", expect=0).json["plans"]


def test_a_pod_is_told_of_plans_without_the_names_of_others(log):
    with Mirror(log) as mirror:
        wide, long = (brief.text for brief in mirror.why_pending(["wide", "long"]))
    assert wide.endswith("Its start is planned for 1970-01-01T00:16:40Z.")
    assert "would delay a job ahead of it" in long and "wide" not in long


def test_a_plan_that_waits_for_quota_keeps_it_from_later_jobs(tmp_path):
    queues = "{name: root, submitacl: '*', queues: [{name: default, resources: {max: {vcore: 4}}}]}"
    config = {"at": 0, "type": "ConfigLoaded", "text": f"partitions: [{{name: default, queues: [{queues}]}}]"}
    log = play(tmp_path, [config, node("spare", 64), *blocked(), *job("long", 1, at=20), NOW])
    (plan,) = said(log, "wide", "plan")
    assert (plan.facts["quotas"], plan.facts["in_the_way"][0]["key"]) == (["root.default"], "running")
    assert "needs the quota of root.default" in said(log, "long", "obstacle")[0].text
    (remedy,) = said(log, "long", "remedy")
    assert remedy.facts["works"] and [step["action"] for step in remedy.facts["steps"]] == ["raise-max"]
    with Mirror(log) as mirror:
        assert next(mirror.why_pending(["long"])).over_quota


def test_a_job_that_the_bounded_pass_does_not_reach(tmp_path):
    lines = [BACKFILL, node("a", 4, labels={"rack": "a"}), node("b", 2), application("app")]
    lines += [ask("app", "running", 3, time_limit_s=1000), ask("app", "wide", 4, at=10), application("behind", at=20)]
    lines += [ask("behind", f"k{n}", f"{n + 1}m", node_selector={"rack": ["a"]}) for n in range(101)]
    (obstacle,) = said(play(tmp_path, [*lines, ask("behind", "last", 2), NOW]), "last", "obstacle")
    assert obstacle.facts["kind"] == "Unreached"


def test_how_a_plan_has_moved(tmp_path):
    lines = [BACKFILL, node("a", 4), node("b", 4), *job("soon", 4, 500), *job("late", 4, 900), *job("wide", 4, at=10)]
    _, moved = said(play(tmp_path, [*lines, {"at": 50, "type": "NodeCordoned", "node": "a"}, NOW]), "wide", "plan")
    assert moved.details[-1].endswith("planned for 1970-01-01T00:15:00Z, because a node was lost")


def test_a_slice_says_that_it_may_lack_changes_of_a_plan(tmp_path):
    lines = [BACKFILL, node("a", 4), node("b", 4), *job("soon", 4, 500), *job("late", 4, 900), *job("wide", 4, at=10)]
    seq = commits(log := play(tmp_path, [*lines, {"at": 20, "type": "TimePassed"}]))[-1]
    moves = [{"at": 50, "type": "NodeCordoned", "node": "a"}, node("c", 4, at=60)]
    play(tmp_path, [*moves, NOW], log)
    (whole,), (part,) = (said(each, "wide", "plan") for each in (log, cut(log, seq, tmp_path / "slice")))
    assert [(each.facts["changes"], each.facts["complete"]) for each in (whole, part)] == [(3, True), (2, False)]
    assert part.details == ["earlier changes may be left out", *whole.details[1:]]


def test_a_plan_with_no_known_end(tmp_path):
    log = play(tmp_path, [*blocked(None), *job("small", 1, 5, at=20), NOW])
    (plan,) = said(log, "wide", "plan")
    assert (plan.facts["start"], plan.details) == (None, ["running on n has no time limit"])
    assert "held for wide of wide-app" in said(log, "small", "obstacle")[0].text
    play(tmp_path, [{"at": 4000, "type": "TimePassed"}], log)
    assert said(log, "wide", "plan")[0].facts["cause"] == "no-progress"


@pytest.mark.parametrize("placeholder", [True, False])
def test_gangs_that_are_not_ready_or_do_not_fit(tmp_path, placeholder):
    lines = [BACKFILL, node("a", 3), node("b", 3), node("c", 2), *job("running", 2, 1000)]
    for name, members in (("whole", 3), ("part", 1)):
        lines.append(application(name, gang_total={"vcore": 6}, at=10))
        lines += [ask(name, f"{name}-{n}", 2, task_group="w", placeholder=placeholder) for n in range(members)]
    log = play(tmp_path, [*lines, NOW])
    assert "it lacks vcore 4, which is 2 more" in said(log, "part", "obstacle")[0].text
    assert "room for 2 of its 3 members" in said(log, "whole-0", "obstacle")[0].text
    assert said(log, "whole", "plan")[0].facts["start"] == "1970-01-01T00:16:40Z"
    assert all(said(log, name, "remedy")[0].facts["works"] for name in ("part", "whole", "whole-0"))


def test_an_allocation_ended_at_its_time_limit(tmp_path):
    confirmed = {"at": 70, "type": "ReleaseReported", "app": "j-app", "key": "j", "reason": "TIME_LIMIT"}
    (leaving,) = said(play(tmp_path, [BACKFILL, node("n"), *job("j", 1, 60), confirmed]), "j", "leaving")
    assert "reached its time limit after 1 min" in leaving.text


def test_a_gang_of_real_asks_is_not_said_to_have_placeholders(tmp_path):
    lines = [*blocked(), *job("gang", 2, at=20, gang_total={"vcore": 2}), NOW]
    (gang,) = said(play(tmp_path, lines), "gang-app", "gang")
    assert gang.text == "It is a gang that needs vcore 2, and has sent no placeholders."
