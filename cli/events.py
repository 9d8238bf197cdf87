"""Holds the command `schedlog events`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Annotated, Any

import typer

from .. import api
from ..common.wording import counted
from .options import ArchiveOption, FromOption, JsonOption, LogArgument, ToOption, named_option
from .output import print_json_lines, print_line, print_lines, print_note, progress_bar_beside_lines, safe
from .views.event_lines import event_line


def events(
    log: LogArgument,
    types: Annotated[
        list[str] | None, named_option("type", "Only this event type, in any case; or several: A,B.")
    ] = None,
    app: Annotated[list[str] | None, named_option("app", "Only events of this application.")] = None,
    key: Annotated[list[str] | None, named_option("key", "Only events of this ask.")] = None,
    node: Annotated[list[str] | None, named_option("node", "Only events on this node.")] = None,
    queue: Annotated[
        list[str] | None, named_option("queue", "Only events that name this queue or one below it.")
    ] = None,
    sender: Annotated[
        list[str] | None, named_option("sender", "Only requests with this proven sender or claimed actor.")
    ] = None,
    subject: Annotated[
        str | None, typer.Option("--for", metavar="NAME", description="Tell this application's, ask's or node's story.")
    ] = None,
    start: FromOption = None,
    end: ToOption = None,
    limit: Annotated[
        int | None, typer.Option("--limit", metavar="N", ge=0, le=sys.maxsize, description="Stop after N events.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", description="Then wait for new events, until Ctrl-C, --to or --limit.")
    ] = False,
    as_scenario: Annotated[
        bool, typer.Option("--as-scenario", description="Print the inputs as a scenario that `run` plays.")
    ] = False,
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a log's events, one a line.

    An event must pass every filter. Repeat a filter to let any of several names pass.
    """
    filters: dict[str, Any] = {"type": types, "app": app, "key": key, "node": node, "queue": queue, "sender": sender}
    if as_scenario:
        if any((*filters.values(), subject, start, end, follow)) or limit is not None:
            raise api.SchedlogError("--as-scenario exports the whole log and takes no filter; `shrink` cuts one down.")
        _export_scenario(log, archive, as_json)
        return
    if subject is not None:
        if any(filters.values()) or follow:
            raise api.SchedlogError("--for chooses its own events. It goes only with --from, --to, --limit and --json.")
        _tell(log, archive, subject, start, end, limit, as_json)
        return
    if follow:
        _follow(log, archive, filters, start, end, limit, as_json)
        return
    with api.open_log(log, archive) as opened, progress_bar_beside_lines("Reading") as progress:
        _note_beginning(opened, start)
        found = opened.events(**filters, start=start, end=end, limit=limit, check_names=True, progress=progress)
        lines = map(api.event_document if as_json else event_line, found)
        if not _print_any(lines, as_json) and limit != 0:
            print_note(f"No event matches. The log covers {opened.span()}." if start or end else "No event matches.")


def _note_beginning(opened: "api.Log", start: str | None) -> None:
    """A `start` needs no note, since one before the log's is refused."""
    if start is None and (beginning := opened.beginning()):
        print_note(beginning)


def _print_any(lines: Iterator[Any], as_json: bool) -> bool:
    """Streams documents or lines of text, and says whether there were any."""
    first = list(islice(lines, 1))
    (print_json_lines if as_json else print_lines)(chain(first, lines))
    return bool(first)


def _tell(
    log: str, archive: str | None, name: str, start: str | None, end: str | None, limit: int | None, as_json: bool
) -> None:
    with api.open_log(log, archive) as opened, progress_bar_beside_lines("Reading") as progress:
        _note_beginning(opened, start)
        lines = (
            line.to_json() if as_json else f"#{line.event.seq:<7} {api.any_time(line.event.time)}  {line.sentence}"
            for line in islice(opened.story(name, start=start, end=end, progress=progress), limit)
        )
        if not _print_any(lines, as_json) and limit != 0:
            print_note(f"Nothing happened to {name} in that range. The log covers {opened.span()}.")


def _follow(
    log: str,
    archive: str | None,
    filters: dict[str, list[str] | None],
    start: str | None,
    end: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Being stopped is how it normally ends, so Ctrl-C and SIGTERM exit 0."""
    with api.open_log(log, archive) as opened:
        first_seq = opened.span().first_seq if opened.beginning() else 1
        _note_beginning(opened, start)
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), api.connect(log, archive) as client:
            for event in islice(client.follow(start or first_seq, end=end, **filters), limit):
                if as_json:
                    print_json_lines([api.event_document(event)])
                else:
                    print_line(event_line(event))
                sys.stdout.flush()
    finally:
        signal.signal(signal.SIGTERM, usual)


def _export_scenario(log: str, archive: str | None, as_json: bool) -> None:
    with api.open_log(log, archive) as opened, progress_bar_beside_lines("Exporting") as progress:
        export = opened.as_scenario(progress=progress)
        if as_json:
            print_json_lines(export)
        else:
            print_lines(export.text())
    print_note("\n".join(map(safe, _verdict(export))))


def _verdict(export: "api.ScenarioExport") -> list[str]:
    run = f"`run --partition {export.partition}`" if export.partition else "`run`"
    if export.refused:
        lines = [f"{run} will stop at a config that is no longer accepted ({export.refused})."]
    elif export.crash:
        lines = [f"{run} will crash on this scenario ({export.crash})."]
    elif divergence := export.divergence:
        sides = {"recorded": divergence.recorded, "replayed": divergence.replayed}
        lines = [f"{run} decides otherwise. The first decision that differs:"]
        lines += [f"  {side}  {event_line(event) if event else 'nothing'}" for side, event in sides.items()]
    elif export.restated_otherwise:
        lines = [f"{run} makes the log's decisions, but from another state."]
    else:
        lines = [f"{run} makes the same decisions, and reaches {'the same' if export.same_head else 'another'} head."]
    if export.restated_otherwise:
        lines.insert(0, f"That does not quite give the checkpoint's state: {export.restated_otherwise}.")
    if export.beginning:
        lines.insert(0, f"{export.beginning} The first lines restate what was live there.")
    if export.left_out:
        lines.append(f"Left out: {counted(export.left_out, 'refusal')} of what was not admitted, or set aside.")
    return lines
