"""Find the end of a long log directory without reading it from the start."""

from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import Final

from ...common.errors import BadRecord
from ...schemas import wire
from ...schemas.codec import Codec, codec_for
from ...schemas.formats import FORMAT, schema_text
from ..chain import COMMIT_TYPE, FORMAT_CHANGE_TYPE, is_commit
from ..cycle import Position
from .container import SYNC_BYTES, Block, Container, open_container
from .files import list_directory, probe, segment_name
from .scan import Scan

_LAST_BLOCK_BYTES: Final = 2**20
_COMMIT_BYTES: Final = 1024
_CONTINUING_BYTES: Final = bytes(range(0x80, 0x100))  # All of a long but its last byte.


def marked_position(path: Path) -> Position | None:
    """Returns the commit that the high-water mark names, if it is the last and lies in a block of ordinary size."""
    with probe(path) as (writing, mark), suppress(OSError, ValueError, EOFError, BadRecord):
        if not mark or not mark.segment:
            return None
        segment = path / segment_name(mark.segment)
        if not writing and (list_directory(path).segments[-1:], segment.stat().st_size) != ([mark.segment], mark.size):
            return None
        with open_container(segment, mark.size) as container:
            header, start = container.header(), max(0, mark.size - _LAST_BLOCK_BYTES)
            before = container.read(start, mark.size - SYNC_BYTES - start).rindex(header.sync)
            block = container.block(start + before + SYNC_BYTES)
            if block.end != mark.size or not (codec := _codec_of(header.schema)):
                return None
            position = _commit_ending(mark.segment, container, block, codec)
        if position and position.head == mark.head:
            return position
    return None


def has_commit_at(path: Path, segment: int, size: int, seq: int) -> bool:
    """Tells whether a block ends at `size` with the commit `seq`. That shows at once that nothing was cut off."""
    with (
        suppress(FileNotFoundError, ValueError, EOFError),
        open_container(path / segment_name(segment), size) as container,
    ):
        start = max(0, size - _COMMIT_BYTES)
        end = container.read(start, _COMMIT_BYTES)
        is_whole = start + len(end) == size and end.endswith(container.header().sync)
        before_type = end[: end.rindex(COMMIT_TYPE) - 1].rstrip(_CONTINUING_BYTES)  # Less the commit's time.
        return is_whole and before_type.endswith(wire.write_long(seq))
    return False


def recent_position(path: Path, seq: int | None = None) -> Position | None:
    """Returns the commit just before the last segment, or before the one with `seq`. None means the log's start.

    If the format changes there, it returns the end of an earlier segment.
    """
    segments = [first_seq for first_seq in list_directory(path).segments if seq is None or first_seq <= seq]
    for pair in reversed(list(pairwise(segments))):
        with suppress(ValueError, EOFError, BadRecord), ExitStack() as stack:
            previous, last = [stack.enter_context(open_container(path / segment_name(each))) for each in pair]
            header = previous.header()
            if header.schema != last.header().schema or not (codec := _codec_of(header.schema)):
                continue
            block = previous.block(header.size)
            while block.end < previous.size:
                block = previous.block(block.end)
            return _commit_ending(pair[0], previous, block, codec)
        break
    return None


def _codec_of(schema: bytes) -> Codec | None:
    """Returns the codec for a schema that is exactly a known format's, and otherwise None."""
    texts = map(schema_text, range(FORMAT, 0, -1))
    return next((codec_for(text) for text in texts if text.encode() == schema), None)


def scan_end(path: Path) -> Scan:
    """Scans the last segment, or the whole log if it cannot start there, and returns the finished scan."""
    scan = Scan(path, recent_position(path))
    for _ in scan.cycles():
        pass
    return scan


def _commit_ending(segment: int, container: Container, block: Block, codec: Codec) -> Position | None:
    """Returns the commit that ends the block, or None if there is none or the format may change there."""
    data = container.read(block.data_offset, block.data_size)
    if FORMAT_CHANGE_TYPE in data:
        return None
    start = end = 0
    while end < len(data):
        start, end = end, codec.decode(data, end)[1]
    place = (segment, block.offset, end)
    return Position.of(data[start:], place, codec.schema_text) if is_commit(data, start) else None
