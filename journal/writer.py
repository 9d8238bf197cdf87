"""The writer's end of a log. It adds each cycle to the hash chain, and hands it to the store."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Final, Protocol, Self

from ..common.errors import SchedlogError
from ..schemas.codec import Codec, codec_for
from ..schemas.events import CycleCommitted, Event, FormatChanged, LogOpened, LogTrimmed
from ..schemas.formats import FORMAT, schema_text
from ..schemas.wire import write_string
from .chain import COMMIT_TYPE, FORMAT_CHANGE_TYPE, codec_after
from .cycle import Cycle, Position
from .errors import StoreFailure
from .store import Store

_TRIM_TYPE: Final = write_string(LogTrimmed.__name__)


class Appender(Protocol):
    """The part of a Journal that is needed by code which only produces cycles."""

    @property
    def position(self) -> Position | None: ...

    def append(self, events: Sequence[Event]) -> None: ...

    def sync(self) -> None: ...


class Journal:
    """Appends cycles to a log.

    Opening one takes the lock (or fences the last writer), creates the log if it is missing and cuts a torn tail.
    """

    def __init__(self, store: Store) -> None:
        self._sink = store.open_sink()
        start = self._sink.start
        self._seq: int = start.seq if start else 0
        self._commit_body: bytes = start.commit_body if start else b""
        self._place = start.place if start else ()
        self._codec: Codec = codec_for(start.schema_text if start else None)

    @property
    def position(self) -> Position | None:
        """The position of the last cycle appended, which is durable only after `sync`. It is None in a new log."""
        return Position.of(self._commit_body, self._place, self._codec.schema_text) if self._seq else None

    def adopt_current_format(self) -> list[Event]:
        """Moves a log of an earlier format on to this release's, durably. Returns the cycle that did so, if any.

        That cycle is still in the earlier format, which would drop new fields. So it holds nothing else.
        """
        position = self.position
        if position is None or position.schema_text == schema_text():
            return []
        return self.append_own(FormatChanged(schema_text(), FORMAT))

    def append_own(self, event: Event, inbox_place: tuple[str, int] | None = None) -> list[Event]:
        """Durably appends a cycle of one event that no engine sees. Its commit repeats the last one."""
        assert self.position is not None
        commit = self.position.commit
        event.seq, event.time, commit.seq = commit.seq + 1, commit.time, commit.seq + 2
        if inbox_place:
            commit.inbox_id, commit.inbox_position = inbox_place
        cycle = [event, commit]
        self.append(cycle)
        self.sync()
        return cycle

    def append(self, events: Sequence[Event]) -> None:
        """Buffers one stamped cycle, and fills in the `length` and `sha256` of the CycleCommitted that ends it."""
        commit = events[-1]
        if not isinstance(commit, CycleCommitted):
            raise ValueError("a cycle ends with a CycleCommitted")
        if events[0].seq != self._seq + 1 or commit.seq != self._seq + len(events):
            raise ValueError(f"a cycle of seq {events[0].seq} to {commit.seq} cannot follow seq {self._seq}")
        codec = self._codec if self._seq else _first_codec(events[0])
        data, lengths = codec.encode_joined(events[:-1])
        next_codec = _codec_after(events, codec) if FORMAT_CHANGE_TYPE in data or COMMIT_TYPE in data else codec
        digest = sha256(self._commit_body)
        digest.update(data)
        commit.length, commit.sha256 = len(self._commit_body) + len(data), digest.hexdigest()
        commit_body = codec.encode(commit)
        if _TRIM_TYPE in data and any(isinstance(event, LogTrimmed) for event in events):
            self.end_segment()  # A trim can only cut a segment that is closed.
        self._place = self._sink.add(data, lengths, commit_body, codec)
        self._seq, self._commit_body, self._codec = commit.seq, commit_body, next_codec

    def append_stored(self, cycle: Cycle) -> None:
        """Buffers a cycle of another log with the same head, byte for byte."""
        if cycle.previous_commit_body != self._commit_body:
            raise ValueError(f"{cycle} does not follow this log's head")
        *bodies, commit_body = cycle.bodies()
        self._place = self._sink.add(b"".join(bodies), list(map(len, bodies)), commit_body, cycle.codec)
        self._seq, self._commit_body, self._codec = cycle.last_seq, cycle.commit_body, cycle.next_codec

    def end_segment(self) -> None:
        """Starts a new segment with the next cycle, so that a trim at this commit deletes whole files."""
        self._sink.end_segment()

    def sync(self) -> None:
        """Makes everything appended durable."""
        self._sink.sync()

    @contextmanager
    def keeping_progress(self) -> Generator[None]:
        """If bad input or Ctrl-C ends the block, the cycles appended so far are still made durable."""
        try:
            yield
        except (SchedlogError, KeyboardInterrupt) as error:
            if not isinstance(error, StoreFailure):
                self.sync()
            raise

    def close(self) -> None:
        """Lets go of the log. Cycles that were not synced may be lost."""
        self._sink.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self.sync()
        finally:
            self.close()


def _first_codec(first: Event) -> Codec:
    if not isinstance(first, LogOpened):
        raise ValueError("a log starts with a LogOpened")
    return codec_after(first)


def _codec_after(events: Sequence[Event], codec: Codec) -> Codec:
    for event in events[:-1]:
        if isinstance(event, CycleCommitted):
            raise ValueError("a cycle has only one CycleCommitted")
        if isinstance(event, FormatChanged):
            codec = codec_after(event)
    return codec
