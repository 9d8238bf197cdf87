"""Appends to a log directory: takes the locks, cuts a torn tail, writes blocks and rolls segments."""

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
from ..store import Sink
from . import files
from .container import SYNC_BYTES, open_container, same_schema, write_block, write_header
from .end import scan_end
from .files import HighWaterMark, is_in_place, put_back, reporting, segment_name
from .layout import checkpoint_path
from .scan import LostRange, Scan, Tail

SEGMENT_BYTES: Final = 32 * 2**20
BLOCK_BYTES: Final = 256 * 2**10


class DirectorySink(Sink):
    """Appends blocks to the last segment, and moves the high-water `mark` after each sync.

    `synced` is the mark that this process left when it last had the log open. It reveals a loss even if the whole
    directory has been replaced by an older copy.
    """

    def __init__(self, path: Path, synced: HighWaterMark, accepting_loss: bool) -> None:
        self._path = path
        self.mark = HighWaterMark()
        self._descriptor: int | None = None
        self._segment = 0
        self._header = b""  # Still to be written, if the segment is new.
        self._size = 0  # Where the next block goes.
        self._synced_size = 0  # Of this segment.
        self._sync_marker = b""
        self._codec: Codec | None = None
        self._bodies: list[bytes] = []  # Those of a cycle are in one piece, and its commit in another.
        self._records = 0
        self._buffered = 0
        self._commit_body = b""
        self._unsynced = False
        self._failure: str | None = None
        with ExitStack() as stack, reporting("write to", path):
            stack.callback(self._close_segment)
            self._lock(stack)
            scan = scan_end(path)
            self._face_loss(scan, synced, accepting_loss)
            self._recover(scan)
            self._resources = stack.pop_all()

    @property
    def _file(self) -> Path:
        return self._path / segment_name(self._segment)

    def _lock(self, stack: ExitStack) -> None:
        files.make_log_directory(self._path)
        lock = stack.enter_context((self._path / files.WRITER_LOCK).open("ab"))
        if not files.try_lock(lock.fileno(), fcntl.LOCK_EX):
            raise files.other_writer(self._path)
        self._durable = os.open(self._path / files.DURABLE, os.O_RDWR | os.O_CREAT, 0o666)
        stack.callback(os.close, self._durable)
        self._locks = {files.WRITER_LOCK: lock.fileno(), files.DURABLE: self._durable}

    def _face_loss(self, scan: Scan, synced: HighWaterMark, accepting: bool) -> None:
        """Notes a loss in a file of its own, if the mark does not show it or is about to be overwritten."""
        loss = scan.loss if accepting else None
        if synced.seq > (scan.loss.last_seq if scan.loss else 0):
            loss = LostRange.between(scan.position, synced)
        if noted := scan.noted_loss:  # More may have gone since.
            loss = noted._replace(first_seq=min(noted.first_seq, (loss or noted).first_seq))
        if loss:
            loss.note(self._path)
        else:
            (self._path / files.LOSS).unlink(missing_ok=True)
        if not accepting:
            scan.require_no_loss()

    def _recover(self, scan: Scan) -> None:
        self.start = scan.position
        old_mark = files.read_mark(self._durable)
        files.write_mark(self._durable, None)  # From here on, readers wait for the new mark.
        try:
            fcntl.flock(self._durable, fcntl.LOCK_EX)
            self._resume(self.start, scan.tail)
        except OSError:
            files.write_mark(self._durable, old_mark)
            raise

    def _resume(self, start: Position | None, tail: Tail | None) -> None:
        if tail:
            _cut(self._path, tail, start)
        if start and start.place[1]:
            self._segment, self._commit_body = start.place[0], start.commit_body
            self._descriptor = os.open(self._file, os.O_RDWR)
            with open_container(self._file) as container:
                self._size, header = container.size, container.header()
            self._sync_marker = header.sync
            is_ended = header.compressed or checkpoint_path(self._path, start.seq).exists()
            if not is_ended and same_schema(header.schema, start.schema_text):
                self._codec = codec_for(start.schema_text)
            files.sync_descriptor(self._descriptor)
        files.sync_path(self._path)
        self._publish()

    def _publish(self) -> None:
        """Moves the high-water mark, which lets readers see what has been synced."""
        body, mark = self._commit_body, HighWaterMark()
        if commit := COMMIT_PATTERN.search(body):
            mark = HighWaterMark(self._segment, self._size, seq_of(body), commit[2].decode(), sha256(body).hexdigest())
        files.write_mark(self._durable, mark)
        self.mark, self._synced_size = mark, self._size

    def add(self, data: bytes, lengths: list[int], commit_body: bytes, codec: Codec) -> tuple[int, ...]:
        if self._failure:
            raise StoreFailure(self._failure)
        if codec is not self._codec or self._size >= SEGMENT_BYTES:
            self._start_segment(seq_of(data or commit_body), commit_body, codec)
        self._bodies += data, commit_body
        self._records += len(lengths) + 1
        self._buffered += len(data) + len(commit_body)
        place = (self._segment, self._size, self._buffered)
        if self._buffered >= BLOCK_BYTES:
            self._write(sync=False)
        return place

    def end_segment(self) -> None:
        self._codec = None

    def _start_segment(self, first_seq: int, commit_body: bytes, codec: Codec) -> None:
        self.sync()  # So only the last segment can ever be torn.
        self._close_segment()
        # As unlikely to turn up in the data as a random marker, and the same run gives the same files.
        sync_marker = sha256(commit_body).digest()[:SYNC_BYTES]
        header = write_header(codec.schema_text, sync_marker)
        self._segment, self._size, self._codec = first_seq, len(header), codec
        self._header, self._sync_marker, self._synced_size = header, sync_marker, 0

    def sync(self) -> None:
        if self._failure:
            raise StoreFailure(self._failure)
        if self._bodies or self._unsynced:
            self._write(sync=True)
        else:
            with reporting("write to", self._path):
                self._require_in_place()

    def _displaced(self) -> Path | None:
        """Returns a file of this writer's that is no longer where it was opened, if there is one."""
        held = {**self._locks, segment_name(self._segment): self._descriptor}
        paths = ((self._path / name, descriptor) for name, descriptor in held.items() if descriptor is not None)
        return next((path for path, descriptor in paths if not is_in_place(descriptor, path)), None)

    def _require_in_place(self) -> None:
        """Raises if a file was replaced or cut.

        It is called before a write, and again before that counts as durable.
        """
        if displaced := self._displaced():
            self._failure = f"{displaced} was replaced, moved or deleted while its writer had it open."
            self._put_back()
        elif self._is_cut():
            self._failure = f"{self._file} was cut short while its writer had it open."
            self._take_back()
        if self._failure:
            raise StoreFailure(self._failure)

    def _is_cut(self) -> bool:
        """Tells whether the segment was cut short.

        A later write makes it long again, but leaves zeros for these sync markers.
        """
        if self._descriptor is None:
            return False
        ends = {self._synced_size, 0 if self._header else self._size} - {0}
        return any(os.pread(self._descriptor, SYNC_BYTES, end - SYNC_BYTES) != self._sync_marker for end in ends)

    def _put_back(self) -> None:
        """Restores a displaced segment if the locks are in place. Without them, the directory may be another's."""
        with suppress(OSError):  # The mark still shows the loss.
            if self._descriptor is not None and self._displaced() == self._file:
                put_back(self._descriptor, self._synced_size, self._file)

    def _write(self, sync: bool) -> None:
        """Writes the buffered cycles as one block.

        The offset is fixed, so a retry after an interrupt repeats nothing.
        """
        try:
            self._require_in_place()
            if self._descriptor is None:
                self._descriptor = os.open(self._file, os.O_RDWR | os.O_CREAT, 0o666)
                files.sync_path(self._path)
            if self._bodies:
                block = write_block(self._records, self._bodies, self._sync_marker)
                _write_at(self._descriptor, self._header + block, self._size - len(self._header))
                self._size, self._commit_body = self._size + len(block), self._bodies[-1]
                self._header, self._bodies, self._records, self._buffered, self._unsynced = b"", [], 0, 0, True
            if sync:
                files.sync_descriptor(self._descriptor)
                self._require_in_place()
                self._publish()
                self._unsynced = False
        except OSError as error:
            # A second fsync can succeed although the first one dropped the data.
            self._failure = f"Cannot write to {self._file}: {error.strerror}. What was synced before is safe."
            self._take_back()
            raise StoreFailure(self._failure) from error

    def _take_back(self) -> None:
        """Removes the cycles that were not synced. Once the lock is gone, readers would take them as durable."""
        with suppress(OSError):
            if self._displaced():
                return
            if self._synced_size:
                os.truncate(self._file, min(self._synced_size, self._file.stat().st_size))
            else:
                self._file.unlink()
            files.sync_path(self._file if self._synced_size else self._path)

    def _close_segment(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def close(self) -> None:
        self._failure = f"The journal of {self._path} is closed."
        self._put_back()
        self._resources.close()


def _write_at(descriptor: int, content: bytes, offset: int) -> None:
    written = 0
    while written < len(content):
        written += os.pwrite(descriptor, content[written:], offset + written)


def _cut(directory: Path, tail: Tail, last: Position | None) -> None:
    """Keeps the tail's bytes, then ends the segment at its last commit. Readers that have it open see no change."""
    path = directory / segment_name(tail.segment)
    content = path.read_bytes()
    if cut := content[tail.offset :]:
        files.keep_torn(path, tail.offset, cut)
    if not last or not tail.offset:
        path.unlink()
        return
    with open_container(path, len(content)) as container:
        block, sync_marker = container.block(last.place[1]), container.header().sync
    data = content[block.data_offset : block.data_offset + last.place[2]]
    files.write_atomically(
        path, content[: block.offset] + write_block(last.seq + 1 - seq_of(data), [data], sync_marker)
    )
