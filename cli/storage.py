"""Holds the commands that look after a log's storage: `copy`, `export` and `accept-loss`."""

import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import api
from ..common.wording import counted
from .options import WHEN_HELP, ArchiveOption, JsonOption, LogArgument, ToOption
from .output import print_fields, print_json, print_json_lines, print_line, print_note, progress_bar


def copy(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", description="A directory, kafka://host:9092/name or an archive.")
    ],
    target: Annotated[
        str, typer.Argument(metavar="TARGET", description="A new log or archive, or a copy to bring up to date.")
    ],
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="WHEN", description=f"Make a slice that covers from here: {WHEN_HELP}"),
    ] = None,
    end: ToOption = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", description="Keep adding, until Ctrl-C or SIGTERM.")
    ] = False,
    interval_s: Annotated[
        float | None,
        typer.Option(
            "--interval", metavar="SECONDS", gt=0, description="With --follow, add this often; by default 300."
        ),
    ] = None,
    redact: Annotated[
        bool, typer.Option("--redact", description="Replace names by pseudonyms and drop free text.")
    ] = False,
    key: Annotated[
        Path | None,
        typer.Option(
            "--key", metavar="FILE", description="A secret for the pseudonyms; else a random one, then discarded."
        ),
    ] = None,
    registry: Annotated[
        str | None, typer.Option("--registry", metavar="URL", description="A schema registry, for a target on Kafka.")
    ] = None,
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a log to another store, or add to a copy what it lacks.

    The head stays the same, so seals hold for the copy too. With --redact the copy is a new log with the same numbers.
    An archive is s3://bucket/name, gs://bucket/name, az://container/name or file:///path.
    """
    if follow:
        if redact or key or start is not None or end is not None:
            raise api.SchedlogError("--follow keeps a whole, exact copy. It takes no --from, --to, --redact or --key.")
        with api.open_log(source, archive) as opened:
            _follow(opened, target, {"interval_s": interval_s} if interval_s else {}, registry, as_json)
        return
    if interval_s is not None:
        raise api.SchedlogError("--interval says how often --follow adds, so it needs --follow.")
    with api.open_log(source, archive) as opened, progress_bar("Copying") as progress:
        copied = opened.copy(target, redact=redact, key=key, registry=registry, start=start, end=end, progress=progress)
    if copied.note:
        print_note(copied.note)
    if as_json:
        print_json(copied)
        return
    fields = [("log", copied.log), ("added", counted(copied.added, "event"))]
    parent = [("parent head", copied.parent_head)] if copied.parent_head else []
    span = [("begins at", f"#{copied.first_seq}"), ("ends at", f"#{copied.events}")]
    print_fields(
        [*fields, *(span if copied.first_seq > 1 else [("events", copied.events)]), ("head", copied.head), *parent]
    )


def _follow(source: "api.Log", target: str, pace: dict[str, Any], registry: str | None, as_json: bool) -> None:
    """A first signal lets the copy catch up and exit 0. A second one ends it at once."""
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    received: list[int] = []

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def stop(number: int, _: object) -> None:
        received.append(number)
        restore()

    for number in usual:
        signal.signal(number, stop)
    try:
        for done in source.keep_copying(target, stopped=lambda: bool(received), registry=registry, **pace):
            if isinstance(done, api.StoreUnavailable):
                print_note(f"{done} Trying again.")
            elif as_json:
                print_json_lines([asdict(done)])
            else:
                print_line(f"Added {counted(done.added, 'event')}. {done.log} ends at #{done.events}, head {done.head}")
            sys.stdout.flush()
    finally:
        restore()


def export(
    log: LogArgument,
    directory: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", description="A new or empty directory, or this log's export.", show_default=False
        ),
    ],
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a log's events and finished tables as Parquet files. Run it again to check those and add the new ones."""
    with api.open_log(log, archive) as opened, progress_bar("Exporting events") as progress:
        done = opened.analytics.export(directory, progress=progress)
    if as_json:
        print_json(done)
        return
    added = f"Added {counted(done.new_events, 'event')} in {counted(len(done.new_files), 'file')}"
    held = f"events {done.first_seq:,} to {done.seq:,}" if done.first_seq <= done.seq else "no events yet"
    nothing = "No event is new" if done.new_table_files else "Nothing is new"
    print_line(f"{added if done.new_events else nothing}. {directory} holds {held}.")
    if done.new_table_files:
        print_line(f"New rows: {', '.join(f'{name} {count:,}' for name, count in done.new_rows.items())}.")


def accept_loss(log: LogArgument, as_json: JsonOption = False) -> None:
    """Go on with a log that has lost its last events.

    No command uses such a log until it is restored or its loss is accepted. The log records the loss for good, and its
    audit and reports name it.
    """
    accepted = api.accept_loss(log)
    if as_json:
        print_json(accepted)
        return
    lost = [("lost events", accepted.lost), ("lost requests", accepted.lost_requests)]
    print_fields(
        [*lost, ("lost head", accepted.lost_head), ("recorded as", f"#{accepted.seq}"), ("head", accepted.head)]
    )
