"""What a reader of history is given, and what it gives back."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Final

from ...common.errors import SchedlogError
from ...common.options import option
from ...scheduler.core import ROOT
from ...scheduler.core.config import DEFAULT_QUEUE, NAME_FORMS, is_queue_name
from ..tally import CountsByCause

_FIELD: Final = re.compile(r"\{([^{}]*)\}")
_NOT_IN_NAME: Final = re.compile(r"[^a-z0-9_:#/@-]")


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """None means not given. `queue` is a template, and `columns` the names, with commas, of a file with no header."""

    queue: str | None = None
    columns: str | None = None
    delimiter: str | None = None
    tz: str | None = None
    limit: int | None = None
    partition: str | None = None


@dataclass(slots=True)
class Imported:
    """`rows` counts all that was read. Those in `skipped` left nothing in the log; those in `adjusted` were used."""

    rows: int = 0
    skipped: CountsByCause = field(default_factory=CountsByCause)
    adjusted: CountsByCause = field(default_factory=CountsByCause)
    notes: list[str] = field(default_factory=list[str])


class QueueTemplate:
    """A queue path such as root.{Account}, in any letter case. `fields` are those used, as `known` spells them."""

    def __init__(self, template: str | None, known: Iterable[str], default: str = DEFAULT_QUEUE) -> None:
        spelling = {name.lower(): name for name in known}
        text = (template or default).strip().lower()
        if not text.startswith(f"{ROOT}."):
            text = f"{ROOT}.{text}"
        parts = _FIELD.split(text)
        if unknown := [name for name in parts[1::2] if name not in spelling]:
            choices = ", ".join(f"{{{name}}}" for name in spelling.values()) or "none"
            raise SchedlogError(f"{option('queue')}: this file has no field {{{unknown[0]}}}. It has {choices}.")
        if not all(map(is_queue_name, _FIELD.sub("x", text).split("."))):
            raise SchedlogError(f"{option('queue')}: {template} is not a queue path; {NAME_FORMS['queue']}.")
        self.fields = [spelling[name] for name in parts[1::2]]
        self._pattern = _FIELD.sub("{}", text)
        self._paths: dict[tuple[str, ...], str] = {}

    def path(self, values: Mapping[str, str]) -> str:
        """Fills in the template. A value never adds a level: what a name cannot hold becomes _, and "" is `unknown`."""
        key = tuple([values[name] for name in self.fields])
        if key not in self._paths:
            path = self._pattern.format(*(_NOT_IN_NAME.sub("_", value.strip().lower()) or "unknown" for value in key))
            self._paths[key] = ".".join(name[:64] for name in path.split("."))
        return self._paths[key]
