"""`schedlog copy`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..common.wording import counted
from .options import JsonOption
from .output import print_fields, print_json, print_note, progress_bar


def copy(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A directory or kafka://host:9092/name.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A new log, or an earlier copy to bring up to date.")],
    redact: Annotated[bool, typer.Option("--redact", help="Replace names by pseudonyms and drop free text.")] = False,
    key: Annotated[
        Path | None,
        typer.Option("--key", metavar="FILE", help="A secret for the pseudonyms; else a random one, then discarded."),
    ] = None,
    registry: Annotated[
        str | None, typer.Option("--registry", metavar="URL", help="A schema registry, for a target on Kafka.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a log to another store, or add to a copy what it lacks.

    The head stays the same, so seals hold for the copy too. With --redact the copy is a new log with the same numbers.
    """
    with api.open_log(source) as opened, progress_bar("Copying") as progress:
        copied = opened.copy(target, redact=redact, key=key, registry=registry, progress=progress)
    if copied.note:
        print_note(copied.note)
    if as_json:
        print_json(copied)
        return
    fields = [("log", copied.log), ("added", counted(copied.added, "event")), ("events", copied.events)]
    parent = [("parent head", copied.parent_head)] if copied.parent_head else []
    print_fields([*fields, ("head", copied.head), *parent])
