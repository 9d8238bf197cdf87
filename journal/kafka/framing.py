"""What goes before each body: Avro's single-object header, or Confluent's zero byte and a registry's schema id."""

import json
from functools import lru_cache
from importlib import import_module
from typing import Any, Final

from ...schemas.codec import Codec

_SINGLE_OBJECT_BYTES: Final = 10
_CONFLUENT_BYTES: Final = 5


@lru_cache(maxsize=16)
def frame_of(codec: Codec) -> bytes:
    schemas: Any = import_module("fastavro.schema")
    canonical_form = schemas.to_parsing_canonical_form(json.loads(codec.schema_text))
    # fastavro's hex is already little-endian, as the specification asks.
    return b"\xc3\x01" + bytes.fromhex(schemas.fingerprint(canonical_form, "CRC-64-AVRO"))


def confluent_frame(schema_id: int) -> bytes:
    return b"\x00" + schema_id.to_bytes(_CONFLUENT_BYTES - 1, "big")


def frame_bytes(value: bytes) -> int:
    """The length of the frame that the first byte announces."""
    return _SINGLE_OBJECT_BYTES if value and value[0] else _CONFLUENT_BYTES


def body_of(value: bytes, codec: Codec) -> bytes | None:
    """None if it has neither frame. Any registry id passes: the log holds its schema, and the chain checks the body."""
    if value.startswith(frame_of(codec)):
        return value[_SINGLE_OBJECT_BYTES:]
    return value[_CONFLUENT_BYTES:] if len(value) > _CONFLUENT_BYTES and not value[0] else None
