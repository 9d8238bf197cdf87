"""The commands for an auditor's record: `seal`, `copy` and `config history`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from .. import api
from .options import JsonOption, LogArgument
from .output import counted, print_fields, print_json, print_line, print_lines, print_note, progress_bar

if TYPE_CHECKING:
    from ..api import ConfigChange, Difference

_HEADINGS: Final = {
    "loaded": "loaded",
    "built-in": "set with no file",
    "tags": "set by the tags of",
    "rejected": "REJECTED",
    "ignored": "ignored",
}


def seal(
    log: LogArgument,
    key: Annotated[Path, typer.Option("--key", metavar="FILE", help="An Ed25519 private key, as openssl writes it.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The seal to write. It must not exist yet.")],
    as_json: JsonOption = False,
) -> None:
    """Check the hash chain and sign the log's head.

    Give the seal to someone who cannot write the log. `verify --seal` then shows that the log has only grown.
    """
    with api.open_log(log) as opened, progress_bar("Checking") as progress:
        sealed = opened.seal(key, out, progress=progress)
    if as_json:
        print_json(sealed)
    else:
        print_fields([("seal", out), ("covers", f"#1 to #{sealed.seq}"), ("head", sealed.head), ("key", sealed.key)])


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


def history(log: LogArgument, as_json: JsonOption = False) -> None:
    """List each change of the configuration, and each refused one.

    Shows its time, the actor and comment that its sender claimed, and how the effective quotas and limits changed.
    """
    with api.open_log(log) as opened, progress_bar("Reading") as progress:
        changes = opened.config_history(progress=progress)
    if as_json:
        print_json([change.to_json() for change in changes])
        return
    if not changes:
        print_note("The log holds no configuration.")
    for number, change in enumerate(changes):
        if number:
            print_line()
        _print_change(change)


def _print_change(change: "ConfigChange") -> None:
    what = " ".join(filter(None, [_HEADINGS[change.kind], change.app]))
    actor = f", claimed actor {change.actor}" if change.actor else "" if change.kind == "built-in" else ", no actor"
    print_line(f"#{change.seq}  {api.any_time(change.time)}  {what}{actor}", "bold")
    if change.comment:
        print_line(f"  comment: {change.comment}")
    if change.reason:
        print_lines(f"  {line}" for line in f"[{change.reason}] {change.text}".rstrip().split("\n"))
    elif not change.differences:
        print_line("  no effective setting changed")
    print_lines(f"  {_difference_line(difference)}" for difference in change.differences)


def _difference_line(difference: "Difference") -> str:
    of, queue, name, resource = difference.of, difference.queue, difference.name, difference.resource
    subject = f"limit of {of} {name} in {queue}" if name else f"{of} {queue}" if queue else of
    if difference.setting == "exists":
        return f"{subject}: {'added' if difference.after else 'removed'}"
    before, after = (_value_text(value, resource) for value in (difference.before, difference.after))
    return f"{subject}: {' '.join(filter(None, [difference.setting, resource]))} {before} -> {after}"


def _value_text(value: object, resource: str | None) -> str:
    if value is None:
        return "none"
    if resource is not None and isinstance(value, int):
        return api.format_amount(resource, value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
