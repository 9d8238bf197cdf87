"""The simulated cluster when work is taken from it."""

from schedlog.journal import open_store
from schedlog.scheduler.driver.virtual import open_virtual
from schedlog.schemas.events import (
    PREEMPTED_BY_SCHEDULER,
    TIMEOUT,
    Allocated,
    AppAccepted,
    AppLeft,
    AppRemoved,
    NodeAdded,
    NodeRemoved,
    Released,
    ReleaseReported,
    ReleaseRequested,
)
from schedlog.workloads.model import Change, Job
from schedlog.workloads.playing import Player
from schedlog.workloads.simulator.cluster import SimulatedCluster
from schedlog.workloads.simulator.simulation import simulate_workload

CORE = {"vcore": 1000}
JOB = Job(0, "job", "user", None, "root.default", 2, CORE, {"vcore": 2000}, 100_000, None)


def simulated(tmp_path, *arrivals):
    cluster = SimulatedCluster()
    with open_store(tmp_path / "log") as store, open_virtual(store) as writer:
        player = Player(writer)
        simulate_workload(player, cluster, iter(arrivals))
        assert not writer.state.apps
    written = player.written("log")
    assert (written.rejected, written.ignored) == (0, 0)
    return cluster.finish()


def test_a_gathering_gang_makes_up_for_a_lost_placeholder(tmp_path):
    lose, add = Change(5000, NodeRemoved("a")), Change(9000, NodeAdded("b", {"vcore": 2000}))
    outcomes = simulated(tmp_path, Change(0, NodeAdded("a", CORE)), JOB, lose, add)
    assert (list(outcomes.waits_ms), outcomes.cut_short) == ([9000], {})


def test_only_the_time_that_a_lost_member_ran_is_counted(tmp_path):
    nodes = [Change(0, NodeAdded(name, CORE)) for name in "ab"]
    outcomes = simulated(tmp_path, *nodes, JOB, Change(30_000, NodeRemoved("a")))
    assert outcomes.vcore_ms == (100_000 + 30_000) * 1000
    assert list(outcomes.cut_short) == ["node-removed"]


def about(kind, key, time, *more):
    return kind("job", key, 1, "root.default", "user", "a", CORE, "-p" in key, "members", *more, time=time)


def gathering(confirm_delay_ms=0):
    cluster = SimulatedCluster(confirm_delay_ms)
    cluster.admit(JOB)
    cluster.observe([AppAccepted("job", "root.default", "user", [], None, JOB.total, "Soft", 1.0)])
    cluster.take_due(0)
    cluster.observe([about(Allocated, "job-p1", 0, "scheduled")])
    return cluster


def test_a_preempted_member_is_confirmed_after_the_delay_and_not_ended_twice():
    cluster = gathering(confirm_delay_ms=2000)
    cluster.observe([about(Allocated, "job-p2", 0, "scheduled")])
    cluster.observe([about(Allocated, ask.key, 0, "swap") for ask in cluster.take_due(0)])
    cluster.observe([about(ReleaseRequested, "job-r1", 40_000, PREEMPTED_BY_SCHEDULER, "guarantee")])
    assert cluster.next_due(40_000) == 42_000
    assert cluster.take_due(42_000) == [ReleaseReported("job", "job-r1", PREEMPTED_BY_SCHEDULER)]
    cluster.observe([about(Released, "job-r1", 42_000, PREEMPTED_BY_SCHEDULER, "reported")])
    assert cluster.take_due(100_000) == [ReleaseReported("job", "job-r2")]
    assert list(cluster.finish().cut_short) == ["preempted"]


def test_a_gang_that_times_out_is_removed_and_never_started():
    cluster = gathering()
    cluster.observe([about(ReleaseRequested, "job-p1", 7, TIMEOUT, "placeholder-timeout")])
    assert cluster.take_due(7) == [AppRemoved("job")]
    cluster.observe([AppLeft("job", "root.default", "user")])
    assert list(cluster.finish().never_started) == ["its placeholders timed out"]
