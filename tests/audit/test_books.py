"""Each test forges a fault, most of them one that a real scheduler shipped, and sees it caught at the right event."""

import pytest
from schedlog.schemas import events as ev
from support.auditing import like

CORES = {count: {"vcore": count * 1000} for count in range(9)}


@pytest.fixture
def incident(forge):
    return lambda name: forge(f"incidents/{name}")


def test_a_removed_node_leaves_its_swap_open(incident):
    log = incident("node-lost-under-swap-in-place")
    log.drop(log.find("ReplacementReversed"), log.find("Allocated", key="r1"))
    log.assert_caught("swaps-end-once", log.find("Released"), "stays open")


def test_room_stays_held_for_a_swap_whose_placeholder_went_with_its_node(incident):
    log = incident("placeholder-node-lost-mid-swap")
    log.drop(log.find("ReplacementConfirmed"), log.find("Allocated", key="r1"))
    log.assert_caught("swaps-end-once", log.find("Released"), "stays open")
    log.assert_caught("placeholders-add-up", log.find("Released"), "no swap of it was confirmed")


def test_a_swap_stays_bound_for_a_removed_node(incident):
    log = incident("target-node-lost-mid-swap")
    log.drop(log.find("ReplacementReversed"))
    log.assert_caught("nothing-orphaned", log.find("NodeLeft"), "Node n2 ends with the swap of r1")


def test_a_swap_is_confirmed_twice(incident):
    log = incident("swap-confirmed-three-times")
    again = log.insert(like(log.find("ReplacementConfirmed")), after=log.find("Ignored"))
    log.assert_caught("swaps-end-once", again, "already ended")
    log.assert_caught("decisions-follow-causes", again, "not part of its step")


def test_a_smaller_real_ask_stays_charged_as_its_placeholder(incident):
    log = incident("smaller-real-ask-frees-the-difference")
    report = log.next(log.find("ReplacementConfirmed"), "UsageReported")
    report.resources = CORES[7]
    log.assert_caught("queue-totals-match", report, "counts 7 vcore in use in root.q, but its asks add up to 4.")


def test_a_swap_places_the_size_of_its_placeholder(incident):
    log = incident("smaller-real-ask-frees-the-difference")
    (placed := log.find("Allocated", key="r1")).resources = CORES[4]
    log.assert_caught("asks-keep-identity", placed, "size {vcore=4000}, not {vcore=1000}")


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        ("ReplacementStarted", {"resources": CORES[5]}, "in the place of"),
        ("ReplacementStarted", {"partner_node": "n2"}, "on n2, not n1"),
        ("AskSubmitted", {"task_group": "other"}, "crosses task groups"),
    ],
)
def test_a_swap_pairs_what_does_not_match(incident, kind, changes, words):
    log = incident("smaller-real-ask-frees-the-difference")
    for name, value in changes.items():
        setattr(log.find(kind, key="r1"), name, value)
    log.assert_caught("swaps-well-formed", log.find("ReplacementStarted"), words)


@pytest.mark.parametrize("name", ["timeout-spares-swapping-placeholder", "preemption-spares-swapping-placeholder"])
def test_a_swapping_placeholder_is_claimed_again(incident, name):
    log = incident(name)
    other = log.find("ReleaseRequested", key="p2")
    again = like(other, key="p1", ask_seq=log.find("AskSubmitted", key="p1").seq)
    log.assert_caught("release-requested-once", log.insert(again, before=other), "p1 is requested again")


def test_a_real_ask_waits_for_a_lost_placeholder(incident):
    log = incident("placeholder-lost-before-real-ask")
    placed = log.find("Allocated", key="r2")
    log.drop(placed, log.find("Released", key="p2"))
    log.assert_caught("nothing-orphaned", log.find("NodeLeft"), "allocation p2")


def test_a_gang_of_one_is_retired_in_its_swap(incident):
    log = incident("gang-of-one-keeps-running")
    completing = log.move(log.find("AppStateChanged", state="Completing"), after=log.find("Released", key="p1"))
    completed = log.move(log.find("AppStateChanged", state="Completed"), before=log.find("ReleaseReported", key="r1"))
    log.assert_caught("apps-in-one-state", completing, "r1 has not ended")
    log.assert_caught("nothing-orphaned", completed, "allocation r1")


def test_an_application_skips_a_state(incident):
    log = incident("gang-of-one-keeps-running")
    log.drop(log.find("AppStateChanged", state="Completing"))
    log.assert_caught("apps-in-one-state", log.find("AppStateChanged", state="Completed"), "from Running to Completed")


@pytest.mark.parametrize(("withdrawn", "words"), [(True, "but it is ended"), (False, "is failing")])
def test_an_ask_of_a_failing_gang_is_placed(incident, withdrawn, words):
    log = incident("hard-gang-times-out-half-placed")
    withdrawal = log.find("AskWithdrawn")
    placed = like(log.find("Allocated", key="p2"), key="p3", ask_seq=withdrawal.ask_seq)
    log.insert(placed, after=log.find("TimerSet", app="b"))
    if not withdrawn:
        log.drop(withdrawal)
    log.assert_caught("asks-in-one-state", placed, words)


def test_a_gang_fails_before_its_releases_are_confirmed(incident):
    log = incident("hard-gang-times-out-half-placed")
    failed = log.move(log.find("AppStateChanged", state="Failed"), after=log.find("AskWithdrawn"))
    log.assert_caught("nothing-orphaned", failed, "allocation p1")


def test_a_placed_placeholder_times_out_twice(incident):
    log = incident("hard-gang-times-out-half-placed")
    dropped = log.insert(like(log.find("Released", key="p1"), ev.AskWithdrawn), after=log.find("AskWithdrawn"))
    log.assert_caught("placeholders-add-up", dropped, "as if it had never been placed")


def test_an_ask_lands_on_a_removed_node(incident):
    log = incident("ask-just-after-node-removal")
    (placed := log.find("Allocated", key="y")).node = "n1"
    log.assert_caught("references-exist", placed, "node n1, which has ended")


def test_a_node_forgets_what_runs_on_it_when_it_shrinks(incident):
    log = incident("node-shrinks-below-its-gpus")
    update = log.find("NodeUpdated")
    lost = log.insert(like(log.find("Released"), cause_seq=update.seq), after=update)
    log.assert_caught("inputs-take-effect", lost, "No input or timer calls for this Released of a1")


def test_a_new_node_inherits_the_usage_of_its_namesake(incident):
    log = incident("node-name-reused")
    log.move(log.find("Released"), after=log.find("Ignored"))
    log.assert_caught("nothing-orphaned", log.find("NodeLeft"), "allocation a1")


def test_a_late_release_takes_effect(incident):
    log = incident("node-name-reused")
    ignored = log.find("Ignored")
    late = log.insert(like(log.find("Released"), cause_seq=ignored.seq), after=ignored)
    log.assert_caught("references-exist", late, "ask a1, which has ended")
    log.assert_caught("decisions-follow-causes", late, "neither an accepted input")


def test_a_removed_application_keeps_its_placeholders(incident):
    log = incident("app-removed-holding-placeholders")
    log.drop(*log.all("Released", placeholder=True))
    log.assert_caught("nothing-orphaned", log.find("AppLeft"), "allocation p2")


def test_a_queue_stays_charged_for_released_placeholders(incident):
    log = incident("app-removed-holding-placeholders")
    (report := log.find("UsageReported", -1)).resources = {"vcore": 10_000}
    log.assert_caught("queue-totals-match", report, "add up to 6.")


def test_a_victim_is_released_twice(incident):
    log = incident("victim-end-reported-twice")
    again = log.insert(like(log.find("Released")), after=log.find("Ignored"))
    log.assert_caught("released-once", again, "a2 is released again")


def test_a_withdrawal_takes_a_placed_ask_for_pending(incident):
    log = incident("withdrawal-crosses-placement")
    released = log.find("Released")
    withdrawn = log.insert(like(released, ev.AskWithdrawn), after=released)
    log.drop(released)
    (report := log.next(withdrawn, "UsageReported")).pending = {"vcore": -3000}
    log.assert_caught("asks-in-one-state", withdrawn, "to be pending, but it is placed")
    log.assert_caught("amounts-not-negative", report, "-3000")


def test_a_restart_forgets_a_task_group(incident):
    log = incident("restart-keeps-gang-clock")
    started = log.find("ReplacementStarted")
    placed = log.move(log.find("Allocated", key="r1"), after=started)
    placed.reason, placed.partner_key, placed.partner_seq = "scheduled", None, None
    log.drop(started, log.find("ReplacementConfirmed"), log.find("ReleaseRequested", key="p1"))
    log.assert_caught("placeholders-add-up", placed, "still has a placeholder")


def test_an_input_is_consumed_and_its_events_are_lost(incident):
    log = incident("withdrawal-crosses-placement")
    log.drop(log.find("Released"))
    log.assert_caught("inputs-take-effect", log.find("ReleaseReported"), "its effect is missing")


def test_an_input_is_applied_again_after_a_crash(incident):
    log = incident("withdrawal-crosses-placement")
    (first := log.find("ReleaseReported")).request_id = "release-x"
    again = log.insert(like(first), before=log.events[-1])
    released = log.insert(like(log.find("Released")), after=again)
    log.assert_caught("log-in-order", again, "release-x is accepted although")
    log.assert_caught("released-once", released)


def test_time_goes_back(incident):
    log = incident("gang-of-one-keeps-running")
    fired = log.find("TimerFired")
    for event in log.events[log.index(fired) :]:
        event.time = 1
    log.assert_caught("log-in-order", fired, "Time goes back")


@pytest.mark.parametrize("field", ["app", "queue", "user", "node"])
def test_a_release_credits_someone_else(incident, field):
    log = incident("withdrawal-crosses-placement")
    setattr(released := log.find("Released"), field, "other")
    log.assert_caught("asks-keep-identity", released, "other, not")


def test_a_cycle_hides_its_totals(incident):
    log = incident("withdrawal-crosses-placement")
    commit = log.next(report := log.find("UsageReported"))
    log.drop(report)
    log.assert_caught("queue-totals-match", commit, "does not report")


def test_a_cycle_reports_a_queue_twice(incident):
    log = incident("withdrawal-crosses-placement")
    log.insert(like(report := log.find("UsageReported")), after=report)
    log.assert_caught("queue-totals-match", report, "is repeated")


def test_a_total_wraps_around(incident):
    log = incident("swap-confirmed-three-times")
    for event in (*log.all("AskSubmitted", placeholder=True), *log.all("Allocated", placeholder=True)):
        event.resources = {"vcore": 2**63 - 1}
    (report := log.next(log.find("Allocated", key="p2"), "UsageReported")).resources = {"vcore": -2}
    log.assert_caught("queue-totals-match", report, "add up to 18,446,744,073,709,551.614")
