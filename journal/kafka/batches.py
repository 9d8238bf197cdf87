"""Records into and out of kafka-python a batch at a time.

The library makes a future, several objects and dozens of calls for each record, which costs more than scheduling it.
Here only the records inside a batch are packed and unpacked. Headers, checksums, compression, sequence numbers, retries
and skipping aborted transactions stay with the library. Kafka's varints are Avro's.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, Final, TypeAlias

from ...schemas.wire import read_long, write_long

Record: TypeAlias = tuple[int, bytes]  # An offset and a value.

_errors: Final[Any] = import_module("kafka.errors")
_formats: Final[Any] = import_module("kafka.record.default_records")
_PartitionRecords: Final[Any] = import_module("kafka.consumer.fetcher").Fetcher.PartitionRecords
_TopicPartition: Final[Any] = import_module("kafka.structs").TopicPartition

_NO_KEY: Final = write_long(-1)
_NO_HEADERS: Final = b"\0"


@lru_cache(maxsize=2**14)
def _plain_start(index: int) -> bytes:
    """Of a batch's nth record, if it has no attributes, the batch's time and no key."""
    return b"\0\0" + write_long(index) + _NO_KEY


def produce(producer: Any, topic: str, values: Sequence[bytes], timeout_s: float) -> int:
    """Returns the last one's offset once the broker has them all. A commit would succeed even if some were lost."""
    partition, accumulator = _TopicPartition(topic, 0), producer._accumulator
    futures: list[Any] = []
    at = first = 0
    while at < len(values):
        # A record that goes the library's way opens a batch, and its future stands for those that join it.
        futures.append(producer.send(topic, values[at], partition=0))
        first, at = at, at + 1
        with accumulator._tp_lock(partition):
            waiting = accumulator._batches[partition]
            if waiting and futures[-1] in waiting[-1]._record_futures[-1:] and not waiting[-1].records._closed:
                at = _fill(waiting[-1].records, values, at)
    producer.flush(timeout_s)
    for future in futures:
        if not future.succeeded():
            raise future.exception or TimeoutError
    return futures[-1].value.offset + at - 1 - first


def _fill(records: Any, values: Sequence[bytes], start: int) -> int:
    """Adds values from `start` on while the batch has room. Returns the index of the first that is left."""
    builder, count = records._builder, records._next_offset
    room = builder._batch_size - builder.size()
    packed: list[bytes] = []
    for at in range(start, len(values)):
        value = values[at]
        record = b"".join((_plain_start(count), write_long(len(value)), value, _NO_HEADERS))
        record = write_long(len(record)) + record
        room -= len(record)
        if room < 0:
            break
        packed.append(record)
        count += 1
    builder._buffer += b"".join(packed)
    builder._num_records, builder._last_offset, records._next_offset = count, count - 1, count
    return start + len(packed)


def never_split(producer: Any) -> None:
    """Halves of a batch that a broker finds too large would have no future to report their loss. So it fails whole."""
    producer._sender._can_split = _refuse


def _refuse(*_: object) -> bool:
    return False


def poll(consumer: Any, partition: Any, timeout_ms: float, max_batches: int) -> list[list[Record]]:
    """For a consumer that `unpack_whole_batches` has prepared. A null value comes as an empty one."""
    return [batch.value for batch in consumer.poll(timeout_ms, max_batches).get(partition, ())]


def unpack_whole_batches(consumer: Any) -> None:
    """The consumer then takes each batch for one record, with the batch's last offset and its records as the value."""
    consumer._fetcher.PartitionRecords = _whole_batches


def _whole_batches(fetch_offset: int, partition: Any, records: Any, **options: Any) -> Any:
    return _PartitionRecords(fetch_offset, partition, _Fetched(records, fetch_offset), **options)


class _Fetched:
    def __init__(self, records: Any, fetch_offset: int) -> None:
        self._records, self._fetch_offset = records, fetch_offset

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        if batch is not None and batch.magic < 2:
            raise _errors.UnsupportedVersionError("the topic has records in the format of Kafka 0.10 or earlier")
        return batch if batch is None or batch.is_control_batch else _WholeBatch(batch, self._fetch_offset)


class _WholeBatch:
    def __init__(self, batch: Any, fetch_offset: int) -> None:
        self._batch, self._fetch_offset = batch, fetch_offset

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        batch = self._batch
        batch._maybe_uncompress()
        try:
            records = _unpack(bytes(batch._buffer), batch._pos, batch.records_count, batch.base_offset)
        except (IndexError, ValueError) as error:
            raise _errors.CorruptRecordError(f"the batch at offset {batch.base_offset} is malformed") from error
        if batch.base_offset < self._fetch_offset:  # A broker sends the whole batch that holds an offset.
            records = [record for record in records if record[0] >= self._fetch_offset]
        if records:
            yield _formats.DefaultRecord(batch.size_in_bytes, batch.last_offset, 0, 0, None, records, [])


def _unpack(data: bytes, at: int, count: int, base_offset: int) -> list[Record]:
    records: list[Record] = []
    for index in range(count):
        length, at = read_long(data, at)
        end, usual = at + length, _plain_start(index)
        if data.startswith(usual, at):
            offset_delta, at = index, at + len(usual)
        else:
            _, at = read_long(data, at + 1)  # The time.
            offset_delta, at = read_long(data, at)
            key_length, at = read_long(data, at)
            at += max(key_length, 0)
        length, at = read_long(data, at)
        if length < -1 or at + length >= end:  # The headers follow.
            raise ValueError("a value runs past its record")
        records.append((base_offset + offset_delta, data[at : at + length]))
        at = end
    if at != len(data):
        raise ValueError("the records do not fill the batch")
    return records
