"""Forged logs in which work is placed where it may not be, or waits although it could run."""

import pytest
from schedlog.schemas import events as ev
from support.auditing import audit, like


def cores(count):
    return {"vcore": count * 1000}


def place_after(log, key, event):
    """Moves a placement to an earlier moment."""
    return log.move(log.find("Allocated", key=key), after=event)


def test_placement_on_a_node_that_is_being_removed(forge):
    log = forge("incidents/ask-just-after-node-removal")
    placed = log.insert(like(log.find("Allocated", key="y"), node="n1"), after=log.find("Released"))
    log.assert_caught("nodes-can-take-it", placed, "n1 is stopping")


def test_placement_on_a_draining_node(forge):
    log = forge("incidents/drain-called-off")
    log.assert_caught("nodes-can-take-it", place_after(log, "x", log.find("Released")), "n1 is draining")


def test_reservation_of_a_draining_node(forge):
    log = forge("incidents/drain-called-off")
    reserved = log.insert(like(log.find("Allocated", key="x"), ev.Reserved), after=log.find("Released"))
    log.assert_caught("nodes-can-take-it", reserved, "x reserves it")


def test_placement_on_a_cordoned_node(forge):
    log = forge("nodes/what-a-cordoned-node-takes")
    placed = log.move(log.find("Allocated", key="x"), before=log.find("NodeUncordoned"))
    log.assert_caught("nodes-can-take-it", placed, "n1 is cordoned")


def test_shrunken_node_gives_its_gpus_out_again(forge):
    log = forge("incidents/node-shrinks-below-its-gpus")
    log.assert_caught("nodes-can-take-it", place_after(log, "x", log.find("Allocated", key="y")), "6 gpu, and 14")


def test_allocation_bears_the_name_of_its_reserved_node(forge):
    log = forge("incidents/reserved-ask-lands-on-another-node")
    placed = log.find("Allocated", key="x")
    placed.node = "n1"
    log.assert_caught("nodes-can-take-it", placed, "n1 has")


def test_foreign_work_is_overlooked(forge):
    log = forge("incidents/reserved-ask-lands-on-another-node")
    log.insert(ev.ForeignAllocationReported("f", "n2", cores(1)), after=log.find("NodeAdded", node="n2"))
    log.assert_caught("nodes-can-take-it", log.find("Allocated", key="x"), "n2 has")


def test_placement_passes_for_restored_work(forge):
    log = forge("incidents/drain-called-off")
    placed = log.find("Allocated", key="x")
    placed.reason = "restored"
    log.assert_caught("nodes-can-take-it", placed, "nobody reported it")


def test_user_limit_on_a_parent_ignores_the_sibling(forge):
    log = forge("incidents/user-limit-on-a-parent-counts-both-children")
    log.assert_caught("limits-hold", place_after(log, "y", log.find("Allocated", key="z")), "in root.p,")


def test_group_limit_is_exceeded(forge):
    log = forge("incidents/group-is-credited-when-its-user-leaves")
    log.assert_caught("limits-hold", place_after(log, "x", log.find("Allocated", key="a1")), "Group g")


def test_new_group_is_not_charged_for_what_runs(forge):
    log = forge("admission/reload-charges-groups-again")
    placed = log.find("Allocated", key="c")
    placed.resources = cores(2)
    log.assert_caught("limits-hold", placed, "Group ml")


def test_lowered_max_is_exceeded(forge):
    log = forge("incidents/lowered-max-blocks-only-its-own-resource")
    log.assert_caught("limits-hold", place_after(log, "y", log.find("Released")), "Queue root.q may use 2 gpu")


def test_root_goes_over_the_cluster(forge):
    log = forge("incidents/ask-just-after-node-removal")
    placed = log.find("Allocated", key="y")
    placed.resources = cores(2)
    log.assert_caught("limits-hold", placed, "Queue root may")


@pytest.mark.parametrize(
    ("scenario", "key", "holder"),
    [
        ("running-applications-are-counted-exactly", "c", "queue root.q"),
        ("user-slot-is-freed-when-the-last-ask-goes", "b", "user ann"),
    ],
)
def test_one_application_too_many_starts(forge, scenario, key, holder):
    log = forge(f"allocation/{scenario}")
    placed = log.move(log.find("Allocated", key=key), before=log.find("ReleaseReported", 1))
    log.assert_caught("running-applications-are-limited", placed, f"{holder} has 1 running or starting")


@pytest.mark.parametrize(
    ("scenario", "check", "cause"),
    [
        ("incidents/node-shrinks-below-its-gpus", "nodes-can-take-it", "NodeUpdated"),
        ("incidents/lowered-max-blocks-only-its-own-resource", "limits-hold", "QueueConfigured"),
        ("preemption/quota-takes-exactly-the-target", "limits-hold", "Allocated"),
    ],
)
def test_lawful_overage_is_listed_apart(forge, good_log, scenario, check, cause):
    (result,) = audit(good_log(scenario), check).checks
    assert result.status == "passed"
    assert result.overage.listed[-1].seq == forge(scenario).find(cause, -1).seq


@pytest.mark.parametrize(
    ("scenario", "key"),
    [
        ("placeholder-lost-before-real-ask", "r2"),  # It waits for a placeholder that is gone.
        ("ask-just-after-node-removal", "y"),  # Root looks overfull.
        ("drain-called-off", "x"),  # The capacity does not come back.
        ("node-shrinks-below-its-gpus", "y"),  # The node is frozen even for an ask that wants no GPU.
        ("app-removed-holding-placeholders", "x"),  # The placeholders stay charged.
        ("group-is-credited-when-its-user-leaves", "x"),  # The group stays charged.
        ("lowered-max-blocks-only-its-own-resource", "x"),  # One resource blocks them all.
    ],
)
def test_ask_is_left_waiting(forge, scenario, key):
    log = forge(f"incidents/{scenario}")
    placed = log.find("Allocated", key=key)
    rest = log.next(placed)
    log.drop(placed)
    log.assert_caught("no-needless-wait", rest, f"while {key} of")


def test_usable_placeholder_is_left_idle(forge):
    log = forge("incidents/restart-keeps-gang-clock")
    swap = log.find("ReplacementStarted")
    log.cut(swap)
    log.drop(swap, log.find("ReleaseRequested"))
    log.assert_caught("no-needless-wait", log.events[-1], "replace a placeholder")


def test_waiting_is_no_fault_when_the_budget_is_spent(forge):
    log = forge("incidents/drain-called-off")
    log.drop(log.find("Allocated", key="x"))
    log.events[-1].at_rest = False
    assert audit(log.write(), "no-needless-wait").ok
