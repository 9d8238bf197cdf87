"""Under the yunikorn policy, `why` tells a deadlock and starvation from an ordinary wait."""

import pytest
from schedlog.api import open_log
from schedlog.replay.why import past
from support.slices import cut
from support.story import application, ask, node, play


def config(*queues):
    text = f'partitions: [{{name: default, queues: [{{name: root, submitacl: "*", queues: [{", ".join(queues)}]}}]}}]'
    return {"at": 0, "type": "ConfigLoaded", "text": text}


def gang(name, queue, members, **fields):
    placeholders = [ask(name, f"{name}-{n}", 1, task_group="w", placeholder=True, **fields) for n in range(members)]
    return [application(name, queue=queue, gang_total={"vcore": members}, gang_style="Hard"), *placeholders]


def said(log, name, topic, at=None):
    with open_log(log) as opened:
        (account,) = opened.why(name, at).accounts
    return [s for each in (account, *account.asks) for s in each.statements if s.topic == topic]


def nodes(count, cores=1):
    return [node(f"n{n}", cores) for n in range(count)]


QUEUES = config("{name: a}", "{name: b}", "{name: c}")
OTHER_WORK = [application("o", queue="root.c"), ask("o", "o", 1), {"at": 1, "type": "TimePassed"}]
LATER = {"at": 600, "type": "TimePassed"}


def test_gangs_that_hold_what_the_other_needs(tmp_path):
    log = play(tmp_path, [QUEUES, *nodes(2), *gang("x", "root.a", 2), *gang("y", "root.b", 2), LATER])
    for name in ("x", "x-1"):
        (deadlock,) = said(log, name, "deadlock")
        assert deadlock.text.startswith("It is deadlocked with y.")
        assert deadlock.facts["gangs"] == [{"app": app, "held": {"vcore": 1}, "short": {"vcore": 1}} for app in "xy"]
    (offer,) = said(log, "x", "policy")
    assert (offer.facts["outcome"], offer.facts["resubmitted"]) == ("starts", ["x", "y"])


def test_a_deadlock_over_quota(tmp_path):
    queues = config("{name: p, resources: {max: {vcore: 2}}, queues: [{name: a}, {name: b}]}")
    log = play(tmp_path, [queues, node("n", 8), *gang("x", "root.p.a", 2), *gang("y", "root.p.b", 2), LATER])
    assert [each["app"] for each in said(log, "y", "deadlock")[0].facts["gangs"]] == ["y", "x"]


@pytest.mark.parametrize(
    "lines",
    [
        # When the other work ends, one gang becomes whole.
        [*nodes(3), *OTHER_WORK, *gang("x", "root.a", 2), *gang("y", "root.b", 2)],
        # Neither would fit alone.
        [*nodes(2), *gang("x", "root.a", 3), *gang("y", "root.b", 3)],
    ],
)
def test_gangs_that_only_wait(tmp_path, lines):
    log = play(tmp_path, [QUEUES, *lines, LATER])
    assert "1 held" in said(log, "x", "gang")[0].details[0]
    assert not said(log, "x", "deadlock") and not said(log, "x", "policy")


def churn(minutes, first_to_end=0, **fields):
    """A large ask waits on a full cluster, while each minute a small ask ends and another arrives."""
    lines = [*nodes(2, 2), application("small"), *(ask("small", f"s{n}", 1, **fields) for n in range(4))]
    lines += [application("large", at=1), ask("large", "whole-node", 2, priority=100)]
    for n in range(minutes):
        ended = n if not first_to_end else first_to_end if not n else n + 3
        lines.append({"at": 60 * (n + 1), "type": "ReleaseReported", "app": "small", "key": f"s{ended}"})
        lines.append(ask("small", f"s{n + 4}", 1, **fields))
    return [*lines, LATER]


@pytest.mark.parametrize(("limit", "start"), [(None, None), (3600, "1970-01-01T01:03:00Z")])
def test_a_large_ask_that_small_ones_keep_overtaking(tmp_path, limit, start):
    log = play(tmp_path, churn(4, time_limit_s=limit))
    (starvation,) = said(log, "large", "starvation")
    assert (starvation.facts["overtaken"], starvation.facts["since"]) == (4, "1970-01-01T00:01:00Z")
    (offer,) = said(log, "whole-node", "policy")
    assert (offer.facts["outcome"], offer.facts["start"]) == ("planned", start)
    assert not said(log, "large", "starvation", "1970-01-01T00:02:30Z")


def test_a_count_of_overtakers_that_cannot_be_whole_says_so(tmp_path, monkeypatch):
    log = play(tmp_path, churn(8))
    (whole,) = said(log, "large", "starvation")
    assert whole.facts["complete"] and "starving: 8 smaller asks" in whole.text
    with open_log(log) as opened:
        seq, last = opened.state("1970-01-01T00:05:30Z")["seq"], opened.state()["seq"]
    (of_slice,) = said(cut(log, seq, tmp_path / "slice"), "large", "starvation")
    monkeypatch.setattr(past, "HORIZON_EVENTS", last - seq)
    (since_horizon,) = said(log, "large", "starvation")
    # The slice also retains the four that still ran at its start.
    for each, count in ((of_slice, 7), (since_horizon, 3)):
        assert (each.facts["complete"], each.facts["overtaken"]) == (False, count)
        assert f"starving: at least {count} smaller asks" in each.text


def test_asks_that_use_a_gap_too_small_for_it_do_not_starve_it(tmp_path):
    assert not said(play(tmp_path, churn(6, first_to_end=1)), "large", "starvation")


@pytest.mark.parametrize(
    ("policy", "victim", "words"), [("yunikorn", "high", "priority plays no part"), ("backfill", "low", "go first")]
)
def test_a_victim_is_told_the_order_of_its_policy(tmp_path, policy, victim, words):
    lines = [config("{name: a}", "{name: b}", "{name: c, resources: {guaranteed: {vcore: 4}}}"), node("n", 8)]
    lines.append({"type": "PolicyChanged", "policy": policy})
    for at, (queue, key, priority) in enumerate([("a", "low", 10), ("b", "high", 100), ("c", "owner", 1000)], 1):
        lines += [application(queue, queue=f"root.{queue}", at=at), ask(queue, key, 4, priority=priority)]
    (leaving,) = said(play(tmp_path, [*lines, LATER]), victim, "leaving")
    assert leaving.facts["policy"] == policy and words in leaving.details[0]
