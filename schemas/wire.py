"""Avro's binary encoding of single values, for the types that events are made of.

fastavro handles the rare records. These exist because it costs over 10 µs an event, more than deciding does.
"""

import io
import struct
from collections.abc import Callable, Hashable
from importlib import import_module
from typing import Any, Final, TypeAlias

Writer: TypeAlias = Callable[[Any], bytes]
Reader: TypeAlias = Callable[[bytes, int], tuple[Any, int]]

NULL: Final = b"\x00"
PRESENT: Final = b"\x02"  # The second branch of ["null", T].

MEMO_NAMES: Final = 50_000
MEMO_VALUES: Final = 4_000  # Of numbers, maps and lists. Each field with a map or a list has a memo of its own.
_MEMO_VALUE_BYTES: Final = 512


def remember(memo: dict[Any, bytes], key: Hashable, encoded: bytes, most: int = MEMO_VALUES) -> bytes:
    """Keeps an encoding, so that a repeat costs one look-up. A memo is a plain dict, and is emptied when full."""
    if len(encoded) <= _MEMO_VALUE_BYTES:
        if len(memo) >= most:
            memo.clear()
        memo[key] = encoded
    return encoded


def _varint(unsigned: int) -> bytes:
    encoded = b""
    while unsigned > 0x7F:
        encoded += _BYTES[unsigned & 0x7F | 0x80]
        unsigned >>= 7
    return encoded + _BYTES[unsigned]


_WHOLE: Final[dict[int, bytes]] = {}
# Seqs never repeat, but their first two bytes and the rest do. `value >> 13` finds the rest, if it is above 0.
HIGH_HALVES: Final[dict[int, bytes]] = {}
LOW_HALVES: Final = [bytes((low, high)) for high in range(0x80, 0x100) for low in range(0x80, 0x100, 2)]
_BYTES: Final = [bytes((byte,)) for byte in range(0x100)]
_DOUBLE: Final = struct.Struct("<d")


def write_long(value: int) -> bytes:
    if 0x2000 <= value < 2**63:
        high = value >> 13
        return LOW_HALVES[value & 0x1FFF] + (HIGH_HALVES.get(high) or remember(HIGH_HALVES, high, _varint(high)))
    return _WHOLE.get(value) or remember(_WHOLE, value, _varint(_zigzag(value)), 0x4000)


def _zigzag(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise OverflowError("a number does not fit in 64 bits")
    return value << 1 ^ value >> 63


def write_string(value: str) -> bytes:
    length = len(encoded := value.encode())
    return (_BYTES[length << 1] if length < 64 else write_long(length)) + encoded


def _array_writer(write_item: Writer) -> Writer:
    def write(items: list[Any]) -> bytes:
        return b"".join((write_long(len(items)), *map(write_item, items), NULL)) if items else NULL

    return write


def _map_writer(write_value: Writer) -> Writer:
    """Keys are sorted, so that equal maps have equal bytes."""
    names: dict[str, bytes] = {}

    def write(values: dict[str, Any]) -> bytes:
        parts = [write_long(len(values))]
        for name in sorted(values):
            parts += names.get(name) or remember(names, name, write_string(name)), write_value(values[name])
        return b"".join(parts) + NULL if values else NULL

    return write


write_amounts: Final = _map_writer(write_long)

# What each byte adds to a long, by its place. The first byte's lowest bit is the sign.
_PLACE_VALUES: Final = [[(byte & 0x7F) << 7 * place >> 1 for byte in range(0x100)] for place in range(10)]
_FIRST, _SECOND, _THIRD, _FOURTH, *_LATER = _PLACE_VALUES


def read_long(data: bytes, at: int) -> tuple[int, int]:
    """Returns the value and the position after it, as the other readers do."""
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


def _read_double(data: bytes, at: int) -> tuple[float, int]:
    if (end := at + _DOUBLE.size) > len(data):
        raise EOFError
    return _DOUBLE.unpack_from(data, at)[0], end


def _array_reader(read_item: Reader, collect: Callable[[list[Any]], Any] = list) -> Reader:
    def read(data: bytes, at: int) -> tuple[Any, int]:
        items: list[Any] = []
        while True:
            count, at = read_long(data, at)
            if not count:
                return collect(items), at
            if count < 0:  # Such a block also states its size in bytes.
                count, at = -count, read_long(data, at)[1]
            for _ in range(count):
                item, end = read_item(data, at)
                if end == at:  # A false count of such items would never run out of data.
                    raise ValueError("an array has items of no size")
                items.append(item)
                at = end

    return read


def _map_reader(read_value: Reader) -> Reader:
    """A map is stored as an array of keys with their values."""

    def read_entry(data: bytes, at: int) -> tuple[tuple[str, Any], int]:
        name, at = read_string(data, at)
        value, at = read_value(data, at)
        return (name, value), at

    return _array_reader(read_entry, dict)


read_amounts: Final = _map_reader(read_long)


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


def pair_for(avro_type: Any) -> tuple[Writer, Reader]:
    """Returns a writer and a reader for any type."""
    match avro_type:
        case "string":
            return write_string, read_string
        case "double":
            return _DOUBLE.pack, _read_double
        case {"type": "array"}:
            write, read = pair_for(avro_type["items"])
            return _array_writer(write), _array_reader(read)
        case {"type": "map"}:
            write, read = pair_for(avro_type["values"])
            return _map_writer(write), _map_reader(read)
        case _:
            return _fastavro_pair(avro_type)


def _fastavro_pair(avro_type: Any) -> tuple[Writer, Reader]:
    fastavro: Any = import_module("fastavro")
    parsed: Any = fastavro.parse_schema(avro_type)

    def write(value: Any) -> bytes:
        stream = io.BytesIO()
        fastavro.schemaless_writer(stream, parsed, value)
        return stream.getvalue()

    def read(data: bytes, at: int) -> tuple[Any, int]:
        stream = io.BytesIO(data)
        stream.seek(at)
        return fastavro.schemaless_reader(stream, parsed, None), stream.tell()

    return write, read
