"""What a cache holds. Replacing this one file commits rows, position and head together."""

import hashlib
import zlib
from functools import cache
from pathlib import Path
from typing import Final, TypeAlias

import msgspec

from ..journal.segments import Segments
from ..schemas.formats import schema_text

# The non-zero levels of queue_usage at one moment: queue, resource and amount.
Levels: TypeAlias = list[tuple[str, str, int]]

FILE_NAME: Final = "manifest"


class Part(msgspec.Struct, frozen=True):
    """A run of whole cycles, as two Parquet files that never change."""

    name: str
    events: int
    checksum: int
    losses: list[tuple[int, int]]  # Of each LossAccepted, its seq and how many events are gone.

    def files(self, directory: Path) -> tuple[Path, Path]:
        return part_files(directory, self.name)

    def intact(self, directory: Path) -> bool:
        try:
            return checksum_of(*self.files(directory)) == self.checksum
        except OSError:
            return False


class Manifest(msgspec.Struct, frozen=True):
    """`opening` and `closing` are the levels before and after the last part."""

    parts: list[Part]
    position: str
    start_ms: int
    end_ms: int
    opening: Levels
    closing: Levels
    segments: Segments  # As they were when the log was last found sound.

    def save(self, directory: Path) -> None:
        # No fsync: whatever a crash tears fails a checksum, and is loaded again.
        body = msgspec.json.encode(self)
        draft = directory / f"{FILE_NAME}.new"
        draft.write_bytes(_seal(body) + b"\n" + body)
        draft.replace(directory / FILE_NAME)


def read_manifest(directory: Path) -> Manifest | None:
    """None unless this release wrote it, and it and all its parts are as they were written."""
    try:
        seal, _, body = (directory / FILE_NAME).read_bytes().partition(b"\n")
    except OSError:
        return None
    if seal != _seal(body):
        return None
    manifest = msgspec.json.decode(body, type=Manifest)
    return manifest if all(part.intact(directory) for part in manifest.parts) else None


def part_files(directory: Path, name: str) -> tuple[Path, Path]:
    return directory / f"{name}.events.parquet", directory / f"{name}.usage.parquet"


def checksum_of(*files: Path) -> int:
    checksum = 0
    for file in files:
        checksum = zlib.crc32(file.read_bytes(), checksum)
    return checksum


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(release() + body).hexdigest().encode()


@cache
def release() -> bytes:
    """Changes with any code that could change the cache, so that nobody has to remember to raise a version."""
    package = Path(__file__).parent
    sources = sorted([*package.glob("*.py"), *package.glob("sql/**/*.sql")])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources) + schema_text().encode()).digest()
