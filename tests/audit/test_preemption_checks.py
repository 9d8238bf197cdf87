"""Forged logs in which a reservation is broken, or a preemption is needless or never settles."""

from schedlog.schemas import events as ev
from support.auditing import like

RESERVED = "incidents/reserved-ask-lands-on-another-node"
FREED_ROOM = "incidents/freed-room-goes-to-the-preemptor"
FREED_QUOTA = "preemption/freed-quota-is-kept-for-the-waiting-ask"
EQUALS = "incidents/equals-do-not-evict-each-other"


def refill(log, template, key, after):
    """Places a pending ask of the victim's application."""
    ask_seq = log.find("AskSubmitted", key=key).seq
    return log.insert(like(log.find("Allocated", key=template), key=key, ask_seq=ask_seq), after=after)


def test_reserved_node_takes_another_ask(forge):
    log = forge(RESERVED)
    placed = log.move(log.find("Allocated", key="y"), before=log.find("NodeAdded", node="n2"))
    log.assert_caught("reservations-are-honoured", placed, "reserved for another")


def test_reservation_outlives_the_placement(forge):
    log = forge(RESERVED)
    log.drop(log.find("Unreserved"))
    log.assert_caught("reservations-are-honoured", log.find("Allocated", key="x"), "still reserves n1")


def test_ask_reserves_two_nodes(forge):
    log = forge(RESERVED)
    first = log.find("Reserved")
    log.assert_caught("reservations-are-honoured", log.insert(like(first, node="n0"), after=first), "while it still")


def test_reservation_ends_twice(forge):
    log = forge("nodes/removal-drops-reservations")
    ended = log.find("Unreserved")
    log.assert_caught("reservations-are-honoured", log.insert(like(ended), after=ended), "does not hold")


def test_reservation_outlives_its_node(forge):
    log = forge("nodes/removal-drops-reservations")
    log.drop(log.find("Unreserved"))
    log.assert_caught("reservations-are-honoured", log.find("NodeLeft"), "leaves while it is reserved")


def test_victims_queue_takes_the_room_back(forge):
    log = forge(FREED_ROOM)
    log.drop(log.find("Reserved"))
    placed = refill(log, "b1", "b5", log.find("Released"))
    log.assert_caught("preemption-settles", placed, "waits there for its victims")


def test_victims_queue_takes_the_quota_back(forge):
    log = forge(FREED_QUOTA)
    log.assert_caught("preemption-settles", refill(log, "a2", "a3", log.find("Released")), "of root.p that is kept")


def test_queues_evict_each_other_in_turn(forge):
    log = forge(EQUALS)
    again = log.find("AskSubmitted", key="a4-again")
    placed = log.find("Allocated", key="x")
    start = like(log.find("PreemptionStarted"), app="A", key=again.key, ask_seq=again.seq, queue="root.p.a")
    victim = like(log.find("ReleaseRequested"), partner_key=again.key, partner_seq=again.seq)
    victim.app, victim.key, victim.ask_seq, victim.queue = placed.app, placed.key, placed.ask_seq, placed.queue
    log.insert(victim, after=log.insert(start, after=placed))
    log.assert_caught("preemption-settles", victim, "had just taken a4")


def test_shared_guarantee_evicts(forge):
    log = forge(EQUALS)
    log.find("QueueConfigured", -1, queue="root.p.b").guaranteed = {}
    log.assert_caught("preemption-is-justified", log.find("ReleaseRequested"), "within no guarantee")


def test_asker_goes_over_its_guarantee(forge):
    log = forge(FREED_ROOM)
    log.find("QueueConfigured", queue="root.a").guaranteed = {"vcore": 1000}
    log.assert_caught("preemption-is-justified", log.find("ReleaseRequested", key="b3"), "within no guarantee")


def test_victims_queue_drops_under_its_guarantee(forge):
    log = forge(FREED_QUOTA)
    log.find("QueueConfigured", queue="root.p.a").guaranteed = {"vcore": 1000}
    log.assert_caught("preemption-is-justified", log.find("ReleaseRequested", 1), "cannot spare it")


def test_victims_do_not_suffice(forge):
    log = forge(FREED_QUOTA)
    log.drop(log.find("ReleaseRequested", 1))
    log.assert_caught("preemption-is-justified", log.find("PreemptionStarted"), "would not fit")


def test_one_victim_too_many(forge):
    log = forge(EQUALS)
    victim = log.find("ReleaseRequested")
    log.insert(like(victim, key="a3", ask_seq=log.find("AskSubmitted", key="a3").seq), after=victim)
    log.assert_caught("preemption-is-justified", victim, "would fit without")


def test_victim_serves_nobody(forge):
    log = forge(EQUALS)
    victim = like(log.find("Allocated"), ev.ReleaseRequested, reason=ev.PREEMPTED_BY_SCHEDULER, detail="guarantee")
    log.insert(victim, after=log.find("Allocated", key="a4"))
    log.assert_caught("preemption-is-justified", victim, "names no ask")


def test_quota_preemption_in_a_queue_within_its_max(forge):
    log = forge("preemption/quota-takes-exactly-the-target")
    log.find("QueueConfigured", queue="root.q").max = {"vcore": 100_000}
    log.assert_caught("preemption-is-justified", log.find("ReleaseRequested"), "over its max")
