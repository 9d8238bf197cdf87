"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any, Final, TypeAlias

import typer

from .. import api

WHEN_HELP: Final = (
    "now, #seq, 09:22, a date and time (UTC without a zone), or an offset: -2h from the log's end, +2h from its start."
)

LogArgument: TypeAlias = Annotated[
    str,
    typer.Argument(metavar="LOG", description="A directory, kafka://host:9092/name or an archive.", show_default=False),
]
LogOption: TypeAlias = Annotated[
    str, typer.Option("--log", metavar="LOG", description="The log to write: a directory or kafka://host:9092/name.")
]
ArchiveOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--archive", metavar="URL", description="Read what was trimmed from the log in this archive."),
]
ArchivesOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--archive", metavar="URL", description="Read what was trimmed in this archive. One for each log, in order."
    ),
]
JsonOption: TypeAlias = Annotated[bool, typer.Option("--json", description="Print only JSON on stdout.")]
ConfigOption: TypeAlias = Annotated[Path | None, typer.Option("--config", metavar="FILE", description="A queues.yaml.")]
PartitionOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--partition", metavar="NAME", description="The config's partition to use; else `default`, else the first."
    ),
]
PolicyOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--policy", metavar="yunikorn|backfill", description="Change the scheduling policy. A new log has yunikorn."
    ),
]
AtOption: TypeAlias = Annotated[str | None, typer.Option("--at", metavar="WHEN", description=WHEN_HELP)]
FromOption: TypeAlias = Annotated[
    str | None, typer.Option("--from", metavar="WHEN", description=f"Start here: {WHEN_HELP}")
]
ToOption: TypeAlias = Annotated[str | None, typer.Option("--to", metavar="WHEN", description="End here, inclusive.")]
AppOption: TypeAlias = Annotated[str | None, typer.Option("--app", metavar="APP", description="Only this application.")]
QueueOption: TypeAlias = Annotated[
    str | None, typer.Option("--queue", metavar="QUEUE", description="Only this queue and those below it.")
]
LogsArgument: TypeAlias = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG...", description="One or more directories, Kafka logs or archives.", show_default=False
    ),
]
StandInRegistryOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--registry", metavar="URL", description="With no live writer: the schema registry that `serve` uses."
    ),
]
KeyOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--key",
        metavar="FILE",
        envvar="SCHEDLOG_KEY",
        description="Sign with this private key. By default SCHEDLOG_KEY.",
    ),
]
CommentOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--comment", metavar="TEXT", description="Say why. It is logged with each request that has none."),
]
CsvOption: TypeAlias = Annotated[bool, typer.Option("--csv", description="Print only CSV on stdout.")]


def require_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise api.SchedlogError("Give --json or --csv, not both.")


def named_option(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(f"--{name}", metavar=metavar or name.upper(), description=help)
