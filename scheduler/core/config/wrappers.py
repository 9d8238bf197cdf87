"""Find queues.yaml in a ConfigMap, Helm values or any other YAML, and lead its lines back to the user's file."""

import base64
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from msgspec import Struct

from .bounds import MAX_CONFIG_BYTES, MAX_FILE_BYTES, MAX_WRAPPERS
from .document import LINE_BREAK, Mapping, Node, Null, Scalar, Sequence, read_documents, refuse
from .problems import ConfigError, Problem, quoted

_START: Final = Node(1, 1)
_GROUP_KEY: Final = "service.policyGroup"
_DEFAULTS: Final = "yunikorn-defaults"
_OVERRIDES: Final = "yunikorn-configs"
_MOST_COPIES: Final = 100


class _Embedded(NamedTuple):
    """A config's text and the value that holds it. Lines of a `verbatim` one are lines of the outer text."""

    text: str
    place: Node
    verbatim: bool = False


class _Holder(NamedTuple):
    """Mappings that act as one ConfigMap's keys, and the name of that ConfigMap."""

    name: str
    mappings: list[Mapping]

    def get(self, key: str) -> Node | None:
        found = (mapping.values.get(key) for mapping in self.mappings)
        return next((node for node in found if node and not isinstance(node, Null)), None)


class Source(Struct):
    """A text, and the wrappers that it was found in, outermost first. An empty text has no `document`."""

    text: str
    layers: list[tuple[str, _Embedded]] = []
    document: Node | None = None

    def in_file(self, problems: Iterable[Problem]) -> list[Problem]:
        """Returns the problems of this text, with the lines and columns of the outermost one."""
        moved = list(problems)
        for outer, inner in reversed(self.layers if moved else []):
            line, column = inner.place.line, inner.place.column
            if inner.verbatim:
                indent = _indent(outer, inner)
                moved = [each._replace(line=line + each.line, column=indent + each.column) for each in moved]
            else:
                moved = [
                    Problem(each.code, line, column, f"{each.message} (line {each.line} of the text in this value)")
                    for each in moved
                ]
        return moved


def _indent(outer: str, inner: _Embedded) -> int:
    pairs = zip(LINE_BREAK.split(outer)[inner.place.line :], LINE_BREAK.split(inner.text), strict=False)
    return next((max(len(written) - len(line), 0) for written, line in pairs if line), 0)


def _text(node: Node | None) -> str:
    return node.text if isinstance(node, Scalar) else ""


def _holders(node: Node, name: str = "") -> Iterator[_Holder]:
    if isinstance(node, Sequence):
        for item in node.items:
            yield from _holders(item)
    elif isinstance(node, Mapping):
        yield _Holder(name, [node])
        parts = {key: part for key in ("data", "binaryData") if isinstance(part := node.values.get(key), Mapping)}
        if parts:
            metadata = node.values.get("metadata")
            named = metadata if isinstance(metadata, Mapping) else node
            yield _Holder(_text(named.values.get("name")), list(parts.values()))
        for key, value in node.values.items():
            for child in parts[key].values.values() if key in parts else [value]:
                if isinstance(child, Mapping | Sequence):
                    yield from _holders(child, _DEFAULTS if key == "yunikornDefaults" else "")


def _is_config_map(node: Node) -> bool:
    if not isinstance(node, Mapping):
        return False
    items = node.values.get("items")  # As `kubectl get` lists them.
    listed = items.items if isinstance(items, Sequence) else []
    return _text(node.values.get("kind")) == "ConfigMap" or any(_is_config_map(item) for item in listed)


def _unzipped(node: Scalar) -> _Embedded:
    try:
        packed = base64.b64decode("".join(node.text.split()), validate=True)
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            refuse(node, "too-large", f"this unpacks to over {MAX_CONFIG_BYTES:,} bytes, the most for a config")
        return _Embedded(data.decode(), node)
    except (ValueError, OSError, EOFError, zlib.error):
        refuse(node, "wrapper", "this is not base64 of gzip of UTF-8 text; make it with `gzip -c queues.yaml | base64`")


def _embedded(node: Node, zipped: bool = False) -> _Embedded:
    if not isinstance(node, Scalar):
        refuse(node, "wrapper", "the config must be text here; put | after the key's colon")
    return _unzipped(node) if zipped else _Embedded(node.text, node, node.style == "|")


def _config_in(holder: _Holder, group: str) -> tuple[Node, bool] | None:
    for key in (f"{group}.yaml.gz", f"{group}.yaml"):
        if node := holder.get(key):
            for place, message in (fault for mapping in holder.mappings for fault in mapping.faults):
                if _text(place) == key:
                    refuse(place, "wrapper", message)
            return node, key.endswith(".gz")
    return None


def _candidates(documents: list[Node]) -> list[_Embedded]:
    holders = [holder for document in documents for holder in _holders(document)]
    pair = [holder for name in (_OVERRIDES, _DEFAULTS) for holder in holders if holder.name == name]
    shared_group = next((group for holder in pair if (group := _text(holder.get(_GROUP_KEY)))), "")
    found: list[tuple[str, Node, bool]] = []
    for holder in holders:
        own_group = "" if holder.name == _DEFAULTS else _text(holder.get(_GROUP_KEY))
        group = own_group or (holder.name in (_OVERRIDES, _DEFAULTS) and shared_group) or "queues"
        if config := _config_in(holder, group[:253]):  # The longest key of a ConfigMap.
            found.append((holder.name, *config))
    for document in documents:
        if isinstance(document, Mapping) and _text(old_style := document.values.get("configuration", document)):
            found.append((_DEFAULTS, old_style, False))
    if any(name == _OVERRIDES for name, _, _ in found):
        found = [each for each in found if each[0] != _DEFAULTS]
    if len(found) > _MOST_COPIES:
        refuse(found[_MOST_COPIES][1], "too-large", f"the file holds over {_MOST_COPIES} configs; keep one")
    return [_embedded(node, zipped) for _, node, zipped in found]


def _find(documents: list[Node]) -> _Embedded | None:
    """Returns the config inside these documents, or None if they are a bare one."""
    bare = [each for each in documents if isinstance(each, Mapping) and "partitions" in each.values]
    if bare and len(documents) > 1:
        refuse(documents[1], "syntax", "a bare config is one YAML document; remove the others")
    if not documents or (bare and all(key in ("partitions", "checksum") for key in bare[0].values)):
        return None
    found = _candidates(documents)
    if any(each.text != found[0].text for each in found):
        message = f"this is one of {len(found)} queue configs in the file, and they differ; keep one"
        raise ConfigError(Problem("wrapper", each.place.line, each.place.column, message) for each in found)
    if found:
        return found[0]
    first = documents[0]
    if bare or (len(documents) == 1 and isinstance(first, Mapping) and list(first.values) in ([], ["checksum"])):
        return None
    config_map = next(filter(_is_config_map, documents), None)
    if config_map is None:
        keys = list(first.values) if isinstance(first, Mapping) else []
        start = f" (the first key is {quoted(keys[0])})" if keys else ""
        refuse(
            first, "syntax", f"no queue config here{start}; expected `partitions` at the top, or a `queues.yaml` key"
        )
    return _Embedded("", config_map)


def _check_size(text: str, most: int, what: str, advice: str) -> None:
    if len(text) > most or len(text.encode(errors="replace")) > most:
        refuse(_START, "too-large", f"{what} has over {most:,} bytes; {advice}")


def _descend(source: Source) -> None:
    """Moves `source` inwards to the bare config. After an error it holds the text that the error is in."""
    _check_size(source.text, MAX_FILE_BYTES, "the file", "put the queue config in a file of its own")
    while inner := _find(documents := read_documents(source.text)):
        if len(source.layers) == MAX_WRAPPERS:
            source.text = ""
            refuse(inner.place, "too-large", f"the config is inside over {MAX_WRAPPERS} wrappers; take it out")
        source.layers.append((source.text, inner))
        source.text = inner.text
    _check_size(source.text, MAX_CONFIG_BYTES, "the config", "share settings with anchors, or list users in one limit")
    source.document = documents[0] if documents else None


def locate(text: str, even_if_broken: bool = False) -> Source:
    """Returns the bare config in a text. Raises ConfigError.

    With `even_if_broken`, a broken config still leaves its wrapper, so that refusing it journals only the config.
    """
    source = Source(text)
    try:
        _descend(source)
    except ConfigError as error:
        if not (even_if_broken and source.layers and source.text):
            raise ConfigError(source.in_file(error.problems)) from None
    return source
