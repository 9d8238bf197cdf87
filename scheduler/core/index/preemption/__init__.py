"""Finds the cheapest guarantee preemption without working out a plan on every node.

`search` asks the queries. `victims` lists the possible victims on a node for each level of an ask's scope: its top, and
each ancestor below that with a guarantee or a priority of its own. For each level, `index` keeps a `tree` of `bounds`
over only the nodes where that queue has work. So all tenants share the tree of the root, and each adds a small one.

Whether a victim can be spared also depends on its queue's usage on other nodes, so `surpluses` tells which nodes a
change in that usage puts in doubt. `eviction_order` serves an ask that has a node and lacks only quota, whose victims
may run anywhere. `hopeless` keeps an ask that no node could hold from being searched for again.
"""
