"""Caches over the state, so that a decision costs little. The policy is in `rules/`, and none of it is here.

Applied plainly, the rules would sort all pending asks and try every node for each decision. Four ideas avoid that.

1. Keep things sorted. A `SchedulingQueue` is the tree of queues and applications in scheduling order, in which only
   what changed is moved (`ranking`). `OpenNodes` is in node order, and a `Pool` filters it by a bitmap (`labels`,
   `ports`).
2. Check many asks at once. Asks with equal scheduling keys form an `AskClass`, and a pass checks the class. Classes
   that differ only in size form a `DominanceGroup`, which is ruled out by checking its smallest amounts.
3. Remember what is blocked. A blocked class keeps a `Token`, and is not checked again until that ends. `retry` picks
   the token from the reason: that of one quota, that of some nodes, or one that ends with any helpful change.
4. Bound before searching. `preemption/` and `reservation` keep trees of bounds over the nodes, and apply the exact
   rule only to the nodes that might beat the best so far.

`Indexes` observes each event as it is applied, and only notes what is stale. The work is done when an index is next
asked. `PendingIndex` files each pending ask in the queues of the passes that may move it.

For demand, `unreported` keeps the classes that may yet be reported, and `rivals` finds the applications that they
compete with for a quota.

The backfill pass uses no tokens, since its verdicts depend on the time and on who is first. `backfill` only keeps the
room on each node, the ends of allocations, and the jobs by shape. A swap that waits for a plan is tried in every cycle.

What must hold:

- Any index can be dropped and built again from the state between two cycles, and no decision changes.
- An index never changes the state, and a rule never reads an index.
- A token ends no later than the first event that could let its class move. Ending it early only costs time.
- Everything before a branch's cursor is blocked, for as long as the branch's token is current.
- A bound may promise too much, but never too little.
- Every event that touches the state has an observer. The engine refuses to run otherwise.

The constants in this package change speed and memory, and never a result. The tests lower them, and compare every
decision with a brute-force scheduler. A bound that does change results, such as `MAX_REFUSALS`, must count only what
follows from the state, in an order that follows from the state.
"""
