"""Read a text file line by line, plain or gzip, and know how far along the reading is."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Final, Self

from ..common.errors import SchedlogError
from ..schemas.requests import MAX_REQUEST_BYTES

STANDARD_INPUT: Final = "-"
MAX_LINE_CHARS: Final = MAX_REQUEST_BYTES
MAX_TITLE_LINES: Final = 10
_HEAD_CHARS: Final = 65_536
_GZIP_MAGIC: Final = b"\x1f\x8b"


class BadLine(SchedlogError):
    """A line of an input file cannot be used."""

    def __init__(self, file: str, line: int, problem: str) -> None:
        super().__init__(f"{file}, line {line}: {problem}")
        self.line = line


class TextFile:
    """A context manager. `size` is in bytes on disk, and None for a pipe."""

    def __init__(self, path: str | Path) -> None:
        piped = str(path) == STANDARD_INPUT
        self.name = "standard input" if piped else str(path)
        try:
            source = sys.stdin.fileno() if piped else os.path.expanduser(path)
            self._raw = io.BufferedReader(io.FileIO(source, closefd=not piped))
        except OSError as error:
            raise SchedlogError(f"Cannot read {self.name}: {error.strerror}.") from None
        self.size = os.fstat(self._raw.fileno()).st_size if self._raw.seekable() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._raw.close()

    def bytes_read(self) -> int:
        return 0 if self.size is None else self._raw.tell()

    def head(self) -> str:
        """The start of the text, for telling its format. It may end in the middle of a line."""
        return next(self.blocks(_HEAD_CHARS), "")

    def blocks(self, chars: int) -> Iterator[str]:
        """The text in pieces of that size, for a format whose lines may have any length."""
        try:
            text = self._open_text()
            while block := text.read(chars):
                yield block
        except (OSError, EOFError, zlib.error) as error:
            raise SchedlogError(f"{self.name} cannot be read: {error}.") from None

    def _open_text(self) -> io.TextIOWrapper:
        data = gzip.GzipFile(fileobj=self._raw) if self._raw.peek(2).startswith(_GZIP_MAGIC) else self._raw
        # Bad bytes are kept, so that the error comes at their line and not at the start of their block.
        self._text = io.TextIOWrapper(data, encoding="utf-8-sig", errors="surrogateescape")
        return self._text

    def lines(self, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, with its number. It is stripped, unless a tab at an end may part two cells."""
        number = 0
        try:
            read_line = self._open_text().readline
            while line := read_line(MAX_LINE_CHARS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARS:
                    raise BadLine(self.name, number, f"the line is longer than {MAX_LINE_CHARS:,} characters")
                if stripped := line.strip():
                    yield number, line.rstrip("\n") if keep_ends else stripped
        except (OSError, EOFError, zlib.error) as error:
            raise BadLine(self.name, number + 1, f"the file cannot be read from here on: {error}") from None

    def require_utf8(self, number: int, line: str) -> None:
        """For a line that is used. Comments may be in any encoding."""
        try:
            line.encode()
        except UnicodeEncodeError:
            raise BadLine(self.name, number, "this is not UTF-8 text; save the file as UTF-8") from None
