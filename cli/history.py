"""The commands that read a log back: `events`, `state` and `verify`."""

import json
import signal
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .. import api
from .event_lines import event_line
from .options import AtOption, FromOption, JsonOption, LogArgument, ToOption
from .output import (
    Progress,
    counted,
    logger,
    print_fields,
    print_json,
    print_json_lines,
    print_line,
    print_lines,
    print_note,
    progress_bar,
)
from .shrinking import export_scenario
from .state_view import print_state

if TYPE_CHECKING:
    from ..api import Finding, Verdict


def _filter(name: str, help: str) -> Any:
    return typer.Option(f"--{name}", metavar=name.upper(), help=help)


def events(
    log: LogArgument,
    types: Annotated[list[str] | None, _filter("type", "Only this event type, in any case; or several: A,B.")] = None,
    app: Annotated[list[str] | None, _filter("app", "Only events of this application.")] = None,
    key: Annotated[list[str] | None, _filter("key", "Only events of this ask.")] = None,
    node: Annotated[list[str] | None, _filter("node", "Only events on this node.")] = None,
    queue: Annotated[list[str] | None, _filter("queue", "Only events that name this queue or one below it.")] = None,
    subject: Annotated[
        str | None, typer.Option("--for", metavar="NAME", help="Tell this application's, ask's or node's story.")
    ] = None,
    start: FromOption = None,
    end: ToOption = None,
    limit: Annotated[
        int | None, typer.Option("--limit", metavar="N", ge=0, le=sys.maxsize, help="Stop after N events.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Then wait for new events, until Ctrl-C, --to or --limit.")
    ] = False,
    as_scenario: Annotated[
        bool, typer.Option("--as-scenario", help="Print the inputs as a scenario that `run` plays.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List a log's events, one a line.

    An event must pass every filter. Repeat a filter to let any of several names pass.
    """
    if as_scenario:
        if any((types, app, key, node, queue, subject, start, end, follow)) or limit is not None:
            raise api.SchedlogError("--as-scenario exports the whole log and takes no filter; `shrink` cuts one down.")
        export_scenario(log, as_json)
        return
    if subject is not None:
        if types or app or key or node or queue or follow:
            raise api.SchedlogError("--for chooses its own events. It goes only with --from, --to, --limit and --json.")
        _tell(log, subject, start, end, limit, as_json)
        return
    if follow:
        filters = {"type": types, "app": app, "key": key, "node": node, "queue": queue}
        _follow(log, filters, start, end, limit, as_json)
        return
    with api.open_log(log) as opened, _bar_beside_lines() as progress:
        found = opened.events(
            type=types, app=app, key=key, node=node, queue=queue, start=start, end=end, limit=limit, progress=progress
        )
        if (first := next(found, None)) is None:
            if limit != 0:
                print_note(
                    f"No event matches. The log covers {opened.span()}." if start or end else "No event matches."
                )
        elif as_json:
            print_json_lines(map(api.event_document, chain([first], found)))
        else:
            print_lines(map(event_line, chain([first], found)))


def _tell(log: str, name: str, start: str | None, end: str | None, limit: int | None, as_json: bool) -> None:
    with api.open_log(log) as opened, _bar_beside_lines() as progress:
        lines = islice(opened.story(name, start=start, end=end, progress=progress), limit)
        if (first := next(lines, None)) is None:
            if limit != 0:
                print_note(f"Nothing happened to {name} in that range. The log covers {opened.span()}.")
        elif as_json:
            print_json_lines(line.to_json() for line in chain([first], lines))
        else:
            print_lines(
                f"#{line.event.seq:<7} {api.any_time(line.event.time)}  {line.sentence}"
                for line in chain([first], lines)
            )


def _bar_beside_lines() -> AbstractContextManager[Progress | None]:
    """A bar would garble lines that go to the same screen, directly or through a pager."""
    return progress_bar("Reading") if sys.stdout.seekable() and not sys.stdout.isatty() else nullcontext()


def _follow(
    log: str, filters: dict[str, list[str] | None], start: str | None, end: str | None, limit: int | None, as_json: bool
) -> None:
    """Being stopped is how it normally ends, so Ctrl-C and SIGTERM exit 0."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), api.connect(log) as client:
            for event in islice(client.follow(start or 1, end=end, **filters), limit):
                if as_json:
                    print_json_lines([api.event_document(event)])
                else:
                    print_line(event_line(event))
                sys.stdout.flush()
    finally:
        signal.signal(signal.SIGTERM, usual)


def state(
    log: LogArgument,
    at: AtOption = None,
    queue: Annotated[list[str] | None, _filter("queue", "Only this queue and those below it.")] = None,
    app: Annotated[list[str] | None, _filter("app", "Only this application, with its asks and nodes.")] = None,
    node: Annotated[list[str] | None, _filter("node", "Only this node, with what runs or waits on it.")] = None,
    user: Annotated[list[str] | None, _filter("user", "Only this user's applications.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every row, however many there are.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the queues, applications, nodes and asks at any moment.

    The state is rebuilt from the events, and nothing is decided. Without --at it is the log's end.
    """
    with api.open_log(log) as opened, progress_bar("Folding") as progress:
        described = opened.state(at, queue=queue, app=app, node=node, user=user, progress=progress)
    if as_json:
        print_json(described)
    else:
        print_state(described, everything)


def verify(
    log: LogArgument,
    chain_only: Annotated[bool, typer.Option("--chain-only", help="Check the hashes, and decide nothing.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 unless every cycle was decided again.")] = False,
    seals: Annotated[
        list[str] | None,
        typer.Option("--seal", metavar="FILE", help="Check that the log has only grown since. Repeatable."),
    ] = None,
    public_keys: Annotated[
        list[str] | None, typer.Option("--public-key", metavar="FILE", help="A key that may sign seals. Repeatable.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check the hash chain, decide everything again and compare.

    Exits 1 and names the place if the log is damaged, has bytes after its last commit, or holds a decision that does
    not follow from its inputs. Cycles of another engine version are folded, and the report says so. It also exits
    1 if a seal's signature is bad, or the log was cut short or rewritten since it was sealed.
    """
    if chain_only and strict:
        raise api.SchedlogError("--strict wants every cycle decided again and --chain-only none; give one of them.")
    with api.open_log(log) as opened, progress_bar("Verifying") as progress:
        verdict = opened.verify(
            chain_only=chain_only, strict=strict, seals=seals or (), public_keys=public_keys or (), progress=progress
        )
    if as_json:
        print_json(verdict.to_json())
        for note in verdict.notes:
            logger().warning(note)
    else:
        _print_verdict(verdict)
    if not verdict.ok:
        raise typer.Exit(1)


def _print_finding(finding: "Finding") -> None:
    print_line(f"FAILED: {finding.message}", "red")
    if finding.recorded is not None:
        replayed = "nothing" if finding.replayed is None else event_line(finding.replayed)
        print_lines([f"  recorded  {event_line(finding.recorded)}", f"  replayed  {replayed}"])
    for name, values in finding.differing_fields().items():
        recorded, replayed = (json.dumps(value, ensure_ascii=False) for value in values)
        print_line(f"  {name}: recorded {recorded}, replayed {replayed}")


def _print_verdict(verdict: "Verdict") -> None:
    for finding in verdict.findings:
        _print_finding(finding)
    if verdict.ok and verdict.decisions == "passed":
        print_line("OK: the chain holds, and every decision follows from the logged inputs.", "green")
    elif verdict.ok:
        print_line("The chain holds, but the decisions are NOT verified.", "yellow")
    for note in verdict.notes:
        print_line(note, "yellow")
    intact = " before the damage" if verdict.chain == "failed" else ""
    decided = f"{verdict.decisions} ({counted(verdict.redecided_events, 'event')} decided again)"
    fields: list[tuple[str, object]] = [
        ("events", f"{verdict.events:,} in {counted(verdict.cycles, 'cycle')}{intact}"),
        ("head", f"{verdict.head or 'none'}{intact}"),
        ("chain", verdict.chain),
        ("fold", verdict.fold),
        ("decisions", decided if verdict.redecided_events else verdict.decisions),
    ]
    if given := verdict.refusals_taken_as_given:
        fields.append(
            ("taken as given", f"{counted(given, 'refusal')} of bytes that are no request, over 64 KiB or set aside")
        )
    for seal in verdict.seals:
        covers = f", #1 to #{seal.seq}, sealed at {seal.sealed_at}" if seal.seq else ""
        fields.append(("seal", f"{seal.outcome} ({seal.file}{covers})"))
    print_line()
    print_fields(fields)
