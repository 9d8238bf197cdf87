"""Caches over the state, so that a decision costs little. Each can be rebuilt, and none may change a decision."""
