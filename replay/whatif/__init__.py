"""Plays a log's workload again under another set-up."""
