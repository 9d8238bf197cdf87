"""Holds `schedlog node drain`, `cordon`, `uncordon` and `remove`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final, TypeAlias

import typer

from .. import api
from ..common.moments import parse_duration
from ..common.wording import counted, some
from .attribution import attributed
from .options import CommentOption, JsonOption, KeyOption, LogArgument
from .output import print_filled_columns, print_json, print_line

if TYPE_CHECKING:
    from ..api._nodes import NodeAction

HELP: Final = """Drain, cordon, uncordon or remove nodes of a live cluster.

Each waits for the writer's answers. Exit status: 0 if every node is as asked, 1 if the writer refused a request, 2 if
a name is unknown or no writer is alive (nothing is then sent), or if no answer came.
"""
_TIMEOUT_HELP: Final = "End what still runs this long after the drain began: 90s, 2h or never. By default 1h."

NodesArgument: TypeAlias = Annotated[
    list[str], typer.Argument(metavar="NODE...", description="The names of one or more nodes.", show_default=False)
]
DryRunOption: TypeAlias = Annotated[
    bool, typer.Option("--dry-run", description="Send nothing, and show what would be ended and when.")
]


def drain(
    log: LogArgument,
    nodes: NodesArgument,
    timeout: Annotated[str | None, typer.Option("--timeout", metavar="DURATION", description=_TIMEOUT_HELP)] = None,
    cancel: Annotated[bool, typer.Option("--cancel", description="Call the drain off.")] = False,
    dry_run: DryRunOption = False,
    comment: CommentOption = None,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let nodes take no new work, and leave the cluster once they are empty.

    At the timeout, whatever still runs there is ended. Without --timeout, a drain under way keeps its deadline.
    """
    if cancel and timeout is not None:
        raise api.SchedlogError("Give --cancel or --timeout, not both.")
    _act(log, "cancel-drain" if cancel else "drain", nodes, dry_run, comment, key, as_json, _seconds(timeout))


def cordon(
    log: LogArgument,
    nodes: NodesArgument,
    dry_run: DryRunOption = False,
    comment: CommentOption = None,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep new work off nodes. What runs there goes on."""
    _act(log, "cordon", nodes, dry_run, comment, key, as_json)


def uncordon(
    log: LogArgument,
    nodes: NodesArgument,
    dry_run: DryRunOption = False,
    comment: CommentOption = None,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let cordoned nodes take work again."""
    _act(log, "uncordon", nodes, dry_run, comment, key, as_json)


def remove(
    log: LogArgument,
    nodes: NodesArgument,
    dry_run: DryRunOption = False,
    comment: CommentOption = None,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take nodes out of the cluster at once, and end all that runs on them."""
    _act(log, "remove", nodes, dry_run, comment, key, as_json)


def _seconds(timeout: str | None) -> float | None:
    try:
        return None if timeout is None else -1 if timeout == "never" else parse_duration(timeout) / 1000
    except ValueError as error:
        raise typer.BadParameter(f"{error}; or write never", param_hint="--timeout") from None


def _act(
    log: str,
    action: "NodeAction",
    nodes: list[str],
    dry_run: bool,
    comment: str | None,
    key: Path | None,
    as_json: bool,
    timeout_s: float | None = None,
) -> None:
    changes = api.plan_node_changes(log, action, nodes, timeout_s=timeout_s)
    requests = {change.node: change.request for change in changes if change.request}
    with api.connect(log, key=key) as client:
        client.require_writer()  # Left in the inbox, a removal would end work at a time that nobody chose.
        sent = None if dry_run else client.submit_all(attributed([*requests.values()], comment))
    answers = dict(zip(requests, sent, strict=True)) if sent else {}
    refusals = dict(zip(requests, api.role_refusals(log, requests.values(), key=key), strict=True)) if dry_run else {}
    if as_json:
        print_json([asdict(each) | _outcome(each, answers.get(each.node), refusals.get(each.node)) for each in changes])
    else:
        for change in changes:
            if refusal := refusals.get(change.node):
                print_line(f"{change.node}: would be rejected. {refusal}", "red")
            else:
                _print_change(change, answers.get(change.node), dry_run)
        if dry_run:
            allowed = [change for change in changes if not refusals.get(change.node)]
            _print_ended([(change.node, work) for change in allowed for work in change.allocations if work.ended_at])
            print_line("This was a dry run, so nothing was sent.", "yellow")
    if any(refusals.values()) or not all(answer.ok for answer in answers.values()):
        raise typer.Exit(1)


def _outcome(change: "api.NodeChange", answer: "api.Answer | None", refusal: str | None) -> dict[str, object]:
    if refusal:
        return {"outcome": "dry-run", "ok": False, "event": None, "refusal": refusal}
    if answer is None:
        return {"outcome": "dry-run" if change.request else "unchanged", "ok": True, "event": None}
    return {"outcome": answer.outcome, "ok": answer.ok, "event": api.event_document(answer.event)}


def _print_change(change: "api.NodeChange", answer: "api.Answer | None", dry_run: bool) -> None:
    if answer and not answer.ok:
        print_line(f"{change.node}: {answer.outcome}. {getattr(answer.event, 'text', '')}", "red")
        return
    verb = "is already" if change.request is None else "would be" if dry_run else "is"
    work, will = counted(len(change.allocations), "allocation"), "would" if dry_run else "will"
    if change.draining and change.allocations:
        fate = f"What still runs at {change.leaves_by} {will} be ended" if change.leaves_by else "There is no timeout"
        text = f"{verb} draining, with {work}. {fate}."
    elif change.leaves_by:
        ending = f", which {'would end' if dry_run else 'ended'} {work}" if change.allocations else "; it is empty"
        text = f"{verb} removed{ending}."
    else:
        text = f"{verb} {'cordoned' if change.cordoned else 'open to new work'}, with {work}."
    if change.foreign and (change.leaves_by or change.draining):
        text += f" Its leaving does not wait for foreign work: {some(change.foreign)}."
    print_line(f"{change.node} {text}")


def _print_ended(ended: "list[tuple[str, api.NodeWork]]") -> None:
    rows = [
        (node, work.key, work.app, work.user, work.queue, _size(work), work.ended_at, work.time_limit_at)
        for node, work in ended
    ]
    if rows:
        headers = ("node", "key", "app", "user", "queue", "resources", "ended at", "own time limit")
        print_filled_columns("Would be ended", headers, rows)
        print_line()


def _size(work: "api.NodeWork") -> str:
    return api.format_resources(api.resources(work.resources))
