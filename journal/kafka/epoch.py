"""Tell a takeover from an expired transaction. Kafka gives their producers the same error, or they just time out."""

import time
from dataclasses import dataclass, field
from typing import Any

from ..errors import StoreUnavailable
from .clients import CONNECT_TIMEOUT_S, errors, in_background, new_admin, reporting, taken_over
from .location import KafkaLocation


@dataclass(slots=True)
class ProducerEpoch:
    """What the coordinator gave a producer when it fenced the one before."""

    location: KafkaLocation
    producer_id: int
    number: int
    # Of the last transaction. Unlike the monotonic clock, this one runs on while the machine is suspended.
    began: float = field(default_factory=time.time)

    def require_no_successor(self) -> StoreUnavailable | None:
        """Returns the error for an expired transaction, if there was one. Raises OtherWriter, or StoreUnavailable.

        Expiry moves the epoch on by one and leaves the transaction aborted. A successor moves it again, or clears it.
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
        """None if the coordinator will never tell: it has forgotten the id, or is too old for the question."""
        name = self.location.transactional_id
        with reporting("learn who writes to", self.location), new_admin(self.location) as admin:
            try:
                return in_background(lambda: admin.describe_transactions([name])).result(CONNECT_TIMEOUT_S)[name]
            except (errors.TransactionalIdNotFoundError, errors.IncompatibleBrokerVersion):
                return None
