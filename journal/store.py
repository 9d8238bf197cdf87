"""What the directory and Kafka have in common, and how a location picks one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from ..schemas.codec import Codec
from ..schemas.errors import SchedlogError
from .cycle import Cycle, Position
from .errors import DamagedLog


class Sink(ABC):
    """A store's writing end. It holds the lock, and starts after the last commit."""

    start: Position | None

    @abstractmethod
    def add(self, bodies: list[bytes], size: int, codec: Codec) -> tuple[int, ...]:
        """Buffers one cycle of `size` bytes, writing if the buffer is large. Returns the place of its commit."""

    @abstractmethod
    def sync(self) -> None:
        """Makes all that was added durable."""

    @abstractmethod
    def close(self) -> None:
        """Lets go of the log, without writing."""


class Store(ABC):
    """Where a log is kept. `location` is canonical and safe to print."""

    location: str

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def size_hint(self) -> int | None:
        """What `Cycle.progress` will reach."""

    @abstractmethod
    def holds(self, position: Position) -> bool:
        """Whether that commit is still in its place. Nothing before it is read."""

    @abstractmethod
    def read(self, after: Position | None) -> Iterator[Cycle]: ...

    @abstractmethod
    def uncommitted_tail(self) -> str | None:
        """After a full read, a sentence about what lies or lay past the last commit, unless it is being written."""

    @abstractmethod
    def open_sink(self) -> Sink: ...

    def lost(self, position: Position) -> DamagedLog:
        return DamagedLog(self.location, f"the commit with head {position.head} is no longer there", position.seq)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027
        """Ends what the store itself holds open. A read or a Journal closes its own files and connections."""


def open_store(location: str | Path) -> Store:
    """The store at a directory or at kafka://host:9092/name. Nothing is created or contacted yet."""
    scheme, separator, _ = str(location).partition("://")
    if not separator and str(location) and not str(location).lower().startswith("kafka:/"):
        from .directory.store import DirectoryStore

        return DirectoryStore(Path(location))
    if scheme.lower() != "kafka":
        raise SchedlogError("A log is a directory, or kafka://host:9092/name.")
    from .kafka.store import KafkaStore

    return KafkaStore(str(location))


def read_cycles(store: Store, after: Position | None = None) -> Iterator[Cycle]:
    """The committed, durable cycles in order, with the chain checked as it goes. Raises NoSuchLog or DamagedLog."""
    return store.read(after)
