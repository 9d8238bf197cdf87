"""Stores a log in two Kafka topics, one for the journal and one for requests."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Final

from ...schemas.codec import Codec
from ..cycle import Cycle, Position
from ..errors import NoSuchLog, StoreUnavailable
from ..live import Follower, Inbox, LeaderElection, RequestProducer
from ..store import Sink, Store
from .clients import ANSWER_TIMEOUT_S, Result, errors, in_background, new_admin, reporting
from .election import KafkaElection, has_members
from .inbox import TOO_LONG_S, KafkaInbox, KafkaRequestProducer, describe_open_transaction, offset_after
from .location import KafkaLocation
from .reader import JournalReader, KafkaFollower
from .sink import KafkaSink, ProducerEpoch
from .topics import describe_topic, ensure_topics, kept_offsets

_ADMIN_RETRIES: Final = 20


class KafkaStore(Store):
    """A log on Kafka. It keeps no connection of its own: each call opens the client that it needs."""

    def __init__(self, location: str, registry: str | None = None) -> None:
        self._where = KafkaLocation.parse(location, registry)
        self.location = str(self._where)
        self._tail: str | None = None
        self._serving = False
        self._epoch: ProducerEpoch | None = None  # A live writer's epoch, from the last sink that it opened.

    def _administer(self, action: str, work: Callable[[Any], Result], timeout_s: float = ANSWER_TIMEOUT_S) -> Result:
        """Calls `work` with a new admin client, within a time limit. `action` is the verb for an error message."""

        def persist(admin: Any) -> Result:
            # The client picks any broker that it knows of, and one that has just died stays listed for some seconds.
            for _ in range(_ADMIN_RETRIES):
                with suppress(errors.KafkaConnectionError, errors.NodeNotReadyError):
                    return work(admin)
                time.sleep(0.05)
            return work(admin)

        with reporting(action, self._where), new_admin(self._where) as admin:
            return in_background(lambda: persist(admin)).result(timeout_s)

    def exists(self) -> bool:
        return self._topic_id(self._where.journal_topic) is not None

    def _require(self) -> None:
        if not self.exists():
            raise NoSuchLog(f"There is no log at {self.location}: Kafka has no topic {self._where.journal_topic}.")

    @contextmanager
    def _reader(self) -> Generator[JournalReader]:
        self._require()
        with reporting("read", self._where), closing(JournalReader(self._where)) as reader:
            yield reader

    def size_hint(self) -> int | None:
        with suppress(NoSuchLog), self._reader() as reader:
            return max(reader.committed_end() - 1, 0) or None  # The last offset is a transaction's marker.
        return None

    def holds(self, position: Position) -> bool:
        with suppress(NoSuchLog), self._reader() as reader:
            return reader.offset_of(position) is not None
        return False

    def read(self, after: Position | None) -> Iterator[Cycle]:
        self._tail = None
        with self._reader() as reader:
            yield from reader.cycles(after, self._offset_after(reader, after))
            self._tail = reader.tail

    def _offset_after(self, reader: JournalReader, after: Position | None) -> int:
        """Returns the offset to read on from. Raises an error if the topic no longer holds `after`."""
        reader.require_beginning()
        offset = -1
        if after and (offset := reader.offset_of(after)) is None:
            raise self.lost(after)
        return offset + 1

    def uncommitted_tail(self) -> str | None:
        return self._tail

    def _ensure_topics(self) -> None:
        topics = [self._where.journal_topic, self._where.requests_topic]
        self._administer("write to", lambda admin: ensure_topics(admin, topics), 4 * ANSWER_TIMEOUT_S)

    def registered_codec(self, frame: bytes) -> Codec | None:
        return self._where.registry and self._where.registry.codec_of(frame)

    def open_sink(self) -> Sink:
        self._ensure_topics()
        if self._epoch:  # A successor may have fenced this writer, and not have written yet.
            self._epoch.require_no_successor()
        self._epoch = None  # A start that fails may move the epoch too.
        sink = KafkaSink(self._where)
        self._epoch = sink.epoch if self._serving else None
        return sink

    def end_position(self) -> Position | None:
        with self._reader() as reader:
            return reader.end_position()

    def position_before(self, seq: int) -> Position | None:
        with self._reader() as reader:
            return reader.position_before(seq)

    def follow(self, after: Position | None) -> Follower:
        with self._reader() as reader:
            return KafkaFollower(self._where, after, range(self._offset_after(reader, after), reader.committed_end()))

    def _topic_id(self, topic: str) -> str | None:
        """Returns a topic's id, which changes if the topic is deleted and made again, or None if it is missing."""
        description = self._administer("read", lambda admin: describe_topic(admin, topic))
        return str(description["topic_id"]) if description else None

    def _require_inbox(self) -> str:
        if inbox_id := self._topic_id(self._where.requests_topic):
            return inbox_id
        self._require()
        raise StoreUnavailable(f"Kafka has no topic {self._where.requests_topic}. The log's next writer creates it.")

    def _kept_requests(self) -> range:
        return self._administer("read", lambda admin: kept_offsets(admin, self._where.requests_topic))

    def open_inbox(self) -> Inbox:
        self._ensure_topics()
        return KafkaInbox(self._where, self._require_inbox(), self._kept_requests, self.inbox_problem)

    def open_request_producer(self) -> RequestProducer:
        self._require()
        return KafkaRequestProducer(self._where, self._require_inbox)

    def inbox_lag(self, inbox_id: str | None, position: int | None) -> int:
        if not (found_id := self._topic_id(self._where.requests_topic)):
            self._require()
            return 0
        kept = self._kept_requests()
        return max(0, kept.stop - max(kept.start, offset_after(position if inbox_id == found_id else None)))

    def inbox_problem(self, seen_s: float = 0) -> str | None:
        topic = self._where.requests_topic

        def look(admin: Any) -> str | None:
            return describe_open_transaction(admin, topic, seen_s) if describe_topic(admin, topic) else None

        return self._administer("read", look, TOO_LONG_S + ANSWER_TIMEOUT_S)

    def election(self, standby: bool) -> LeaderElection:
        self._ensure_topics()
        self._serving, self._epoch = True, None
        return KafkaElection(self._where, standby)

    def writer_alive(self) -> bool:
        return self.exists() and self._administer("read", lambda admin: has_members(admin, self._where))
