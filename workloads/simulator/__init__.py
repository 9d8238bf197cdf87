"""The simulated cluster, which answers the scheduler's decisions, and the loop that plays a workload on it."""
