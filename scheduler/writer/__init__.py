"""The loop around the core: the clock, and getting each cycle into the journal."""
