"""Records into kafka-python a batch at a time.

The library makes a future, several objects and dozens of calls for each record, which costs more than scheduling it.
Here only the records inside a batch are packed. Headers, checksums, compression, sequence numbers and retries stay with
the library. Kafka's varints are Avro's.
"""

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, Final

from ...schemas.wire import write_long

_TopicPartition: Final[Any] = import_module("kafka.structs").TopicPartition

_NO_KEY: Final = write_long(-1)
_NO_HEADERS: Final = b"\0"


@lru_cache(maxsize=2**14)
def plain_start(index: int) -> bytes:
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
        record = b"".join((plain_start(count), write_long(len(value)), value, _NO_HEADERS))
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
