"""YAML text as a tree of nodes that keep their literal text and their place.

The tree is built here, from libyaml's events and without recursion, because libyaml's own composer overflows the C
stack on deep nesting. Size and depth are counted with aliases expanded, so that a plain walk of the result is safe.
"""

import re
from functools import lru_cache
from typing import Any, Final, NoReturn, cast

import yaml
from msgspec import Struct

from .bounds import CHARS_PER_VALUE, MAX_NESTING, MAX_VALUES
from .problems import ConfigError, Problem, quoted

LINE_BREAK: Final = re.compile("\r\n|[\r\n\x85\u2028\u2029]")  # As libyaml counts lines.
_TOO_DEEP: Final = f"the YAML is nested over {MAX_NESTING} deep; flatten it"
_NULLS: Final = ("", "~", "null", "Null", "NULL")
_UNQUOTED: Final = ("maxapplications", "create", "parent", "enabled", "quotapreemptionenabled", "resourceweights")
_NULL_TAG: Final = "tag:yaml.org,2002:null"
_TEXT_TAGS: Final = ("!", "tag:yaml.org,2002:str")
_UNPRINTABLE: Final = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
# libyaml takes quadratic time over these.
_TAG_DIRECTIVE: Final = re.compile("(?<![^\r\n\x85\u2028\u2029\ufeff])%TAG")


class Node(Struct, gc=False):
    """A YAML value, with its place in the text."""

    line: int
    column: int


class Null(Node):
    """No value: nothing, `~` or `null`."""


class Scalar(Node):
    """A single value, as it was written."""

    text: str
    style: str  # Empty if plain; else a quote, `|` or `>`.


class Sequence(Node):
    """A YAML list."""

    items: list[Node]


class Mapping(Node):
    """`faults` are keys that are repeated or are no text: errors in a config, but not in the rest of a wrapper."""

    values: dict[str, Node] = {}
    keys: dict[str, Node] = {}
    faults: list[tuple[Node, str]] = []


def refuse(place: Node, code: str, message: str) -> NoReturn:
    raise ConfigError([Problem(code, place.line, place.column, message)]) from None


def _mapping(start: Node, children: list[Node]) -> Mapping:
    mapping = Mapping(start.line, start.column)
    merged: list[Node] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, Scalar):
            mapping.faults.append((key, "a key must be text; if this is a template, render it first"))
        elif key.text == "<<" and not key.style:
            merged += value.items if isinstance(value, Sequence) else [value]
        else:
            if first := mapping.keys.get(key.text):
                mapping.faults.append((key, f"{quoted(key.text)} is given twice; keep one"))
            mapping.keys[key.text] = first or key
            mapping.values[key.text] = value
    for source in merged:
        if not isinstance(source, Mapping):
            mapping.faults.append((source, "<< merges a mapping or a list of mappings"))
            continue
        mapping.faults += source.faults
        for name, value in source.values.items():
            mapping.values.setdefault(name, value)
            mapping.keys.setdefault(name, source.keys[name])
    return mapping


def _scalar(event: Any, line: int, column: int) -> Node:
    style = event.style or ('"' if event.tag in _TEXT_TAGS else "")
    if event.tag == _NULL_TAG or (not style and event.value in _NULLS):
        return Null(line, column)
    return Scalar(line, column, event.value, style)


class _Open(Struct, gc=False):
    """A list or mapping whose end has not come yet. `height` is that of its tallest child."""

    start: Node
    anchor: str | None
    size_before: int
    children: list[Node] = []
    height: int = 0


class _Composer:
    """Builds the tree from the parser's events, one at a time."""

    def __init__(self) -> None:
        self.stack = [_Open(Node(1, 1), None, 0)]
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.size = 0

    def take(self, event: Any) -> None:
        line, column = event.start_mark.line + 1, event.start_mark.column + 1
        if isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // CHARS_PER_VALUE
            self.size += size
            self._add(_scalar(event, line, column), size, 0, event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            self.stack.append(_Open(Node(line, column), event.anchor, self.size))
            self.size += 1
            self._check_depth(line, column, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close(isinstance(event, yaml.MappingEndEvent))
        elif isinstance(event, yaml.AliasEvent):
            self._alias(str(event.anchor), line, column)
        else:
            self.anchors.clear()
        if self.size > MAX_VALUES:
            message = f"with its aliases expanded the text has over {MAX_VALUES:,} values; make it smaller"
            refuse(Node(line, column), "too-large", message)

    def _close(self, is_mapping: bool) -> None:
        done = self.stack.pop()
        start = done.start
        node = _mapping(start, done.children) if is_mapping else Sequence(start.line, start.column, done.children)
        self._add(node, self.size - done.size_before, done.height + 1, done.anchor)

    def _alias(self, name: str, line: int, column: int) -> None:
        if name not in self.anchors:
            message = f"no anchor {quoted(name)} ends before this alias; define it earlier, and not around its alias"
            refuse(Node(line, column), "syntax", message)
        node, size, height = self.anchors[name]
        self.size += size
        self._check_depth(line, column, height)
        self._add(node, size, height, None)

    def _check_depth(self, line: int, column: int, height: int) -> None:
        if len(self.stack) - 1 + height > MAX_NESTING:
            refuse(Node(line, column), "too-large", _TOO_DEEP)

    def _add(self, node: Node, size: int, height: int, anchor: str | None) -> None:
        parent = self.stack[-1]
        parent.children.append(node)
        if height > parent.height:
            parent.height = height
        if anchor:
            self.anchors[anchor] = (node, size, height)


def _place_of(text: str, offset: int) -> Node:
    lines = LINE_BREAK.split(text[:offset])
    return Node(len(lines), len(lines[-1]) + 1)


def _refuse_yaml(text: str, error: Any) -> NoReturn:
    place = Node(error.problem_mark.line + 1, error.problem_mark.column + 1)
    if "nesting depth" in error.problem:  # libyaml reads ahead, so it can reach its own bound before we reach ours.
        refuse(place, "too-large", _TOO_DEEP)
    line = "".join(LINE_BREAK.split(text)[place.line - 1 : place.line])
    advice = "indent with spaces, not tabs" if line[place.column - 1 : place.column] == "\t" else None
    if error.context == "while scanning an alias":
        advice = 'put * in quotes: "*"'
    refuse(place, "syntax", f"not YAML: {error.problem}; {advice or 'check the indentation, colons and quotes'}")


@lru_cache(maxsize=1)  # A load reads its text twice: to take it out of its wrapper, and for its meaning.
def read_documents(text: str) -> list[Node]:
    """Returns the documents of a YAML text that are not empty. Nothing may change them. Raises ConfigError."""
    if found := _UNPRINTABLE.search(text):
        message = f"the character U+{ord(found[0]):04X} is not allowed in YAML; remove it, and save the file as UTF-8"
        refuse(_place_of(text, found.start()), "syntax", message)
    if "%TAG" in text and (found := _TAG_DIRECTIVE.search(text)):
        refuse(_place_of(text, found.start()), "syntax", "%TAG directives are not supported; remove this line")
    composer = _Composer()
    parser: Any = yaml.CBaseLoader(text)
    try:
        for event in iter(parser.get_event, None):
            composer.take(event)
    except yaml.MarkedYAMLError as error:
        _refuse_yaml(text, error)
    except (yaml.YAMLError, UnicodeError):
        refuse(composer.stack[-1].start, "syntax", "not YAML: a tag or an escape after this point is not UTF-8")
    return [node for node in composer.stack[0].children if not isinstance(node, Null)]


def plain(node: Node, typed: bool = False) -> Any:
    """Turns a node into plain dicts and lists, which can be changed and written as YAML again.

    Everything stays text, except the numbers and flags that may not be quoted.
    """
    if isinstance(node, Mapping):
        values = ((key, value) for key, value in node.values.items() if not isinstance(value, Null))
        weights = typed and all(isinstance(value, Scalar | Null) for value in node.values.values())
        return {
            key: plain(value, key in _UNQUOTED or (weights and key not in ("name", "value"))) for key, value in values
        }
    if isinstance(node, Sequence):
        return [plain(item) for item in node.items if not isinstance(item, Null)]
    text = cast(Scalar, node).text
    return yaml.safe_load(text) if typed else text
