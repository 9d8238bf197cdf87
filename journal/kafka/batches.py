"""Packs and unpacks the records inside Kafka's record batches.

kafka-python makes several objects and dozens of calls for each record, which costs more than scheduling it. So records
are handled here, a batch at a time. The library still writes batch headers, compresses, retries, fetches and skips
aborted transactions. It never looks inside a fetched batch, so the caller can refuse or step over an unreadable one.
Decompression is done here too, because the library's has no size limit.
Kafka's varints are the same as Avro's.
"""

import gzip
import io
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, Final, NamedTuple, TypeAlias

from crc32c import crc32c

from ...schemas.wire import read_long, write_long
from .patches import as_record, fill_open_batch

OffsetAndValue: TypeAlias = tuple[int, bytes]

# Base offset, leader epoch, format, checksum, attributes, last offset less the base, producer id and record count.
_HEADER: Final = struct.Struct(">q4xibIhi16xq6xi")
_CHECKED_FROM: Final = 21
_CODEC, _TRANSACTIONAL, _CONTROL = 0x07, 0x10, 0x20
_ABORT_KEY: Final = b"\x08\0\0\0\0"  # Its length, then version 0 and type 0.

_TopicPartition: Final[Any] = import_module("kafka.structs").TopicPartition

_NO_KEY: Final = write_long(-1)
_NO_HEADERS: Final = b"\0"

_lz4: Final[Any] = import_module("lz4.frame")
_cramjam: Final[Any] = import_module("cramjam")
_zstandard: Final[Any] = import_module("zstandard")

MAX_UNPACKED_BYTES: Final = 32 * 2**20  # By default, a producer's batch has at most 1 MiB before compression.

_ONE_TOO_MANY: Final = MAX_UNPACKED_BYTES + 1
_XERIAL_MAGIC: Final = b"\x82SNAPPY\0"
_XERIAL_HEADER_BYTES: Final = 16
# lz4 raises RuntimeError.
_DAMAGE: Final = (EOFError, OSError, RuntimeError, zlib.error, _cramjam.DecompressionError, _zstandard.ZstdError)


@lru_cache(maxsize=2**14)
def _usual_start(index: int) -> bytes:
    """Returns the first bytes of a batch's nth record, if that has the batch's time, no attributes and no key."""
    return b"\0\0" + write_long(index) + _NO_KEY


def produce(producer: Any, topic: str, values: Sequence[bytes], timeout_s: float, number: int = 0) -> int:
    """Sends the values to that partition, and returns the offset of the last once the broker has them all.

    Each batch's result is checked here, because a commit would succeed even if some had been lost.
    """
    partition = _TopicPartition(topic, number)
    futures: list[Any] = []
    at = first = 0
    while at < len(values):
        # A record that goes the library's way opens a batch, and its future stands for those that join it.
        futures.append(producer.send(topic, values[at], partition=number))
        first = at
        at += 1 + fill_open_batch(producer, partition, futures[-1], partial(_pack, values, at + 1))
    producer.flush(timeout_s)
    for future in futures:
        if not future.succeeded():
            raise future.exception or TimeoutError
    return futures[-1].value.offset + at - 1 - first


def _pack(values: Sequence[bytes], start: int, count: int, room: int) -> list[bytes]:
    """Packs as many values from `start` on as fit in `room` bytes, for a batch that already has `count` records."""
    packed: list[bytes] = []
    for at in range(start, len(values)):
        value = values[at]
        record = b"".join((_usual_start(count), write_long(len(value)), value, _NO_HEADERS))
        record = write_long(len(record)) + record
        room -= len(record)
        if room < 0:
            break
        packed.append(record)
        count += 1
    return packed


def _require_room(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB")


def _snappy_blocks(data: bytes) -> Iterator[bytes]:
    """Yields the raw Snappy blocks. Java's client frames them in the xerial format; librdkafka sends one bare."""
    if not data.startswith(_XERIAL_MAGIC):
        yield data
        return
    stream = io.BytesIO(data[_XERIAL_HEADER_BYTES:])
    while length := stream.read(4):
        yield stream.read(int.from_bytes(length))


def _unsnappy(data: bytes) -> bytes:
    unpacked = bytearray()
    for block in _snappy_blocks(data):
        _require_room(len(unpacked) + _cramjam.snappy.decompress_raw_len(block))
        unpacked += bytes(_cramjam.snappy.decompress_raw(block))
    return bytes(unpacked)


def _unzstd(data: bytes) -> bytes:
    return _zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(_ONE_TOO_MANY)


_CODECS: Final[dict[int, tuple[str, Callable[[bytes], bytes]]]] = {
    1: ("gzip", lambda data: gzip.GzipFile(fileobj=io.BytesIO(data)).read(_ONE_TOO_MANY)),
    2: ("snappy", _unsnappy),
    3: ("lz4", lambda data: _lz4.LZ4FrameDecompressor().decompress(data, _ONE_TOO_MANY)),
    4: ("zstd", _unzstd),
}


def decompress(codec: int, data: bytes) -> bytes:
    """Decompresses a batch, given the codec's number from its attributes. Raises ValueError with the cause."""
    if not codec:
        return data
    if codec not in _CODECS:
        raise ValueError(f"its compression type, {codec}, is unknown")
    name, unpack = _CODECS[codec]
    try:
        unpacked = unpack(data)
    except _DAMAGE as error:
        raise ValueError(f"it is not valid {name}") from error
    _require_room(len(unpacked))
    return unpacked


class UnreadableBatch(Exception):
    """A batch is damaged, or in a format that is not supported."""

    def __init__(self, batch: "Batch", cause: str) -> None:
        first, last = batch.first_offset, batch.last_offset
        offsets = f"offset {last}" if first == last else f"offsets {first} to {last}"
        super().__init__(f"Kafka's batch at {offsets} cannot be read: {cause}")
        self.last_offset = last


class _Marker(NamedTuple):
    abort: bool


class Batch:
    """Holds one fetched batch. It stands in for the library's own class, and so has the attributes of that."""

    magic: Final = 2

    def __init__(self, data: bytes, fetch_offset: int) -> None:
        header = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\0"))
        self.base_offset, self.leader_epoch, magic, checksum, attributes, last, self.producer_id, self._count = header
        self.fault: str | None = None
        self.damaged = magic >= 2 and crc32c(memoryview(data)[_CHECKED_FROM:]) != checksum
        if magic < 2:  # Only the offset is in the same place, and it is that of the last record.
            self.fault = "it is in the format of Kafka 0.10 or earlier"
            self.leader_epoch, attributes, last, self.producer_id = -1, 0, 0, -1
        elif self.damaged:
            self.fault = "its checksum is wrong"
            # The header may be what is damaged. Believing less of it skips no request unseen.
            last = max(0, min(last, self._count - 1))
            if self._count != 1 or not attributes & _TRANSACTIONAL:
                attributes &= ~_CONTROL
        self._payload, self._codec = data[_HEADER.size :], attributes & _CODEC
        self.is_transactional, self.is_control_batch = bool(attributes & _TRANSACTIONAL), bool(attributes & _CONTROL)
        # A broker sends the whole batch that holds an offset.
        self.first_offset: int = max(self.base_offset, fetch_offset)
        self.last_offset: int = self.base_offset + last
        self.next_offset = max(self.last_offset + 1, fetch_offset)

    def has_producer_id(self) -> bool:
        return self.producer_id >= 0

    def __next__(self) -> _Marker:
        """A damaged marker ends an aborted transaction too, or the producer's later ones would be skipped with it."""
        return _Marker(self.damaged or self._payload.startswith(_ABORT_KEY, 4))

    def __iter__(self) -> Iterator[Any]:
        """The library takes the batch for one record, with the batch as its value."""
        if self.first_offset <= self.last_offset:
            yield as_record(self, self.last_offset, len(self._payload))

    def __len__(self) -> int:
        return len(self._payload)

    def records(self) -> list[OffsetAndValue]:
        """Returns the records from the fetch offset on, or raises UnreadableBatch. A null value becomes empty."""
        if self.fault:
            raise UnreadableBatch(self, self.fault)
        try:
            data = decompress(self._codec, self._payload)
        except ValueError as error:
            raise UnreadableBatch(self, str(error)) from error
        try:
            records = _unpack(data, self._count, self.base_offset, self.last_offset)
        except (IndexError, OverflowError, ValueError) as error:
            raise UnreadableBatch(self, "its records are malformed") from error
        if self.base_offset < self.first_offset:
            return [record for record in records if record[0] >= self.first_offset]
        return records


def _unpack(data: bytes, count: int, base_offset: int, last_offset: int) -> list[OffsetAndValue]:
    records: list[OffsetAndValue] = []
    at, previous = 0, -1
    for index in range(count):
        length, at = read_long(data, at)
        end, usual = at + length, _usual_start(index)
        if data.startswith(usual, at):
            offset_delta, at = index, at + len(usual)
        else:
            _, at = read_long(data, at + 1)  # The time.
            offset_delta, at = read_long(data, at)
            key_length, at = read_long(data, at)
            at += max(key_length, 0)
        length, at = read_long(data, at)
        if length < -1 or at + length >= end or offset_delta <= previous:  # The headers follow the value.
            raise ValueError("a value runs past its record, or an offset does not rise")
        records.append((base_offset + offset_delta, data[at : at + length]))
        at, previous = end, offset_delta
    if at != len(data) or base_offset + previous > last_offset:
        raise ValueError("the records do not fit the batch")
    return records


def poll(consumer: Any, partition: Any, timeout_ms: float, max_batches: int) -> list[Batch]:
    """Returns the next batches of a consumer that `new_consumer` made."""
    return [record.value for record in consumer.poll(timeout_ms, max_batches).get(partition, ())]
