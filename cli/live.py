"""Holds the commands that run a server or talk to one: `serve`, `submit`, `status` and `ui`."""

import sys
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from .. import api
from ..common.liveness import missing_writer
from ..common.wording import counted, duration_s, some
from . import BAD_INPUT
from .attribution import attributed
from .options import (
    ArchiveOption,
    CommentOption,
    ConfigOption,
    JsonOption,
    KeyOption,
    LogArgument,
    PartitionOption,
    PolicyOption,
)
from .output import (
    print_fields,
    print_filled_columns,
    print_json,
    print_json_lines,
    print_line,
    print_note,
    print_table,
)
from .views.event_lines import event_line

if TYPE_CHECKING:
    from ..api._requests import RequestFile

_MAX_TIMEOUT_S: Final = 365 * 86_400
_FIRST_ANSWER_S: Final = 1


def serve(
    log: LogArgument,
    config: ConfigOption = None,
    partition: PartitionOption = None,
    policy: PolicyOption = None,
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
    checkpoint_events: Annotated[
        int | None,
        typer.Option(
            "--checkpoint-events",
            metavar="N",
            help="Take a checkpoint every N events. By default 200,000, or more if the state is large.",
        ),
    ] = None,
    checkpoint_hours: Annotated[
        float,
        typer.Option("--checkpoint-hours", metavar="N", help="Also take one after N hours, if anything has happened."),
    ] = 24,
) -> None:
    """Answer requests on the wall clock, as the log's one writer.

    A missing log is created. SIGTERM or Ctrl-C stops it cleanly, and SIGHUP submits the config file again. Without
    --config or --policy, the log keeps what is in force. It logs JSON lines on stderr.
    """
    try:
        api.serve(
            log,
            config=config,
            partition=partition,
            policy=policy,
            standby=standby,
            registry=registry,
            metrics=metrics,
            inbox_start=inbox_start,
            shift_clock=shift_clock,
            checkpoint_events=checkpoint_events,
            checkpoint_hours=checkpoint_hours,
        )
    except api.WriterStopped:
        raise typer.Exit(BAD_INPUT) from None


def submit(
    log: LogArgument,
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="JSON Lines, plain or gzip; - is standard input.", show_default=False),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the answers, and print them.")] = False,
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="SECONDS", help="Give up after this long without progress.")
    ] = 30,
    is_config: Annotated[bool, typer.Option("--config", help="FILE is a queues.yaml, to be loaded.")] = False,
    policy: PolicyOption = None,
    comment: CommentOption = None,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a file of requests, a queues.yaml or a change of policy to the live scheduler.

    The whole file is checked first, then sent at once and in order: `at` is left out. A policy goes before it.
    With --wait it exits 1 if a request is rejected or ignored, unless it is already in effect.
    A request with no actor gets your login name.
    """
    if not 0 < timeout <= _MAX_TIMEOUT_S:
        raise api.SchedlogError(f"--timeout must be more than 0 and at most {_MAX_TIMEOUT_S:,} seconds (a year).")
    if file is None and (is_config or policy is None):
        raise api.SchedlogError("Give the FILE to send." if is_config else "Give a FILE to send, or a --policy.")
    with api.connect(log, key=key) as client:
        given = _with_policy(_read(file, is_config), policy)
        try:
            tickets = client.send_all(attributed(given.requests, comment), timeout)
        except KeyboardInterrupt:
            print_note("The start of the file may be in the inbox, and will then be answered.")
            raise
        if wait:
            _await_answers(client, given, tickets, timeout, as_json)
            return
        alive = client.writer_alive()
        if key is None:
            _require_open_log(log, client, tickets, alive)
        if as_json:
            sent = zip(given.lines, tickets, strict=True)
            print_json_lines({"line": line, "request_id": ticket.request_id} for line, ticket in sent)
        else:
            print_line(f"Sent {counted(len(tickets), 'request')}.")
        if alive is False:
            print_note("No writer is alive. Requests stay in the inbox until `schedlog serve` runs.")


def _require_open_log(log: str, client: "api.Client", tickets: "list[api.Ticket]", alive: bool | None) -> None:
    """Raises if the log takes only signed requests. A writer's first answer tells that sooner than the log's state."""
    from ..api._signer import key_needed

    if alive:
        with suppress(api.Unanswered):
            client.wait(tickets[:1], _FIRST_ANSWER_S)
    elif alive is False and api.read_keys(log):
        raise key_needed(log)


def _with_policy(given: "RequestFile", policy: str | None) -> "RequestFile":
    """Puts the change first, as line 0. Only the writer knows whether it is one, since the inbox may hold another."""
    from ..api._config import checked_policy

    if checked_policy(policy) is None:
        return given
    change = {"type": "PolicyChanged", "policy": policy}
    return given._replace(requests=[change, *given.requests], lines=[0, *given.lines])


def _read(file: str | None, is_config: bool) -> "RequestFile":
    from ..api._requests import RequestFile, read_requests

    if file is None:
        return RequestFile("", [], [], timed=False)
    try:
        if is_config:
            return RequestFile(file, [{"type": "ConfigLoaded", "text": api.read_config(file)}], [1], timed=False)
        given = read_requests(file)
    except api.SchedlogError as error:
        looks_like_config = not is_config and file.lower().endswith((".yaml", ".yml"))
        hint = " To send a queues.yaml, add --config." if looks_like_config else ""
        raise api.SchedlogError(f"{error}\nNothing was sent.{hint}") from None
    if not given.requests:
        raise api.SchedlogError(f"{given.name} has no requests.")
    if given.timed:
        print_note("The live scheduler keeps its own time, so `at` is left out and every request is sent now.")
    return given


def _await_answers(
    client: "api.Client", given: "RequestFile", tickets: "list[api.Ticket]", timeout_s: float, as_json: bool
) -> None:
    try:
        answers = client.wait(tickets, timeout_s)
    except api.Unanswered as error:
        if error.writer_alive is not None:  # The notice of a repeat cannot be looked up in an outage.
            done = [(line, ticket) for line, ticket in zip(given.lines, tickets, strict=True) if ticket.found]
            _print_answers([line for line, _ in done], client.wait([ticket for _, ticket in done]), as_json)
        raise
    except KeyboardInterrupt:
        print_note("Every request was sent, and will be answered all the same.")
        raise
    _print_answers(given.lines, answers, as_json)
    if failed := [line for line, answer in zip(given.lines, answers, strict=True) if not answer.ok]:
        print_note(f"Not carried out: {counted(len(failed), 'request')}, the first on line {failed[0]}.")
        raise typer.Exit(1)


def _answer_document(line: int, answer: "api.Answer") -> dict[str, Any]:
    return {
        "line": line,
        "request_id": answer.request_id,
        "outcome": answer.outcome,
        "ok": answer.ok,
        "event": api.event_document(answer.event),
        "consequences": [api.event_document(event) for event in answer.consequences],
    }


def _print_answers(lines: list[int], answers: "list[api.Answer]", as_json: bool) -> None:
    if as_json:
        print_json_lines(map(_answer_document, lines, answers))
        return
    for line, answer in zip(lines, answers, strict=True):
        source = f"line {line}" if line else "policy"
        lead = f"{source:<{len(f'line {lines[-1]}')}}  {answer.outcome:<8}  "
        print_line(lead + event_line(answer.event), None if answer.accepted else "yellow")
        for event in answer.consequences:
            print_line(" " * len(lead) + event_line(event), "dim")
    if outcomes := Counter(answer.outcome for answer in answers):
        tally = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
        print_line(f"{counted(len(answers), 'answer')}: {tally}.")


def status(
    log: LogArgument,
    limit: Annotated[
        int, typer.Option("--limit", metavar="N", ge=0, le=sys.maxsize, help="List N waits and N releases.")
    ] = 10,
    as_json: JsonOption = False,
) -> None:
    """Show whether a writer is alive, its inbox lag, the longest waits and unconfirmed releases.

    Exits 1 if the log is live or observed and has no writer, if a client's transaction holds up the inbox, or if
    a timer is over a minute late.
    """
    found = api.read_status(log, limit)
    if as_json:
        print_json(found)
    else:
        _print_status(found)
    if not found.ok:
        raise typer.Exit(1)


def _print_status(found: "api.Status") -> None:
    if found.writer_alive:
        print_line("A writer is alive.", "green")
    elif found.is_archive:
        print_line("No writer, and none is needed: this is an archive, which `schedlog copy` adds to.")
    elif found.is_redacted:
        print_line("No writer, and none is needed: this is a redacted copy.")
    elif found.ok:
        print_line("No writer, and none is needed: the log runs on the virtual clock.")
    else:
        print_line(missing_writer(found.records), "red")
    if found.inbox_problem:
        print_line(found.inbox_problem, "red")
    if found.overdue_timer_s:
        late = duration_s(found.overdue_timer_s)
        print_line(f"A timer is {late} late. The writer's /healthz and its log say what holds up its time.", "red")
    for loss in found.losses:
        print_line(str(loss), "yellow")
    start, latest = found.start, found.last_checkpoint
    ago = "" if found.last_event_age_s is None else f" ({duration_s(found.last_event_age_s)} ago)"
    sizes = (counted(found.nodes, "node"), counted(found.apps, "application"), counted(found.allocations, "allocation"))
    signatures = f"required; the keys are {some(found.keys)}" if found.keys else "not required"
    closed = {
        "cordoned nodes": found.cordoned_nodes,
        "draining nodes": found.draining_nodes,
        "draining queues": found.draining_queues,
    }
    print_line()
    print_fields(
        [
            ("log", found.log),
            *([] if found.inbox_lag is None else [("inbox lag", counted(found.inbox_lag, "request"))]),
            ("begins", f"after #{start.seq}, {start.time}" if start else "at #1"),
            ("last checkpoint", f"#{latest.seq}, {latest.time}" if latest else "none"),
            ("last event", f"#{found.seq}, {found.time}{ago}"),
            ("head", found.head),
            *([("policy", found.policy)] if found.policy else []),
            *([("signatures", signatures)] if found.clock == "wall" else []),
            ("cluster", ", ".join(sizes)),
            *((label, some(names)) for label, names in closed.items() if names),
            ("waiting asks", f"{found.waiting:,}, of which {found.held:,} held" if found.held else found.waiting),
            ("unconfirmed releases", found.unconfirmed_releases),
        ]
    )
    waits = [
        (ask.key, ask.app, ask.queue, ask.state, duration_s(ask.age_s), ask.held, "; ".join(ask.constraints) or None)
        for ask in found.longest_waits
    ]
    headers = ("key", "app", "queue", "state", "waiting for", "held", "constraints")
    if waits:
        print_filled_columns("Longest waits", headers, waits)
    oldest = found.oldest_unconfirmed_releases
    if releases := [(ask.key, ask.app, ask.node, ask.reason, duration_s(ask.age_s)) for ask in oldest]:
        print_table(("key", "app", "node", "reason", "age"), releases, title="Oldest unconfirmed releases")


def ui(
    log: LogArgument,
    port: Annotated[
        int | None,
        typer.Option("--port", metavar="N", ge=0, le=65535, help="By default 8470, or any free one if that is taken."),
    ] = None,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Where to listen. Any but loopback needs a token.")
    ] = "127.0.0.1",
    archive: ArchiveOption = None,
) -> None:
    """Look at any moment of a log in the browser.

    The page only reads, and follows a live log. It prints a link and serves until Ctrl-C. On an address that others can
    reach, the link holds a new token; SCHEDLOG_UI_TOKEN sets one of your own, on any address.
    """
    from ..web.server import serve_page

    def ready(link: str) -> None:
        print_line(link)
        sys.stdout.flush()
        print_note("Open this link in a browser. Ctrl-C stops the page.")

    serve_page(log, host, port, ready, archive)
