"""Avro's single-object encoding: two marker bytes and the schema's fingerprint go before each body."""

import json
from functools import lru_cache
from importlib import import_module
from typing import Any, Final

from ...schemas.codec import Codec

FRAME_BYTES: Final = 10


@lru_cache(maxsize=16)
def frame_of(codec: Codec) -> bytes:
    schemas: Any = import_module("fastavro.schema")
    canonical_form = schemas.to_parsing_canonical_form(json.loads(codec.schema_text))
    # fastavro's hex is already little-endian, as the specification asks.
    return b"\xc3\x01" + bytes.fromhex(schemas.fingerprint(canonical_form, "CRC-64-AVRO"))
