"""What a directory, Kafka and an archive have in common, and how a location picks one of them."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Final, Self

from msgspec import Struct, structs

from ..common.errors import SchedlogError
from ..common.progress import Progress
from ..schemas.codec import Codec
from ..schemas.events import CycleCommitted, LogOpened
from .checkpoint import Checkpoint
from .cycle import Cycle, Position
from .errors import DamagedLog
from .live import Closing, Follower, Inbox, LeaderElection, RequestProducer

ARCHIVE_MARKER: Final = "schedlog-archive"

# Taken for a path, such a URL would leave a backup on the local disk.
_MISTYPED_URL: Final = re.compile(r"\s*((kafka|s3|gs|az|file)[:;]/|(s3|gs|az)(:|//))", re.IGNORECASE)


class Sink(ABC):
    """A store's writing end. It holds the lock, and starts after the last commit."""

    start: Position | None

    @abstractmethod
    def add(self, data: bytes, lengths: list[int], commit_body: bytes, codec: Codec) -> tuple[int, ...]:
        """Buffers one cycle, writing if the buffer is large. Returns the place of its commit.

        The bodies before the commit lie end to end in `data`, and have these lengths.
        """

    @abstractmethod
    def sync(self) -> None:
        """Makes all that was added durable."""

    def end_segment(self) -> None:  # noqa: B027
        """Starts a new file with the next cycle, in a store that has files."""

    @abstractmethod
    def close(self) -> None:
        """Lets go of the log, without writing."""


class Fingerprint(Struct, frozen=True):
    """What a cache remembers of a log's stored bytes, so that it can tell later whether they have changed."""

    # By first seq, each file's size and change time. Unlike the modification time, that one cannot be set back.
    files: dict[int, tuple[int, int]] = {}
    last_sha256: str = ""
    end: Position | None = None  # The last commit in those bytes.
    checked: Position | None = None  # The hash chain in those bytes is known to hold up to this commit.
    parts: "list[Fingerprint]" = []  # Of the archive and the log, if both are read as one.
    start: dict[int, tuple[int, int]] = {}  # Like `files`, for the checkpoint at which the log begins.

    def start_was_rewritten(self, since: "Fingerprint") -> bool:
        """Tells whether the starting checkpoint's file has changed. A trim to a later one changes no state."""
        return any(since.start.get(seq, version) != version for seq, version in self.start.items()) or any(
            map(Fingerprint.start_was_rewritten, self.parts, since.parts)
        )

    def read_up_to(self, position: Position) -> Self:
        """Notes that the log has been read up to `position`, and so checked, since the fingerprint was taken."""
        if self.end is None or (self.checked and self.checked.seq >= position.seq):
            return self
        return structs.replace(self, checked=position if position.seq < self.end.seq else self.end)


class Store(Closing):
    """Where a log is kept. `location` is canonical and safe to print."""

    location: str
    is_archive = False

    @property
    def cache_name(self) -> str:
        """What this store's caches are kept under."""
        return self.location

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def size_hint(self) -> int | None:
        """Returns the value that `Cycle.progress` will reach at the log's end."""

    @abstractmethod
    def holds(self, position: Position) -> bool:
        """Tells whether that commit is still in its place. Nothing before it is read."""

    @abstractmethod
    def read(self, after: Position | None) -> Iterator[Cycle]: ...

    @abstractmethod
    def uncommitted_tail(self) -> str | None:
        """After a full read, describes what lies past the last commit, unless a writer is at work on it."""

    @abstractmethod
    def open_sink(self) -> Sink: ...

    @abstractmethod
    def end_position(self) -> Position | None:
        """Finds the last commit without reading the log from its start. An empty log gives None."""

    @abstractmethod
    def position_before(self, seq: int) -> Position | None:
        """Finds a commit shortly before that event without reading the whole log. None means the log's start."""

    @abstractmethod
    def follow(self, after: Position | None) -> Follower:
        """Reads on from `after` as the log grows. Raises NoSuchLog, or DamagedLog if that commit is gone."""

    @abstractmethod
    def open_inbox(self) -> Inbox:
        """Opens the inbox for the writer, and makes it if it is missing."""

    @abstractmethod
    def open_request_producer(self) -> RequestProducer:
        """Opens the inbox for a client, which needs no writer. Raises NoSuchLog, and then creates nothing."""

    @abstractmethod
    def inbox_lag(self, inbox_id: str | None, position: int | None) -> int:
        """Counts the requests that wait after the place that a commit names. It creates nothing."""

    @abstractmethod
    def election(self, standby: bool) -> LeaderElection:
        """Joins the election of the log's writer. It makes the directory or the topics if they are missing."""

    @abstractmethod
    def writer_alive(self) -> bool:
        """Tells whether a writer is at work.

        On Kafka only an elected one counts, and for some seconds after a crash.
        """

    @abstractmethod
    def start_seq(self) -> int:
        """Returns the seq of the checkpoint at which the log begins, or 0 if it begins at event 1.

        Wherever a method takes or gives None for a position, it means this start.
        """

    @abstractmethod
    def is_slice(self) -> bool:
        """Tells whether the log's start was made by a copy, and not by a trim."""

    @abstractmethod
    def checkpoint_seqs(self) -> list[int]:
        """Lists the stored checkpoints from the start on, in order, by the seq of the commit that each follows."""

    @abstractmethod
    def open_checkpoint(self, seq: int) -> tuple[BinaryIO, str]:
        """Opens a checkpoint's file, and says where it is stored. Raises DamagedLog if it is missing."""

    @abstractmethod
    def checkpoint_position(self, seq: int) -> Position:
        """Returns the position from which to read on after a stored checkpoint."""

    @abstractmethod
    def put_checkpoint(self, checkpoint: Checkpoint, position: Position | None) -> None:
        """Stores a checkpoint durably, beside any writer. `position` is its commit in this store.

        Without a position, the store must be empty, and the log then begins at this checkpoint.
        """

    @abstractmethod
    def drop_up_to(self, seq: int) -> None:
        """Deletes the events and checkpoints before that checkpoint, beside any writer. Repeating it finishes it."""

    def drop_answered(self, commit: CycleCommitted) -> None:
        """Erases from the inbox the requests that were answered up to that commit, beside any writer."""

    def compress_closed(self) -> None:
        """Compresses what no writer will add to, beside any writer. Positions stay valid."""

    def checkpoint(self, seq: int, whole: bool = True) -> Checkpoint:
        file, place = self.open_checkpoint(seq)
        with file:
            return Checkpoint.read(file, place, seq, whole)

    def start(self, whole: bool = True) -> Checkpoint | None:
        """Returns the checkpoint at which the log begins, or None if it begins at event 1."""
        seq = self.start_seq()
        return self.checkpoint(seq, whole) if seq else None

    def require_writable(self) -> None:
        """Raises if this is a store that never has a writer."""

    def require_whole(self) -> None:
        """Raises DamagedLog if the store can tell, without reading the log, that synced events are gone."""

    def check_cache(
        self, before: Fingerprint, position: Position | None, done: Callable[[int], None] = lambda _: None
    ) -> tuple[bool, Fingerprint]:
        """Tells whether a cache that ends at `position` is still true of this log, and takes a new fingerprint.

        It is not if the log no longer holds that commit, or if its starting checkpoint was rewritten. If the commit is
        there but earlier events have changed, this raises DamagedLog, as reading without the cache would. Call it
        before reading on, so that the next call sees any edit that is made during the reading.
        """
        self.require_whole()
        held = position is not None and self.holds(position)
        after = self.check_bytes(before, position if held else None, done)
        return held and not after.start_was_rewritten(before), after

    def check_bytes(
        self, before: Fingerprint, position: Position | None, done: Callable[[int], None] = lambda _: None
    ) -> Fingerprint:
        """Does the second half of `check_cache`, for a commit that is known to be held. It uses no network.

        A store whose records cannot be edited, such as Kafka, has nothing to check.
        """
        return before

    def topic_id(self) -> str | None:
        """Returns the id of the journal's Kafka topic, which changes if the topic is deleted and made again."""
        return None

    def inbox_problem(self) -> str | None:
        """Says what `Inbox.problem` would. On Kafka it asks the broker, and may take some seconds."""
        return None

    def registered_codec(self, frame: bytes) -> Codec | None:
        """Returns the codec that a Confluent frame stands for, as learnt by `open_sink`. It uses no network."""
        return None

    def lost(self, position: Position) -> DamagedLog:
        return DamagedLog(self.location, f"the commit with head {position.head} is no longer there", position.seq)

    def close(self) -> None:
        """Ends what the store itself holds open. A read or a Journal closes its own files and connections."""


def open_store(location: str | Path, registry: str | None = None, archive: str | Path | None = None) -> Store:
    """Returns the store at a directory, at kafka://host:9092/name or at an archive's URL. Nothing is contacted yet.

    With `archive`, what has been trimmed from the log is read from there.
    """
    if archive is not None:
        from .joined import JoinedStore

        return JoinedStore(open_store(location, registry), open_store(archive))
    scheme, separator, rest = str(location).partition("://")
    scheme = scheme.lower() if separator else None
    if scheme == "kafka":
        from .kafka.store import KafkaStore

        return KafkaStore(str(location), registry)
    is_path = scheme is None and str(location) and not _MISTYPED_URL.match(str(location))
    if not (is_path or scheme in ("s3", "gs", "az") or (scheme == "file" and rest.startswith("/"))):
        raise SchedlogError(
            "A log is a directory, or kafka://host:9092/name. "
            "An archive is s3://bucket/name, gs://bucket/name, az://container/name or file:///path."
        )
    if registry:
        raise SchedlogError("A schema registry is for a log on Kafka. A directory's files carry their own schema.")
    if scheme is None or scheme == "file":
        return _local_store(Path(rest if scheme else location), as_archive=scheme == "file")
    from .archive.buckets import Bucket
    from .archive.store import ArchiveStore

    return ArchiveStore(Bucket(str(location)))


def _local_store(path: Path, as_archive: bool) -> Store:
    """A directory that holds a log or an archive stays what it is, however it is named."""
    from .directory.store import DirectoryStore

    directory = DirectoryStore(path)
    if os.path.exists(directory.path / ARCHIVE_MARKER) or (as_archive and not directory.exists()):
        from .archive.objects import LocalObjects
        from .archive.store import ArchiveStore

        return ArchiveStore(LocalObjects(directory.path))
    return directory


def commit_at(store: Store, seq: int) -> Position | None:
    """Finds the commit with this seq without reading the whole log. Returns None if the log has no such commit."""
    if seq <= (start_seq := store.start_seq()):
        return store.checkpoint_position(seq) if seq == start_seq > 0 else None
    cycle = next((each for each in store.read(store.position_before(seq)) if each.last_seq >= seq), None)
    return cycle.position if cycle and cycle.last_seq == seq else None


def read_cycles(store: Store, after: Position | None = None) -> Iterator[Cycle]:
    """Yields the committed, durable cycles in order, and checks the chain as it goes. Raises NoSuchLog or DamagedLog.

    Unlike `Store.read`, it refuses a log that has lost events before it yields any, since a reader may stop early.
    """
    store.require_whole()
    yield from store.read(after)


def with_progress(store: Store, cycles: Iterator[Cycle], progress: Progress | None) -> Iterator[Cycle]:
    """Passes the cycles on, and reports how far into the store each one is."""
    total = store.size_hint() if progress and store.exists() else None
    for cycle in cycles:
        if progress:
            progress(cycle.progress, total)
        yield cycle


def require_known_format(store: Store) -> None:
    """Raises NewerFormat for a later release's log. A Journal would too, but on Kafka only after fencing its writer."""
    if store.exists():
        store.end_position()


def first_cycle(store: Store) -> Cycle | None:
    """Returns the cycle that the log starts with, or None in an empty log. Raises NoSuchLog or DamagedLog."""
    return next(read_cycles(store), None)


def opening_in(first: Cycle) -> LogOpened:
    """Returns the event that opens a log, given its first cycle."""
    opening, _ = next(first.walk())
    if not isinstance(opening, LogOpened):
        raise DamagedLog(first.describe(), "the first record is not a LogOpened", 1)
    return opening


def is_redacted(opening: LogOpened, commit: CycleCommitted) -> bool:
    """Takes any commit of the log. Other derived logs were decided by an engine."""
    return opening.origin == "derived" and commit.engine is None


def opening_of(store: Store) -> LogOpened | None:
    """Returns the event that opens the log, or None in an empty log."""
    if start := store.start(whole=False):
        return start.opening
    first = first_cycle(store)
    return opening_in(first) if first else None
