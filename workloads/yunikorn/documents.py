"""Reads files of YuniKorn's replies: batches, streams and state dumps, one or many to a file."""

import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, cast

import msgspec

from ...schemas.errors import SchedlogError
from ..files import BadLine, TextFile
from ..importing.options import Imported
from .dumps import Dump, WireDump
from .records import Batch, Record, WireRecord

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
    "status_code": "reply to a request that failed",
}
_OWN_KEYS: Final = ("InstanceUUID", "timestampNano", "clusterName", "rmBuildInformation", *_OTHER_REPLIES)
_OWN_KEY: Final = re.compile(rf'"({"|".join(key for key in _OWN_KEYS if key != "clusters")})"\s*:')
_START: Final = re.compile(r"^[ \t]*(\{|\[\s*\{)", re.MULTILINE)
_SPACE: Final = re.compile(r"\s*")


def looks_like_yunikorn(head: str) -> bool:
    """Also true of the replies that are not imported, so that they are refused by name."""
    return bool(_START.search(head) and _OWN_KEY.search(head))


@dataclass(slots=True)
class Run:
    """Records that followed one another. No id of theirs is below `lowest`; `first_id` is set if it is known."""

    instance: str | None
    records: list[Record] = field(default_factory=list[Record])
    lowest: int | None = None
    first_id: int | None = None


class _JsonFile(TextFile):
    def values(self, imported: Imported) -> Iterator[tuple[int, Any]]:
        """Each JSON value, with its line. A reply is one line of any length, so `lines` will not do."""
        try:
            text = self._open_text().read(MAX_TEXT + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise SchedlogError(f"Cannot read {self.name}: {error}.") from None
        if len(text) > MAX_TEXT:
            raise SchedlogError(f"{self.name} holds more than 1 GiB of text. Split it between records.")
        if not (start := _START.search(text)):
            raise SchedlogError(f"{self.name} holds no JSON object. {_TAKEN}")
        decoder, offset, counted, line = json.JSONDecoder(), start.start(1), 0, 1
        while offset < len(text):
            line, counted = line + text.count("\n", counted, offset), offset
            try:
                value, end = decoder.raw_decode(text, offset)
                msgspec.json.encode(value)  # Fails on text that is not Unicode.
            except json.JSONDecodeError as error:
                if offset > start.start(1) and text.startswith('{"type"', offset) and "\n" not in text[offset:].strip():
                    imported.rows += 1
                    imported.skipped.add("cut off at the end of a stream", f"{self.name}, line {line}")
                    return
                raise BadLine(
                    self.name, error.lineno, f"this is not JSON at column {error.colno}: {error.msg}"
                ) from None
            except UnicodeError:
                raise BadLine(self.name, line, "this is not UTF-8 text; save the file as UTF-8") from None
            except (RecursionError, ValueError, OverflowError):
                raise BadLine(self.name, line, "the JSON is nested too deeply or has too long a number") from None
            yield line, value
            offset = space.end() if (space := _SPACE.match(text, end)) else end


class Documents:
    """What the files hold. `newest` is the highest id that each instance is known to have given out."""

    def __init__(self, partition: str | None, imported: Imported) -> None:
        self.runs: list[Run] = []
        self.dumps: list[Dump] = []
        self.newest: dict[str, int] = {}
        self._partition, self._imported = partition, imported
        self._shared: dict[object, object] = {}
        self._stream: Run | None = None

    def read(self, path: Path) -> None:
        self._stream = None
        with _JsonFile(path) as file:
            for line, value in file.values(self._imported):
                for item in cast("list[Any]", value) if isinstance(value, list) else [value]:
                    try:
                        self._take(file.name, cast("dict[str, Any]", item) if isinstance(item, dict) else {})
                    except msgspec.ValidationError as error:
                        raise BadLine(file.name, line, f"this is not as YuniKorn writes it: {error}") from None

    def _take(self, file: str, value: dict[str, Any]) -> None:
        if "timestampNano" in value or "objectID" in value:
            stream = self._stream or self._open_stream(None)
            stream.records.append(msgspec.convert(value, WireRecord, strict=False).compact(self._shared))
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

    def _open_stream(self, instance: str | None) -> Run:
        self._stream = Run(instance)
        self.runs.append(self._stream)
        return self._stream

    def _take_batch(self, batch: Batch) -> None:
        records = [record.compact(self._shared) for record in batch.records or ()]
        self.newest[batch.instance] = max(batch.highest, self.newest.get(batch.instance, 0))
        if len(records) == batch.held:
            self.runs.append(Run(batch.instance, records, batch.lowest, batch.lowest))
            return
        # A reply does not say where it starts or what count was asked for, so its end may be stray records.
        cut = len(records) - batch.stray if len(records) > batch.stray else len(records)
        self.runs += [Run(batch.instance, part, batch.lowest) for part in (records[:cut], records[cut:])]
