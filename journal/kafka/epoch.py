"""Tells a takeover by another writer from an expired transaction.

Kafka gives the producer the same error in both cases, or just lets it time out. Only after an expiry may the writer
start again, so this asks the transaction coordinator.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from ..errors import StoreUnavailable
from .clients import CONNECT_TIMEOUT_S, errors, in_background, new_admin, reporting, taken_over
from .location import KafkaLocation


@dataclass(slots=True)
class ProducerEpoch:
    """The id and epoch that the coordinator gave a producer when it fenced the previous one."""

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
                f"{timeout_s:g} s. No other writer has taken over."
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
