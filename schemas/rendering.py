"""Renders events as JSON, in the units of queues.yaml. An input becomes the request that would submit it again."""

import hashlib
import json
from functools import cache
from typing import Any, Final, TypeVar

from msgspec import structs

from ..common.times import iso_time
from .base import Event, Input, Refusal
from .quantities import json_amounts

AMOUNT_FIELDS: Final = frozenset(
    {"resources", "gang_total", "old_resources", "lacking", "pending", "target", "max", "guaranteed"}
)
TIME_FIELDS: Final = frozenset({"time", "deadline", "sent_at", "created_at", "start", "expires_at"})
# This is more than a request may have. So a refusal holds either all of its request, or enough to show it too large.
MAX_QUOTED_BYTES: Final = 769 * 1024
_MAX_TEXT_CHARS: Final = 8_000
_canonical: Final = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode

AnyRefusal = TypeVar("AnyRefusal", bound=Refusal)


def _json_fields(event: Event) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name in event.__struct_fields__:
        value: Any = getattr(event, name)
        if value is None or name in ("seq", "time"):
            continue
        if name in AMOUNT_FIELDS:
            value = json_amounts(value)
        elif name in TIME_FIELDS:
            value = iso_time(value)
        elif isinstance(value, bytes):
            value = value.decode(errors="backslashreplace")
        fields[name] = value
    return fields


def event_json(event: Event) -> dict[str, Any]:
    """Returns an event as one flat object, without its null fields."""
    return {"seq": event.seq, "time": iso_time(event.time), "type": event.type, **_json_fields(event)}


def request_json(request: Input) -> dict[str, Any]:
    """Returns an input as a request, without the fields that the writer sets or that have their default values."""
    fields = _json_fields(request)
    fields.pop("inferred", None)
    fields.pop("signer", None)
    for name, default in _defaults(type(request)):
        if fields.get(name) == default:
            del fields[name]
    if request.type == "AskSubmitted":
        fields.pop("ask_seq", None)
    return {"type": request.type, **fields}


@cache
def _defaults(request_type: type[Input]) -> list[tuple[str, object]]:
    return [(field.name, field.default) for field in structs.fields(request_type) if isinstance(field.default, int)]


def request_bytes(request: Input) -> bytes:
    """Encodes a request as canonical JSON, so that equal requests give equal bytes."""
    return _canonical(request_json(request)).encode()


def quoting(kind: type[AnyRefusal], original: bytes, reason: str, text: str, **names: Any) -> AnyRefusal:
    """Makes a `Rejected` or an `Ignored` that quotes the request it answers."""
    digest = hashlib.sha256(original).hexdigest()
    return kind(reason, text[:_MAX_TEXT_CHARS], original[:MAX_QUOTED_BYTES], len(original), digest, **names)
