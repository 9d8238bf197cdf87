"""The bytes that go before an Avro body to say which schema it has."""

import json
from functools import lru_cache
from importlib import import_module
from typing import Any, Final

from .codec import Codec

SINGLE_OBJECT_MARKER: Final = b"\xc3\x01"  # Then the schema's fingerprint.
CONFLUENT_MARKER: Final = b"\x00"  # Then a registry's id for it.
CONFLUENT_BYTES: Final = 5


@lru_cache(maxsize=16)
def single_object_frame(codec: Codec) -> bytes:
    schemas: Any = import_module("fastavro.schema")
    canonical_form = schemas.to_parsing_canonical_form(json.loads(codec.schema_text))
    # fastavro's hex is already little-endian, as the specification asks.
    return SINGLE_OBJECT_MARKER + bytes.fromhex(schemas.fingerprint(canonical_form, "CRC-64-AVRO"))
