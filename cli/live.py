"""Holds the commands that run a server or look at one: `serve`, `status` and `ui`."""

import sys
from typing import Annotated

import typer

from .. import api
from ..common.liveness import late_timer, missing_writer
from ..common.wording import counted, duration_s, some
from . import BAD_INPUT
from .options import ArchiveOption, ConfigOption, JsonOption, LogArgument, PartitionOption, PolicyOption
from .output import print_fields, print_filled_columns, print_json, print_line, print_note, print_table


def serve(
    log: LogArgument,
    config: ConfigOption = None,
    partition: PartitionOption = None,
    policy: PolicyOption = None,
    standby: Annotated[
        bool, typer.Option("--standby", description="Follow the log, and take over when it has no writer.")
    ] = False,
    registry: Annotated[
        str | None,
        typer.Option(
            "--registry", metavar="URL", description="Register the schema there, and use Confluent's framing."
        ),
    ] = None,
    metrics: Annotated[
        str,
        typer.Option(
            "--metrics",
            metavar="[HOST:]PORT",
            description="Where to serve /metrics and /healthz. By default a free port on 127.0.0.1, which is logged.",
            show_default=False,
        ),
    ] = "0",
    inbox_start: Annotated[
        str | None,
        typer.Option(
            "--inbox-start",
            metavar="beginning|end|POSITION",
            description="Where to start in an inbox that the log does not know, as after a restore.",
        ),
    ] = None,
    shift_clock: Annotated[
        bool,
        typer.Option(
            "--shift-clock", description="If the log is dated ahead, let its time run on from its last event."
        ),
    ] = False,
    checkpoint_events: Annotated[
        int | None,
        typer.Option(
            "--checkpoint-events",
            metavar="N",
            description="Take a checkpoint every N events. By default 200,000, or more if the state is large.",
        ),
    ] = None,
    checkpoint_hours: Annotated[
        float,
        typer.Option(
            "--checkpoint-hours", metavar="N", description="Also take one after N hours, if anything has happened."
        ),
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


def status(
    log: LogArgument,
    limit: Annotated[
        int, typer.Option("--limit", metavar="N", ge=0, le=sys.maxsize, description="List N waits and N releases.")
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
        print_line(late_timer(found.overdue_timer_s), "red")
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
        typer.Option(
            "--port", metavar="N", ge=0, le=65535, description="By default 8470, or any free one if that is taken."
        ),
    ] = None,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", description="Where to listen. Any but loopback needs a token.")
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
