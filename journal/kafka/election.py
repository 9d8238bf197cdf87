"""Elects the writer through a consumer group: it is the member that is given the requests topic's one partition.

A member that has become the leader says since when, and the latest claim wins, as the latest producer does in fencing.
So a standby never displaces a writer, and a writer that was replaced while frozen does not become the leader again.
"""

import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any, Final

from ..errors import StoreFailure, StoreUnavailable
from ..live import LeaderElection
from .clients import ANSWER_TIMEOUT_S, errors, in_background, new_consumer, reporting
from .location import KafkaLocation
from .patches import group_protocol, poll_group

SESSION_TIMEOUT_S: Final = 6  # The least that a broker allows by default.
_HEARTBEAT_S: Final = 1
_POLL_S: Final = 0.5
_RETRY_MS: Final = 50
_LEAVE_TIMEOUT_S: Final = 1

_Assignor: Final[Any] = import_module("kafka.coordinator.assignors.abstract").AbstractPartitionAssignor


class _LeaderAssignor(_Assignor):
    """Gives the partition to the member with the latest claim to leadership."""

    name = "schedlog-seat"  # All members of a group must agree on it, also across releases.

    def __init__(self, topic: str) -> None:
        self._topic, self._since_ns = topic, 0
        self.taken = threading.Event()
        self.lost = False

    def take(self) -> None:
        self._since_ns = time.time_ns()
        self.taken.set()

    def metadata(self, topics: set[str]) -> Any:
        return group_protocol.ConsumerProtocolSubscription(0, list(topics), self._since_ns.to_bytes(8))

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        winner = max(members, key=lambda member: (bytes(member.metadata.user_data), member.member_id))
        return {
            member.member_id: group_protocol.ConsumerProtocolAssignment(
                0, [(self._topic, [0])] if member is winner else [], b""
            )
            for member in members
        }

    def on_assignment(self, assignment: Any, generation: int) -> None:
        if not assignment.partitions():
            self.lost = self.taken.is_set()
        elif not self.taken.is_set():
            self.take()


class KafkaElection(LeaderElection):
    """A thread keeps up the membership, however long the writer is busy."""

    def __init__(self, location: KafkaLocation, standby: bool) -> None:
        self._location, self._assignor = location, _LeaderAssignor(location.requests_topic)
        if not standby:
            self._assignor.take()
        self._leaving = threading.Event()
        with reporting("stand as the writer of", location):
            self._consumer = new_consumer(
                location,
                group_id=location.transactional_id,
                partition_assignment_strategy=[self._assignor],
                session_timeout_ms=SESSION_TIMEOUT_S * 1000,
                heartbeat_interval_ms=_HEARTBEAT_S * 1000,
                retry_backoff_ms=_RETRY_MS,
            )
            self._consumer.subscribe([location.requests_topic])
        self._membership = in_background(self._stay)

    def _stay(self) -> None:
        try:
            while not self._leaving.is_set() and not self._assignor.lost:
                with suppress(StoreUnavailable), reporting("stand as the writer of", self._location):
                    # A join that ends between two polls is done again.
                    if not poll_group(self._consumer, _POLL_S * 1000):
                        continue
                self._leaving.wait(_POLL_S)
        finally:
            self._consumer.close(autocommit=False, timeout_ms=_LEAVE_TIMEOUT_S * 1000)

    def elected(self, timeout_s: float) -> bool:
        return not self.leadership_lost() and self._assignor.taken.wait(timeout_s)

    def leadership_lost(self) -> bool:
        if not self._assignor.lost and self._membership.done():
            self._membership.result()
        return self._assignor.lost

    def close(self) -> None:
        self._leaving.set()
        with suppress(TimeoutError):  # The broker then drops the member by itself.
            self._membership.exception(_POLL_S + 2 * _LEAVE_TIMEOUT_S)


def has_members(admin: Any, location: KafkaLocation) -> bool:
    """A group's coordinator takes a moment to come up, the first time and after a restart."""
    deadline = time.monotonic() + ANSWER_TIMEOUT_S
    while time.monotonic() < deadline:
        with suppress(errors.CoordinatorNotAvailableError):
            (group,) = admin.describe_groups([location.transactional_id]).values()
            error = group["error"]  # Only as text.
            if not error or "GroupIdNotFound" in error:
                return bool(group["members"])
            if "Coordinator" not in error:
                raise StoreFailure(f"Cannot tell whether {location} has a writer: {error}")
        time.sleep(_RETRY_MS / 1000)
    raise TimeoutError
