"""Records out of kafka-python a batch at a time, which is many times as quick as its objects for each record.

The library fetches, and skips aborted transactions. It never looks inside a batch, so one that cannot be read is the
caller's to refuse or to step over. Kafka's varints are Avro's.
"""

import struct
from collections.abc import Iterator
from importlib import import_module
from typing import Any, Final, NamedTuple, TypeAlias

from crc32c import crc32c

from ...schemas.wire import read_long
from .batches import plain_start
from .compression import decompress

Record: TypeAlias = tuple[int, bytes]  # An offset and a value.

_Record: Final[Any] = import_module("kafka.record.default_records").DefaultRecord
_PartitionRecords: Final[Any] = import_module("kafka.consumer.fetcher").Fetcher.PartitionRecords

# Base offset, leader epoch, format, checksum, attributes, last offset less the base, producer id and record count.
_HEADER: Final = struct.Struct(">q4xibIhi16xq6xi")
_CHECKED_FROM: Final = 21
_CODEC, _TRANSACTIONAL, _CONTROL = 0x07, 0x10, 0x20
_ABORT_KEY: Final = b"\x08\0\0\0\0"  # Its length, then version 0 and type 0.


class UnreadableBatch(Exception):
    def __init__(self, batch: "Batch", cause: str) -> None:
        first, last = batch.first_offset, batch.last_offset
        offsets = f"offset {last}" if first == last else f"offsets {first} to {last}"
        super().__init__(f"Kafka's batch at {offsets} cannot be read: {cause}")
        self.last_offset = last


class _Marker(NamedTuple):
    abort: bool


class Batch:
    """It also stands in for the library's own batch, which has these attributes."""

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
        self.first_offset: int = max(
            self.base_offset, fetch_offset
        )  # A broker sends the whole batch that holds an offset.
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
            yield _Record(len(self._payload), self.last_offset, 0, 0, None, self, [])

    def __len__(self) -> int:
        return len(self._payload)

    def records(self) -> list[Record]:
        """A null value comes as an empty one. Raises UnreadableBatch."""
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


def _unpack(data: bytes, count: int, base_offset: int, last_offset: int) -> list[Record]:
    records: list[Record] = []
    at, previous = 0, -1
    for index in range(count):
        length, at = read_long(data, at)
        end, usual = at + length, plain_start(index)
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
    """For a consumer that `fetch_whole_batches` has prepared."""
    return [record.value for record in consumer.poll(timeout_ms, max_batches).get(partition, ())]


def fetch_whole_batches(consumer: Any) -> None:
    consumer._fetcher.PartitionRecords = _whole_batches


def _whole_batches(fetch_offset: int, partition: Any, records: Any, **options: Any) -> Any:
    options["check_crcs"] = False  # A Batch checks its own.
    return _PartitionRecords(fetch_offset, partition, _Fetched(records, fetch_offset), **options)


class _Fetched:
    def __init__(self, records: Any, fetch_offset: int) -> None:
        self._records, self._fetch_offset = records, fetch_offset
        self._in_doubt = False

    def next_batch(self) -> Batch | None:
        if self._in_doubt or not self._records.has_next():
            return None
        batch = Batch(bytes(self._records._next_slice), self._fetch_offset)
        self._records._cache_next()
        # A damaged batch may be wrong about its length too, so the broker is asked where the next one starts.
        self._in_doubt = batch.damaged and batch.last_offset >= self._fetch_offset
        return batch
