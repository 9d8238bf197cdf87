"""Reads and checks queue configs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, cast

from msgspec import structs

from ..common.errors import SchedlogError
from ..common.options import option
from ..common.tables import title_end
from ..common.text import TextFile, require_utf8
from ..scheduler.core import Placement, State, apply, place
from ..scheduler.core.config import (
    MAX_FILE_BYTES,
    ConfigError,
    PartitionConfig,
    Problem,
    parse_new_config,
    unwrap_config,
)
from ..schemas.events import POLICIES, AppSubmitted, Decision
from ..schemas.quantities import json_amounts
from ..schemas.requests import build_request

# Lines of plain words above the first key. YAML would refuse them, so no valid file has any.
_PLAIN_WORDS: Final = re.compile(r"(?!.*:\s)[\w=*]")
_FIRST_KEY: Final = re.compile(r"(?:\s*+#[^\n]*+)*+\n*+(?:\w+:\s|---|\{)")


def _file_text(path: str | Path) -> str:
    """Returns the file's text with any title blanked out, so that errors keep their line numbers."""
    with TextFile(path) as file:
        text = next(file.blocks(MAX_FILE_BYTES + 1), "")
    require_utf8(file.name, 1, text)
    if not text.strip():  # Most likely a write that failed, and loading it would drain every queue and open root.
        raise SchedlogError(f"cannot read the config {path}: it is empty")
    end = title_end(text, lambda line: not _PLAIN_WORDS.match(line))
    return "\n" * text.count("\n", 0, end) + text[end:] if _FIRST_KEY.match(text, end) else text


def read_config(path: str | Path, partition: str | None = None) -> str:
    """Returns a config file's queues.yaml text. Raises ConfigError, with the file and lines, if it is not valid."""
    text = _file_text(path)
    try:
        parse_new_config(text, partition)
    except ConfigError as error:
        raise ConfigError(error.problems, str(path)) from None
    return unwrap_config(text.lstrip("\n"))


def _settings(event: Decision) -> dict[str, Any]:
    return {
        name: json_amounts(value) if name in ("max", "guaranteed") else value
        for name, value in structs.asdict(event).items()
        if name not in Decision.__struct_fields__
    }


def _placement_document(placement: Placement) -> dict[str, Any]:
    refusal = placement.refusal
    return {
        "user": placement.user,
        "groups": placement.groups,
        "queue": placement.queue,
        "refusal": refusal and {"code": refusal[0], "message": refusal[1]},
        "creates": [_settings(queue) for queue in placement.changes],
        "steps": [{**structs.asdict(step), "message": step.describe()} for step in placement.steps],
    }


@dataclass(frozen=True)
class ConfigReport:
    """Either `errors`, or what the file means: `config`, and `placement` if an application was described."""

    errors: list[Problem]
    config: PartitionConfig | None = None
    placement: Placement | None = None

    def document(self) -> dict[str, Any]:
        """Returns the report as plain JSON values."""
        config = self.config
        document: dict[str, Any] = {
            "ok": not self.errors,
            "errors": [error._asdict() for error in self.errors],
            "warnings": [warning._asdict() for warning in config.warnings] if config else [],
        }
        if config:
            document |= _settings(config.settings)
            document["partitions"] = config.partitions
            document["queues"] = {queue.queue: _settings(queue) for queue in config.queues}
            document["templates"] = {template.queue: _settings(template) for template in config.templates}
            document["limits"] = [_settings(limit) for limit in config.limits]
        if self.placement:
            document["placement"] = _placement_document(self.placement)
        return document


def _try_placing(config: PartitionConfig, fields: dict[str, Any]) -> Placement:
    state = State()
    for seq, event in enumerate([*config.queues, *config.templates, config.settings], 1):
        apply(state, structs.replace(event, seq=seq))
    return place(state, cast(AppSubmitted, build_request({"type": "AppSubmitted", "app": "trial", **fields})))


def check_config(
    path: str | Path,
    partition: str | None = None,
    *,
    user: str | None = None,
    groups: Sequence[str] = (),
    queue: str | None = None,
    tags: Mapping[str, str] | None = None,
) -> ConfigReport:
    """Validates a config file. With `user`, it also works out the queue that this user's application would get."""
    if user is None and (groups or queue or tags):
        raise SchedlogError("placement depends on who submits the application; give a user too")
    try:
        config = parse_new_config(_file_text(path), partition)
    except ConfigError as error:
        return ConfigReport(error.problems)
    application = {"user": user, "groups": list(groups), "queue": queue or "", "tags": dict(tags or {})}
    return ConfigReport([], config, None if user is None else _try_placing(config, application))


def checked_policy(policy: str | None) -> str | None:
    if policy is not None and policy not in POLICIES:
        raise SchedlogError(f"{option('policy')} is {' or '.join(POLICIES)}, not {str(policy)[:60]!r}.")
    return policy
