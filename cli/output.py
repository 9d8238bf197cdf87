"""Everything that the commands print goes through here, so that a name from a log stays text.

Tables are laid out here and not by rich, which takes about a millisecond a row and cuts cells to fit the screen.
"""

import os
import re
import sys
import time
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from operator import add
from typing import Final, Literal, TypeAlias

import typer

from .. import api

Style: TypeAlias = Literal["bold", "dim", "green", "red", "yellow"]

LOADING: Final = "Loading events"

_BAR_DELAY_S: Final = 0.5
_WIDEST_PADDING: Final = 80  # One huge cell overflows its column, and does not widen every row.
_BEYOND_ASCII: Final = re.compile("[^\0-~]")
_NUMBER: Final = re.compile(r"-?[0-9][0-9,.]*( ?[a-zA-Z%]{1,3})?|-?")


def safe(value: object) -> str:
    """Returns one line of text, with control characters, direction overrides and the like spelt out."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def _styled(text: str, style: Style | None) -> str:
    if style is None or not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return typer.style(text, **({style: True} if style in ("bold", "dim") else {"fg": style}))  # pyright: ignore


def print_line(text: object = "", style: Style | None = None) -> None:
    sys.stdout.write(_styled(safe(text), style) + "\n")


def print_paragraph(text: str, style: Style | None = None) -> None:
    """Prints a line under an empty one."""
    print_line()
    print_line(text, style)


def print_lines(lines: Iterable[str]) -> None:
    """Streams any number of lines."""
    _write_lines(map(safe, lines))


def print_file(text: str) -> None:
    """Prints text of several lines, which keeps its tabs."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    shown = ["\t".join(map(safe, line.split("\t"))) for line in lines]
    _write_lines(shown)
    if shown != lines:
        print_note("Characters that cannot be shown are spelt out. --json gives the exact text.")


def _write_lines(lines: Iterable[str]) -> None:
    write = sys.stdout.write
    for line in lines:
        write(line + "\n")


def print_note(text: str) -> None:
    """Prints a remark on stderr, where it cannot spoil JSON or a pipe. It may have several lines."""
    sys.stderr.write("".join(f"{safe(line)}\n" for line in text.split("\n")))


def print_error(message: str) -> None:
    print_note(f"Error: {message}")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,}" if type(value) is int else safe(value)


def _padded(cells: Sequence[str], to_right: bool) -> list[str]:
    widths = list(map(len if "".join(cells).isascii() else _width, cells))
    widest = max((width for width in set(widths) if width <= _WIDEST_PADDING), default=0)
    gaps = [" " * (widest - width) for width in widths]
    return list(map(add, gaps, cells) if to_right else map(add, cells, gaps))


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str | None = None,
    right: Collection[str] | None = None,
) -> None:
    """Prints a table in which no cell is cut or wrapped. None is blank and an int gets thousands separators.

    `right` names the columns to align right; by default, those that hold only numbers. A title starts a new
    paragraph.
    """
    table = [[safe(header) for header in headers], *(tuple(map(_cell, row)) for row in rows)]
    columns = [
        _padded(cells, header in right if right is not None else all(map(_NUMBER.fullmatch, cells[1:])))
        for header, cells in zip(headers, zip(*table, strict=True), strict=True)
    ]
    lines = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    if title:
        print_paragraph(title, "bold")
    print_line(next(lines, ""), "dim")
    sys.stdout.write("\n".join([*lines, ""]))


def print_filled_columns(
    title: str | None, headers: Sequence[str], rows: Sequence[Sequence[object]], right: Collection[str] | None = None
) -> None:
    """Prints a table without the columns that no row fills. A row may stop short."""
    kept = [index for index in range(len(headers)) if any(index < len(row) and row[index] for row in rows)]
    cells = [[row[index] if index < len(row) else None for index in kept] for row in rows]
    print_table([headers[index] for index in kept], cells, title=title, right=right)


def print_fields(fields: Iterable[tuple[str, object]], *, title: str | None = None) -> None:
    """Prints a summary: one label and its value on each line."""
    pairs = list(fields)
    if title:
        print_line(title, "bold")
    labels = _padded([safe(label) for label, _ in pairs], to_right=False)
    _write_lines(f"{label}  {_cell(value)}".rstrip() for label, (_, value) in zip(labels, pairs, strict=True))


@cache
def _json_encoder() -> Callable[[object], bytes]:
    from msgspec.json import Encoder

    return Encoder(enc_hook=str, decimal_format="number").encode


def _json_escape(match: re.Match[str]) -> str:
    units = match[0].encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)


def _ascii_json(encoded: bytes) -> str:
    text = encoded.decode()
    return text if text.isascii() and "\x7f" not in text else _BEYOND_ASCII.sub(_json_escape, text)


def print_json(value: object) -> None:
    """Prints one document, in ASCII. Dataclasses, dates and decimals are understood; NaN becomes null."""
    from msgspec import json

    _write_lines([_ascii_json(json.format(_json_encoder()(value), indent=2))])


def print_json_lines(values: Iterable[object]) -> None:
    """Streams one document a line."""
    _write_lines(map(_ascii_json, map(_json_encoder(), values)))


@contextmanager
def progress_bar(description: str) -> "Generator[api.Progress | None]":
    """Yields a callback for (done, total), or None if stderr is no terminal.

    The bar shows only once the work proves long.
    """
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        show: api.Progress | None = None
        next_draw = time.monotonic() + _BAR_DELAY_S

        def report(done: int, total: int | None) -> None:
            nonlocal show, next_draw
            if (now := time.monotonic()) >= next_draw:
                show = show or stack.enter_context(_rich_bar(description))
                show(done, total)
                next_draw = now + 0.1

        yield report


def progress_bar_beside_lines(description: str) -> "AbstractContextManager[api.Progress | None]":
    """Shows a bar only if stdout is a file, since it would garble lines on the same screen or in a pager."""
    return progress_bar(description) if sys.stdout.seekable() and not sys.stdout.isatty() else nullcontext()


@contextmanager
def _rich_bar(description: str) -> "Generator[api.Progress]":
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = (label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task(safe(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
