"""Simulation testing: a seeded hostile history, checked against a slow and literal reading of the rules."""
