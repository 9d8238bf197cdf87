"""Events to Avro bodies and back.

An Avro record is its fields end to end, and most of an event's fields are null. So each event type gets its own
encoder and decoder, compiled on first use from the schema and the class. The bytes are exactly fastavro's, with map
keys sorted.
"""

import json
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, Final, NamedTuple

from msgspec import structs

from . import wire
from .errors import BadRecord
from .events import EVENT_TYPES, Event
from .formats import schema_text

_HEADER_FIELDS: Final = 3  # seq, time and type: the only ones that cannot be null.
_UNDECODABLE: Final = (LookupError, TypeError, ValueError, EOFError, OverflowError, MemoryError)


class _Field(NamedTuple):
    name: str
    kind: str  # string, long, boolean, amounts, record or other
    avro_type: Any
    members: "list[_Field]"


def _layout(fields: list[dict[str, Any]]) -> list[_Field]:
    layout: list[_Field] = []
    for field in fields:
        avro_type: Any = field["type"][1]
        spelled_out: Any = {"type": avro_type} if isinstance(avro_type, str) else avro_type
        kind = "amounts" if spelled_out == {"type": "map", "values": "long"} else spelled_out["type"]
        members = _layout(spelled_out["fields"]) if kind == "record" else []
        known = kind in ("string", "long", "boolean", "amounts", "record")
        layout.append(_Field(field["name"], kind if known else "other", avro_type, members))
    return layout


def _nullable(write: Callable[[Any], bytes]) -> Callable[[Any], bytes]:
    return lambda value: wire.NULL if value is None else wire.PRESENT + write(value)


def _not_null(found: bytes) -> Exception:
    return ValueError("it has a field that its type does not") if any(found) else EOFError()


_WRITE: Final = {
    "string": "strings[e.{0}]",
    "boolean": "booleans[e.{0}]",
    "long": "(NULL if e.{0} is None else PRESENT + write_long(e.{0}))",
    "amounts": "(NULL if e.{0} is None else amounts[tuple(e.{0}.items())])",
    "other": "(NULL if e.{0} is None else PRESENT + write_{0}(e.{0}))",
}
_READ: Final = {
    # One byte holds the length of a string of up to 63 bytes.
    "string": "if (n := b[p + 1]) & 129: {0}, p = read_string(b, p + 1)\n"
    "else: s = p + 2; p = s + (n >> 1); {0} = b[s:p].decode()",
    "boolean": "{0} = b[p + 1] != 0; p += 2",
    "long": "{0}, p = read_long(b, p + 1)",
    "amounts": "{0}, p = read_amounts(b, p + 1)",
    "other": "{0}, p = read_{0}(b, p + 1)",
}
_SHARED: Final[dict[str, Any]] = {
    "NULL": wire.NULL,
    "PRESENT": wire.PRESENT,
    "booleans": {None: wire.NULL, False: b"\x02\x00", True: b"\x02\x01"},
    "strings": wire.Memo(_nullable(wire.write_string)),
    "amounts": wire.Memo(_nullable(wire.write_amounts)),
    "times": wire.Memo(wire.write_long),
    "not_null": _not_null,
    "write_long": wire.write_long,
    "read_long": wire.read_long,
    "read_string": wire.read_string,
    "read_amounts": wire.remembering_last(wire.read_amounts),
}


def _indent(lines: list[str]) -> list[str]:
    return [f"    {part}" for line in lines for part in line.split("\n")]


class _Compiler:
    """Writes the source of one event type's encoder and decoder."""

    def __init__(self, event_type: type[Event], layout: list[_Field]) -> None:
        self._type = event_type
        self._layout = layout
        self._names = set(event_type.__struct_fields__)
        self._scope: dict[str, Any] = {**_SHARED, "cls": event_type}
        for field in self._leaves(layout):
            if field.kind == "other":
                self._scope[f"write_{field.name}"], self._scope[f"read_{field.name}"] = wire.fastavro_pair(
                    field.avro_type
                )

    def _leaves(self, fields: list[_Field]) -> list[_Field]:
        """Those of the fields, or of their members, that this type has."""
        return [leaf for field in fields for leaf in field.members or [field] if leaf.name in self._names]

    def _runs(self, fields: list[_Field]) -> Iterator[_Field | bytes]:
        """The fields that this type has, with each run of others as its null bytes."""
        nulls = b""
        for field in fields:
            if not self._leaves([field]):
                nulls += wire.NULL
                continue
            if nulls:
                yield nulls
            nulls = b""
            yield field
        if nulls:
            yield nulls

    def _writes(self, fields: list[_Field]) -> str:
        parts: list[str] = []
        for run in self._runs(fields):
            if isinstance(run, bytes):
                parts.append(repr(run))
            elif run.members:
                unset = " and ".join(f"e.{leaf.name} is None" for leaf in self._leaves([run]))
                parts.append(f"(NULL if {unset} else b''.join((PRESENT, {self._writes(run.members)})))")
            else:
                parts.append(_WRITE[run.kind].format(run.name))
        return ", ".join(parts)

    def _reads(self, fields: list[_Field]) -> list[str]:
        lines: list[str] = []
        for run in self._runs(fields):
            if isinstance(run, bytes):
                test = "b[p]" if len(run) == 1 else f"not b.startswith({run!r}, p)"
                lines += [f"if {test}: raise not_null(b[p : p + {len(run)}])", f"p += {len(run)}"]
                continue
            present = ["p += 1", *self._reads(run.members)] if run.members else [_READ[run.kind].format(run.name)]
            unset = " = ".join(leaf.name for leaf in self._leaves([run]))
            lines += ["if b[p]:", *_indent(present), f"else: {unset} = None; p += 1"]
        return lines

    def _compile(self, signature: str, body: list[str]) -> Callable[..., Any]:
        # Only names that the event class declares reach the source, whatever a log's schema says.
        exec("\n".join([f"def compiled({signature}):", *_indent(body)]), self._scope)
        return self._scope["compiled"]

    def encoder(self) -> Callable[[Event], bytes]:
        header = f"write_long(e.seq), times[e.time], {wire.write_string(self._type.__name__)!r}"
        return self._compile("e", [f"return b''.join(({header}, {self._writes(self._layout)}))"])

    def decoder(self) -> Callable[[bytes, int, int, int], tuple[Event, int]]:
        stored = [leaf.name for leaf in self._leaves(self._layout)]
        needed = [field.name for field in structs.fields(self._type) if field.required]
        needed = [name for name in needed if name not in _optional_names(self._type)]
        check = f"if {' or '.join(f'{name} is None' for name in needed)}: raise ValueError('it lacks a field')"
        arguments = ", ".join(f"{name}={name}" for name in ["seq", "time", *stored])
        body = [*self._reads(self._layout), *([check] if needed else []), f"return cls({arguments}), p"]
        return self._compile("b, p, seq, time", body)


def _optional_names(event_type: type[Event]) -> set[str]:
    return {field.name for field in structs.fields(event_type) if type(None) in getattr(field.type, "__args__", ())}


class Codec:
    """Encodes and decodes under one schema. Get one from `codec_for`."""

    def __init__(self, text: str) -> None:
        self.schema_text = text
        self._layout = _layout(json.loads(text)["fields"][_HEADER_FIELDS:])
        self._encoders: dict[type[Event], Callable[[Event], bytes]] = {}
        self._decoders: dict[bytes, Callable[[bytes, int, int, int], tuple[Event, int]]] = {}
        self._read_time = wire.remembering_last(wire.read_long)

    def encode(self, event: Event) -> bytes:
        try:
            encoder = self._encoders[type(event)]
        except KeyError:
            encoder = self._encoders[type(event)] = self._compiled(type(event), _Compiler.encoder)
        return encoder(event)

    def decode(self, data: bytes, at: int = 0) -> tuple[Event, int]:
        """The event whose body starts at `at`, and where that body ends."""
        try:
            seq, at = wire.read_long(data, at)
            time, at = self._read_time(data, at)
            end = at + 1 + (data[at] >> 1)
            name = data[at + 1 : end]
            return (self._decoders.get(name) or self._new_decoder(name))(data, end, seq, time)
        except _UNDECODABLE as error:
            cause = "it is cut short" if isinstance(error, IndexError | EOFError) else error
            raise BadRecord(f"not an event: {cause}") from error

    def decode_all(self, data: bytes) -> list[Event]:
        """The events whose bodies lie end to end in `data`."""
        events: list[Event] = []
        decode, at, end = self.decode, 0, len(data)
        while at < end:
            event, at = decode(data, at)
            events.append(event)
        return events

    def _new_decoder(self, name: bytes) -> Callable[[bytes, int, int, int], tuple[Event, int]]:
        event_type = EVENT_TYPES.get(name.decode(errors="replace"))
        if event_type is None:
            raise ValueError(f"this release knows no type {name.decode(errors='replace')!r}")
        decoder = self._decoders[name] = self._compiled(event_type, _Compiler.decoder)
        return decoder

    def _compiled(self, event_type: type[Event], half: Callable[[_Compiler], Any]) -> Any:
        try:
            return half(_Compiler(event_type, self._layout))
        except Exception as error:  # The schema comes from the log, and fastavro has no one error for a bad one.
            raise BadRecord(f"the log's schema cannot hold a {event_type.__name__}: {error!r}") from error


_current_text: Final = cache(schema_text)


def codec_for(text: str | None = None) -> Codec:
    """The codec of a log's schema text; by default, of the current format."""
    return _codec_of(_current_text() if text is None else text)


@lru_cache(maxsize=16)
def _codec_of(text: str) -> Codec:
    try:
        return Codec(text)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise BadRecord(f"not a schedlog schema: {error}") from error
