"""What a live scheduler and its clients hold of a log: inbox, request producer, follower and leader election."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Final, Self

from .cycle import Cycle
from .errors import StoreFailure

FOLLOW_BATCH_BYTES: Final = 2**20


class Closing(ABC):
    """A resource that is closed at the end of a `with` block."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Inbox(Closing):
    """The writer's end of the requests. Positions rise, may have gaps, and mean something only along with `id`."""

    id: str  # Changes if the inbox is deleted and made again.

    @abstractmethod
    def waiting(self) -> range:
        """Returns the positions that the inbox holds now, answered or not."""

    @abstractmethod
    def start(self, position: int | None) -> None:
        """Reads on after `position`, or from the beginning. Raises StoreFailure if later requests were deleted."""

    @abstractmethod
    def take(self, max_requests: int, max_bytes: int, timeout_s: float) -> list[tuple[int, bytes]]:
        """Returns the next requests with their positions, or [] after a timeout, after a wake or in an outage.

        A request of more than `max_bytes` comes alone.
        """

    @abstractmethod
    def wake(self) -> None:
        """Ends the wait of this `take` or the next. Safe in a signal handler and from any thread."""

    @abstractmethod
    def acknowledge(self, position: int) -> None:
        """The answers up to `position` are durable, so those requests may be deleted."""

    @abstractmethod
    def lag(self, position: int | None) -> int:
        """Counts the requests after `position`. It never waits for a broker."""

    def problem(self) -> str | None:
        """Says what keeps requests from the writer, if anything does. It never waits for a broker."""
        return None


class RequestProducer(Closing):
    """A client's end of the requests. Threads may share it."""

    @abstractmethod
    def send(self, raws: Sequence[bytes]) -> None:
        """Returns once the requests are durably in the inbox, in order. After an error, some of them may be."""


class Follower(Closing):
    """Reads a log as it grows, through outages and changes of writer."""

    caught_up: bool = False  # Whether the last poll reached the end of the log.

    @abstractmethod
    def poll(self, timeout_s: float) -> list[Cycle]:
        """Returns the next durable cycles, about FOLLOW_BATCH_BYTES at most, or [] after the timeout."""


class LeaderElection(Closing):
    """Picks which process should write. What keeps a second one from writing is the Journal's lock or fence."""

    @abstractmethod
    def elected(self, timeout_s: float) -> bool:
        """Waits to become the leader. Only a standby waits for a present leader: any other wins or gets OtherWriter."""

    @abstractmethod
    def leadership_lost(self) -> bool:
        """Tells whether another process has become the leader since. It does not wait."""


def requests_lost(inbox: str, first: int, last: int, remedy: str) -> StoreFailure:
    return StoreFailure(
        f"The requests at positions {first} to {last} were deleted from {inbox}, and the log has no answer to them. "
        f"To go on without them and any that still wait, {remedy}."
    )
