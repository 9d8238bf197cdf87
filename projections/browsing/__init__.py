"""Answers about any moment of a log, quick enough to follow a slider."""
