"""What a reader of history is given, and what it gives back."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from ...common.errors import SchedlogError
from ...common.options import option
from ...scheduler.core import ROOT
from ...scheduler.core.config import DEFAULT_QUEUE, NAME_FORMS, is_queue_name
from ..tally import CountsByCause

_FIELD: Final = re.compile(r"\{([^{}]*)\}")
_NOT_IN_NAME: Final = re.compile(r"[^a-z0-9_:#/@-]")
_DIGEST_CHARS: Final = 10
_ENDS_IN_DIGEST: Final = re.compile(rf"-[0-9a-f]{{{_DIGEST_CHARS}}}$")
_MAX_NAME_CHARS: Final = 64


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """None means not given. `queue` is a template, and `columns` the names, with commas, of a file with no header."""

    queue: str | None = None
    columns: str | None = None
    delimiter: str | None = None
    tz: str | None = None
    limit: int | None = None
    partition: str | None = None
    nodes: str | Path | None = None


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
        self._levels = [level.split("{}") for level in _FIELD.sub("{}", text).split(".")]
        self._paths: dict[tuple[str, ...], str] = {}

    def path(self, values: Mapping[str, str]) -> str:
        """Fills in the template. A value never adds a level, and "" is `unknown`."""
        key = tuple([values[name] for name in self.fields])
        if key not in self._paths:
            # A state is a keyword, whose letter case means nothing.
            texts = (
                value.lower() if name.lower() == "state" else value
                for name, value in zip(self.fields, key, strict=True)
            )
            filling = (unicodedata.normalize("NFC", text.strip()) or "unknown" for text in texts)
            self._paths[key] = ".".join(_name(level, [next(filling) for _ in level[1:]]) for level in self._levels)
        return self._paths[key]


def _name(literals: list[str], values: list[str]) -> str:
    """Returns one level of a path, with the values between the template's own texts.

    Where the name would not tell the values, it ends in a digest of them. So different values get different queues,
    and a value's queue does not depend on which other values there are.
    """
    text = "".join(literal + value for literal, value in zip(literals, [*values, ""], strict=True))
    name = _NOT_IN_NAME.sub("_", text.lower())
    # In {Account}_{User}, the account a_b with the user c would read as the account a with the user b_c.
    run_together = any(
        (value + after).find(after) < len(value) for value, after in zip(values, literals[1:-1], strict=False)
    )
    if not values or (
        name == text and len(name) <= _MAX_NAME_CHARS and not run_together and not _ENDS_IN_DIGEST.search(name)
    ):
        return name
    digest = hashlib.sha256(json.dumps(values).encode()).hexdigest()[:_DIGEST_CHARS]
    return f"{name[: _MAX_NAME_CHARS - _DIGEST_CHARS - 1]}-{digest}"
