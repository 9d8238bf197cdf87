"""Appends to the journal topic. A transaction holds whole cycles, and a record holds one event."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from io import BytesIO
from itertools import product
from typing import Any, Final

from ...common.errors import SchedlogError
from ...common.wording import duration_s
from ...schemas.codec import Codec, format_codecs
from ...schemas.framing import single_object_frame
from ..cycle import Position, seq_of
from ..errors import OtherWriter, StoreFailure, StoreUnavailable
from ..store import Sink
from . import clients
from .batches import produce
from .clients import (
    CONNECT_TIMEOUT_S,
    MAX_RECORD_BYTES,
    errors,
    in_background,
    new_admin,
    new_producer,
    reporting,
    taken_over,
)
from .location import KafkaLocation
from .patches import drop_producer, first_transaction_error, producer_id_and_epoch

TRANSACTION_BYTES: Final = 2**20


@dataclass(slots=True)
class ProducerEpoch:
    """The id and epoch that the coordinator gave a producer when it fenced the previous one.

    Kafka gives a producer the same error after a takeover as after an expired transaction, or just lets it time out.
    Only after an expiry may the writer start again, so this class asks the coordinator which it was.
    """

    location: KafkaLocation
    producer_id: int
    number: int
    # When the last transaction began. The wall clock, unlike the monotonic one, runs while the machine is suspended.
    began: float = field(default_factory=time.time)

    def require_no_successor(self) -> StoreUnavailable | None:
        """Raises OtherWriter if another writer has taken over, or StoreUnavailable if Kafka cannot be asked.

        If the transaction only expired, it returns the error to report. Expiry raises the epoch by one and leaves the
        transaction aborted. A successor raises the epoch again, or clears the aborted state.
        """
        if (current := self._ask()) is None:
            return None
        moved = current.producer_epoch - self.number if current.producer_id == self.producer_id else None
        if moved == 0:
            return None
        timeout_s = current.transaction_timeout_ms / 1000
        if moved == 1 and time.time() - self.began >= timeout_s and "ABORT" in current.state.name.upper():
            return StoreUnavailable(
                f"Cannot write to {self.location}: Kafka aborted a transaction that was open for over "
                f"{duration_s(timeout_s)}. No other writer has taken over."
            )
        raise taken_over(self.location)

    def _ask(self) -> Any:
        """Returns the coordinator's record of this writer, or None if it has none or is too old to be asked."""
        name = self.location.transactional_id
        with reporting("learn who writes to", self.location), new_admin(self.location) as admin:
            try:
                return in_background(lambda: admin.describe_transactions([name])).result(CONNECT_TIMEOUT_S)[name]
            except (errors.TransactionalIdNotFoundError, errors.IncompatibleBrokerVersion):
                return None


class KafkaSink(Sink):
    """A transaction runs on its own thread, so an interrupt never leaves one half sent.

    `find_end` gives the last commit and the offset after the last transaction. It is called after the fencing.
    """

    def __init__(self, location: KafkaLocation, find_end: Callable[[], tuple[Position | None, int]]) -> None:
        self._location = location
        self._values: list[bytes] = []
        self._buffered = 0
        self._transaction: Future[int] | None = None
        self._failure: SchedlogError | None = None
        if location.registry:  # First, so that a fault in the registry fences nobody.
            for topic, codec in product((location.journal_topic, location.requests_topic), format_codecs()):
                location.registry.frame_for(topic, codec)
        with ExitStack() as on_failure, reporting("write to", location):
            self._producer = new_producer(location)
            on_failure.callback(drop_producer, self._producer)
            self._producer.init_transactions()  # Fences the last writer and settles its transaction.
            self.epoch = ProducerEpoch(location, *producer_id_and_epoch(self._producer))
            # The offset is where the buffer's first record will go, at the earliest.
            self.start, self._next_offset = find_end()
            on_failure.pop_all()

    def add(self, data: bytes, lengths: list[int], commit_body: bytes, codec: Codec) -> tuple[int, ...]:
        if self._failure:
            raise self._failure
        bodies, size = [*map(BytesIO(data).read, lengths), commit_body], len(data) + len(commit_body)
        if size > MAX_RECORD_BYTES and len(largest := max(bodies, key=len)) > MAX_RECORD_BYTES:
            raise SchedlogError(
                f"The event with seq {seq_of(largest)} has {len(largest):,} bytes; "
                f"the most that a Kafka record takes is {MAX_RECORD_BYTES:,}."
            )
        if self._buffered >= TRANSACTION_BYTES:
            self._send()
        registry = self._location.registry
        frame = registry.frame_for(self._location.journal_topic, codec) if registry else single_object_frame(codec)
        self._values += list(map(frame.__add__, bodies))
        self._buffered += size
        return (self._next_offset + len(self._values) - 1,)

    def sync(self) -> None:
        self._send()
        self._wait()

    def _send(self) -> None:
        self._wait()
        values, self._values, self._buffered = self._values, [], 0
        if values:
            self._failure = StoreFailure(f"A write to {self._location} was interrupted.")
            self._transaction = in_background(lambda: self._transact(values))
            self._next_offset += len(values) + 1  # A transaction's marker takes an offset.
            self._failure = None

    def _wait(self) -> None:
        if self._failure:
            raise self._failure
        if not self._transaction:
            return
        try:
            with reporting("write to", self._location):
                self._next_offset = self._transaction.result() + 2
        except SchedlogError as error:
            # Only a new producer can learn the outcome, and starting one here would fence any successor.
            self._failure = error
            drop_producer(self._producer)
            try:
                self._failure = self.epoch.require_no_successor() or error
            except StoreFailure as silence:  # Being fenced proves no takeover, so that question stays open.
                self._failure = silence if isinstance(error, OtherWriter) else error
            except OtherWriter as takeover:
                self._failure = takeover
            raise self._failure from error.__cause__
        self._transaction = None

    def _transact(self, values: list[bytes]) -> int:
        """Writes the values in one transaction, and returns the offset of the last."""
        self.epoch.began = time.time()
        try:
            self._producer.begin_transaction()
            last_offset = produce(self._producer, self._location.journal_topic, values, clients.WRITE_TIMEOUT_S)
            in_background(self._producer.commit_transaction).result(clients.WRITE_TIMEOUT_S)
            return last_offset
        except errors.KafkaError as error:
            first = first_transaction_error(self._producer)
            raise (first if first and type(error) is errors.KafkaError else error) from None

    def close(self) -> None:
        if self._transaction and not self._failure:
            self._transaction.exception()  # Left open, it would hold readers up.
        self._failure = StoreFailure(f"The journal of {self._location} is closed.")
        drop_producer(self._producer)
