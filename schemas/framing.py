"""Makes and reads the frame: the bytes before an Avro body that say which schema it has."""

import json
from functools import lru_cache
from importlib import import_module
from typing import Any, Final

from .codec import Codec

SINGLE_OBJECT_MARKER: Final = b"\xc3\x01"  # Then the schema's fingerprint.
SINGLE_OBJECT_BYTES: Final = 10
CONFLUENT_MARKER: Final = b"\x00"  # Then a registry's id for it.
CONFLUENT_BYTES: Final = 5


@lru_cache(maxsize=16)
def single_object_frame(codec: Codec) -> bytes:
    schemas: Any = import_module("fastavro.schema")
    canonical_form = schemas.to_parsing_canonical_form(json.loads(codec.schema_text))
    # fastavro's hex is already little-endian, as the specification asks.
    return SINGLE_OBJECT_MARKER + bytes.fromhex(schemas.fingerprint(canonical_form, "CRC-64-AVRO"))


def confluent_frame(schema_id: int) -> bytes:
    return CONFLUENT_MARKER + schema_id.to_bytes(CONFLUENT_BYTES - 1, "big")


def frame_bytes(value: bytes) -> int:
    """Returns the length of a value's frame, which its first byte tells."""
    return SINGLE_OBJECT_BYTES if value and value[0] else CONFLUENT_BYTES


def body_of(value: bytes, codec: Codec) -> bytes | None:
    """Returns a value without its frame, or None if it has neither kind of frame.

    Any registry id is accepted, because the log holds its own schema and the hash chain checks the body.
    """
    if value.startswith(single_object_frame(codec)):
        return value[SINGLE_OBJECT_BYTES:]
    return value[CONFLUENT_BYTES:] if len(value) > CONFLUENT_BYTES and not value[0] else None
