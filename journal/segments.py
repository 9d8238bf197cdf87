"""Lets a cache notice, without reading them, that a directory log's files were touched."""

from typing import TypeAlias

from .directory.store import DirectoryStore
from .store import Store

# The size and time of last change of each file. Unlike the time of modification, that one cannot be set back.
Segments: TypeAlias = dict[str, tuple[int, int]]


def segments_of(store: Store) -> Segments:
    """Empty for a log on Kafka."""
    if not isinstance(store, DirectoryStore):
        return {}
    return {file.name: ((stat := file.stat()).st_size, stat.st_ctime_ns) for file in store.path.glob("*.avro")}


def touched(before: Segments, now: Segments) -> set[str]:
    """The files that were changed, added or removed."""
    return {name for name, _ in before.items() ^ now.items()}


def disturbed(before: Segments, now: Segments) -> bool:
    """Whether anything happened to the files but growth of the last one."""
    last = max(before, default="")
    grown = last in now and now[last][0] > before[last][0]
    return any(name in before and not (grown and name == last) for name in touched(before, now))
