"""Reads files of YuniKorn's replies: batches, streams and state dumps, one or many to a file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, cast

import msgspec

from ....common.errors import SchedlogError
from ....common.text import BadLine, TextFile
from ...importing.options import Imported
from ..json_objects import Item, NotJson, json_objects
from .dumps import Dump, WireDump
from .records import Batch, EventRecord, WireRecord
from .scratch import RecordFile

MAX_TEXT: Final = 2**30

_TAKEN: Final = "What is imported from YuniKorn is /ws/v1/events/batch, /ws/v1/events/stream and /debug/fullstatedump."
_OTHER_REPLIES: Final = {
    "applicationID": "list of applications",
    "nodeID": "list of nodes",
    "queuename": "queue tree",
    "clusterId": "list of partitions",
    "userName": "usage by user",
    "groupName": "usage by group",
    "clusters": "REST replies, bundled as mock data for a web UI",
    "ContainerHistory": "state dump from 1.3 or earlier, whose layout is not read",
    "status_code": "reply to a request that failed",
}
_OWN_KEYS: Final = ("InstanceUUID", "timestampNano", "clusterName", "rmBuildInformation", *_OTHER_REPLIES)
_OWN_KEY: Final = re.compile(rf'"({"|".join(key for key in _OWN_KEYS if key != "clusters")})"\s*:')
_START: Final = re.compile(r"^[ \t]*(\{|\[\s*\{)", re.MULTILINE)


def looks_like_yunikorn(head: str) -> bool:
    """Recognises YuniKorn's replies, even those that are not imported, so that they can be refused by name."""
    return bool(_START.search(head) and _OWN_KEY.search(head))


@dataclass(slots=True)
class Chunk:
    """Records that followed one another. No id of theirs is below `lowest`; `first_id` is set if it is known."""

    instance: str | None
    records: Sequence[EventRecord] = ()
    lowest: int | None = None
    first_id: int | None = None


def _first_object(text: str) -> int:
    """Skips any amount of text, since a capture may begin with HTTP headers or a shell's output."""
    return found.start() if (found := _START.search(text)) else 0


def _values(file: TextFile, imported: Imported) -> Iterator[tuple[int, object]]:
    """Yields each reply or streamed record, with its line. A large batch's records come before the rest of it."""
    line = None
    try:
        for line, value in json_objects(file, _first_object, MAX_TEXT, streamed="EventRecords"):
            try:
                msgspec.json.encode(value)  # Fails on text that is not Unicode.
            except UnicodeError:
                raise BadLine(file.name, line, "this is not UTF-8 text; save the file as UTF-8") from None
            except (RecursionError, ValueError, OverflowError):
                raise BadLine(file.name, line, "the JSON is nested too deeply or has too long a number") from None
            yield line, value
    except NotJson as error:
        end = error.last_line
        if line is None or not end.startswith('{"type"') or end.count("{") == end.count("}"):
            raise
        imported.rows += 1
        imported.skipped.add("cut off at the end of a stream", f"{file.name}, line {error.line}")
    if line is None:
        raise SchedlogError(f"{file.name} holds no JSON object. {_TAKEN}")


def _record(value: object) -> EventRecord:
    return msgspec.convert(value, WireRecord, strict=False).compact()


class Documents:
    """What the files hold. `newest` is the highest id that each instance is known to have given out."""

    def __init__(self, partition: str | None, imported: Imported) -> None:
        self.chunks: list[Chunk] = []
        self.dumps: list[Dump] = []
        self.newest: dict[str, int] = {}
        self._partition, self._imported = partition, imported
        self._batched, self._streamed = RecordFile(), RecordFile()  # A batch may interrupt a stream.
        self._batch_start = self._stream_start = 0
        self._stream: Chunk | None = None

    def read(self, path: Path) -> None:
        self._stream = None
        with TextFile(path) as file:
            for line, value in _values(file, self._imported):
                try:
                    if isinstance(value, Item):
                        self._batched.append(_record(value.value))
                    else:
                        self._take(file.name, cast("dict[str, Any]", value) if isinstance(value, dict) else {})
                        self._batch_start = len(self._batched)
                except msgspec.ValidationError as error:
                    raise BadLine(file.name, line, f"this is not as YuniKorn writes it: {error}") from None

    def _take(self, file: str, value: dict[str, Any]) -> None:
        if "timestampNano" in value or "objectID" in value:
            stream = self._stream or self._open_stream(None)
            self._streamed.append(_record(value))
            stream.records = self._streamed.since(self._stream_start)
        elif "LowestID" in value:
            self._take_batch(msgspec.convert(value, Batch, strict=False))
        elif "InstanceUUID" in value:
            self._open_stream(msgspec.convert(value["InstanceUUID"], str))
        elif "timestamp" in value and "queues" in value:
            self.dumps.append(Dump(msgspec.convert(value, WireDump, strict=False), self._partition))
        elif "status_code" in value and self._stream:
            self._imported.rows += 1
            self._imported.skipped.add("the error with which YuniKorn ended a stream", file)
        else:
            names = [f"YuniKorn's {name}" for key, name in _OTHER_REPLIES.items() if key in value]
            raise SchedlogError(f"{file} looks like {names[0] if names else 'JSON of another kind'}. {_TAKEN}")

    def _open_stream(self, instance: str | None) -> Chunk:
        self._stream_start = len(self._streamed)
        self._stream = Chunk(instance)
        self.chunks.append(self._stream)
        return self._stream

    def _take_batch(self, batch: Batch) -> None:
        for record in batch.records or ():
            self._batched.append(record.compact())
        records = self._batched.since(self._batch_start)
        self.newest[batch.instance] = max(batch.highest, self.newest.get(batch.instance, 0))
        if len(records) == batch.held:
            self.chunks.append(Chunk(batch.instance, records, batch.lowest, batch.lowest))
            return
        # A reply does not say where it starts or what count was asked for, so its end may be stray records.
        cut = len(records) - batch.stray if len(records) > batch.stray else len(records)
        self.chunks += [Chunk(batch.instance, part, batch.lowest) for part in (records[:cut], records[cut:])]
