"""`schedlog status`."""

import sys
from typing import Annotated, Final

import typer

from .. import api
from ..common.wording import counted, duration_s
from .options import JsonOption, LogArgument
from .output import print_fields, print_json, print_line, print_table

_NAMED: Final = 5


def status(
    log: LogArgument,
    limit: Annotated[
        int, typer.Option("--limit", metavar="N", ge=0, le=sys.maxsize, help="List N waits and N releases.")
    ] = 10,
    as_json: JsonOption = False,
) -> None:
    """Show whether a writer is alive, its inbox lag, the longest waits and unconfirmed releases.

    Exits 1 if the log runs on the wall clock and has no writer, if a client's transaction holds up the inbox, or if
    a timer is over a minute late.
    """
    found = api.read_status(log, limit)
    if as_json:
        print_json(found)
    else:
        _print_status(found)
    if not found.ok:
        raise typer.Exit(1)


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def _print_status(found: "api.Status") -> None:
    if found.writer_alive:
        print_line("A writer is alive.", "green")
    elif found.ok:
        print_line("No writer, and none is needed: the log runs on the virtual clock.")
    else:
        print_line("NO WRITER is alive. `schedlog serve` starts one.", "red")
    if found.inbox_problem:
        print_line(found.inbox_problem, "red")
    if found.overdue_timer_s:
        late = duration_s(found.overdue_timer_s)
        print_line(f"A timer is {late} late. The writer's /healthz and its log say what holds up its time.", "red")
    ago = "" if found.last_event_age_s is None else f" ({duration_s(found.last_event_age_s)} ago)"
    sizes = (counted(found.nodes, "node"), counted(found.apps, "application"), counted(found.allocations, "allocation"))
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
            ("last event", f"#{found.seq}, {found.time}{ago}"),
            ("head", found.head),
            ("cluster", ", ".join(sizes)),
            *((label, _first_few(names)) for label, names in closed.items() if names),
            ("waiting asks", found.waiting),
            ("unconfirmed releases", found.unconfirmed_releases),
        ]
    )
    if waits := [(ask.key, ask.app, ask.queue, ask.state, duration_s(ask.age_s)) for ask in found.longest_waits]:
        print_line()
        print_table(("key", "app", "queue", "state", "waiting for"), waits, title="Longest waits")
    oldest = found.oldest_unconfirmed_releases
    if releases := [(ask.key, ask.app, ask.node, ask.reason, duration_s(ask.age_s)) for ask in oldest]:
        print_line()
        print_table(("key", "app", "node", "reason", "age"), releases, title="Oldest unconfirmed releases")
