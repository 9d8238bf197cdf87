"""Which schema a log's records are under: the one in its first event, until a FormatChanged gives another."""

import io
import json
from contextlib import suppress
from importlib import import_module
from typing import Any

from ..common.errors import BadRecord
from ..schemas import wire
from ..schemas.codec import Codec, codec_for
from ..schemas.events import FormatChanged, LogOpened
from ..schemas.formats import FORMAT
from .errors import NewerFormat


def _refuse_newer(version: int) -> None:
    if version > FORMAT:
        raise NewerFormat(
            f"The log uses format {version}, and this release of schedlog knows formats up to {FORMAT}. "
            "Upgrade schedlog to use it."
        )


def codec_after(declaration: LogOpened | FormatChanged) -> Codec:
    _refuse_newer(declaration.format)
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
        _refuse_newer(_declared_format(text, data))
    return codec_for(text)


def _declared_format(text: str, data: bytes) -> int:
    """Reads the format's number with fastavro, since a later LogOpened may not fit this release's class."""
    fastavro: Any = import_module("fastavro")
    with suppress(Exception):  # fastavro has no one error for bad input, and the chain will report the damage.
        return int(fastavro.schemaless_reader(io.BytesIO(data), json.loads(text), None)["log"]["format"])
    return FORMAT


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
