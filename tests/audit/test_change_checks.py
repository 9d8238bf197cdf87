"""Forged logs in which a reload, a drain or a timer goes wrong."""

from schedlog.schemas import events as ev
from support.auditing import like

DROPPED_QUEUE = "incidents/busy-queue-is-dropped-then-restored"
DRAIN = "nodes/drain-restore-and-deadline"
GANG_CLOCK = "incidents/restart-keeps-gang-clock"


def test_draining_queue_accepts_an_application(forge):
    log = forge(DROPPED_QUEUE)
    accepted = log.insert(like(log.find("AppAccepted"), app="B"), after=log.find("Rejected"))
    log.assert_caught("queues-follow-the-config", accepted, "is draining")


def test_restored_queue_keeps_its_removal_mark(forge):
    log = forge(DROPPED_QUEUE)
    log.drop(log.find("QueueConfigured", -1, queue="root.q"))
    log.assert_caught("queues-follow-the-config", log.find("AppAccepted", app="C"), "is draining")


def test_restored_queue_is_deleted_when_empty(forge):
    log = forge(DROPPED_QUEUE)
    removed = log.insert(ev.QueueRemoved("root.q"), after=log.find("AppStateChanged", -1, state="Completed"))
    log.assert_caught("queues-follow-the-config", removed, "the configuration lists it")


def test_reload_stops_half_way(forge):
    log = forge(DROPPED_QUEUE)
    log.drop(log.find("PartitionConfigured", -1))
    log.assert_caught("queues-follow-the-config", log.find("ConfigLoaded", -1), "not applied")


def test_quota_changes_without_a_reload(forge):
    log = forge(DROPPED_QUEUE)
    change = log.insert(ev.QueueConfigured("root.q", max={"vcore": 1}), after=log.find("Allocated"))
    log.assert_caught("queues-follow-the-config", change, "outside any reload")


def test_reload_evicts(forge):
    log = forge("incidents/lowered-max-blocks-only-its-own-resource")
    ending = log.find("PartitionConfigured", -1)
    released = log.move(log.find("Released"), after=ending)
    released.cause_seq = ending.cause_seq
    log.assert_caught("queues-follow-the-config", released, "changes no usage")


def test_drain_overwrites_the_capacity(forge):
    log = forge("incidents/drain-called-off")
    resized = log.insert(ev.NodeUpdated("n1", {"vcore": 2000}), after=log.find("Released"))
    log.assert_caught("drains-are-orderly", resized, "would not restore")


def test_drain_evicts_at_once(forge):
    log = forge("incidents/drain-called-off")
    request = log.find("NodeDecommissionRequested")
    released = log.move(log.find("Released"), after=request)
    released.cause_seq = request.seq
    log.assert_caught("drains-are-orderly", released, "changes no usage")


def test_busy_node_leaves_as_drained(forge):
    log = forge(DRAIN)
    left = log.insert(ev.NodeLeft("n1", "drained"), after=log.find("Released", key="y"))
    log.assert_caught("drains-are-orderly", left, "work is still on it")


def test_drain_times_out_without_its_deadline(forge):
    log = forge(DRAIN)
    log.find("TimerFired").node = "n2"
    log.assert_caught("drains-are-orderly", log.find("Released", key="x"), "no deadline has fired")


def test_empty_node_goes_on_draining(forge):
    log = forge(DRAIN)
    log.drop(log.find("NodeLeft"))
    log.assert_caught("drains-are-orderly", log.next(log.find("Released", key="x")), "has not left")


def test_restart_starts_the_gang_clock_again(forge):
    log = forge(GANG_CLOCK)
    again = log.insert(like(log.find("TimerSet")), before=log.find("AskSubmitted", key="r1"))
    again.deadline = again.time + 60_000
    log.assert_caught("deadlines-are-as-configured", again, "started again")


def test_restart_forgets_the_gang_clock(forge):
    log = forge(GANG_CLOCK)
    fired = log.find("TimerFired")
    due = log.next(fired)
    log.drop(fired, log.find("ReleaseRequested", key="p2"))
    log.assert_caught("deadlines-are-kept", due, "does not fire it")


def test_restart_cancels_the_gang_clock(forge):
    log = forge(GANG_CLOCK)
    cancel = log.insert(like(log.find("TimerSet"), ev.TimerCancelled), before=log.find("AskSubmitted", key="r1"))
    log.assert_caught("deadlines-are-as-configured", cancel, "while it holds placeholders")


def test_timer_fires_early(forge):
    log = forge(GANG_CLOCK)
    fired = log.move(log.find("TimerFired"), before=log.find("AskSubmitted", key="r1"))
    log.assert_caught("deadlines-are-kept", fired, "before its deadline")


def test_timer_fires_twice(forge):
    log = forge(GANG_CLOCK)
    fired = log.find("TimerFired")
    log.assert_caught("deadlines-are-kept", log.insert(like(fired), after=fired), "was not set")


def test_placeholder_times_out_without_a_timer(forge):
    log = forge(GANG_CLOCK)
    request = log.find("ReleaseRequested", key="p1")
    request.detail = "placeholder-timeout"
    log.assert_caught("deadlines-are-kept", request, "no timer has fired")


def test_gang_clock_is_never_set(forge):
    log = forge(GANG_CLOCK)
    log.drop(log.find("TimerSet"))
    log.assert_caught("deadlines-are-as-configured", log.find("Allocated"), "is not set")


def test_each_kind_of_deadline_is_a_millisecond_late(forge):
    for scenario, reason in [
        (GANG_CLOCK, "placeholder"),
        (DRAIN, "decommission"),
        (DRAIN, "completing"),
        ("allocation/application-backs-off-after-failed-asks", "backoff"),
        ("preemption/quota-deadline-follows-reloads", "quota"),
    ]:
        log = forge(scenario)
        timer = log.find("TimerSet", -1, reason=reason)
        timer.deadline += 1
        log.assert_caught("deadlines-are-as-configured", timer, "its start plus its length")
