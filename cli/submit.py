"""Holds the command `schedlog submit`."""

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from .. import api
from ..common.wording import counted
from .attribution import attributed
from .options import CommentOption, JsonOption, KeyOption, LogArgument, PolicyOption
from .output import print_json_lines, print_line, print_note
from .views.event_lines import event_line

if TYPE_CHECKING:
    from ..api._requests import RequestFile

_MAX_TIMEOUT_S: Final = 365 * 86_400
_FIRST_ANSWER_S: Final = 1


def submit(
    log: LogArgument,
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]", description="JSON Lines, plain or gzip; - is standard input.", show_default=False
        ),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", description="Wait for the answers, and print them.")] = False,
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="SECONDS", description="Give up after this long without progress.")
    ] = 30,
    is_config: Annotated[bool, typer.Option("--config", description="FILE is a queues.yaml, to be loaded.")] = False,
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
