"""Reads the files that users name. This is the one place where their bytes become text.

Every file is UTF-8, and no other encoding is guessed. Decoding never fails: a byte that is not UTF-8 is kept as a lone
surrogate, and a reader calls `require_utf8` on the text that it uses. So the error names the right line, and a stray
byte in a comment need not stop anything.
"""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Final, Self, TypeAlias

from .errors import SchedlogError

STANDARD_INPUT: Final = "-"
MAX_LINE_CHARS: Final = 768 * 1024  # The largest request fits on one line.
_HEAD_CHARS: Final = 65_536
_GZIP_MAGIC: Final = b"\x1f\x8b"

NumberedLine: TypeAlias = tuple[int, str]


class BadLine(SchedlogError):
    """A line of an input file cannot be used."""

    def __init__(self, file: str, line: int, problem: str) -> None:
        super().__init__(f"{file}, line {line}: {problem}")
        self.line = line


def _decoded(data: IO[bytes] | gzip.GzipFile) -> io.TextIOWrapper:
    """Drops a byte-order mark, and reads every kind of line end as a newline."""
    return io.TextIOWrapper(data, encoding="utf-8-sig", errors="surrogateescape")


def require_utf8(file: str, line: int, text: str) -> None:
    """Raises BadLine if the text, which starts on that line, has a byte that was not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line += text.count("\n", 0, error.start)
        raise BadLine(file, line, "this is not UTF-8 text; save the file as UTF-8") from None


def escape_stray_bytes(text: str) -> str:
    r"""Spells out each byte that was not UTF-8, as in `mod\xe8le`, so that texts which differ in one stay different."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def read_bytes(path: str | Path, what: str, max_bytes: int = 64 * 1024) -> bytes:
    """Reads all of a small file, such as a key. `what` names the kind of file in errors."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise SchedlogError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if len(content) > max_bytes:
        limit = f"{max_bytes >> 20} MiB" if max_bytes >= 2**20 else f"{max_bytes >> 10} KiB"
        raise SchedlogError(f"{path} is larger than {limit}, which is too large for a {what}.")
    return content


def read_text(path: str | Path, what: str, max_bytes: int = 64 * 1024, *, strict: bool = True) -> str:
    """Reads all of a small file as text. If `strict`, every byte of it must be UTF-8."""
    text = _decoded(io.BytesIO(read_bytes(path, what, max_bytes))).read()
    if strict:
        require_utf8(str(path), 1, text)
    return text


class TextFile:
    """Streams a plain or gzip file, or standard input. `size` is in bytes on disk, and None for a pipe."""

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
        """Returns the start of the text, for telling its format. It may end in the middle of a line."""
        return next(self.blocks(_HEAD_CHARS), "")

    def blocks(self, chars: int) -> Iterator[str]:
        """Yields the text in pieces of that size, for a format whose lines may have any length."""
        try:
            text = self._open_text()
            while block := text.read(chars):
                yield block
        except (OSError, EOFError, zlib.error) as error:
            raise SchedlogError(f"{self.name} cannot be read: {error}.") from None

    def _open_text(self) -> io.TextIOWrapper:
        data = gzip.GzipFile(fileobj=self._raw) if self._raw.peek(2).startswith(_GZIP_MAGIC) else self._raw
        self._text = _decoded(data)  # Kept, because a wrapper closes its file when it is collected.
        return self._text

    def lines(self, keep_ends: bool = False) -> Iterator[NumberedLine]:
        """Yields each line that is not blank. `keep_ends` leaves it unstripped, since a tab may separate two cells."""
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
