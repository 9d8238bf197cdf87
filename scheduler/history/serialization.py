"""Turns a state into bytes and back. The bytes are a pickle, and mean something only to the same code."""

import io
import pickle
from collections import OrderedDict
from typing import Any, Final

from msgspec import structs

from ...schemas.events import EVENT_TYPES, Event
from ..core import (
    App,
    Ask,
    Constraints,
    Entity,
    Limit,
    Node,
    Queue,
    ResourceLayout,
    State,
    TaskGroup,
    Timer,
    UsageTracker,
    Vector,
)

_ENTITY_TYPES: Final = (State, Node, Queue, UsageTracker, App, TaskGroup, Ask)


def _blank(entity_type: type[Entity]) -> Entity:
    return entity_type(*[None] * len(entity_type.__struct_fields__))


def _event(event_type: type[Event], fields: dict[str, Any]) -> Event:
    return event_type(**fields)


def _reduce_entity(entity: Entity) -> tuple[Any, ...]:
    """Entities refer to each other in chains far longer than the stack is deep, so their fields are stored apart."""
    return _blank, (type(entity),)


def _reduce_event(event: Event) -> tuple[Any, ...]:
    return _event, (type(event), structs.asdict(event))


_REDUCERS: Final[dict[type, Any]] = {
    **dict.fromkeys(_ENTITY_TYPES, _reduce_entity),
    **dict.fromkeys(EVENT_TYPES.values(), _reduce_event),
}
_ALLOWED: Final[dict[tuple[str, str], Any]] = {
    (each.__module__, each.__qualname__): each
    for each in (*_REDUCERS, Constraints, Limit, Timer, ResourceLayout, Vector, OrderedDict, _blank, _event)
}


class _Unpickler(pickle.Unpickler):
    """Builds the state's own types and nothing else, so that a planted file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        return _ALLOWED[module, name]


def serialize(state: State) -> bytes:
    entities: list[Entity] = [state, *state.nodes.values(), *state.asks.values()]
    for queue in state.queues.values():
        entities += [queue, *queue.trackers.values()]
    for app in state.apps.values():
        entities += [app, *app.task_groups.values()]
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _REDUCERS
    pickler.dump((entities, list(map(structs.astuple, entities))))
    return stream.getvalue()


def deserialize(data: bytes) -> State:
    entities, fields = _Unpickler(io.BytesIO(data)).load()
    for entity, values in zip(entities, fields, strict=True):
        for name, value in zip(entity.__struct_fields__, values, strict=True):
            setattr(entity, name, value)
    return entities[0]
