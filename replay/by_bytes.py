"""Confirms a cycle without decoding its decisions, by encoding the engine's own and comparing bytes.

Encoding costs less than half of what decoding does. Equal bytes prove equal events; anything else proves nothing, and
the caller then replays the log again comparing decoded values.
"""

from collections.abc import Iterator
from typing import cast

from ..journal import Cycle
from ..scheduler.core.engine import Engine
from ..schemas.events import CycleCommitted, Event
from .inputs import GIVEN_TYPES, as_given, copy_store_fields
from .verdict import Unconfirmed


def decide_same_bytes(engine: Engine, cycle: Cycle, commit: CycleCommitted) -> list[Event]:
    """Returns the inputs that it gave the engine."""
    data, encode, decode = cycle.data, cycle.codec.encode, cycle.codec.decode
    given: list[Event] = []
    bodies: list[bytes] = []

    def inputs() -> Iterator[Event]:
        # Each input starts where the events so far end. The first event that is no input starts the scheduling.
        events, at = engine.events, 0
        while True:
            for event in events[len(bodies) :]:
                bodies.append(body := encode(event))
                at += len(body)
            if at + len(cycle.commit_body) == len(data) or type(event := decode(data, at)[0]) not in GIVEN_TYPES:
                return
            given.append(as_given(event))
            yield given[-1]

    events = engine.cycle(commit.time, inputs(), commit.budget or 0)
    copy_store_fields(commit, cast(CycleCommitted, events[-1]))
    bodies += map(encode, events[len(bodies) :])
    if b"".join(bodies) != data:
        raise Unconfirmed
    return given
