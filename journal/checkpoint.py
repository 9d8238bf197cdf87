"""A checkpoint: the whole state after one commit, from which a log can begin.

It is an Avro file of three parts. A header names the commit. The retained events follow, which are the earlier ones
that still concern something live, with their own seqs and times. Last come the records of the state, whose meaning is
the scheduler's business. The hash covers the schema and all these records, and not their compression.
"""

import io
import json
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from importlib import import_module
from typing import Any, BinaryIO, Final, Self

from msgspec import Struct, structs

from ..schemas import wire
from ..schemas.codec import Codec, codec_for
from ..schemas.events import Event, LogOpened
from ..schemas.formats import FORMAT, checkpoint_schema_text, schema_text
from .chain import refuse_newer
from .container_files import blocks_of, compressed_file, read_compressed
from .cycle import Position
from .errors import DamagedLog, NewerFormat, StoreFailure

# The schema is a union, so each record starts with the number of its branch.
_HEADER_BRANCH: Final = wire.write_long(0)
_EVENT_BRANCH: Final = wire.write_long(1)


class CheckpointHeader(Struct, frozen=True):
    """Says which commit a checkpoint follows, with all that is needed to check the chain from there."""

    format: int  # Of the checkpoint and its retained events. The log itself may be of an earlier one.
    seq: int
    latest_ms: int  # The greatest time of any commit up to here.
    first_head: str  # The head after the log's first cycle, which seals name.
    commit_body: bytes
    log_schema: str  # Of the cycles that follow.
    event_bytes: int  # The size of the retained events, so that a reader can pass over them.
    state_records: int

    def position(self, place: tuple[int, ...] = ()) -> Position:
        return Position.of(self.commit_body, place, self.log_schema)

    @property
    def starts_chain(self) -> bool:
        """Whether the commit links to nothing, as in a redacted slice. No archive can then hold what came before."""
        return not self.position().commit.sha256

    @property
    def codec(self) -> Codec:
        """The codec of the retained events."""
        return codec_for(schema_text(self.format))


def _fastavro() -> Any:
    return import_module("fastavro")  # Most commands read no checkpoint, so it is loaded late.


@cache
def _branches(version: int) -> dict[str, tuple[bytes, Any]]:
    """Returns each branch's number and parsed schema, by its name."""
    named: dict[str, Any] = {}
    return {
        branch["name"]: (wire.write_long(number), _fastavro().parse_schema(branch, named))
        for number, branch in enumerate(json.loads(checkpoint_schema_text(version)))
    }


def _encoded(version: int, name: str, fields: dict[str, Any]) -> bytes:
    number, schema = _branches(version)[name]
    _fastavro().schemaless_writer(stream := io.BytesIO(), schema, fields)
    return number + stream.getvalue()


@contextmanager
def reading_checkpoint(place: str, seq: int) -> Generator[None]:
    """Turns any failure to make sense of a checkpoint into DamagedLog. fastavro has no one error for bad input."""
    try:
        yield
    except (DamagedLog, NewerFormat, StoreFailure):
        raise
    except Exception as error:
        raise DamagedLog(place, f"the checkpoint cannot be read: {str(error)[:200] or repr(error)}", seq) from error


@dataclass(frozen=True)
class Checkpoint:
    """Holds a checkpoint's records, still encoded. `place` says where it is stored, for messages."""

    header: CheckpointHeader
    blocks: list[tuple[int, bytes]]  # The first holds only the header and the LogOpened.
    place: str = "a new checkpoint"

    @classmethod
    def of(
        cls,
        position: Position,
        latest_ms: int,
        first_head: str,
        events: Sequence[Event],
        records: Iterable[tuple[str, dict[str, Any]]],
        version: int = FORMAT,
    ) -> Self:
        """Encodes a checkpoint. `events` are in order, and start with the LogOpened."""
        encode = codec_for(schema_text(version)).encode
        bodies = [_EVENT_BRANCH + encode(event) for event in events]
        state = [_encoded(version, name, fields) for name, fields in records]
        sizes = sum(map(len, bodies)), len(state)
        header = CheckpointHeader(
            version, position.seq, latest_ms, first_head, position.commit_body, position.schema_text, *sizes
        )
        first = _encoded(version, "Header", structs.asdict(header)) + bodies[0]
        return cls(header, [(2, first), *blocks_of((1, body) for body in (*bodies[1:], *state))])

    @classmethod
    def read(cls, file: BinaryIO, place: str, seq: int, whole: bool = True) -> Self:
        """Reads the checkpoint after commit `seq`. Unless `whole`, only `header` and `opening` can be used.

        Nothing here says that it is true: that takes the log's `CheckpointTaken`, or a fold.
        """
        with reading_checkpoint(place, seq):
            schema, blocks = read_compressed(file)
            first = next(blocks)
            version = wire.read_long(first[1], len(_HEADER_BRANCH))[0]
            refuse_newer(version)
            if schema != checkpoint_schema_text(version):
                raise ValueError("its schema is not the published one")
            header = _header_in(first[1], version)[0]
            if (header.seq, header.position().seq) != (seq, seq):
                raise ValueError(f"it follows #{header.position().seq}")
            return cls(header, [first, *(blocks if whole else ())], place)

    def file(self) -> bytes:
        return compressed_file(checkpoint_schema_text(self.header.format), self.blocks, self.sha256.encode())

    @cached_property
    def sha256(self) -> str:
        digest = sha256(checkpoint_schema_text(self.header.format).encode())
        for _, data in self.blocks:
            digest.update(data)
        return digest.hexdigest()

    def _after_header(self) -> bytes:
        data = b"".join(data for _, data in self.blocks)
        return data[_header_in(self.blocks[0][1], self.header.format)[1] :]

    def walk(self) -> Iterator[tuple[Event, bytes]]:
        """Yields each retained event with its Avro body."""
        with reading_checkpoint(self.place, self.header.seq):
            data, decode, at = self._after_header(), self.header.codec.decode, 0
            while at < self.header.event_bytes:
                event, end = decode(data, at + len(_EVENT_BRANCH))
                yield event, data[at + len(_EVENT_BRANCH) : end]
                at = end

    def events(self) -> list[Event]:
        return [event for event, _ in self.walk()]

    @property
    def opening(self) -> LogOpened:
        opening, _ = next(self.walk())
        if not isinstance(opening, LogOpened):
            raise DamagedLog(self.place, "the checkpoint's first event is not a LogOpened", self.header.seq)
        return opening

    def state_records(self) -> list[tuple[str, dict[str, Any]]]:
        with reading_checkpoint(self.place, self.header.seq):
            # Read as one Avro array, they take a single call.
            items = self._after_header()[self.header.event_bytes :]
            stream = io.BytesIO(wire.write_long(self.header.state_records) + items + wire.NULL)
            schema = {"type": "array", "items": json.loads(checkpoint_schema_text(self.header.format))}
            return _fastavro().schemaless_reader(stream, schema, None, return_record_name=True)


def _header_in(data: bytes, version: int) -> tuple[CheckpointHeader, int]:
    """Returns the header with which `data` starts, and where it ends."""
    stream = io.BytesIO(data)
    stream.seek(len(_HEADER_BRANCH))
    return CheckpointHeader(
        **_fastavro().schemaless_reader(stream, _branches(version)["Header"][1], None)
    ), stream.tell()
