"""Whether a writer's open files are still the ones in its directory. Writes to any other would reach no reader."""

import os
from hashlib import sha256
from pathlib import Path

from .files import keep_torn, write_atomically


def is_in_place(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except (FileNotFoundError, NotADirectoryError):
        return False


def put_back(descriptor: int, synced_size: int, path: Path) -> None:
    """The descriptor may be all that is left of a segment that was deleted, or replaced by an older copy."""
    synced = os.pread(descriptor, synced_size, 0)
    found = path.read_bytes() if path.exists() else b""
    if len(synced) < synced_size or found.startswith(synced):
        return
    if not synced.startswith(found):
        keep_torn(path.parent, f"{path.stem}-0-{sha256(found).hexdigest()[:8]}.bin", found)
    write_atomically(path, synced)
