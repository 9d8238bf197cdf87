"""The framing of an Avro container file: a header, then blocks that each end with the header's sync marker."""

import json
import os
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Final, NamedTuple

from ...schemas import wire

MAGIC: Final = b"Obj\x01"
SYNC_BYTES: Final = 16
MAX_INFLATED_BYTES: Final = 128 * 2**20  # Deflate can grow a thousandfold, and a log may be a stranger's.
_LONG_BYTES: Final = 10
_END_BYTES: Final = 2**12
_ZLIB_TRAILER_BYTES: Final = 4  # Some Avro libraries leave part of zlib's checksum after the data.


class Header(NamedTuple):
    schema: bytes
    sync: bytes
    size: int
    compressed: bool


class Block(NamedTuple):
    offset: int
    records: int
    data_offset: int
    data_size: int

    @property
    def end(self) -> int:
        return self.data_offset + self.data_size + SYNC_BYTES


def write_header(schema_text: str, sync: bytes, codec: str = "null") -> bytes:
    entries = b"".join(map(wire.write_string, ("avro.codec", codec, "avro.schema", schema_text)))
    return MAGIC + wire.write_long(2) + entries + wire.NULL + sync


def write_block(records: int, pieces: list[bytes], sync: bytes) -> bytes:
    return b"".join((wire.write_long(records), wire.write_long(sum(map(len, pieces))), *pieces, sync))


class Container:
    """Reads the first `size` bytes of an open file. Bad framing raises ValueError, and too few bytes EOFError."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self.size = size

    def read(self, offset: int, length: int) -> bytes:
        """Returns up to `length` bytes."""
        self._file.seek(offset)
        return self._file.read(max(0, min(length, self.size - offset)))

    def _long(self, offset: int) -> tuple[int, int]:
        try:
            value, used = wire.read_long(self.read(offset, _LONG_BYTES), 0)
        except IndexError:
            raise EOFError("it runs past the end of the file") from None
        return value, offset + used

    def _exactly(self, offset: int, length: int) -> tuple[bytes, int]:
        if length < 0:
            raise ValueError("a length is negative")
        if offset + length > self.size:
            raise EOFError("it runs past the end of the file")
        return self.read(offset, length), offset + length

    def _bytes(self, offset: int) -> tuple[bytes, int]:
        length, offset = self._long(offset)
        return self._exactly(offset, length)

    def header(self) -> Header:
        magic, at = self._exactly(0, len(MAGIC))
        if magic != MAGIC:
            raise ValueError("it does not start as an Avro container does")
        metadata: dict[bytes, bytes] = {}
        entries, at = self._long(at)
        while entries:
            if entries < 0:  # Such a run also states its size in bytes.
                entries, at = -entries, self._long(at)[1]
            for _ in range(entries):
                key, at = self._bytes(at)
                if key not in (b"avro.codec", b"avro.schema") or key in metadata:
                    raise ValueError(f"it has an unexpected entry {key[:40]!r}")
                metadata[key], at = self._bytes(at)
            entries, at = self._long(at)
        if (codec := metadata.get(b"avro.codec", b"null")) not in (b"null", b"deflate"):
            raise ValueError(f"its codec is {codec[:40]!r}, but a segment's is null or deflate")
        return Header(metadata.get(b"avro.schema", b""), *self._exactly(at, SYNC_BYTES), codec == b"deflate")

    def block(self, offset: int) -> Block:
        """What the block at `offset` says of itself. It may not all be there."""
        records, at = self._long(offset)
        size, at = self._long(at)
        if records < 0 or size < 0:
            raise ValueError("its count or size is negative")
        return Block(offset, records, at, size)

    def is_whole(self, block: Block, header: Header) -> bool:
        return block.end <= self.size and self.read(block.end - SYNC_BYTES, SYNC_BYTES) == header.sync

    def blocks(self, header: Header) -> Iterator[Block]:
        """Yields the blocks for as long as their counts and sizes make sense. The last may not all be there."""
        offset = header.size
        with suppress(ValueError, EOFError):
            while offset < self.size:
                yield (block := self.block(offset))
                offset = block.end

    def last_block(self, header: Header) -> Block:
        """Finds the block that ends the file, by the sync marker before it."""
        end, length = self.size - SYNC_BYTES, _END_BYTES
        while (found := self.read(start := max(0, end - length), end - start).rfind(header.sync)) < 0 < start:
            length *= 16
        block = self.block(start + found + SYNC_BYTES)
        if found >= 0 and block.end == self.size and self.is_whole(block, header):
            return block
        # A user's text can quote the marker, so only a walk shows that the end is really bad.
        for block in self.blocks(header):
            if block.end == self.size and self.is_whole(block, header):
                return block
        raise ValueError("it does not end with a whole block")

    def records(self, block: Block, header: Header) -> bytes:
        """Returns the records of a block end to end, inflated if they are compressed."""
        data = self.read(block.data_offset, block.data_size)
        return inflate(data, MAX_INFLATED_BYTES) if header.compressed else data


def inflate(data: bytes, limit: int) -> bytes:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        records = inflater.decompress(data, limit + 1)
    except zlib.error as error:
        raise ValueError(f"it cannot be inflated ({error})") from error
    if len(records) > limit:
        raise ValueError(f"it inflates to more than {limit:,} bytes")
    if not inflater.eof or len(inflater.unused_data) > _ZLIB_TRAILER_BYTES:
        raise ValueError("its compressed data does not end where the block does")
    return records


@contextmanager
def open_container(path: Path, size: int | None = None) -> Generator[Container]:
    """Opens a segment's first `size` bytes, or all that it has now."""
    with path.open("rb") as file:
        yield Container(file, os.fstat(file.fileno()).st_size if size is None else size)


def same_schema(stored: bytes, logged: str) -> bool:
    """Whether a container's schema is the log's. Another Avro library may have laid it out in its own way."""
    expected = logged.encode()
    if stored == expected:
        return True
    if len(stored) == len(expected) and stored.split() == expected.split():
        return False  # Not laid out again: one kind of white space has turned into another.
    try:
        return _spelled_out(json.loads(stored), "") == _spelled_out(json.loads(logged), "")
    except (ValueError, LookupError, RecursionError):
        return False


def _spelled_out(schema: Any, namespace: str) -> Any:
    """The schema with each record under its full name. Unlike Avro's canonical form, it keeps every attribute."""
    if isinstance(schema, list):
        return [_spelled_out(item, namespace) for item in schema]  # pyright: ignore[reportUnknownVariableType]
    if not isinstance(schema, dict):
        return schema
    attributes: dict[str, Any] = {**schema}
    if attributes.get("type") == "record":
        namespace = attributes.pop("namespace", namespace)
        if "." not in str(attributes["name"]):
            attributes["name"] = f"{namespace}.{attributes['name']}"
        namespace = str(attributes["name"]).rpartition(".")[0]
    return {key: _spelled_out(value, namespace) for key, value in attributes.items()}
