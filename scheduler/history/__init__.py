"""The state of a log at any position: folding its events, and the snapshots that spare a reader most of that."""
