"""Logs written event by event, for tests that need exact contents and no scheduler."""

from schedlog.journal import Journal, open_store
from schedlog.schemas.events import Allocated, CycleCommitted, QueueConfigured
from schedlog.schemas.formats import opening


def allocated(resources, app="app", queue="root.default"):
    return Allocated(app, "key", 0, queue, "ann", "n1", resources, False, None, "scheduled")


def append(log, *cycles):
    """Each cycle is its time in seconds, then its events. A new log is opened at time 0."""
    with open_store(log) as store, Journal(store) as journal:
        seq = journal.position.seq if journal.position else 0
        first = [] if seq else [(0, opening("virtual"), QueueConfigured("root"), QueueConfigured("root.default"))]
        for time_s, *events in [*first, *cycles]:
            events.append(CycleCommitted())
            for event in events:
                seq += 1
                event.seq, event.time = seq, round(time_s * 1000)
            journal.append(events)
    return log
