"""The directory store."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..cycle import Cycle, Position
from ..errors import NoSuchLog
from ..store import Sink, Store
from .container import Container
from .files import DURABLE, TORN, list_directory, probe, reporting, segment_name
from .scan import Scan, Tail
from .sink import DirectorySink


class DirectoryStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser(path)))  # Path's methods raise on odd paths.
        self.location = str(self.path)
        self._tail: Tail | None = None
        self._lost: range | None = None

    def exists(self) -> bool:
        with reporting("read", self.path):
            return list_directory(self.path).is_log

    def size_hint(self) -> int | None:
        with reporting("read", self.path):
            segments = list_directory(self.path).segments
            return sum((self.path / segment_name(first_seq)).stat().st_size for first_seq in segments) or None

    def holds(self, position: Position) -> bool:
        body = position.commit_body
        try:
            first_seq, block_offset, end = position.place
            path = self.path / segment_name(first_seq)
            with path.open("rb") as file:
                container = Container(file, path.stat().st_size)
                block = container.block(block_offset)
                return end <= block.data_size and container.read(block.data_offset + end - len(body), len(body)) == body
        except (OSError, ValueError, EOFError):
            return False

    def read(self, after: Position | None) -> Iterator[Cycle]:
        if not self.exists():
            cause = "it holds no segments" if self.path.is_dir() else "there is no such directory"
            if self.path.is_file():
                cause = "it is a file, and a log is the directory that holds the .avro files"
            raise NoSuchLog(f"There is no log at {self.location}: {cause}.")
        if after and not self.holds(after):
            raise self.lost(after)
        self._tail = self._lost = None
        scan = Scan(self.path, after)
        with reporting("read", self.path):
            yield from scan.cycles()
        self._tail, self._lost = scan.tail, scan.lost

    def uncommitted_tail(self) -> str | None:
        sentences = [self._torn_tail()]
        if self._lost:
            sentences.append(
                f"{self.location} is cut short: its writer had synced #{self._lost[0]} to #{self._lost[-1]}, which "
                f"are gone (to accept the log without them, delete the file {DURABLE!r})."
            )
        return " ".join(filter(None, sentences)) or None

    def _torn_tail(self) -> str | None:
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
        return DirectorySink(self.path)
