"""Reads an archive, and lets `copy` add to it.

It holds `events/`, `checkpoints/` and a small file that says where it begins. A checkpoint is stored after the events
that it follows and before the event that vouches for it, so the archive is a valid log after every step.
"""

import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import BinaryIO, Final

from ...common.errors import SchedlogError
from ..checkpoint import Checkpoint
from ..cycle import Cycle, Position
from ..errors import DamagedLog, NewerFormat, NoSuchLog, StoreUnavailable
from ..live import Follower, Inbox, LeaderElection, RequestProducer
from ..polling import PollingFollower
from ..store import ARCHIVE_MARKER, Fingerprint, Sink, Store
from .event_files import EventFile
from .layout import LAST_SEQ, NumberedFiles
from .objects import Objects
from .sink import ArchiveSink, Overtaken

_MARKER_TEXT: Final = re.compile(rb"schedlog archive 1\nstart ([0-9]{1,19})\n")
_LATER_LAYOUT: Final = re.compile(rb"schedlog archive ([2-9]|[1-9][0-9]{1,8})\n")
_MOST_AHEAD: Final = 8


class ArchiveStore(Store):
    """A log in files that never change. A commit is found by its seq, so positions here have no place."""

    is_archive = True

    def __init__(self, objects: Objects) -> None:
        self._objects, self.location = objects, objects.url
        self._events, self._checkpoints = NumberedFiles(objects, "events"), NumberedFiles(objects, "checkpoints")
        self._start_seq: int | None = None

    def exists(self) -> bool:
        if self._start_seq is None:
            marker = self._objects.get(ARCHIVE_MARKER)
            if marker is None and self._events.at_or_before(LAST_SEQ) is None:
                return False
            marker = marker or self._objects.get(ARCHIVE_MARKER)  # A copier may have begun just now.
            if later := _LATER_LAYOUT.match(marker or b""):
                raise NewerFormat(
                    f"The archive {self.location} has layout {int(later[1])}, and this release of schedlog knows only "
                    "layout 1. Upgrade schedlog to use it."
                )
            if not (found := _MARKER_TEXT.fullmatch(marker or b"")):
                problem = "the file is missing" if marker is None else "it does not say where the archive begins"
                raise DamagedLog(f"{self.location}/{ARCHIVE_MARKER}", problem, 1)
            self._start_seq = int(found[1])
        return True

    def require_whole(self) -> None:
        if not self.exists():
            raise NoSuchLog(f"There is no log at {self.location}: nothing has been copied there.")

    def start_seq(self) -> int:
        return (self.exists() and self._start_seq) or 0

    def is_slice(self) -> bool:
        return self.start_seq() > 0

    def _start_position(self) -> Position | None:
        start = self.start(whole=False)
        return start.header.position() if start else None

    def _missing(self, seq: int) -> DamagedLog:
        return DamagedLog(self._events.url(seq), "the file is missing", seq)

    def _file(self, first_seq: int) -> EventFile:
        if (content := self._events.get(first_seq)) is None:
            raise self._missing(first_seq)
        return EventFile(content, self._events.url(first_seq), first_seq)

    def _file_near(self, seq: int) -> EventFile | None:
        """Fetches the last file that starts at or before that event."""
        self.require_whole()
        first_seq = self._events.at_or_before(seq)
        return None if first_seq is None else self._file(first_seq)

    def _files_from(self, seq: int) -> Iterator[EventFile]:
        """Yields the file that starts at `seq`, and the later ones. The more are read, the more are fetched ahead."""
        listed = self._events.starting_at(seq)
        ahead: deque[tuple[int, Future[EventFile]]] = deque()
        pool, window = ThreadPoolExecutor(_MOST_AHEAD), 1
        try:
            while True:
                ahead.extend((each, pool.submit(self._file, each)) for each in islice(listed, window - len(ahead)))
                if not ahead:
                    return
                if ahead[0][0] < seq:
                    raise DamagedLog(self._events.url(ahead[0][0]), "the file overlaps the one before it", ahead[0][0])
                # A listing can miss a file that is made meanwhile, so only asking for it proves it to be missing.
                file = ahead.popleft()[1].result() if ahead[0][0] == seq else self._file(seq)
                yield file
                seq, window = file.last_seq + 1, min(window + 1, _MOST_AHEAD)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def read(self, after: Position | None) -> Iterator[Cycle]:
        self.require_whole()
        newest_checkpoint = self._checkpoints.at_or_before(LAST_SEQ) or 0
        after = after or self._start_position()
        seq = after.seq if after else 0
        if after and seq != self.start_seq():
            file = self._file_near(seq + 1)
            if file is None or (file.last_seq <= seq and not self.holds(after)):
                raise self.lost(after)
            after, seq = (yield from file.cycles(after)), file.last_seq
        for file in self._files_from(seq + 1):
            after, seq = (yield from file.cycles(after)), file.last_seq
        if seq < newest_checkpoint:
            raise self._missing(seq + 1)

    def _commit_at(self, seq: int) -> Position | None:
        if seq == self.start_seq():
            return self._start_position()
        if (file := self._file_near(seq)) is None or file.last_seq < seq:
            if seq > self.start_seq() and next(self._events.starting_at(seq), None):
                raise self._missing(file.last_seq + 1 if file else self.start_seq() + 1)
            return None
        return next((cycle.position for cycle in file.cycles(file.before) if cycle.last_seq == seq), None)

    def holds(self, position: Position) -> bool:
        found = self._commit_at(position.seq) if self.exists() else None
        return found is not None and found.head == position.head

    def end_position(self) -> Position | None:
        newest_checkpoint = self._checkpoints.at_or_before(LAST_SEQ) or 0
        file = self._file_near(LAST_SEQ)
        if (seq := file.last_seq if file else self.start_seq()) < newest_checkpoint:
            raise self._missing(seq + 1)
        return deque(file.cycles(file.before), maxlen=1)[0].position if file else self._start_position()

    def position_before(self, seq: int) -> Position | None:
        file = self._file_near(max(seq, 0))
        if file is None or file.first_seq == self.start_seq() + 1:
            return None
        next(file.cycles(file.before))  # Its hash covers the commit that the header gives.
        return file.before

    def size_hint(self) -> int | None:
        file = self._file_near(LAST_SEQ)
        return file.last_seq if file else None

    def uncommitted_tail(self) -> str | None:
        return None

    def follow(self, after: Position | None) -> Follower:
        self.require_whole()
        if after and not self.holds(after):
            raise self.lost(after)
        return PollingFollower(self, after)

    def checkpoint_seqs(self) -> list[int]:
        start = self.start_seq()
        return sorted(seq for seq in self._checkpoints.versions() if seq >= start)

    def open_checkpoint(self, seq: int) -> tuple[BinaryIO, str]:
        if (content := self._checkpoints.get(seq)) is None:
            raise DamagedLog(self._checkpoints.url(seq), "the checkpoint is missing", seq)
        return io.BytesIO(content), self._checkpoints.url(seq)

    def checkpoint_position(self, seq: int) -> Position:
        if (position := self._commit_at(seq)) is None:
            raise DamagedLog(self._checkpoints.url(seq), "the archive lacks the commit of this checkpoint", seq)
        return position

    def check_bytes(
        self, before: Fingerprint, position: Position | None, done: Callable[[int], None] = lambda _: None
    ) -> Fingerprint:
        """Compares the listing with the last one, and checks the chain again from the first file that differs."""
        end, checked, first = before.end, before.checked, self.start_seq()
        start = {seq: version for seq, version in self._checkpoints.versions().items() if seq == first} if first else {}
        if (files := self._events.versions()) != before.files:
            # If no file is as it was, this is a new archive at the same URL.
            if (gone := before.files.keys() - files.keys()) and before.files.items() & files.items():
                raise self._missing(min(gone))
            altered = min(seq for seq, _ in before.files.items() ^ files.items())
            if checked and altered <= checked.seq:
                checked = self.position_before(altered - 1)
            end = self._commit_at(self._file(max(files)).last_seq) if files else None
        if position and position.seq > (checked.seq if checked else first):
            for cycle in self.read(checked):
                done(cycle.progress)
                if cycle.commit_body == position.commit_body:
                    return Fingerprint(files=files, end=end, checked=position, start=start)
            raise self.lost(position)
        return Fingerprint(files=files, end=end, checked=checked, start=start)

    def for_copying(self) -> Store:
        return _Target(self._objects)

    def _read_only(self) -> SchedlogError:
        return SchedlogError(
            f"{self.location} is an archive, which has no writer and which only `copy` adds to. "
            "Copy it to a directory or to Kafka, and use that log."
        )

    def require_writable(self) -> None:
        raise self._read_only()

    def open_sink(self) -> Sink:
        raise self._read_only()

    def open_inbox(self) -> Inbox:
        raise self._read_only()

    def open_request_producer(self) -> RequestProducer:
        raise self._read_only()

    def election(self, standby: bool) -> LeaderElection:
        raise self._read_only()

    def put_checkpoint(self, checkpoint: Checkpoint, position: Position | None) -> None:
        raise self._read_only()

    def drop_up_to(self, seq: int) -> None:
        raise self._read_only()

    def inbox_lag(self, inbox_id: str | None, position: int | None) -> int:
        return 0

    def writer_alive(self) -> bool:
        return False


class _Target(ArchiveStore):
    """The archive as `copy` sees it. Several may add to it at once."""

    def open_sink(self) -> Sink:
        return ArchiveSink(self.end_position() if self.exists() else None, self._put_events)

    def _create(self, name: str, content: bytes) -> bool:
        """Tells whether the file now has this content. A request that is sent again may meet its own file."""
        if self._objects.create(name, content):
            return True
        if (stored := self._objects.get(name)) is None:
            raise StoreUnavailable(f"Cannot write {self.location}/{name}: another copier is writing it.")
        return stored == content

    def _begin(self, seq: int) -> None:
        if not self._create(ARCHIVE_MARKER, b"schedlog archive 1\nstart %d\n" % seq):
            raise Overtaken(f"Another copier has begun {self.location} at another event.")

    def _put_events(self, first_seq: int, content: bytes) -> None:
        if first_seq == 1:
            self._begin(0)
        if not self._create(self._events.name(first_seq), content):
            raise Overtaken(f"Another copier has written {self._events.url(first_seq)}.")

    def put_checkpoint(self, checkpoint: Checkpoint, position: Position | None) -> None:
        seq = checkpoint.header.seq
        # Another version of zlib may compress the same records to other bytes.
        same = self._create(self._checkpoints.name(seq), checkpoint.file())
        if not same and self.checkpoint(seq).sha256 != checkpoint.sha256:
            raise DamagedLog(self._checkpoints.url(seq), "the checkpoint is not the one that the source has", seq)
        if position is None:
            self._begin(seq)
