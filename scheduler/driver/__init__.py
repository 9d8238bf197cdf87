"""Runs the engine without a live service: the virtual clock, and the checks that every writer makes around a cycle."""
