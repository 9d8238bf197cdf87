"""Avro's binary encoding of single values, for the few types that most events are made of.

fastavro handles every other type. These exist because it costs over 10 µs an event, more than deciding does.
"""

import io
from collections.abc import Callable, Hashable
from importlib import import_module
from typing import Any, Final, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

NULL: Final = b"\x00"
PRESENT: Final = b"\x02"  # The second branch of ["null", T].

_MEMO_ENTRIES: Final = 50_000
_MEMO_VALUE_BYTES: Final = 512


class Memo(dict[Key, bytes], Generic[Key]):
    """Remembers encodings, so that a value that repeats costs one look-up. Its size is bounded."""

    def __init__(self, encode: Callable[[Key], bytes]) -> None:
        self._encode = encode

    def __missing__(self, key: Key) -> bytes:
        encoded = self._encode(key)
        if len(encoded) <= _MEMO_VALUE_BYTES:
            if len(self) >= _MEMO_ENTRIES:
                self.clear()
            self[key] = encoded
        return encoded


def _varint(unsigned: int) -> bytes:
    encoded = bytearray()
    while unsigned > 0x7F:
        encoded.append(unsigned & 0x7F | 0x80)
        unsigned >>= 7
    encoded.append(unsigned)
    return bytes(encoded)


def _high_bits(bits: int) -> bytes:
    if bits >> 50:
        raise OverflowError("a number does not fit in 64 bits")
    return _varint(bits)


_VARINTS: Final = Memo(_varint)
_HIGH_BITS: Final = Memo(_high_bits)
_LOW_14_BITS: Final = Memo[int](lambda bits: bytes((bits & 0x7F | 0x80, bits >> 7 | 0x80)))


def write_long(value: int) -> bytes:
    # Seqs never repeat, but their low and high halves do.
    zigzag = value << 1 ^ value >> 63
    if zigzag < 0x4000:
        return _VARINTS[zigzag]
    return _LOW_14_BITS[zigzag & 0x3FFF] + _HIGH_BITS[zigzag >> 14]


def write_string(value: str) -> bytes:
    encoded = value.encode()
    return _VARINTS[len(encoded) << 1] + encoded


def write_amounts(items: tuple[tuple[str, int], ...]) -> bytes:
    entries = b"".join([write_string(name) + write_long(amount) for name, amount in sorted(items)])
    return (write_long(len(items)) + entries if items else b"") + NULL


def read_long(data: bytes, at: int) -> tuple[int, int]:
    """The value, and the position after it; likewise the other readers."""
    zigzag = data[at]
    at += 1
    if zigzag > 0x7F:
        zigzag &= 0x7F
        for shift in (7, 14, 21, 28, 35, 42, 49, 56, 63):
            byte = data[at]
            at += 1
            if byte < 0x80:
                zigzag |= byte << shift
                break
            zigzag |= (byte & 0x7F) << shift
        else:
            raise ValueError("a number is longer than 64 bits")
    return zigzag >> 1 ^ -(zigzag & 1), at


def read_string(data: bytes, at: int) -> tuple[str, int]:
    length, at = read_long(data, at)
    if length < 0:
        raise ValueError("a string has a negative length")
    if length > len(data) - at:
        raise EOFError
    return data[at : at + length].decode(), at + length


def read_amounts(data: bytes, at: int) -> tuple[dict[str, int], int]:
    amounts: dict[str, int] = {}
    while True:
        count, at = read_long(data, at)
        if not count:
            return amounts, at
        if count < 0:  # Such a block also states its size in bytes.
            count, at = -count, read_long(data, at)[1]
        for _ in range(count):
            name, at = read_string(data, at)
            amounts[name], at = read_long(data, at)


def remembering_last(read: Callable[[bytes, int], tuple[Any, int]]) -> Callable[[bytes, int], tuple[Any, int]]:
    """Wraps a reader of values that come in runs. No encoding is a prefix of another, so a match is the same value."""
    last: tuple[bytes, int, Any] = (b"\xff" * 11, 0, None)

    def read_again(data: bytes, at: int) -> tuple[Any, int]:
        nonlocal last
        encoded, length, value = last
        if data.startswith(encoded, at):
            return value, at + length
        value, end = read(data, at)
        last = (data[at:end], end - at, value)
        return value, end

    return read_again


def _with_sorted_keys(value: Any) -> Any:
    return dict(sorted(value.items())) if isinstance(value, dict) else value  # pyright: ignore


def fastavro_pair(avro_type: Any) -> tuple[Callable[[Any], bytes], Callable[[bytes, int], tuple[Any, int]]]:
    """A writer and a reader for any other type."""
    fastavro: Any = import_module("fastavro")
    parsed: Any = fastavro.parse_schema(avro_type)

    def write(value: Any) -> bytes:
        stream = io.BytesIO()
        fastavro.schemaless_writer(stream, parsed, _with_sorted_keys(value))
        return stream.getvalue()

    def read(data: bytes, at: int) -> tuple[Any, int]:
        stream = io.BytesIO(data)
        stream.seek(at)
        return fastavro.schemaless_reader(stream, parsed, None), stream.tell()

    return write, read
