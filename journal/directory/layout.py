"""Says where a log directory begins, and finds a commit in its segments even after they were written again.

A trim first moves the start and only then deletes. So the segments before the one that holds the first event are no
part of the log, and that one may still begin with trimmed events.
"""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple, Self, TypeVar

from msgspec import structs

from ..checkpoint import Checkpoint
from ..cycle import Position, seq_of
from ..errors import BeforeStart, DamagedLog
from .container import SYNC_BYTES, Block, Container, Header, open_container
from .files import CHECKPOINTS, START, list_directory, segment_name, write_atomically

Result = TypeVar("Result")

_MADE_BY: Final = {"copy": True, "trim": False}


class Start(NamedTuple):
    """The checkpoint at which the log begins. Seq 0 means that it begins at event 1."""

    seq: int = 0
    is_slice: bool = False

    @classmethod
    def of(cls, path: Path) -> Self:
        if not path.is_dir():
            return cls()
        try:
            seq, made_by = (path / START).read_text(encoding="ascii").split()
            return cls(int(seq), _MADE_BY[made_by])
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError) as error:
            problem = "it should hold the seq of a checkpoint, and then `copy` or `trim`"
            raise DamagedLog(str(path / START), problem, 1) from error

    def write(self, path: Path) -> None:
        write_atomically(path / START, f"{self.seq} {'copy' if self.is_slice else 'trim'}\n".encode())


def checkpoint_path(path: Path, seq: int) -> Path:
    return path / CHECKPOINTS / segment_name(seq)


def missing_checkpoint(path: Path, seq: int) -> DamagedLog:
    return DamagedLog(str(checkpoint_path(path, seq)), "the checkpoint is missing", seq)


class Layout(NamedTuple):
    """The start and the segments of a directory at one moment. Each segment is known by its first seq."""

    path: Path
    start: int
    segments: list[int]
    trimmed: list[int]  # Segments that a trim has yet to delete.
    misnamed: list[str]

    @classmethod
    def of(cls, path: Path) -> Self:
        start, listing = Start.of(path).seq, list_directory(path)
        first = max(0, bisect_right(listing.segments, start + 1) - 1) if start else 0
        return cls(path, start, listing.segments[first:], listing.segments[:first], listing.misnamed)

    def is_outdated(self) -> bool:
        """Tells whether a trim has been at work since, which explains a file that is gone."""
        now = Layout.of(self.path)
        return now.start != self.start or (self.start > 0 and now.segments[:1] != self.segments[:1])

    def start_position(self) -> Position | None:
        return self.checkpoint_position(self.start) if self.start else None

    def checkpoint_position(self, seq: int) -> Position:
        path = checkpoint_path(self.path, seq)
        try:
            with path.open("rb") as file:
                header = Checkpoint.read(file, str(path), seq, whole=False).header
        except FileNotFoundError:
            raise missing_checkpoint(self.path, seq) from None
        if seq == self.start and not (self.segments and self.segments[0] <= seq):
            return header.position((seq + 1, 0, 0))  # Block 0 stands for the beginning of the segment.
        if position := self._search(header.position()):
            return position
        raise DamagedLog(str(path), "the commit that this checkpoint follows is not in the segments", seq)

    def locate(self, position: Position) -> Position | None:
        """Returns the position with the place that its commit has now, or None if the log does not hold it."""
        if position.seq < self.start or position.place[:1] > (position.seq + 1,):
            return None
        if position.seq == self.start:
            start = self.start_position()
            return start if start and start.head == position.head else None
        return position if self._is_in_place(position) else self._search(position)

    def _is_in_place(self, position: Position) -> bool:
        body = position.commit_body
        with suppress(FileNotFoundError, ValueError, EOFError):
            first_seq, offset, end = position.place
            if first_seq in self.segments:
                with open_container(self.path / segment_name(first_seq)) as container:
                    header, block = container.header(), container.block(offset)
                    # Compression moves the blocks, and the end of a sync marker can read as the start of a count.
                    if offset < header.size or container.read(offset - SYNC_BYTES, SYNC_BYTES) != header.sync:
                        return False
                    if header.compressed:
                        return container.records(block, header)[end - len(body) : end] == body
                    found = container.read(block.data_offset + end - len(body), len(body))
                    return end <= block.data_size and found == body
        return False

    def _search(self, position: Position) -> Position | None:
        if not (index := bisect_right(self.segments, position.seq)):
            return None
        first_seq = self.segments[index - 1]
        with suppress(ValueError, EOFError, IndexError), open_container(self.path / segment_name(first_seq)) as file:
            header = file.header()
            # A checkpoint usually ends a segment, which may have very many blocks.
            ends_segment = self.segments[index : index + 1] == [position.seq + 1]
            block = file.last_block(header) if ends_segment else _block_with(position.seq, file, header)
            # A commit holds the hash of all before it, so no earlier record can quote it.
            end = file.records(block, header).index(position.commit_body) + len(position.commit_body)
            return structs.replace(position, place=(first_seq, block.offset, end))
        return None


def _block_with(seq: int, container: Container, header: Header) -> Block:
    blocks = [block for block in container.blocks(header) if block.records]
    return blocks[bisect_right(blocks, seq, key=lambda block: seq_of(container.records(block, header))) - 1]


def despite_trims(path: Path, look: Callable[[Layout], Result]) -> Result:
    """Looks at the directory, and looks again if a trim took files away meanwhile."""
    while True:
        layout = Layout.of(path)
        try:
            return look(layout)
        except (FileNotFoundError, DamagedLog, BeforeStart):
            if not layout.is_outdated():
                raise
