"""The scheduling policy. These functions read the state, keep nothing, and are the ones that the scheduler runs.

For each decision the scheduler goes through the pending asks in `order`, three times (see `passes/`): first the asks
that hold a reservation, then those that can replace a placeholder, then all. It takes the first ask that can move, and
then starts again. An ask is allocated if `quotas` admit it and `nodes` has a node for it. Otherwise, once it is old
enough (`asks`), it reserves a node or evicts others: `preemption` says whom it may evict, and `victims` whom it does.

    order             the order of asks, applications and queues
    asks              ageing, and the scheduling key: all that a pass may know of an ask
    quotas            queue maximums, user and group limits, and limits on running applications
    nodes             the one check of an ask against a node, the order of nodes, and the node to reserve
    preemption        who may preempt whom for the sake of a guarantee
    victims           the order of eviction, and which set of victims is the cheapest
    quota_preemption  how much is taken from a queue that is over its max, and from whom

A new constraint goes in `nodes.check_node`, with a cause of its own. What the ask says of it goes in `Constraints`, and
what the node offers must change only with `NodeAdded` and `NodeUpdated`. The passes, preemption and `why` then obey it.

A new policy is a branch in the function that gives that order. The indexes sort an application or a queue again when
its usage or its pending asks change, and a node when its usage does; an order that reads anything else needs an
observer in `index/indexes.py`. A rule that reads something new of an ask needs a field in `asks.SchedulingKey`.
"""
