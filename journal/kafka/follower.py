"""Follows the journal topic as it grows."""

import time
from contextlib import suppress
from typing import Final

from ...common.errors import SchedlogError
from ..cycle import Cycle, Position
from ..errors import StoreUnavailable
from ..live import FOLLOW_BATCH_BYTES, Follower
from .batches import UnreadableBatch
from .clients import reporting
from .location import KafkaLocation
from .reader import Assembler, unreadable
from .tail import Tail

_BATCH_RECORDS: Final = 10_000


class KafkaFollower(Follower):
    """Yields new cycles and waits out outages. A failure is raised once the cycles before it are delivered.

    `offsets` are those that were already committed beyond `after` when the following began.
    """

    def __init__(self, location: KafkaLocation, after: Position | None, offsets: range) -> None:
        self._location, self._first_end = location, offsets.stop
        self._assembler = Assembler(location, after)
        self._failure: SchedlogError | None = None
        self._tail = Tail(location, location.journal_topic, self._refuse)
        self._tail.seek(offsets.start)

    def _refuse(self, error: UnreadableBatch) -> bytes:
        raise unreadable(self._location, error) from error

    def poll(self, timeout_s: float) -> list[Cycle]:
        deadline = time.monotonic() + timeout_s
        cycles: list[Cycle] = []
        while not self._failure:
            try:
                with suppress(StoreUnavailable), reporting("read", self._location):
                    took_any = self._read(cycles, deadline - time.monotonic())
                    if took_any and not cycles:
                        continue  # The rest of a long cycle is on its way.
            except SchedlogError as error:
                self._failure, self.caught_up = error, False
            if cycles or (not self._failure and time.monotonic() >= deadline):
                return cycles
        raise self._failure

    def _read(self, cycles: list[Cycle], timeout_s: float) -> bool:
        """Adds whole cycles to `cycles`, where they survive an error, and says whether any record arrived."""
        records = self._tail.take(_BATCH_RECORDS, FOLLOW_BATCH_BYTES, timeout_s)
        for cycle in self._assembler.feed(records):
            cycles.append(cycle)
        reached = self._tail.offset + 1  # A marker follows the last record.
        # A dead writer's open transaction keeps the written end out of reach until its successor starts.
        self.caught_up = reached >= (max(self._first_end, self._tail.written_end) if records else self._first_end)
        return bool(records)

    def close(self) -> None:
        self._tail.close()
