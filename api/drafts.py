"""Make a new log whole or not at all."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..journal import Store, open_store, read_cycles
from ..journal.copying import Transfer, copy_cycles
from ..schemas.errors import SchedlogError


def is_vacant(name: str, store: Store) -> bool:
    path = Path(name)
    return not store.exists() and (not path.exists() or (path.is_dir() and not any(path.iterdir())))


@contextmanager
def drafting(log: str | Path, target: Store, work: str) -> Generator[Store]:
    """A store aside, which becomes `target` when the block ends well. So a refusal or Ctrl-C leaves nothing."""
    if not is_vacant(str(log), target):
        raise SchedlogError(f"{target.location} is not empty. {work} needs a new log: change --log.")
    path = None if "://" in str(log) else Path(log).resolve()
    beside = path and next(parent for parent in path.parents if parent.exists())
    with TemporaryDirectory(prefix=".draft-", dir=beside) as scratch:
        with open_store(Path(scratch, "log")) as draft:
            yield draft
            if path is None:
                copy_cycles(read_cycles(draft), target, Transfer())
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, "log").rename(path)
