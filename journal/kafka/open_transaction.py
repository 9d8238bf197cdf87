"""Names the client's transaction that holds up the inbox. Kafka gives a reader nothing past its first record."""

import time
from contextlib import suppress
from typing import Any, Final, NamedTuple

from .clients import errors, kafka
from .patches import offset_protocol

TOO_LONG_S: Final = 10
CONFIRM_S: Final = 1  # The broker's clock may be behind this one, so its word alone is not enough.
_LOOK_S: Final = 0.05


class _Owner(NamedTuple):
    name: str
    began: float | None = None


def describe_open_transaction(admin: Any, topic: str, seen_s: float = 0) -> str | None:
    """Describes a transaction that has been open for TOO_LONG_S, if there is one.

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
                f"{'' if owner.began else 'at least '}{age_s:.0f} s. Records that wait behind that offset: "
                f"{end(levels.READ_UNCOMMITTED) - offset - 1:,}. They are read once it commits, aborts or times out."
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
