"""The Kafka store."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from ..cycle import Cycle, Position
from ..errors import NoSuchLog
from ..store import Sink, Store
from .clients import ANSWER_TIMEOUT_S, in_background, new_admin, reporting
from .location import KafkaLocation
from .reader import Reader
from .sink import KafkaSink
from .topics import ensure_topics, partitions_of

Answer = TypeVar("Answer")


class KafkaStore(Store):
    def __init__(self, location: str, registry: str | None = None) -> None:
        self._where = KafkaLocation.parse(location)
        self.location = str(self._where)
        self._tail: str | None = None

    def _administer(self, action: str, work: Callable[[Any], Answer], timeout_s: float) -> Answer:
        with reporting(action, self._where), new_admin(self._where) as admin:
            return in_background(lambda: work(admin)).result(timeout_s)

    def exists(self) -> bool:
        topic = self._where.journal_topic
        return self._administer("read", lambda admin: partitions_of(admin, topic), ANSWER_TIMEOUT_S) is not None

    @contextmanager
    def _reader(self) -> Generator[Reader]:
        if not self.exists():
            raise NoSuchLog(f"There is no log at {self.location}: Kafka has no topic {self._where.journal_topic}.")
        with reporting("read", self._where), closing(Reader(self._where)) as reader:
            yield reader

    def size_hint(self) -> int | None:
        try:
            with self._reader() as reader:
                return max(reader.committed_end() - 1, 0) or None  # The last offset is a transaction's marker.
        except NoSuchLog:
            return None

    def holds(self, position: Position) -> bool:
        try:
            with self._reader() as reader:
                return reader.offset_of(position) is not None
        except NoSuchLog:
            return False

    def read(self, after: Position | None) -> Iterator[Cycle]:
        self._tail = None
        with self._reader() as reader:
            reader.require_beginning()
            offset = -1
            if after and (offset := reader.offset_of(after)) is None:
                raise self.lost(after)
            yield from reader.cycles(after, offset + 1)
            self._tail = reader.tail

    def uncommitted_tail(self) -> str | None:
        return self._tail

    def open_sink(self) -> Sink:
        topics = [self._where.journal_topic, self._where.requests_topic]
        self._administer("write to", lambda admin: ensure_topics(admin, topics), 4 * ANSWER_TIMEOUT_S)
        return KafkaSink(self._where)
