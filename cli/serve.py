"""`schedlog serve`."""

from typing import Annotated

import typer

from .. import api
from . import BAD_INPUT
from .options import ConfigOption, LogArgument, PartitionOption


def serve(
    log: LogArgument,
    config: ConfigOption = None,
    partition: PartitionOption = None,
    standby: Annotated[
        bool, typer.Option("--standby", help="Follow the log, and take over when it has no writer.")
    ] = False,
    registry: Annotated[
        str | None,
        typer.Option("--registry", metavar="URL", help="Register the schema there, and use Confluent's framing."),
    ] = None,
    metrics: Annotated[
        str,
        typer.Option(
            "--metrics",
            metavar="[HOST:]PORT",
            help="Where to serve /metrics and /healthz. By default a free port on 127.0.0.1, which is logged.",
            show_default=False,
        ),
    ] = "0",
    inbox_start: Annotated[
        str | None,
        typer.Option(
            "--inbox-start",
            metavar="beginning|end|POSITION",
            help="Where to start in an inbox that the log does not know, as after a restore.",
        ),
    ] = None,
    shift_clock: Annotated[
        bool, typer.Option("--shift-clock", help="If the log is dated ahead, let its time run on from its last event.")
    ] = False,
) -> None:
    """Answer requests on the wall clock, as the log's one writer.

    A missing log is created. SIGTERM or Ctrl-C stops it cleanly, and SIGHUP submits the config file again. Without
    --config, the log keeps the config in force. It logs JSON lines on stderr.
    """
    try:
        api.serve(
            log,
            config=config,
            partition=partition,
            standby=standby,
            registry=registry,
            metrics=metrics,
            inbox_start=inbox_start,
            shift_clock=shift_clock,
        )
    except api.WriterStopped:
        raise typer.Exit(BAD_INPUT) from None
