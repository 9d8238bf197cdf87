"""Reads the small files that users name, such as keys and price lists."""

from os.path import expanduser
from pathlib import Path

from ..common.errors import SchedlogError


def read_small_file(path: str | Path, what: str, max_bytes: int = 64 * 1024) -> bytes:
    try:
        with open(expanduser(path), "rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise SchedlogError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if len(content) > max_bytes:
        limit = f"{max_bytes >> 20} MiB" if max_bytes >= 2**20 else f"{max_bytes >> 10} KiB"
        raise SchedlogError(f"{path} is larger than {limit}, which is too large for a {what}.")
    return content
