"""Reads and writes the requests topic. A position is an offset, and the inbox's id is the topic's."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Final, NamedTuple

from ...common.errors import SchedlogError
from ...common.wording import duration_s
from ..errors import StoreFailure, StoreUnavailable
from ..live import Inbox, RequestProducer, requests_lost
from . import clients
from .batches import UnreadableBatch, produce
from .clients import errors, in_background, kafka, new_plain_producer, reporting
from .location import KafkaLocation
from .patches import drop_producer, offset_protocol
from .tail import Tail

MAX_SENT_BYTES: Final = 1_048_000  # With its headers, such a record fits a batch even if it does not compress.
_FLUSH_BYTES: Final = 4 * 2**20  # The producer's buffer has no limit of its own.
TOO_LONG_S: Final = 10
CONFIRM_S: Final = 1  # The broker's clock may be behind this one, so its word alone is not enough.
_LOOK_S: Final = 0.05


def offset_after(position: int | None) -> int:
    return 0 if position is None else position + 1


def _in_place_of(batch: UnreadableBatch) -> bytes:
    """This is no request, so the writer answers it with a Rejected that quotes it, and goes on."""
    return f"{batch}.".encode()


class KafkaInbox(Inbox):
    def __init__(
        self,
        location: KafkaLocation,
        topic_id: str,
        kept_offsets: Callable[[], range],
        find_problem: Callable[[float], str | None],
    ) -> None:
        """`find_problem` asks the broker, given for how many seconds the inbox has stood still."""
        self._location, self.id, self._kept_offsets = location, topic_id, kept_offsets
        self._end = 0
        self._seen_topic = False
        self._find_problem = find_problem
        self._stuck_at: int | None = None
        self._stuck_since = self._asked = 0.0
        self._asking: Future[str | None] | None = None
        self._problem: str | None = None
        with reporting("read the requests of", location):
            self._tail = Tail(location, location.requests_topic, _in_place_of)

    def waiting(self) -> range:
        return self._kept_offsets()

    def start(self, position: int | None) -> None:
        first, kept, topic = offset_after(position), self._kept_offsets(), self._location.requests_topic
        if first < kept.start:
            raise requests_lost(f"the topic {topic}", first, kept.start - 1, "delete the topic")
        if first > kept.stop:
            raise StoreFailure(
                f"The topic {topic} ends at offset {kept.stop}, but the log has answered offset {position}. "
                "Kafka has lost its end and would use those offsets again. To go on, delete the topic."
            )
        self._end = kept.stop
        self._tail.seek(first)

    def take(self, max_requests: int, max_bytes: int, timeout_s: float) -> list[tuple[int, bytes]]:
        try:
            with reporting("read the requests of", self._location):
                requests = self._tail.take(max_requests, max_bytes, timeout_s)
        except StoreUnavailable:
            return []
        topic_id = self._tail.topic_id
        self._seen_topic |= topic_id is not None
        if self._seen_topic and topic_id != self.id:
            raise StoreFailure(f"The topic {self._location.requests_topic} was deleted or replaced.")
        return requests

    def wake(self) -> None:
        self._tail.woken = True

    def acknowledge(self, position: int) -> None:
        """Kafka keeps every request until the log is trimmed."""

    def lag(self, position: int | None) -> int:
        return max(0, max(self._end, self._tail.written_end) - offset_after(position))

    def problem(self) -> str | None:
        offset, now = self._tail.offset, time.monotonic()
        stuck_at = offset if offset < max(self._end, self._tail.written_end) else None
        if stuck_at is None or stuck_at != self._stuck_at:
            self._stuck_at, self._stuck_since, self._asked = stuck_at, now, now
            self._asking = self._problem = None
        elif self._asking and self._asking.done():
            with suppress(SchedlogError):  # In an outage, the last answer stands.
                self._problem = self._asking.result()
            self._asking = None
        elif not self._asking and now - self._asked >= CONFIRM_S:
            seen_s, self._asked = now - self._stuck_since, now
            self._asking = in_background(lambda: self._find_problem(seen_s))
        return self._problem

    def close(self) -> None:
        self._tail.close()


class KafkaRequestProducer(RequestProducer):
    def __init__(self, location: KafkaLocation, require_topic: Callable[[], object]) -> None:
        self._location, self._require_topic = location, require_topic
        self._lock = threading.Lock()
        self._producer: Any = self._connect()

    def _connect(self) -> Any:
        self._require_topic()
        with reporting("send to", self._location):
            return new_plain_producer(self._location)

    def send(self, raws: Sequence[bytes]) -> None:
        if (largest := max(map(len, raws), default=0)) > MAX_SENT_BYTES:
            raise SchedlogError(
                f"A request has {largest:,} bytes, and Kafka takes at most {MAX_SENT_BYTES:,}. Nothing was sent."
            )
        with self._lock:
            self._producer = self._producer or self._connect()
            try:
                with reporting("send to", self._location):
                    self._produce(raws)
            except BaseException:
                self.close()  # Or what it still holds would arrive at some later time.
                raise

    def _produce(self, raws: Sequence[bytes]) -> None:
        start = size = 0
        for end, raw in enumerate(raws, 1):
            size += len(raw)
            if size >= _FLUSH_BYTES or end == len(raws):
                produce(self._producer, self._location.requests_topic, raws[start:end], clients.WRITE_TIMEOUT_S)
                start, size = end, 0

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            drop_producer(producer)


class _Owner(NamedTuple):
    name: str
    began: float | None = None


def describe_open_transaction(admin: Any, topic: str, seen_s: float = 0) -> str | None:
    """Describes a transaction that has been open for TOO_LONG_S, if there is one.

    Kafka gives a reader nothing past such a transaction's first record, so one client can hold up the whole inbox.
    The caller has seen the topic stand still for `seen_s`. If the broker does not say when the transaction began,
    finding out takes up to TOO_LONG_S.
    """
    partition = kafka.TopicPartition(topic, 0)

    def end(isolation: Any) -> int:
        return admin.list_partition_offsets({partition: offset_protocol.OffsetSpec.LATEST}, isolation)[partition].offset

    levels, since = offset_protocol.IsolationLevel, time.monotonic() - seen_s
    written, offset = end(levels.READ_UNCOMMITTED), end(levels.READ_COMMITTED)
    if offset >= written:
        return None
    owner = _owner(admin, partition, offset)
    while end(levels.READ_COMMITTED) == offset:
        seen_s = time.monotonic() - since
        age_s = max(seen_s, time.time() - owner.began) if owner.began else seen_s
        if age_s >= TOO_LONG_S and seen_s >= CONFIRM_S:
            return (
                f"The inbox is held up at offset {offset} of {topic} by the transaction of {owner.name}, open for "
                f"{'' if owner.began else 'at least '}{duration_s(round(age_s))}. Records that wait behind that "
                f"offset: {end(levels.READ_UNCOMMITTED) - offset - 1:,}. They are read once it commits, aborts or "
                "times out."
            )
        if owner.began and age_s < TOO_LONG_S:
            return None
        time.sleep(_LOOK_S)
    return None


def _owner(admin: Any, partition: Any, offset: int) -> _Owner:
    """Finds out as much as the broker tells this user. Each of the three questions needs a right of its own."""
    owner = _Owner("a client")
    with suppress(errors.KafkaError):
        for producer in admin.describe_producers([partition])[partition].active_producers:
            if producer.current_transaction_start_offset != offset:
                continue
            owner = _Owner(f"producer {producer.producer_id}")
            for listings in admin.list_transactions(producer_id_filters=[producer.producer_id]).values():
                for name in (listing.transactional_id for listing in listings):
                    owner = _Owner(f"producer {producer.producer_id} (transactional id {name[:200]!r})")
                    began_ms = admin.describe_transactions([name])[name].transaction_start_time_ms
                    return _Owner(owner.name, began_ms / 1000 if began_ms > 0 else None)
    return owner
