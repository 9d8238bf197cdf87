"""Lets a cache check the bytes of a directory log that it stands on, without reading the whole log each time."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Final

from msgspec import Struct

from .cycle import Position
from .directory.files import list_directory, reporting, segment_name
from .directory.store import DirectoryStore
from .store import Store

_READ_BYTES: Final = 2**18


class Segments(Struct, frozen=True):
    """A log's files at one moment. Only the last one may grow, so only its bytes need a hash."""

    # By first seq, the size and time of last change. Unlike the time of modification, that one cannot be set back.
    files: dict[int, tuple[int, int]] = {}
    last_sha256: str = ""
    end: Position | None = None  # A commit that those bytes reach. A cache may have read on while the log grew.


def check_segments(
    store: Store, before: Segments, position: Position | None, done: Callable[[int], None] = lambda _: None
) -> Segments:
    """The files as they are now. Raises DamagedLog if a change since `before` breaks the chain up to `position`.

    Call it before reading on, so that any later edit shows in the next call. A log on Kafka has nothing to check.
    """
    if not isinstance(store, DirectoryStore):
        return before
    with reporting("read", store.path):
        now, altered = before, set[int]()
        if _files(store.path) != before.files:
            end, files = store.end_position(), _files(store.path)  # In this order, so that the files reach that end.
            last_sha256, altered = _compare(store.path, before, files)
            now = Segments(files, last_sha256, end)
    if position:
        after = before.end
        if after and altered and min(altered) <= after.seq:
            after = store.position_before(min(altered))
        _check_chain(store, after, position, done)
    return now


def _files(path: Path) -> dict[int, tuple[int, int]]:
    stats = {seq: (path / segment_name(seq)).stat() for seq in list_directory(path).segments}
    return {seq: (stat.st_size, stat.st_ctime_ns) for seq, stat in stats.items()}


def _compare(path: Path, before: Segments, files: dict[int, tuple[int, int]]) -> tuple[str, set[int]]:
    """The hash of the last file, and the files that were added, removed, or changed other than by growing."""
    altered = {seq for seq, _ in before.files.items() ^ files.items()}
    old_last, last = max(before.files, default=0), max(files, default=0)
    last_sha256 = ""
    if old_last in files:
        old_sha256, last_sha256 = _hashes(path / segment_name(old_last), before.files[old_last][0], files[old_last][0])
        if old_sha256 == before.last_sha256:
            altered.discard(old_last)
    if last not in (0, old_last):
        (last_sha256,) = _hashes(path / segment_name(last), files[last][0])
    return last_sha256, altered


def _hashes(path: Path, *sizes: int) -> list[str]:
    """Of the file's first so many bytes, for each size, in one pass."""
    digest, found = sha256(), dict[int, str]()
    with path.open("rb") as file:
        for size in sorted(sizes):
            while chunk := file.read(min(_READ_BYTES, size - file.tell())):
                digest.update(chunk)
            found[size] = digest.hexdigest()
    return [found[size] for size in sizes]


def _check_chain(store: Store, after: Position | None, position: Position, done: Callable[[int], None]) -> None:
    if after and after.seq >= position.seq:
        return
    for cycle in store.read(after):
        done(cycle.progress)
        if cycle.commit_body == position.commit_body:
            return
    raise store.lost(position)
