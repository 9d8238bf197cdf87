"""Streams the JSON objects of a file, however it lays them out: one after another, one a line, or in an array."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from ...common.tables import title_end
from ...common.text import BadLine, TextFile

_BLOCK_CHARS: Final = 2**18
_MAX_OBJECT_CHARS: Final = 2**27
_BETWEEN_OBJECTS: Final = re.compile(r"[\s,\[\]]*")
_BETWEEN_ITEMS: Final = re.compile(r"[\s,]*")
_decode: Final = json.JSONDecoder().raw_decode


class NotJson(BadLine):
    """`last_line` is the broken object's text, if it has only one line and the file ends with it."""

    last_line = ""


class Item(NamedTuple):
    """An item of a streamed array."""

    value: object


def _below_title(text: str) -> int:
    return title_end(text, lambda line: "{" in line or "}" in line)


def json_objects(
    file: TextFile,
    start_of: Callable[[str], int] = _below_title,
    most_chars: int = _MAX_OBJECT_CHARS,
    *,
    unwrap: bool = False,
    streamed: str | None = None,
) -> Iterator[tuple[int, object]]:
    """Yields each object with the line on which it starts. `start_of` finds the offset of the first one.

    With `unwrap`, an outermost object is not held whole: its keys, its values and the items of its arrays are yielded.

    `streamed` is the key of an array that may be too long to hold. If its object is not all in hand, each `Item` is
    yielded as it is read, and then the object with that array empty.
    """
    blocks = file.blocks(_BLOCK_CHARS)
    text = next(blocks, "")
    line, counted, place = 1, 0, start_of(text)
    ended = inside = False
    up_to_items = streamed and re.compile(rf'\{{[^{{}}\[\]]*"{re.escape(streamed)}"\s*:\s*\[(?=\s*\{{)')
    head = ""  # While an array is streamed, its object's text before the first item.
    while True:
        place = gap.end() if (gap := (_BETWEEN_ITEMS if head else _BETWEEN_OBJECTS).match(text, place)) else place
        line, counted = line + text.count("\n", counted, place), place
        if ended and place == len(text):
            if inside or head:
                raise NotJson(file.name, line, "not JSON: the file ends before its outermost object does")
            return
        if head and text.startswith("]", place):
            text, line = head + text[place:], line - head.count("\n")
            head, place, counted = "", 0, 0
        if unwrap and text.startswith((":", "}") if inside else "{", place):
            inside, place = text[place] != "}", place + 1
            continue
        try:
            value, place = _decode(text, place)
        except json.JSONDecodeError as error:
            # A string that does not end is reported where it starts, however far back that is.
            may_be_cut_off = len(text) - error.pos <= _BLOCK_CHARS or error.msg.startswith("Unterminated string")
            if ended or not may_be_cut_off:
                problem = NotJson(file.name, line + text.count("\n", place, error.pos), f"not JSON: {error.msg}")
                if ended and not head and "\n" not in (rest := text[place:].strip()):
                    problem.last_line = rest
                raise problem from None
            if up_to_items and not head and (found := up_to_items.match(text, place)):
                head, place = found[0], found.end()
                continue
            text, place, counted = text[place:], 0, 0
            if (held := len(text)) > most_chars:
                raise BadLine(file.name, line, f"the object is longer than {most_chars:,} characters") from None
            text += "".join(next(blocks, "") for _ in range(1 + held // _BLOCK_CHARS))  # Doubling keeps retries cheap.
            ended = len(text) == held
        except (RecursionError, ValueError):
            raise BadLine(file.name, line, "the object is nested too deeply, or holds too long a number") from None
        else:
            yield line, Item(value) if head else value
