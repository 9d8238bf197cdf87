"""The scheduler: a pure core, and the writer that runs it against a journal."""
