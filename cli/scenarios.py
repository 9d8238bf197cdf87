"""Holds the commands that play a scenario: `run` and `demo`."""

import shlex
from collections.abc import Callable
from typing import Annotated, Any

import typer

from .. import api
from ..common.wording import counted
from .options import ConfigOption, JsonOption, LogOption, PartitionOption, PolicyOption
from .output import print_json, print_line, print_paragraph, progress_bar
from .reports import placeholders, usage
from .verify import exit_status, verify
from .views.written import print_log, print_refusals


def run(
    file: Annotated[str, typer.Argument(metavar="FILE", description="JSON Lines, plain or gzip; - is standard input.")],
    log: LogOption,
    config: ConfigOption = None,
    partition: PartitionOption = None,
    policy: PolicyOption = None,
    from_line: Annotated[
        int,
        typer.Option(
            "--from-line", metavar="N", ge=1, description="Skip the lines before this one.", show_default=False
        ),
    ] = 1,
    as_json: JsonOption = False,
) -> None:
    """Play a scenario file in virtual time.

    On an existing log it carries on from the end. A bad line stops it, with everything before that line in the log.
    """
    with progress_bar("Playing") as progress:
        written = api.run_scenario(
            file, log, config=config, partition=partition, policy=policy, from_line=from_line, progress=progress
        )
    if as_json:
        print_json(written)
        return
    print_line(f"Played {counted(written.inputs, 'input')}, which led to {counted(written.allocations, 'allocation')}.")
    print_refusals(written, log)
    print_log(written)


def demo(
    log: Annotated[
        str | None, typer.Option("--log", metavar="LOG", description="Where to keep the log; by default ./demo-log.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Play a morning on a small cluster, then query and verify its log.

    It keeps the log, finds it again on the next run, and deletes nothing.
    """
    told = api.demo(log)
    if as_json:
        with api.open_log(told.log) as opened:
            verdict = opened.verify()
        print_json({"log": told.log, "reused": told.reused, "scenes": told.scenes, **verdict.to_json()})
        raise typer.Exit(exit_status(verdict))
    print_line("A morning on a small cluster", "bold")
    for scene in told.scenes:
        print_line(f"  {scene.time[11:19]}  {scene.text}")
    kept = "were already" if told.reused else "are now"
    print_paragraph(f"Its {counted(told.events, 'event')} {kept} in {told.log}.")
    commands: dict[Callable[[Any], None], object] = {usage: [told.log], placeholders: [told.log], verify: told.log}
    for command, argument in commands.items():
        print_paragraph(f"$ schedlog {command.__name__} {shlex.quote(told.log)}", "bold")
        command(argument)
    _print_next_steps(told)


def _print_next_steps(told: "api.Demo") -> None:
    log = shlex.quote(told.log)
    query = "SELECT app, real_key, placeholder_node, real_node, outcome FROM replacements"
    print_paragraph("Try next", "bold")
    for purpose, command in (
        (f"why {told.stuck_gang} is still pending, and what would unblock it", f"why {log} {told.stuck_gang}"),
        ("the cluster, 40 minutes into that wait", f"state {log}"),
        ("the cluster in the middle of a drain", f"state {log} --at 2026-03-02T09:24"),
        ("the node that the gang is missing", f"events {log} --node {told.drained_node} --from 2026-03-02T09:35"),
        ("every swap and how it ended", f'sql {log} "{query}"'),
        ("the accounting and decisions, checked without the scheduler's code", f"audit {log}"),
    ):
        print_line(f"  # {purpose}", "dim")
        print_line(f"  schedlog {command}")
