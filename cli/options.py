"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any, Final, TypeAlias

import typer

from .. import api

WHEN_HELP: Final = (
    "now, #seq, 09:22, a date and time (UTC without a zone), or an offset: -2h from the log's end, +2h from its start."
)

LogArgument: TypeAlias = Annotated[
    str, typer.Argument(metavar="LOG", help="A directory, kafka://host:9092/name or an archive.", show_default=False)
]
LogOption: TypeAlias = Annotated[
    str, typer.Option("--log", metavar="LOG", help="The log to write: a directory or kafka://host:9092/name.")
]
ArchiveOption: TypeAlias = Annotated[
    str | None, typer.Option("--archive", metavar="URL", help="Read what was trimmed from the log in this archive.")
]
ArchivesOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--archive", metavar="URL", help="Read what was trimmed in this archive. One for each log, in order."),
]
JsonOption: TypeAlias = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
ConfigOption: TypeAlias = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A queues.yaml.")]
PartitionOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--partition", metavar="NAME", help="The config's partition to use; else `default`, else the first."),
]
PolicyOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--policy", metavar="yunikorn|backfill", help="Change the scheduling policy. A new log has yunikorn."),
]
AtOption: TypeAlias = Annotated[str | None, typer.Option("--at", metavar="WHEN", help=WHEN_HELP)]
FromOption: TypeAlias = Annotated[str | None, typer.Option("--from", metavar="WHEN", help=f"Start here: {WHEN_HELP}")]
ToOption: TypeAlias = Annotated[str | None, typer.Option("--to", metavar="WHEN", help="End here, inclusive.")]
AppOption: TypeAlias = Annotated[str | None, typer.Option("--app", metavar="APP", help="Only this application.")]
QueueOption: TypeAlias = Annotated[
    str | None, typer.Option("--queue", metavar="QUEUE", help="Only this queue and those below it.")
]
LogsArgument: TypeAlias = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="One or more directories, Kafka logs or archives.", show_default=False),
]
StandInRegistryOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--registry", metavar="URL", help="With no live writer: the schema registry that `serve` uses."),
]
KeyOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--key", metavar="FILE", envvar="SCHEDLOG_KEY", help="Sign with this private key. By default SCHEDLOG_KEY."
    ),
]
CommentOption: TypeAlias = Annotated[
    str | None, typer.Option("--comment", metavar="TEXT", help="Say why. It is logged with each request that has none.")
]
CsvOption: TypeAlias = Annotated[bool, typer.Option("--csv", help="Print only CSV on stdout.")]


def require_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise api.SchedlogError("Give --json or --csv, not both.")


def named_option(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(f"--{name}", metavar=metavar or name.upper(), help=help)
