"""Finds the cheapest guarantee preemption without working out a plan on every node.

`search` asks the queries. A `VictimIndex` (`victims`) lists the possible victims on each node for all asks that see the
queues alike, and sums them up as `bounds` in a `tree` over the nodes. Whether a victim can be spared also depends on
its queue's usage on other nodes, so `surpluses` tells which nodes a change in that usage puts in doubt.
`eviction_order` serves an ask that has a node and lacks only quota, whose victims may run anywhere.
"""
