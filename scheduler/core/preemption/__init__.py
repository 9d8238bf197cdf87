"""Chooses the allocations to evict: for a guarantee, for a required node, or for a lowered max."""
