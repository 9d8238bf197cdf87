"""Writes what a user asked for aside, so that it appears whole or not at all.

Each scratch directory holds a lock for as long as its process lives. One whose lock is free was left by a kill, and
the next command that works in the same place removes it.
"""

import errno
import fcntl
import os
import shutil
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import Final

from ..common.errors import SchedlogError
from .directory.files import sync_path

_PREFIX: Final = ".draft-schedlog-"
_LOCK: Final = "lock"


@contextmanager
def scratch_directory(parent: Path | None = None) -> Generator[Path]:
    """A private directory in `parent`, or else among the system's temporary files, until the block ends."""
    parent = parent or Path(gettempdir())
    remove_dead_drafts(parent)
    while True:
        with ExitStack() as stack:
            scratch = Path(mkdtemp(prefix=_PREFIX, dir=parent))
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            try:
                lock = stack.enter_context((scratch / _LOCK).open("ab"))
                fcntl.flock(lock, fcntl.LOCK_EX)
                held = os.path.samestat(os.fstat(lock.fileno()), (scratch / _LOCK).stat())
            except FileNotFoundError:
                held = False
            if held:  # Otherwise another command took it for dead in the moment before it was locked.
                yield scratch
                return


def remove_dead_drafts(parent: Path) -> None:
    for scratch in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # It is in use, or has just gone.
            if not scratch.is_symlink() and scratch.stat().st_uid == os.geteuid():
                with (scratch / _LOCK).open("ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(scratch)


@contextmanager
def _reporting(path: Path, what: str) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise SchedlogError(f"Cannot write the {what} {path}: {error.strerror}.") from error


@contextmanager
def staged_file(path: Path, what: str, *, replace: bool = False) -> Generator[Path]:
    """Gives the path to write to. That file becomes `path` if the block ends well."""
    with _reporting(path, what):
        target = Path(os.path.realpath(path)) if replace else path
        with scratch_directory(target.parent) as scratch:
            draft = scratch / "draft"
            yield draft
            sync_path(draft)
            if replace:
                _replace(draft, target)
            else:
                _add(draft, target)
        sync_path(target.parent)


def write_file(path: Path, content: bytes, what: str, *, replace: bool = False) -> None:
    with _reporting(path, what):
        if replace and path.exists() and not path.is_file():
            path.write_bytes(content)  # A pipe or a device, such as /dev/stdout, must stay what it is.
            return
    with staged_file(path, what, replace=replace) as draft:
        draft.write_bytes(content)


def _replace(draft: Path, target: Path) -> None:
    if target.exists():
        target.open("ab").close()  # A rename would replace even a file that is read-only.
        shutil.copymode(target, draft)
    draft.replace(target)


def _add(draft: Path, target: Path) -> None:
    try:
        os.link(draft, target)  # Unlike a rename, this fails if the name has been taken meanwhile.
    except OSError:
        if os.path.lexists(target):
            raise OSError(errno.EEXIST, "it exists already, and is kept") from None
        draft.rename(target)  # FAT and some network shares have no hard links.
