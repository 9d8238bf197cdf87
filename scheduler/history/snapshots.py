"""Saved states, kept outside the log. They are only a cache: one that does not match is passed over and deleted."""

import hashlib
import os
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import mkstemp
from typing import Final

import msgspec
from platformdirs import user_cache_path

from ...common.errors import SchedlogError
from ...journal import Position, Store
from ...journal.segments import Segments, check_segments
from ...schemas import events
from .. import core
from ..core import State
from .forking import Fork
from .serialization import deserialize, serialize

MIN_EVENTS_APART: Final = 75_000  # About a second of reading and folding, on Kafka.
_KEPT: Final = 2


@cache
def release(*more_sources: Path) -> str:
    """A digest of the code that gives a state its form and meaning: unlike a version number, it cannot be forgotten."""
    core_folder = Path(core.__file__).parent
    folders = (core_folder, core_folder / "apply", Path(events.__file__).parent)
    sources = [
        *(path for folder in folders for path in folder.glob("*.py")),
        Path(__file__).with_name("serialization.py"),
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in [*sorted(sources), *more_sources])).hexdigest()[:16]


def cache_directory(store: Store, kind: str) -> Path:
    return user_cache_path("schedlog") / kind / hashlib.sha256(os.fsencode(store.location)).hexdigest()[:32]


def read_checked(file: Path) -> bytes | None:
    """None unless the file is as `write_checked` left it."""
    try:
        checksum, _, content = file.read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if checksum == b"%08x" % zlib.crc32(content) else None


def write_checked(file: Path, content: bytes) -> None:
    """Replaces the file whole, or raises OSError."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # A log may be private, so its state is.
    descriptor, draft = mkstemp(dir=file.parent)
    try:
        with open(descriptor, "wb") as stream:
            stream.writelines([b"%08x\n" % zlib.crc32(content), content])
        os.replace(draft, file)
    finally:
        Path(draft).unlink(missing_ok=True)


def entities_in(state: State) -> int:
    return len(state.asks) + len(state.apps) + len(state.nodes)


class Snapshots:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._directory = cache_directory(store, "snapshots")
        self._checked = self._directory / f"{release()}.checked"
        self._saved_seq: int | None = None
        self._saving: Fork | None = None

    def _files(self) -> list[Path]:
        """Newest first."""
        return sorted(self._directory.glob(f"*-{release()}.snapshot"), reverse=True)

    def newest(self) -> tuple[State, Position] | None:
        for file in self._files():
            if (snapshot := self._load(file)) is not None:
                return snapshot
            with suppress(OSError):
                file.unlink()
        return None

    def _load(self, file: Path) -> tuple[State, Position] | None:
        if (content := read_checked(file)) is None:
            return None
        place, _, frozen = content.partition(b"\n")
        position = Position.load(place.decode())
        if not self._store.holds(position):
            return None
        self._check_log(position)
        return deserialize(frozen), position

    def _check_log(self, position: Position) -> None:
        """A snapshot stands for all the bytes before it, so this raises DamagedLog if any of them has changed."""
        content = read_checked(self._checked)
        before = msgspec.json.decode(content, type=Segments) if content else Segments()
        # The next check takes the chain as sound up to the `end` that is saved here.
        now = msgspec.structs.replace(check_segments(self._store, before, position), end=position)
        if now.files and now != before:
            with suppress(OSError):
                write_checked(self._checked, msgspec.json.encode(now))

    def save(self, state: State, position: Position) -> None:
        """The position must be durable. With no room or no right to write, nothing is saved."""
        assert state.seq == position.seq
        self.close()
        self._saved_seq = state.seq
        content = position.dump().encode() + b"\n" + serialize(state)
        with suppress(SchedlogError):  # This only spares the next start the work. That start reports any damage.
            self._check_log(position)
        with suppress(OSError):
            try:
                write_checked(self._directory / f"{state.seq:020}-{release()}.snapshot", content)
            finally:
                for other in set(self._directory.iterdir()) - {self._checked, *self._files()[:_KEPT]}:
                    other.unlink()

    def is_due(self, state: State) -> bool:
        """A larger state is saved less often, so that saving costs a small part of what deciding does."""
        if self._saved_seq is None:
            self._saved_seq = next((int(file.name.partition("-")[0]) for file in self._files()), 0)
        return state.seq - self._saved_seq >= max(MIN_EVENTS_APART, entities_in(state))

    def save_if_due(self, state: State, position: Position) -> None:
        if self.is_due(state):
            self.save(state, position)

    def start_saving(self, state: State, position: Position) -> None:
        """In a child process, so that the writer does not pause for as long as its state is large. One at a time."""
        if self._saving and self._saving.running():
            return
        self._saved_seq, self._saving = state.seq, None
        try:
            self._saving = Fork(lambda: self.save(state, position))
        except OSError:  # A pause is better than a restart that folds the whole log.
            self.save(state, position)

    def reap(self) -> None:
        """Call it now and then, or a child that has finished stays in the process table."""
        if self._saving:
            self._saving.running()

    def close(self) -> None:
        """Ends any saving that is under way."""
        if self._saving:
            self._saving.kill()
