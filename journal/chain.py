"""Checks the hash chain over runs of records, and splits them into cycles.

A run that holds whole cycles is split by searching for commit records, with no event decoded. Anything else, and any
mismatch, goes to the exact path, which decodes each record and is the only one to report damage.

Records are under the schema in the log's first event, until a FormatChanged gives another.
"""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from importlib import import_module
from typing import Any, Final

from ..common.errors import BadRecord
from ..schemas import wire
from ..schemas.codec import Codec, codec_for
from ..schemas.events import CycleCommitted, Event, FormatChanged, LogOpened
from ..schemas.formats import FORMAT
from .cycle import Cycle, Position, Source, out_of_order, seq_of
from .errors import DamagedLog, NewerFormat

COMMIT_TYPE: Final = wire.write_string(CycleCommitted.__name__)
FORMAT_CHANGE_TYPE: Final = wire.write_string(FormatChanged.__name__)
MAX_BYTES_BEFORE_TYPE: Final = 20  # Two longs: seq and time.

# A commit from its type to its hash: the null columns, then the sub-record's `length` and `sha256`.
COMMIT_PATTERN: Final = re.compile(
    re.escape(COMMIT_TYPE) + rb"\x00+\x02\x02([\x80-\xff]{0,9}[\x00-\x7f])\x02\x80\x01(.{64})", re.DOTALL
)


def record_pattern(types: Iterable[type[Event]]) -> re.Pattern[bytes]:
    """Matches at the start of a record that says it has one of these types."""
    names = b"|".join(sorted(re.escape(wire.write_string(each.__name__)) for each in types))
    return re.compile(rb"(?:[\x80-\xff]{0,9}[\x00-\x7f]){2}(?:" + names + b")")


_COMMIT_START: Final = record_pattern([CycleCommitted])


def is_commit(data: bytes, at: int = 0) -> bool:
    """Whether the record that starts at `at` says that it is a commit."""
    return _COMMIT_START.match(data, at) is not None


def refuse_newer(version: int) -> None:
    if version > FORMAT:
        raise NewerFormat(
            f"The log uses format {version}, and this release of schedlog knows formats up to {FORMAT}. "
            "Upgrade schedlog to use it."
        )


def codec_after(declaration: LogOpened | FormatChanged) -> Codec:
    refuse_newer(declaration.format)
    return codec_for(declaration.text)


def opening_codec(data: bytes) -> Codec:
    """Returns the codec of the log that starts with `data`. Every format begins with seq, time, type and text."""
    try:
        at = wire.read_long(data, wire.read_long(data, 0)[1])[1]
        name, at = wire.read_string(data, at)
        if name != LogOpened.__name__:
            raise BadRecord("the first record is not a LogOpened")
        text = wire.read_string(data, at + len(wire.PRESENT))[0]
    except (IndexError, EOFError, ValueError) as error:
        raise BadRecord("the first record is not a whole LogOpened") from error
    if text != codec_for().schema_text:
        refuse_newer(_declared_format(text, data))
    return codec_for(text)


def _declared_format(text: str, data: bytes) -> int:
    """Reads the format's number with fastavro, since a later LogOpened may not fit this release's class."""
    fastavro: Any = import_module("fastavro")
    with suppress(Exception):  # fastavro has no one error for bad input, and the chain will report the damage.
        return int(fastavro.schemaless_reader(io.BytesIO(data), json.loads(text), None)["log"]["format"])
    return FORMAT


class Undecodable(DamagedLog):
    """The bytes from `at` on are not the next record. At the very end of a log, they may be a torn write."""

    at: int = 0
    cut_short: bool = False


class Chain:
    """Checks a log's records against the hash chain. It must be given every record, in order.

    Each commit holds the SHA-256 of the commit before it and of the events between the two. So one commit's hash, the
    head, stands for the whole log up to there.
    """

    def __init__(self, after: Position | None) -> None:
        self.codec: Codec = codec_for(after.schema_text if after else None)
        self.commit_body = after.commit_body if after else b""
        self.seq = after.seq if after else 0  # Of the last record, committed or not.
        self.pending: list[bytes] = []  # The records since the last commit.
        self._pending_place = ""
        self.last: Cycle | None = None
        self._declaration: LogOpened | FormatChanged | None = None

    def feed(self, data: bytes, count: int, source: Source) -> Iterable[Cycle]:
        """Returns the cycles that end in `data`, which the store says is `count` whole records."""
        if not self.pending and FORMAT_CHANGE_TYPE not in data:
            with suppress(BadRecord, Undecodable):
                opened = None if self.seq else self._next_record(data, 0, source)[0]
                cycles = self._split(data, source)
                if cycles and self._ends_well(cycles[-1], len(data), count):
                    if isinstance(opened, LogOpened):
                        self.codec = codec_after(opened)
                    self.last, self.commit_body, self.seq = cycles[-1], cycles[-1].commit_body, self.seq + count
                    return cycles
        return self.decode(data, count, source)

    def _split(self, data: bytes, source: Source) -> list[Cycle]:
        """Splits a run at its commits without decoding any event. It returns [] if any hash does not match.

        A user's text can imitate a commit, hash and all. But the next real commit then fails to match, so the run goes
        to the exact path.
        """
        codec, previous = self.codec, self.commit_body
        cycles: list[Cycle] = []
        start = 0
        ending = b"\xff" * 11  # What follows the hash rarely changes. No record holds this.
        for match in COMMIT_PATTERN.finditer(data):
            length, digest = match.groups()
            commit_at = start + wire.read_long(length, 0)[0] - len(previous)
            type_at, end = match.span()
            if not start <= commit_at < type_at <= commit_at + MAX_BYTES_BEFORE_TYPE:
                return []
            if sha256(previous + data[start:commit_at]).hexdigest().encode() != digest:
                return []
            if not data.startswith(ending, end):
                ending = data[end : codec.decode(data, commit_at)[1]]
            end += len(ending)
            commit_body = data[commit_at:end]
            cycles.append(Cycle(data[start:end], codec, previous, commit_body, codec, source, end))
            previous, start = commit_body, end
        return cycles

    def _ends_well(self, last: Cycle, size: int, count: int) -> bool:
        """Checks a run's last commit, which no later hash covers yet, and that it ends the run."""
        commit = self.codec.decode(last.commit_body)[0]
        intact = self.codec.encode(commit) == last.commit_body
        return intact and last.source_end == size and commit.seq == self.seq + count

    def decode(self, data: bytes, count: int | None, source: Source) -> Iterator[Cycle]:
        """Like `feed`, one record at a time. The count may be unknown."""
        at, first_seq = 0, self.seq + 1
        while at < len(data):
            event, end = self._next_record(data, at, source)
            if not self.pending:
                self._pending_place = source.describe(at)
            self.seq += 1
            if isinstance(event, CycleCommitted):
                yield self._commit(event, data[at:end], source, end)
            else:
                self.pending.append(data[at:end])
                if isinstance(event, LogOpened | FormatChanged):
                    self._declaration = event
            at = end
        if count is not None and count != (found := self.seq + 1 - first_seq):
            problem = f"{count} records are announced, but {found} follow"
            raise DamagedLog(source.describe(0), problem, first_seq, self.seq)

    def _next_record(self, data: bytes, at: int, source: Source) -> tuple[Event, int]:
        try:
            if not self.seq:
                self.codec = opening_codec(data)
            event, end = self.codec.decode(data, at)
            if event.seq != self.seq + 1:
                raise BadRecord(out_of_order(event.seq))
        except BadRecord as error:
            damage = Undecodable(source.describe(at), str(error), self.seq + 1)
            damage.at, damage.cut_short = at, isinstance(error.__cause__, IndexError | EOFError)
            raise damage from error
        return event, end

    def _commit(self, commit: CycleCommitted, body: bytes, source: Source, end: int) -> Cycle:
        """Checks the pending records against their commit, and returns them as a cycle."""
        previous, codec, events = self.commit_body, self.codec, b"".join(self.pending)
        covered = previous + events
        if (commit.length, commit.sha256) != (len(covered), sha256(covered).hexdigest()):
            problem = (
                f"the cycle that starts there does not match its commit's hash at {source.describe(end - len(body))}"
            )
            if previous:
                place = f", at {self.last.describe(len(self.last.data) - len(previous))}" if self.last else ""
                problem += f". The hash also covers the commit before{place}"
            raise DamagedLog(self._pending_place, problem, seq_of(previous) or 1, commit.seq)
        if codec.encode(commit) != body:
            raise DamagedLog(source.describe(end - len(body)), "the commit record is changed", commit.seq)
        if self._declaration:
            self.codec = codec_after(self._declaration)
        self.commit_body, self.pending, self._declaration = body, [], None
        self.last = Cycle(events + body, codec, previous, body, self.codec, source, end)
        return self.last
