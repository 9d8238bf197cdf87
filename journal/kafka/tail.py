"""Read a topic's one partition as it grows, in batches of bounded size."""

import time
from collections import deque
from contextlib import suppress
from typing import Final

from .batches import Record, poll
from .clients import errors, kafka, new_consumer
from .location import KafkaLocation
from .topics import forbid_creation

_FETCH_WAIT_MS: Final = 1000  # The broker answers as soon as it has a record.
_REFETCH_S: Final = 0.003
_WAKE_CHECK_S: Final = 0.25  # Nothing interrupts a poll.
_POLL_BATCHES: Final = 8  # A small fetch may unpack to hundreds of megabytes, so it is unpacked bit by bit.


class Tail:
    """The topic must exist."""

    def __init__(self, location: KafkaLocation, topic: str) -> None:
        self._partition = kafka.TopicPartition(topic, 0)
        self._consumer = new_consumer(location, fetch_max_wait_ms=_FETCH_WAIT_MS)
        forbid_creation(self._consumer._cluster)
        self._consumer.assign([self._partition])
        self._unpacked: deque[Record] = deque()
        self.woken = False

    def seek(self, offset: int) -> None:
        self._unpacked.clear()
        self._consumer.seek(self._partition, offset)

    @property
    def offset(self) -> int:
        """Of the next record or transaction marker."""
        return self._unpacked[0][0] if self._unpacked else self._consumer.position(self._partition, 0) or 0

    @property
    def written_end(self) -> int:
        """As of the last fetch, with any open transaction."""
        return self._consumer.highwater(self._partition) or 0

    @property
    def topic_id(self) -> str | None:
        """As of the last metadata, which a failed fetch renews."""
        topic_id = self._consumer._cluster.topic_id(self._partition.topic)
        return str(topic_id) if topic_id else None

    def take(self, max_records: int, max_bytes: int, timeout_s: float) -> list[Record]:
        """Offsets and values. With the broker gone, a poll is merely empty."""
        deadline, unpacked = time.monotonic() + timeout_s, self._unpacked
        more = bool(unpacked)
        if not unpacked and not (more := self._poll(0)) and unpacked:
            # The library fetched these ahead, while the caller was busy. What has come since belongs in this batch.
            more = self._poll(_REFETCH_S)
        while not unpacked:
            more = self._poll(0 if self.woken else min(max(0, deadline - time.monotonic()), _WAKE_CHECK_S))
            if not unpacked and (self.woken or time.monotonic() >= deadline):
                self.woken = False
                return []
        batch: list[Record] = []
        size = 0
        while unpacked and len(batch) < max_records:
            size += len(unpacked[0][1])
            if batch and size > max_bytes:
                break
            batch.append(unpacked.popleft())
            if more and not unpacked:
                with suppress(errors.KafkaError):  # The batch must get out. A lasting error comes again.
                    more = self._poll(0)
        return batch

    def _poll(self, timeout_s: float) -> bool:
        """Whether more may have been fetched."""
        batches = poll(self._consumer, self._partition, timeout_s * 1000, _POLL_BATCHES)
        for records in batches:
            self._unpacked += records
        return len(batches) == _POLL_BATCHES

    def close(self) -> None:
        self._consumer.close()
