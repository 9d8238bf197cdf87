"""Renders events for output, also those of a forged log, whose times no calendar may hold."""

from typing import Any

from msgspec import to_builtins

from ..schemas.events import Event
from ..schemas.rendering import event_json


def event_document(event: Event) -> dict[str, Any]:
    """Returns the event as JSON. One with an impossible time keeps its stored values."""
    try:
        return event_json(event)
    except OverflowError:
        return {"type": event.type, **to_builtins(event)}
