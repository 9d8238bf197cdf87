"""Usage by dimension, waits and the views of the cluster, against brute force across a change of the clocks."""

import json
import random
from collections import Counter, defaultdict
from datetime import datetime
from fractions import Fraction
from itertools import pairwise
from math import ceil, floor
from zoneinfo import ZoneInfo

import pytest
from schedlog.api import open_log
from schedlog.common.times import parse_time, to_datetime
from schedlog.journal import open_store
from schedlog.scheduler.core.apply import apply
from schedlog.scheduler.core.state import State
from schedlog.scheduler.driver.virtual import open_virtual
from schedlog.schemas.requests import parse_request
from support.cli import run_cli
from support.ledger import allocated, append
from support.simulation.history import History

ZONE = "Europe/Stockholm"
QUARTER_MS = 900_000
# In local time and in UTC. The clocks go forward on 29 March.
WINDOW = {"start": "2026-03-28 18:30", "end": "2026-04-01 09:00", "tz": ZONE}
START_MS, END_MS = parse_time("2026-03-28T17:30Z"), parse_time("2026-04-01T07:00Z")
RATES = {"vcore": Fraction("0.07"), "memory": Fraction("1.1"), "gpu": Fraction("2.5")}
SEEDS = [6]


def play(seed, path):
    """A hostile history in which every request comes on a quarter of an hour. Timers still fire in between."""
    rng = random.Random(seed)
    history, time_ms = History(rng), parse_time("2026-03-28T00:00Z")
    with open_store(path) as store, open_virtual(store) as writer:
        for cycle in range(200):
            lines = history.next_cycle(writer.state) if cycle else history.opening()
            writer.play(time_ms, [parse_request(json.dumps(line)) for line in lines])
            time_ms += QUARTER_MS * rng.choice([0, 0, 1, 2, 10])
    return path


@pytest.fixture(scope="module", params=SEEDS)
def log(request, tmp_path_factory):
    with open_log(play(request.param, tmp_path_factory.mktemp("reports") / "log")) as log:
        yield log


@pytest.fixture(scope="module")
def events(log):
    return list(log.events())


def calendar(time_ms):
    day = datetime.fromtimestamp(time_ms / 1000, ZoneInfo(ZONE)).date().isoformat()
    return {"day": day, "month": day[:7]}


def slices(events):
    """Each allocation's keys, size and length in each slice of the window in which nothing happens."""
    preempted = {each.ask_seq for each in events if each.type == "Released" and each.reason == "PREEMPTED_BY_SCHEDULER"}
    live, groups, labels, happenings = {}, {}, {}, defaultdict(list)
    for event in events:
        happenings[event.time].append(event)
    times = sorted({*happenings, *range(START_MS, END_MS + 1, QUARTER_MS)})
    for since, until in pairwise(times):
        for event in happenings[since]:
            if event.type in ("Allocated", "Resized") and event.node:
                live[event.ask_seq] = event
            elif event.type == "Released":
                del live[event.ask_seq]
            elif event.type in ("AppAccepted", "GroupCharged"):
                groups[event.app] = event.charged_group
            elif event.type == "NodeAdded" or (event.type == "NodeUpdated" and event.labels is not None):
                labels[event.node] = event.labels or {}
        for held in live.values() if START_MS <= since < min(END_MS, events[-1].time) else ():
            keys = {name: getattr(held, name) for name in ("queue", "user", "app", "node")} | calendar(since)
            keys |= {"group": groups[held.app], "label:zone": labels[held.node].get("zone")}
            kinds = (not held.placeholder, held.placeholder, not held.placeholder and held.ask_seq in preempted)
            for resource, amount in held.resources.items():
                size = Fraction(amount, 1000 if resource == "vcore" else 1)
                yield keys, resource, [kind * size * (until - since) / 1000 for kind in kinds]


@pytest.fixture(scope="module")
def sliced(events):
    return list(slices(events))


def integrate(sliced, by):
    sums = defaultdict(lambda: [0, 0, 0])
    for keys, resource, times in sliced:
        key = (*(keys[name] for name in by), resource)
        sums[key] = [before + time for before, time in zip(sums[key], times, strict=True)]
    return {key: times for key, times in sums.items() if any(times)}


def times_of(row):
    return [row.resource_seconds, row.placeholder_resource_seconds, row.preempted_resource_seconds]


def test_the_logs_hold_the_hard_cases(events, sliced):
    inside = {event.type for event in events if START_MS < event.time < END_MS}
    assert inside >= {"Resized", "GroupCharged", "NodeUpdated", "AskWithdrawn", "NodeDecommissionRequested"}
    assert events[-1].time > END_MS
    assert all(any(times[kind] for _, _, times in sliced) for kind in range(3))


@pytest.mark.parametrize("by", ["queue", "group,day", "month,label:zone", "label:zone,app,group,node,user,queue,day"])
def test_usage_by(log, sliced, by, tmp_path):
    (tmp_path / "rates.csv").write_text("resource,rate,per\nvcore,0.07\nmemory,1.1,1B\ngpu,2.5")
    report = log.analytics.usage_by(by, rates=tmp_path / "rates.csv", **WINDOW)
    expected = integrate(sliced, by.split(","))
    assert {(*row.key.values(), row.resource): times_of(row) for row in report.rows} == expected
    assert {(row.resource,): times_of(row) for row in report.totals} == integrate(sliced, [])
    for row in report.rows:
        exact = [Fraction(time) * RATES[row.resource] / 3600 for time in times_of(row)]
        rounded = [Fraction(floor(cost * 10**6 + Fraction(1, 2)), 10**6) for cost in exact]
        assert [row.cost, row.placeholder_cost, row.preempted_cost, row.total_cost] == [*rounded, sum(rounded[:2])]
    assert report.total_cost == sum(row.total_cost for row in report.rows)


def test_the_timeline_keeps_to_the_window(log, sliced):
    root = log.analytics.usage(**WINDOW).queues["root"]
    assert {(name,): times_of(used) for name, used in root.items() if any(times_of(used))} == integrate(sliced, [])


def test_waits(log, events):
    apps, groups, asks = {}, {}, {}
    for event in (event for event in events if event.time < END_MS):
        if event.type in ("AppAccepted", "GroupCharged"):
            apps[event.app], groups[event.app] = event.queue, event.charged_group
        elif event.type == "AskSubmitted" and event.ask_seq == event.seq and event.time >= START_MS:
            key = apps[event.app], groups[event.app], calendar(event.time)["day"], event.placeholder
            asks[event.seq] = key, "waiting", event.time, END_MS
        elif event.type in ("Allocated", "AskWithdrawn") and event.ask_seq in asks:
            key, _, asked, _ = asks.pop(event.ask_seq)
            if event.reason not in ("restored", "external"):
                asks[event.ask_seq] = key, "placed" if event.type == "Allocated" else "withdrawn", asked, event.time
    lengths = defaultdict(lambda: defaultdict(list))
    for key, outcome, asked, ended in asks.values():
        for row in (key, key[-1:]):
            lengths[row][outcome].append(Fraction(ended - asked, 1000))
    report = log.analytics.waits("queue,group,day", **WINDOW)
    rows = {(*row.key.values(), row.placeholder): row for row in report.rows + report.totals}
    assert rows.keys() == lengths.keys()
    for key, row in rows.items():
        placed, waiting, withdrawn = (sorted(lengths[key][name]) for name in ("placed", "waiting", "withdrawn"))
        assert (row.placed, row.waiting, row.withdrawn) == (len(placed), len(waiting), len(withdrawn))
        assert (row.asked, row.longest_waiting_s) == (len(placed + waiting + withdrawn), max(waiting, default=None))
        ranks = [ceil(Fraction(share * len(placed), 100)) for share in (50, 90, 95, 99, 100)]
        percentiles = [placed[rank - 1] if rank else None for rank in ranks]
        assert [row.p50_s, row.p90_s, row.p95_s, row.p99_s, row.max_s] == percentiles
        assert row.mean_s == (pytest.approx(float(sum(placed) / len(placed))) if placed else None)


def test_node_capacity_is_the_schedulers_at_every_commit(log, events):
    changes = defaultdict(dict)
    for seq, node, resource, capacity in log.sql("SELECT seq, node, resource, capacity FROM node_capacity").fetchall():
        changes[seq][node, resource] = capacity
    state, capacities = State(), {}
    for event in events:
        apply(state, event)
        capacities |= changes[event.seq]
        if event.type == "CycleCommitted":
            assert Counter(capacities) == Counter(
                {
                    (name, resource): amount
                    for name, node in state.nodes.items()
                    for resource, amount in state.layout.unpack(node.capacity).items()
                }
            ), event.seq


def test_nodes_applications_and_quotas_end_as_the_state_does(log, events):
    state = log.state()
    nodes = log.sql("SELECT node, labels, taints, cordoned, state = 'active' FROM nodes WHERE left_at IS NULL")
    assert sorted(nodes.fetchall()) == sorted(
        (name, node["labels"], node["taints"], node["cordoned"], node["original_capacity"] is None)
        for name, node in state["nodes"].items()
    )
    apps = log.sql("SELECT app, queue, user, charged_group, state FROM applications WHERE ended_at IS NULL")
    assert sorted(apps.fetchall()) == sorted(
        (name, app["queue"], app["user"], app["charged_group"], app["state"]) for name, app in state["apps"].items()
    )
    quotas = {}
    for event in events:
        name = tuple(getattr(event, field, None) for field in ("queue", "user", "charged_group"))
        if event.type in ("QueueConfigured", "LimitSet"):
            quotas[name] = event.max, getattr(event, "guaranteed", None), event.max_apps
        elif event.type in ("QueueRemoved", "LimitRemoved"):
            del quotas[name]
    current = log.view("quotas").filter("until IS NULL AND NOT removed")
    found = current.select("queue, user, charged_group, max, guaranteed, max_apps").fetchall()
    assert {row[:3]: row[3:] for row in found} == quotas


def test_preemptions(log, events):
    askers = {event.ask_seq: event.app for event in events if event.type == "AskSubmitted"}
    ended = {
        event.ask_seq: to_datetime(event.time).replace(tzinfo=None) for event in events if event.type == "Released"
    }
    assert log.sql("SELECT key, kind, for_app, released_at FROM preemptions ORDER BY request_seq").fetchall() == [
        (event.key, event.detail, askers.get(event.partner_seq), ended.get(event.ask_seq))
        for event in events
        if event.type == "ReleaseRequested" and event.reason == "PREEMPTED_BY_SCHEDULER"
    ]


@pytest.fixture(scope="module")
def one_core(tmp_path_factory):
    """It runs through all of 2026, and has not ended."""
    first, last = (parse_time(day) / 1000 for day in ("2025-12-30", "2027-01-02"))
    return append(tmp_path_factory.mktemp("core") / "log", (first, allocated({"vcore": 1000})), (last,))


@pytest.mark.parametrize(
    ("zone", "odd_days"),
    [
        ("europe/stockholm", {"2026-03-29": 23, "2026-10-25": 25}),
        ("America/Havana", {"2026-03-08": 23, "2026-11-01": 25}),  # Its clocks change at midnight.
    ],
)
def test_days_are_as_long_as_the_zone_makes_them(one_core, zone, odd_days):
    window = "--from", "2026-01-01", "--to", "2027-01-01", "--tz", zone
    rows = run_cli("usage", one_core, "--by", "day", "--json", *window, expect=0).json["rows"]
    hours = {row["key"]["day"]: row["resource_seconds"] / 3600 for row in rows}
    assert (len(hours), {day: length for day, length in hours.items() if length != 24}) == (365, odd_days)


def test_a_moment_keeps_its_own_zone(one_core):
    window = "--from", "2026-10-25 02:30+02:00", "--to", "2026-10-25T01:30Z", "--tz", ZONE
    assert run_cli("usage", one_core, "--json", *window, expect=0).json["seconds"] == 3600


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "colour"], "choose from queue, user"),
        (["--by", "label:rack"], "No node ever had the label 'rack'"),
        (["--tz", "../Mars"], "no time zone"),
        (["--from", "2026-10-25 02:30", "--tz", ZONE], "add an offset"),
        (["--from", "2026-02-01", "--to", "2026-01-01"], "window is empty"),
        (["--from", "9999-12-31", "--tz", ZONE], "outside the log"),
        (["--to", "#99"], "no seq 99"),
        (["--csv", "--json"], "not both"),
    ],
)
def test_bad_options(one_core, options, message):
    assert message in run_cli("usage", one_core, *options, expect=2).stderr
