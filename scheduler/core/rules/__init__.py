"""The scheduling policy. These functions read the state, keep nothing, and are the ones that the scheduler runs.

For each decision the scheduler makes up to three passes over the pending asks, in `order`: first over the asks that
hold a reservation, then over those that can replace a placeholder, then over all. It acts on the first ask that can
move, which means that it can be allocated, swap, reserve a node or preempt. Then it starts again.

An ask is allocated if `quotas` admit it and `nodes` has a node for it. Otherwise, once it is old enough (`asks`), it
reserves a node or evicts others: `preemption` says whom it may evict, and `victims` whom it does.

    order             the order of asks, applications and queues
    asks              what an ask may do at its age, and the key by which equal asks share one check
    quotas            queue maximums, user and group limits, and limits on running applications
    nodes             the one check of an ask against a node, the order of nodes, and the node to reserve
    ports             who holds the host ports that an ask wants, and whether it may wait for them
    preemption        who may preempt whom for the sake of a guarantee
    victims           the order of eviction, and which set of victims is the cheapest
    quota_preemption  how much is taken from a queue that is over its max, and from whom

Under the backfill policy, the third pass goes through jobs instead of asks, and makes plans instead of reservations.

    backfill_jobs      what a job is, and when a gang is ready
    backfill_packing   nodes for all the members of a job, given the room on each
    backfill_outlook   the room at later times, as the running work reaches its limits
    backfill_forecast  the same less the plans, and so the start of another plan or the nodes that it holds
    backfill           which plans a job must honour, and where it can start without delaying them
    backfill_victims   whom a gang evicts

A new constraint takes three steps. Put what the ask demands in a field of `Constraints` (`../constraints.py`), fill it
where `apply/asks.py` calls `constraints_of`, and test it in `nodes.check_node` under a cause of its own. The test may
read only that field and what `NodeAdded` and `NodeUpdated` say of the node. It must not read the ask's size, because
the indexes run it once for all asks with equal constraints. The passes, preemption and `why` then obey it. Ports are
the exception, since they change with what runs on the node: each pass, and the choice of victims, asks `ports`.

A new order of applications or queues is a branch in `order`. The indexes sort an application or a queue again when its
usage or its pending asks change, and a node when its usage does. An order that reads anything else needs an observer in
`index/indexes.py`. If a rule about whether an ask can move reads something new of it, add that to `asks.SchedulingKey`.

Each of the three kinds of preemption has its own order of eviction, and `victims` lists them.
"""
