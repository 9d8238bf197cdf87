"""Cuts a log down to the few inputs that still show a symptom."""
