"""Finds the end of a long log directory without reading it from the start."""

from collections import deque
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
from .container import Block, Container, Header, open_container
from .files import list_directory, probe, segment_name
from .layout import Layout, despite_trims
from .scan import Scan

_COMMIT_BYTES: Final = 1024
_CONTINUING_BYTES: Final = bytes(range(0x80, 0x100))  # All of a long but its last byte.


def marked_position(layout: Layout) -> Position | None:
    """Returns the commit that the high-water mark names, if it is the last and ends a block."""
    with probe(layout.path) as (writing, mark), suppress(OSError, ValueError, EOFError, BadRecord):
        if not mark or mark.seq <= layout.start:
            return None
        segment = layout.path / segment_name(mark.segment)
        last = list_directory(layout.path).segments[-1:]
        if not writing and (last, segment.stat().st_size) != ([mark.segment], mark.size):
            return None
        with open_container(segment, mark.size) as container:
            header = container.header()
            position = _commit_ending(mark.segment, container, header, container.last_block(header))
        if position and position.head == mark.head:
            return position
    return None


def has_commit_at(path: Path, segment: int, size: int | None, seq: int) -> bool:
    """Tells whether a block ends at `size`, or ends the file, with the commit `seq`. Then nothing was cut off."""
    with (
        suppress(FileNotFoundError, ValueError, EOFError),
        open_container(path / segment_name(segment), size) as container,
    ):
        header = container.header()
        if header.compressed:
            end, is_whole = container.records(container.last_block(header), header), True
        else:
            start = max(0, container.size - _COMMIT_BYTES)
            end = container.read(start, _COMMIT_BYTES)
            is_whole = start + len(end) == container.size and end.endswith(header.sync)
        before_type = end[: end.rindex(COMMIT_TYPE) - 1].rstrip(_CONTINUING_BYTES)  # Less the commit's time.
        return is_whole and before_type.endswith(wire.write_long(seq))
    return False


def recent_position(layout: Layout, seq: int | None = None) -> Position | None:
    """Returns the commit just before the last segment, or before the one with `seq`. None means the log's start.

    If the format changes there, it returns the end of an earlier segment.
    """
    segments = [first_seq for first_seq in layout.segments if seq is None or first_seq <= seq]
    for pair in reversed(list(pairwise(segments))):
        with suppress(ValueError, EOFError, BadRecord), ExitStack() as stack:
            previous, last = [stack.enter_context(open_container(layout.path / segment_name(each))) for each in pair]
            header = previous.header()
            if header.schema != last.header().schema or not _codec_of(header.schema):
                continue
            # Users can know the sync marker of a plain segment, and imitate a block, so that one is walked.
            blocks = [previous.last_block(header)] if header.compressed else deque(previous.blocks(header), maxlen=1)
            position = _commit_ending(pair[0], previous, header, blocks[0]) if blocks else None
            return position if position and position.seq > layout.start else None
        break
    return None


def _codec_of(schema: bytes) -> Codec | None:
    """Returns the codec for a schema that is exactly a known format's, and otherwise None."""
    texts = map(schema_text, range(FORMAT, 0, -1))
    return next((codec_for(text) for text in texts if text.encode() == schema), None)


def scan_end(path: Path) -> Scan:
    """Scans the last segment, or the whole log if it cannot start there, and returns the finished scan."""

    def finished(layout: Layout) -> Scan:
        scan = Scan(layout, recent_position(layout))
        deque(scan.cycles(), maxlen=0)
        return scan

    return despite_trims(path, finished)


def _commit_ending(segment: int, container: Container, header: Header, block: Block) -> Position | None:
    """Returns the commit that ends the block, or None if there is none or the format may change there."""
    data, codec = container.records(block, header), _codec_of(header.schema)
    if not codec or FORMAT_CHANGE_TYPE in data:
        return None
    start = end = 0
    while end < len(data):
        start, end = end, codec.decode(data, end)[1]
    place = (segment, block.offset, end)
    return Position.of(data[start:], place, codec.schema_text) if is_commit(data, start) else None
