"""Append to a log directory: take the locks, cut a torn tail, write blocks and roll segments."""

import fcntl
import os
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path
from typing import Final

from ...schemas.codec import Codec, codec_for
from ..chain import COMMIT_PATTERN
from ..cycle import Position, seq_of
from ..errors import StoreFailure
from ..formats import same_schema
from ..store import Sink
from . import files
from .container import SYNC_BYTES, Container, write_block, write_header
from .end import scan_end
from .files import Mark, reporting, segment_name
from .scan import Tail

SEGMENT_BYTES: Final = 32 * 2**20
BLOCK_BYTES: Final = 256 * 2**10


class DirectorySink(Sink):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._segment = 0
        self._header = b""  # Still to be written, if the segment is new.
        self._size = 0  # Where the next block goes.
        self._synced_size = 0  # Of this segment.
        self._sync_marker = b""
        self._codec: Codec | None = None
        self._bodies: list[bytes] = []
        self._buffered = 0
        self._commit_body = b""
        self._unsynced = False
        self._failure: str | None = None
        with ExitStack() as stack, reporting("write to", path):
            stack.callback(self._close_segment)
            self._lock(stack)
            self._recover()
            self._resources = stack.pop_all()

    def _lock(self, stack: ExitStack) -> None:
        files.make_log_directory(self._path)
        lock = stack.enter_context((self._path / files.WRITER_LOCK).open("ab"))
        if not files.try_lock(lock.fileno(), fcntl.LOCK_EX):
            raise files.other_writer(self._path)
        self._durable = os.open(self._path / files.DURABLE, os.O_RDWR | os.O_CREAT, 0o666)
        stack.callback(os.close, self._durable)

    def _recover(self) -> None:
        scan = scan_end(self._path)
        self.start = start = scan.position
        if lost := scan.lost:  # The old mark is the only trace of those events.
            _keep(self._path, f"lost-{lost[0]}-{lost[-1]}.txt", (self._path / files.DURABLE).read_bytes())
        old_mark = files.read_mark(self._durable)
        files.write_mark(self._durable, None)  # From here on, readers wait for the new mark.
        try:
            fcntl.flock(self._durable, fcntl.LOCK_EX)
            self._resume(start, scan.tail)
        except OSError:
            files.write_mark(self._durable, old_mark)
            raise

    def _resume(self, start: Position | None, tail: Tail | None) -> None:
        if tail:
            _cut(self._path, tail, start)
        if start:
            self._segment, self._commit_body = start.place[0], start.commit_body
            path = self._path / segment_name(self._segment)
            self._descriptor, self._size = os.open(path, os.O_WRONLY), path.stat().st_size
            with path.open("rb") as file:
                header = Container(file, self._size).header()
            self._sync_marker = header.sync
            self._codec = codec_for(start.schema_text) if same_schema(header.schema, start.schema_text) else None
            os.fsync(self._descriptor)
        files.sync_path(self._path)
        self._publish()

    def _publish(self) -> None:
        body, mark = self._commit_body, Mark()
        if commit := COMMIT_PATTERN.search(body):
            mark = Mark(self._segment, self._size, seq_of(body), commit[2].decode(), sha256(body).hexdigest())
        files.write_mark(self._durable, mark)
        self._synced_size = self._size

    def add(self, bodies: list[bytes], size: int, codec: Codec) -> tuple[int, ...]:
        if self._failure:
            raise StoreFailure(self._failure)
        if codec is not self._codec or self._size >= SEGMENT_BYTES:
            self._start_segment(bodies, codec)
        self._bodies += bodies
        self._buffered += size
        place = (self._segment, self._size, self._buffered)
        if self._buffered >= BLOCK_BYTES:
            self._write(sync=False)
        return place

    def _start_segment(self, bodies: list[bytes], codec: Codec) -> None:
        self.sync()  # So only the last segment can ever be torn.
        self._close_segment()
        # As unlikely to turn up in the data as a random marker, and the same run gives the same files.
        sync_marker = sha256(bodies[-1]).digest()[:SYNC_BYTES]
        header, first_seq = write_header(codec.schema_text, sync_marker), seq_of(bodies[0])
        self._segment, self._size, self._codec = first_seq, len(header), codec
        self._header, self._sync_marker, self._synced_size = header, sync_marker, 0

    def sync(self) -> None:
        if self._failure:
            raise StoreFailure(self._failure)
        if self._bodies or self._unsynced:
            self._write(sync=True)

    def _write(self, sync: bool) -> None:
        """Writes go to fixed offsets, so doing this again after an interrupt repeats nothing."""
        path = self._path / segment_name(self._segment)
        try:
            if self._descriptor is None:
                self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
                files.sync_path(self._path)
            if self._bodies:
                block = write_block(len(self._bodies), b"".join(self._bodies), self._sync_marker)
                _write_at(self._descriptor, self._header + block, self._size - len(self._header))
                self._size, self._commit_body = self._size + len(block), self._bodies[-1]
                self._header, self._bodies, self._buffered, self._unsynced = b"", [], 0, True
            if sync:
                os.fsync(self._descriptor)
                self._publish()
                self._unsynced = False
        except OSError as error:
            # A second fsync can succeed although the first one dropped the data.
            self._failure = f"Cannot write to {path}: {error.strerror}. What was synced before is safe."
            self._take_back(path)
            raise StoreFailure(self._failure) from error

    def _take_back(self, path: Path) -> None:
        """Unsynced cycles may be in the page cache only. Once the lock is gone, readers would take them as durable."""
        with suppress(OSError):
            if self._synced_size:
                os.truncate(path, self._synced_size)
            else:
                path.unlink()
            files.sync_path(path if self._synced_size else self._path)

    def _close_segment(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def close(self) -> None:
        self._failure = f"The journal of {self._path} is closed."
        self._resources.close()


def _write_at(descriptor: int, content: bytes, offset: int) -> None:
    written = 0
    while written < len(content):
        written += os.pwrite(descriptor, content[written:], offset + written)


def _keep(directory: Path, name: str, content: bytes) -> None:
    (directory / files.TORN).mkdir(exist_ok=True)
    files.write_atomically(directory / files.TORN / name, content)
    files.sync_path(directory)


def _cut(directory: Path, tail: Tail, last: Position | None) -> None:
    """Keeps the tail's bytes, then ends the segment at its last commit. Readers that have it open see no change."""
    path = directory / segment_name(tail.segment)
    content = path.read_bytes()
    if cut := content[tail.offset :]:
        _keep(directory, f"{path.stem}-{tail.offset}-{sha256(cut).hexdigest()[:8]}.bin", cut)
    if not last or not tail.offset:
        path.unlink()
        return
    with path.open("rb") as file:
        container = Container(file, len(content))
        block, sync_marker = container.block(last.place[1]), container.header().sync
    data = content[block.data_offset : block.data_offset + last.place[2]]
    files.write_atomically(path, content[: block.offset] + write_block(last.seq + 1 - seq_of(data), data, sync_marker))
