"""Confirms a cycle without decoding its decisions, by encoding the engine's own and comparing bytes.

Encoding costs less than decoding. Equal bytes prove equal events; anything else proves nothing, and
the caller then replays the log again comparing decoded values.
"""

from collections.abc import Callable, Iterator
from typing import Final, cast

from ..journal import Cycle
from ..journal.chain import record_pattern
from ..scheduler.core import Engine
from ..schemas.events import CycleCommitted, Event
from .inputs import GIVEN_TYPES, copy_store_fields
from .verdict import Unconfirmed

_GIVEN: Final = record_pattern(GIVEN_TYPES)


def decide_same_bytes(engine: Engine, cycle: Cycle, commit: CycleCommitted, give: Callable[[Event], Event]) -> None:
    """Decides the cycle again, or raises Unconfirmed. `give` turns a logged event into what the engine was given."""
    data, codec, is_given = cycle.data, cycle.codec, _GIVEN.match
    bodies: list[bytes] = []

    def inputs() -> Iterator[Event]:
        # Each input starts where the events so far end. The first event that is no input starts the scheduling.
        events, at, encode = engine.events, 0, codec.encode
        while True:
            for event in events[len(bodies) :]:
                bodies.append(body := encode(event))
                at += len(body)
            if not is_given(data, at):
                return
            yield give(codec.decode(data, at)[0])

    events = engine.cycle(commit.time, inputs(), commit.budget or 0)
    copy_store_fields(commit, cast(CycleCommitted, events[-1]))
    bodies += codec.encode_all(events[len(bodies) : -1])
    bodies.append(cycle.commit_body)
    if events[-1] != commit or b"".join(bodies) != data:
        raise Unconfirmed
