"""Answers the page's questions about a log. It knows nothing of HTTP."""
