"""Holds the output that several commands share."""
