"""Turns the bytes in an inbox into inputs. Whatever they are, the writer gets something that it can journal."""

import codecs
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from ..common.errors import BadRecord, BadRequest
from .codec import Codec, format_codecs
from .events import Input, Rejected
from .fields import MAX_REQUEST_ID_CHARS
from .framing import CONFLUENT_MARKER, SINGLE_OBJECT_MARKER, frame_bytes, single_object_frame
from .rendering import quoting, request_json
from .requests import MAX_REQUEST_BYTES, build_request, check_size, parse_object

RegisteredCodec: TypeAlias = Callable[[bytes], Codec | None]  # Given Confluent's frame.


class _UnknownSchema(BadRequest):
    pass


@cache
def _codecs_by_frame() -> dict[bytes, Codec]:
    """A request may have waited through an upgrade, or come from a client that still has an earlier schema."""
    return {single_object_frame(codec): codec for codec in format_codecs()}


def _avro_fields(raw: bytes, registered_codec: RegisteredCodec | None) -> dict[str, Any]:
    """Returns the fields of an Avro request as JSON would have given them, so that both forms pass the same checks."""
    frame = raw[: frame_bytes(raw)]
    codec = _codecs_by_frame().get(frame) or (registered_codec and registered_codec(frame))
    if codec is None:
        raise _UnknownSchema("the Avro record is not written with the log's schema")
    try:
        event, end = codec.decode(raw, len(frame))
        if not isinstance(event, Input) or end != len(raw):
            raise BadRequest(f"type: {event.type} is no input" if end == len(raw) else "bytes follow the Avro record")
        return request_json(event)
    except (BadRecord, OverflowError) as error:
        raise BadRequest(str(error)) from None


def admit(raw: bytes, registered_codec: RegisteredCodec | None = None) -> Input | Rejected:
    """Takes JSON, or the event record in single-object encoding or, with a registered id, in Confluent's."""
    fields: dict[str, Any] = {}
    try:
        check_size(raw)
        if raw.startswith((SINGLE_OBJECT_MARKER, CONFLUENT_MARKER)):
            fields = _avro_fields(raw, registered_codec)
        else:
            fields = parse_object(raw.removeprefix(codecs.BOM_UTF8))
        fields.pop("at", None)  # A scenario's clock. The writer has its own.
        return build_request(dict(fields))
    except BadRequest as error:
        reason = "unknown-schema" if isinstance(error, _UnknownSchema) else "malformed"
        claims = {"request_id": fields.get("request_id"), "request_type": fields.get("type")}
        usable = {
            name: text
            for name, text in claims.items()
            if isinstance(text, str) and 0 < len(text) <= MAX_REQUEST_ID_CHARS
        }
        return quoting(Rejected, raw, "too-large" if len(raw) > MAX_REQUEST_BYTES else reason, str(error), **usable)
