"""Logs with a valid chain around any events, as someone who can write the store could make them."""

from schedlog.journal import Journal, open_store


def first_of(cycles, kind):
    return next(event for cycle in cycles for event in cycle if type(event) is kind)


def cycle_with(cycles, event):
    return next(cycle for cycle in cycles if any(each is event for each in cycle))


def write_forged(log, cycles):
    """Numbers the events from 1 again and hashes them."""
    for seq, event in enumerate((event for cycle in cycles for event in cycle), 1):
        event.seq = seq
    with open_store(log) as store, Journal(store) as journal:
        for cycle in cycles:
            journal.append(cycle)
    return log
