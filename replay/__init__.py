"""Reads a log back: its events, the state at any moment, and the proof of its decisions."""
