"""The formats of history that are read, and which of them a file is in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Final, TypeAlias

from ..schemas.errors import SchedlogError
from .files import TextFile
from .importing.options import Imported, ImportOptions, Progress
from .importing.scribe import Scribe
from .model import Workload

Importer: TypeAlias = Callable[[Sequence[Path], Scribe, ImportOptions, Progress | None], Imported]
Reader: TypeAlias = Callable[[Path, ImportOptions], Workload]


@dataclass(frozen=True, slots=True)
class Format:
    """Its module has `looks_like_NAME`, and `import_NAME` or `read_NAME` if it is `imported` or `simulated`."""

    name: str
    title: str
    imported: bool
    simulated: bool
    options: tuple[str, ...]  # Those of queue, columns, delimiter and tz that mean something.
    module: str

    def _function(self, prefix: str) -> Any:
        return getattr(import_module(f".{self.module}", __package__), f"{prefix}_{self.name}")

    def matches(self, head: str) -> bool:
        return self._function("looks_like")(head)

    def importer(self) -> Importer:
        return self._function("import")

    def reader(self) -> Reader:
        return self._function("read")


FORMATS: Final = {
    each.name: each
    for each in (
        Format("swf", "a Standard Workload Format trace", True, True, ("queue",), "swf"),
        Format("yunikorn", "YuniKorn's events or state dump", True, False, (), "yunikorn"),
        Format("sls", "a trace for YARN's simulator", False, True, ("queue",), "sls"),
        Format("openb", "the pods of Alibaba's GPU trace", False, True, ("queue",), "openb"),
        Format("sacct", "a Slurm sacct export", True, True, ("queue", "columns", "delimiter", "tz"), "slurm"),
    )
}


def recognise(path: str | Path) -> str:
    """The name of the file's format, from its content."""
    with TextFile(path) as file:
        head = file.head()
    for each in FORMATS.values():
        if each.matches(head):
            return each.name
    raise SchedlogError(f"{path} is in no format that is read.")
