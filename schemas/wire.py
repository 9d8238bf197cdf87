"""Avro's binary encoding of single values, for the few types that most events are made of.

fastavro handles every other type. These exist because it costs over 10 µs an event, more than deciding does.
"""

import io
from collections.abc import Callable, Hashable
from importlib import import_module
from typing import Any, Final, TypeAlias

Reader: TypeAlias = Callable[[bytes, int], tuple[Any, int]]

NULL: Final = b"\x00"
PRESENT: Final = b"\x02"  # The second branch of ["null", T].

MEMO_NAMES: Final = 50_000
MEMO_VALUES: Final = 4_000  # Of numbers, maps and lists. Each field with a map or a list has a memo of its own.
_MEMO_VALUE_BYTES: Final = 512


def remember(memo: dict[Any, bytes], key: Hashable, encoded: bytes, most: int = MEMO_VALUES) -> bytes:
    """So that a value that repeats costs one look-up. Memos are plain dicts, which are the fastest, and are bounded."""
    if len(encoded) <= _MEMO_VALUE_BYTES:
        if len(memo) >= most:
            memo.clear()
        memo[key] = encoded
    return encoded


def _varint(unsigned: int) -> bytes:
    encoded = bytearray()
    while unsigned > 0x7F:
        encoded.append(unsigned & 0x7F | 0x80)
        unsigned >>= 7
    encoded.append(unsigned)
    return bytes(encoded)


_WHOLE: Final[dict[int, bytes]] = {}
_HIGH_HALVES: Final[dict[int, bytes]] = {}
_LOW_HALVES: Final = [bytes((low, high)) for high in range(0x80, 0x100) for low in range(0x80, 0x100, 2)]


def write_long(value: int) -> bytes:
    if value >= 0x2000:  # Seqs never repeat, but their first two bytes and the rest do.
        return _LOW_HALVES[value & 0x1FFF] + (_HIGH_HALVES.get(value >> 13) or _high_half(value))
    return _WHOLE.get(value) or remember(_WHOLE, value, _varint(_zigzag(value)), 0x4000)


def _high_half(value: int) -> bytes:
    return remember(_HIGH_HALVES, value >> 13, _varint(_zigzag(value) >> 14))


def _zigzag(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise OverflowError("a number does not fit in 64 bits")
    return value << 1 ^ value >> 63


def write_string(value: str) -> bytes:
    encoded = value.encode()
    return write_long(len(encoded)) + encoded


def write_amounts(amounts: dict[str, int]) -> bytes:
    entries = b"".join([write_string(name) + write_long(amounts[name]) for name in sorted(amounts)])
    return (write_long(len(amounts)) + entries if amounts else b"") + NULL


# What each byte adds to a long, by its place. The first byte's lowest bit is the sign.
_PLACE_VALUES: Final = [[(byte & 0x7F) << 7 * place >> 1 for byte in range(0x100)] for place in range(10)]
_FIRST, _SECOND, _THIRD, _FOURTH, *_LATER = _PLACE_VALUES


def read_long(data: bytes, at: int) -> tuple[int, int]:
    """The value, and the position after it; likewise the other readers."""
    if (first := data[at]) < 0x80:
        value, at = _FIRST[first], at + 1
    elif (second := data[at + 1]) < 0x80:
        value, at = _FIRST[first] + _SECOND[second], at + 2
    elif (third := data[at + 2]) < 0x80:
        value, at = _FIRST[first] + _SECOND[second] + _THIRD[third], at + 3
    else:
        value, at = _FIRST[first] + _SECOND[second] + _THIRD[third] + _FOURTH[byte := data[at + 3]], at + 4
        if byte > 0x7F:
            for values in _LATER:
                value += values[byte := data[at]]
                at += 1
                if byte < 0x80:
                    break
            else:
                raise ValueError("a number is longer than 64 bits")
    return ~value if first & 1 else value, at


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


def remembering(read: Reader) -> Reader:
    """Wraps a reader of maps and lists. They are looked up by their bytes up to the first zero, where most of them end.

    No encoding is a prefix of another, so a match is the same value.
    """
    known: dict[bytes, tuple[bytes, int, Any]] = {}

    def read_again(data: bytes, at: int) -> tuple[Any, int]:
        if found := known.get(start := data[at : data.find(0, at)]):
            encoded, length, value = found
            if data[at : (end := at + length)] == encoded:
                return value, end
        value, end = read(data, at)
        if max(end - at, len(start)) <= _MEMO_VALUE_BYTES:
            if len(known) >= MEMO_VALUES:
                known.clear()
            known[start] = (data[at:end], end - at, value)
        return value, end

    return read_again


def _with_sorted_keys(value: Any) -> Any:
    return dict(sorted(value.items())) if isinstance(value, dict) else value  # pyright: ignore


def fastavro_pair(avro_type: Any) -> tuple[Callable[[Any], bytes], Reader]:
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
