"""`schedlog config check`, `schedlog config show` and `schedlog config history`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from .options import AtOption, JsonOption, LogArgument, PartitionOption, named_option
from .output import print_file, print_json, print_line, print_note, progress_bar
from .views.config import print_change, print_config


def check(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A queues.yaml, or a ConfigMap or Helm values that hold one.")
    ],
    partition: PartitionOption = None,
    user: Annotated[str | None, named_option("user", "Say where this user's application would be placed.")] = None,
    groups: Annotated[list[str] | None, named_option("group", "A group of that user; or several: A,B.")] = None,
    queue: Annotated[str | None, named_option("queue", "The queue that the application asks for.")] = None,
    tags: Annotated[
        list[str] | None, named_option("tag", "A tag of the application. Repeatable.", "NAME=VALUE")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Validate a queue config and show what it means.

    Prints every error with its line and exits 1, or prints the effective queues, limits and placement rules.
    """
    names = [name.strip() for listed in groups or [] for name in listed.split(",")]
    report = api.check_config(file, partition, user=user, groups=names, queue=queue, tags=_tags(tags or []))
    if as_json:
        print_json(report.document())
    else:
        print_config(report, str(file))
    if report.errors:
        raise typer.Exit(1)


def _tags(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise typer.BadParameter(f"{pair!r} has no value; write NAME=VALUE", param_hint="--tag")
    return dict(pair.split("=", 1) for pair in pairs)


def show(log: LogArgument, at: AtOption = None, as_json: JsonOption = False) -> None:
    """Print the queues.yaml that was in force at any moment.

    To go back to it, save it and send it with `submit --config`. Without --at it is the log's end.
    """
    with api.open_log(log) as opened, progress_bar("Folding") as progress:
        text = opened.config(at, progress=progress)
    if as_json:
        print_json({"text": text})
    else:
        print_file(text)


def history(log: LogArgument, as_json: JsonOption = False) -> None:
    """List each change of the configuration, and each refused one.

    Shows its time, the actor and comment that its sender claimed, and how the effective quotas and limits changed.
    """
    with api.open_log(log) as opened, progress_bar("Reading") as progress:
        changes = opened.config_history(progress=progress)
        not_covered = opened.uncommitted_tail()
    if not_covered:
        print_note(f"The log is not whole, so later changes may be missing. {not_covered}")
    if as_json:
        print_json([change.to_json() for change in changes])
        return
    if not changes:
        print_note("The log holds no configuration.")
    for number, change in enumerate(changes):
        if number:
            print_line()
        print_change(change)
