"""Stores a log in a directory."""

import os
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from ...common.errors import SchedlogError
from ...schemas.events import CycleCommitted
from ..checkpoint import Checkpoint
from ..cycle import Cycle, Position
from ..errors import DamagedLog, LostEvents, NoSuchLog
from ..live import Follower, Inbox, LeaderElection, RequestProducer
from ..store import Fingerprint, Sink, Store
from ..vouching import before_start
from .election import DirectoryElection
from .end import has_commit_at, marked_position, recent_position, scan_end
from .files import (
    CHECKPOINTS,
    INBOX,
    TORN,
    HighWaterMark,
    list_directory,
    make_log_directory,
    probe,
    reporting,
    segment_name,
    write_atomically,
)
from .fingerprint import check_segments
from .layout import Layout, Start, checkpoint_path, despite_trims, missing_checkpoint
from .retention import compress_closed, delete_before_start, retention_lock
from .scan import Scan, Tail, noted_loss
from .sink import DirectorySink

Result = TypeVar("Result")


def _sizes(layout: Layout) -> list[int]:
    return [(layout.path / segment_name(first_seq)).stat().st_size for first_seq in layout.segments]


class DirectoryStore(Store):
    """A log in a directory of Avro files. With `accepting_loss`, it opens a log that has lost its end."""

    def __init__(self, path: Path, accepting_loss: bool = False) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser(path)))  # Path's methods raise on odd paths.
        self.location = str(self.path)
        self._tail: Tail | None = None
        self._accepting_loss = accepting_loss
        self._sink: DirectorySink | None = None
        self._uncut: set[tuple[int, int, int]] = set()  # Full segments: first seq, size and the next one's first seq.

    def exists(self) -> bool:
        with reporting("read", self.path):
            return list_directory(self.path).is_log

    def _look(self, look: Callable[[Layout], Result]) -> Result:
        with reporting("read", self.path):
            return despite_trims(self.path, look)

    def size_hint(self) -> int | None:
        return self._look(lambda layout: sum(_sizes(layout))) or None

    def holds(self, position: Position) -> bool:
        return self._locate(position) is not None

    def _locate(self, position: Position) -> Position | None:
        return self._look(lambda layout: layout.locate(position))

    def _start(self) -> Start:
        with reporting("read", self.path):
            return Start.of(self.path)

    def start_seq(self) -> int:
        return self._start().seq

    def is_slice(self) -> bool:
        return self._start().is_slice

    def start(self, whole: bool = True) -> Checkpoint | None:
        return self._look(lambda layout: self.checkpoint(layout.start, whole) if layout.start else None)

    def checkpoint_seqs(self) -> list[int]:
        with reporting("read", self.path):
            stored, layout = list_directory(self.path / CHECKPOINTS).segments, Layout.of(self.path)
        # Without either, a copy was killed before it had set the start.
        return [seq for seq in stored if seq >= layout.start] if layout.start or layout.segments else []

    def _require_kept(self, seq: int, what: str) -> None:
        if seq < self.start_seq():
            raise before_start(self, what)

    def open_checkpoint(self, seq: int) -> tuple[BinaryIO, str]:
        path = checkpoint_path(self.path, seq)
        with reporting("read", path), suppress(FileNotFoundError):
            if seq >= self.start_seq():
                return path.open("rb"), str(path)
        self._require_kept(seq, f"The checkpoint at #{seq}")
        raise missing_checkpoint(self.path, seq)

    def checkpoint_position(self, seq: int) -> Position:
        def look(layout: Layout) -> Position:
            self._require_kept(seq, f"The checkpoint at #{seq}")
            return layout.checkpoint_position(seq)

        return self._look(look)

    def put_checkpoint(self, checkpoint: Checkpoint, position: Position | None) -> None:
        seq, content = checkpoint.header.seq, checkpoint.file()
        with reporting("write to", self.path):
            make_log_directory(self.path)
            with retention_lock(self.path):
                layout = Layout.of(self.path)
                if position is None and (layout.segments or layout.start not in (0, seq)):
                    raise SchedlogError(f"{self.location} is not empty, so it cannot begin at #{seq}. Name a new log.")
                self._require_kept(seq, f"The checkpoint at #{seq}")
                write_atomically(checkpoint_path(self.path, seq), content)
                if position is None:
                    for stray in set(list_directory(self.path / CHECKPOINTS).segments) - {seq}:
                        checkpoint_path(self.path, stray).unlink()  # Left by a copy that was killed.
                    Start(seq, is_slice=True).write(self.path)

    def drop_up_to(self, seq: int) -> None:
        self.require_whole()
        with reporting("write to", self.path), retention_lock(self.path):
            if seq > self.start_seq():
                self.checkpoint(seq)  # It is about to be all that is left of the events before it.
                self.checkpoint_position(seq)
                Start(seq).write(self.path)
            delete_before_start(self.path)

    def drop_answered(self, commit: CycleCommitted) -> None:
        from .inbox import Database

        if (self.path / INBOX).exists():
            with closing(Database(self.path / INBOX)) as inbox:
                if commit.inbox_id == inbox.id and commit.inbox_position:
                    inbox.delete_through(commit.inbox_position)
                inbox.erase_deleted()

    def compress_closed(self) -> None:
        self.require_whole()
        with reporting("write to", self.path):
            compress_closed(self.path)

    def check_bytes(
        self, before: Fingerprint, position: Position | None, done: Callable[[int], None] = lambda _: None
    ) -> Fingerprint:
        return self._look(lambda layout: check_segments(self, layout, before, position, done))

    def _require(self) -> None:
        if not self.exists():
            cause = "it holds no segments" if self.path.is_dir() else "there is no such directory"
            if self.path.is_file():
                cause = "it is a file, and a log is the directory that holds the .avro files"
            raise NoSuchLog(f"There is no log at {self.location}: {cause}.")

    def _located(self, layout: Layout, after: Position | None) -> Position | None:
        """Returns where to read on from, or raises the reason why that commit is not in the log."""
        if after is None:
            return None
        if found := layout.locate(after):
            return found
        self._require_kept(after.seq, f"Event #{after.seq + 1}")
        self.require_whole()  # It may know the cause.
        raise self.lost(after)

    def require_whole(self) -> None:
        """Looks at the end of each segment. Only if one is not as expected does a scan find out why."""
        self._require()
        self._look(self._require_whole)

    def _require_whole(self, layout: Layout) -> None:
        with probe(self.path) as (_, mark):
            layout = Layout.of(self.path)  # Listed while no writer can start and cut a torn segment away.
        if layout.start and not checkpoint_path(self.path, layout.start).exists():
            raise missing_checkpoint(self.path, layout.start)
        segments = layout.segments
        ends = set(zip(segments, _sizes(layout._replace(segments=segments[:-1])), segments[1:], strict=False))
        if segments[:1] > [layout.start + 1] or not all(
            has_commit_at(self.path, first_seq, None, next_seq - 1) for first_seq, _, next_seq in ends - self._uncut
        ):
            deque(self.read(None), maxlen=0)
        self._uncut = ends
        if noted_loss(self.path) or (mark and mark.seq > layout.start and not has_commit_at(self.path, *mark[:3])):
            self._checked(scan_end(self.path))

    def _checked(self, finished: Scan) -> Scan:
        if not self._accepting_loss:
            finished.require_no_loss()
        return finished

    def read(self, after: Position | None) -> Generator[Cycle]:
        return self._read(after, None)

    def _read(self, after: Position | None, start: int | None) -> Generator[Cycle]:
        """Reads on from `after`, or else from `start`, which is where the log began when the reader first looked."""
        self._require()
        self._tail, last = None, None
        with reporting("read", self.path):
            while True:
                layout = Layout.of(self.path)
                start = layout.start if start is None else start
                if after is None and start != layout.start:
                    raise before_start(self, f"Event #{start + 1}")
                try:
                    scan = Scan(layout, self._located(layout, after))
                    for last in scan.cycles():
                        yield last
                    self._tail = self._checked(scan).tail
                    return
                except (FileNotFoundError, DamagedLog):
                    if not layout.is_outdated():
                        raise
                    after = last.position if last else after  # A trim took a file away, and may have passed this.

    def uncommitted_tail(self) -> str | None:
        if not self._tail:
            return None
        with reporting("read", self.path), probe(self.path) as (writing, _):
            if writing:
                return None
        segment, offset, size = self._tail
        return (
            f"{self.path / segment_name(segment)} ends in an unfinished write: {size:,} uncommitted bytes "
            f"from byte {offset}. Readers ignore them, and the next writer moves them to {TORN}/."
        )

    def open_sink(self) -> Sink:
        """Takes the lock. It passes on how far this process had synced, in case an older copy has replaced the log."""
        synced = self._sink.mark if self._sink and self.exists() else HighWaterMark()
        try:
            self._sink = DirectorySink(self.path, synced, self._accepting_loss)
        except LostEvents:
            self._sink = None  # The directory now shows the loss itself.
            raise
        return self._sink

    def end_position(self) -> Position | None:
        self._require()
        with reporting("read", self.path):
            marked = None if noted_loss(self.path) else marked_position(Layout.of(self.path))
            return marked or self._checked(scan_end(self.path)).position

    def position_before(self, seq: int) -> Position | None:
        self._require()
        position = self._look(lambda layout: recent_position(layout, seq))
        return position if position and position.seq < seq else None

    def follow(self, after: Position | None) -> Follower:
        from .follower import DirectoryFollower

        self._require()
        start = self.start_seq()
        self._look(lambda layout: self._located(layout, after))
        self.require_whole()
        return DirectoryFollower(self.path, partial(DirectoryStore(self.path)._read, start=start), after)

    def open_inbox(self) -> Inbox:
        from .inbox import DirectoryInbox  # Most commands need no SQLite, so it is loaded late.

        with reporting("write to", self.path):
            make_log_directory(self.path)
            return DirectoryInbox(self.path / INBOX)

    def open_request_producer(self) -> RequestProducer:
        from .inbox import DirectoryRequestProducer

        return DirectoryRequestProducer(self.path / INBOX, self.last_answer)

    def last_answer(self) -> CycleCommitted | None:
        """The last commit that names an inbox. A writer that reads the inbox has seen to it, and spares the search."""
        from .inbox import is_started

        end = self.end_position()
        if end is None or end.commit.inbox_id or is_started(self.path / INBOX):
            return end and end.commit
        for after in dict.fromkeys([self.position_before(end.seq), None]):
            commits = (cycle.commit for cycle in self.read(after))
            if last := deque((commit for commit in commits if commit.inbox_id), maxlen=1):
                return last[0]
        start = self._look(Layout.start_position)
        return start.commit if start and start.commit.inbox_id else None

    def inbox_lag(self, inbox_id: str | None, position: int | None) -> int:
        from .inbox import count_waiting

        self._require()
        return count_waiting(self.path / INBOX, inbox_id, position)

    def election(self, standby: bool) -> LeaderElection:
        return DirectoryElection(self.path, standby)

    def writer_alive(self) -> bool:
        with reporting("read", self.path), probe(self.path) as (writing, _):
            return writing
