"""What to decide. Pure: no clock, no randomness, no I/O.

`state` holds the books and `apply` alone changes them. `engine` runs a cycle: `intake` answers the inputs, and
`passes` place asks, helped by `index` (caches that never change a decision) and `preemption`.
"""
