"""Small hand-stamped logs, for testing the journal without the scheduler."""

import hashlib
import json

from schedlog.journal import Journal, open_store, read_cycles
from schedlog.schemas.events import AskSubmitted, CycleCommitted
from schedlog.schemas.formats import opening, schema_text


def stamp(events, after_seq):
    """A cycle of those events."""
    cycle = [*events, CycleCommitted(engine=1, budget=1000)]
    for seq, event in enumerate(cycle, after_seq + 1):
        event.seq, event.time = seq, 1000 * after_seq
    return cycle


def asks(count, **fields):
    return [AskSubmitted("app", f"key-{index}", {"vcore": 1000}, **fields) for index in range(count)]


def append(journal, events):
    position = journal.position
    cycle = stamp(events if position else [opening("virtual"), *events], position.seq if position else 0)
    journal.append(cycle)
    return cycle


def write(location, *cycles, sync_each=False):
    """Appends a cycle for each list of events, to a new or existing log. Returns the stamped cycles."""
    stamped = []
    with open_store(location) as store, Journal(store) as journal:
        for events in cycles:
            stamped.append(append(journal, events))
            if sync_each:
                journal.sync()
    return stamped


def read(location, after=None):
    with open_store(location) as store:
        return list(read_cycles(store, after))


def read_events(location, after=None):
    return [cycle.events() for cycle in read(location, after)]


def rehash(bodies_by_cycle, codec):
    """The chain's rule written out again: the bodies, with each commit's length and hash made right."""
    previous, result = b"", []
    for *bodies, commit_body in bodies_by_cycle:
        covered = previous + b"".join(bodies)
        commit = codec.decode(commit_body)[0]
        commit.length, commit.sha256 = len(covered), hashlib.sha256(covered).hexdigest()
        previous = codec.encode(commit)
        result.append([*bodies, previous])
    return result


def wider_schema():
    """The current schema with one more column, as a later format might have."""
    schema = json.loads(schema_text())
    schema["fields"].append({"name": "extra", "type": ["null", "string"], "default": None})
    return json.dumps(schema)
