"""Stream the JSON objects of a file, however it lays them out: one after another, one a line, or in an array."""

import json
import re
from collections.abc import Iterator
from typing import Final

from ..files import MAX_TITLE_LINES, BadLine, TextFile

_BLOCK_CHARS: Final = 2**18
_MAX_OBJECT_CHARS: Final = 2**27
_TITLE: Final = re.compile(rf"(?:\s*+[^{{}}\n]++\n){{0,{MAX_TITLE_LINES}}}")
_BETWEEN_OBJECTS: Final = re.compile(r"[\s,\[\]]*")
_decode: Final = json.JSONDecoder().raw_decode


class NotJson(BadLine):
    """`last_line` is the broken object's text, if it has only one line and the file ends with it."""

    last_line = ""


def json_objects(
    file: TextFile, title: re.Pattern[str] = _TITLE, most_chars: int = _MAX_OBJECT_CHARS
) -> Iterator[tuple[int, object]]:
    """Each with the line on which it starts. `title` matches what to skip before the first."""
    blocks = file.blocks(_BLOCK_CHARS)
    text = next(blocks, "")
    line, counted, place = 1, 0, _end_of(title, text, 0)
    ended = False
    while True:
        place = _end_of(_BETWEEN_OBJECTS, text, place)
        line, counted = line + text.count("\n", counted, place), place
        if ended and place == len(text):
            return
        try:
            value, place = _decode(text, place)
        except json.JSONDecodeError as error:
            # A string that does not end is reported where it starts, however far back that is.
            may_be_cut_off = len(text) - error.pos <= _BLOCK_CHARS or error.msg.startswith("Unterminated string")
            if ended or not may_be_cut_off:
                problem = NotJson(file.name, line + text.count("\n", place, error.pos), f"not JSON: {error.msg}")
                if ended and "\n" not in (rest := text[place:].strip()):
                    problem.last_line = rest
                raise problem from None
            text, place, counted = text[place:], 0, 0
            if (held := len(text)) > most_chars:
                raise BadLine(file.name, line, f"the object is longer than {most_chars:,} characters") from None
            text += "".join(next(blocks, "") for _ in range(1 + held // _BLOCK_CHARS))  # Doubling keeps retries cheap.
            ended = len(text) == held
        except (RecursionError, ValueError):
            raise BadLine(file.name, line, "the object is nested too deeply, or holds too long a number") from None
        else:
            yield line, value


def _end_of(pattern: re.Pattern[str], text: str, place: int) -> int:
    match = pattern.match(text, place)
    return match.end() if match else place
