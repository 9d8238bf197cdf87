"""Scenario files: timed inputs as JSON objects, read as a stream and grouped into cycles."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import Any, Final, TypeAlias

from ..common.errors import BadRequest
from ..common.tables import split_title
from ..common.text import BadLine, TextFile, require_utf8
from ..common.times import iso_time, parse_time
from ..scheduler.driver.admission import vet
from ..schemas.events import Input, TimePassed
from ..schemas.requests import MAX_REQUEST_BYTES, build_request, parse_object

_STRING_OR_BRACE: Final = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}]')
_SIGN_OF_JSON: Final = re.compile(r'^\[\s*\]?$|[{}]|"\s*:')
_JSON_PLACE: Final = re.compile(r" at line (\d+) column (\d+)$")
_BETWEEN_OBJECTS: Final = " \t,[]"  # So a JSON array of the same objects is the same scenario.

TimedInput: TypeAlias = tuple[int, int | None, Input]
"""Holds the line on which an input starts, its `at` if it has one, and the input."""


def read_entries(file: TextFile, from_line: int = 1) -> Iterator[TimedInput]:
    """Raises BadLine on reaching one, after yielding everything before it."""
    lines = (numbered for numbered in file.lines() if numbered[1][0] != "#")
    last_at = at_ms = None
    for number, fields in _objects(file, dropwhile(lambda numbered: numbered[0] < from_line, _below_title(lines))):
        at = fields.pop("at", None)
        if at != last_at or type(at) is not type(last_at):
            try:
                last_at, at_ms = at, None if at is None else parse_time(at)
            except ValueError as error:
                raise BadLine(file.name, number, f"at: {error}") from None
        try:
            yield number, at_ms, vet(build_request(fields))
        except BadRequest as error:
            raise BadLine(file.name, number, str(error)) from None


def _below_title(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Skips a title: a few lines with no JSON in them, right above the first object. Other text is refused."""
    title, rest = split_title(lines, _SIGN_OF_JSON.search)
    first = list(islice(rest, 1))
    return chain(() if first and first[0][1][0] in "{[" else title, first, rest)


def group_cycles(name: str, entries: Iterable[TimedInput], start_ms: int) -> Iterator[tuple[int, list[Input]]]:
    """Yields the time and inputs of each cycle. A bad line ends the cycle that it is in, and is raised after it."""
    time_ms = start_ms
    inputs: list[Input] = []
    try:
        for line, at_ms, request in entries:
            if at_ms is not None and at_ms != time_ms:
                if at_ms < time_ms:
                    problem = f"at: time goes backwards, to {iso_time(at_ms)} from {iso_time(time_ms)}"
                    raise BadLine(name, line, problem)
                if inputs:
                    yield time_ms, inputs
                time_ms, inputs = at_ms, []
            inputs.append(request)
            if type(request) is TimePassed:
                yield time_ms, inputs
                inputs = []
    except BadLine:
        if inputs:
            yield time_ms, inputs
        raise
    if inputs:
        yield time_ms, inputs


def _objects(file: TextFile, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each object with its first line. One object to a line is the quick case; other layouts are scanned."""
    for number, line in lines:
        try:
            fields = parse_object(line)
        except BadRequest:
            pass
        else:
            yield number, fields
            continue
        while line := line.lstrip(_BETWEEN_OBJECTS):
            parts, line = _take_object(file, chain([(number, line)], lines))
            yield parts[0][0], _parse_parts(file, parts)
            number = parts[-1][0]


def _take_object(file: TextFile, lines: Iterator[tuple[int, str]]) -> tuple[list[tuple[int, str]], str]:
    """Returns the numbered lines of the object that starts here, and what follows it on the last of them."""
    parts: list[tuple[int, str]] = []
    depth = length = 0
    for number, line in lines:
        require_utf8(file.name, number, line)
        if not parts and line[0] != "{":
            problem = f'expected a JSON object such as {{"type": "TimePassed"}} or a # comment, found {line[:40]!r}'
            raise BadLine(file.name, number, problem)
        if parts and line[0] == "{" and not parts[-1][1].endswith(":"):
            break  # The next input begins, so this one was never closed.
        for token in _STRING_OR_BRACE.finditer(line):
            depth += (token[0] == "{") - (token[0] == "}")
            if depth == 0:
                return [*parts, (number, line[: token.end()])], line[token.end() :]
        parts.append((number, line))
        length += len(line)
        if length > MAX_REQUEST_BYTES:
            break
    return parts, ""


def _parse_parts(file: TextFile, parts: list[tuple[int, str]]) -> dict[str, Any]:
    try:
        return parse_object("\n".join(text for _, text in parts))
    except BadRequest as error:
        problem = str(error)
    if place := _JSON_PLACE.search(problem):
        number, text = parts[min(int(place[1]), len(parts)) - 1]
        column = int(place[2])
        near = text.encode()[max(0, column - 30) : column + 10].decode(errors="ignore")
        problem = f"{problem[: place.start()]}{f' on line {number}' if len(parts) > 1 else ''}, near {near!r}"
    raise BadLine(file.name, parts[0][0], problem)
