"""Registers the commands, and turns their errors into messages.

A command is a plain function. It ends with `typer.Exit(1)` if a check found something, and lets a `SchedlogError` or an
`OSError` go, which is exit 2. Its module loads for `--help`, so it reaches the API as `api.name` when it runs, and
quotes the API's types.
"""

from itertools import pairwise
from typing import Annotated, Any, cast

import typer

from .. import api
from ..common.options import on_command_line
from ..common.text import escape_stray_bytes
from . import BAD_INPUT, config, keys, node
from .audit import audit
from .checkpoint import checkpoint
from .diff import diff
from .events import events
from .kube import kube
from .live import serve, status, ui
from .output import print_error, print_line
from .reports import placeholders, usage, waits
from .scenarios import demo, run
from .shrink import shrink
from .sql import sql
from .state import state
from .storage import accept_loss, copy, export
from .submit import submit
from .traces import import_history, simulate
from .trim import trim
from .verify import seal, verify
from .whatif import whatif
from .why import why

# Plain help: rich's takes longer to import than all the rest, and would read brackets as markup.
app = typer.Typer(
    name="schedlog",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print_line(f"schedlog {version('schedlog')}")
        raise typer.Exit


@app.callback(no_args_is_help=True)
def schedlog(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, description="Show the version and exit.")
    ] = False,
) -> None:
    """A cluster scheduler whose every decision can be proven and replayed.

    LOG is a directory or kafka://host:9092/name. Exit status: 0 fine, 1 a check found something, 2 bad usage or input.
    """


# In the order of `--help`.
app.command()(demo)
app.command()(run)
app.command()(simulate)
app.command("import")(import_history)
app.command()(serve)
app.command()(kube)
app.command()(submit)
app.command()(status)
app.command()(ui)
app.command()(events)
app.command()(state)
app.command()(why)
app.command()(shrink)
app.command()(diff)
app.command()(whatif)
app.command()(verify)
app.command()(audit)
app.command()(seal)
app.command()(checkpoint)
app.command()(copy)
app.command()(trim)
app.command("accept-loss")(accept_loss)
app.command()(usage)
app.command()(waits)
app.command()(placeholders)
app.command()(sql)
app.command()(export)

_node_commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None, description=node.HELP)
_node_commands.command()(node.drain)
_node_commands.command()(node.cordon)
_node_commands.command()(node.uncordon)
_node_commands.command()(node.remove)
app.add_typer(_node_commands, name="node")

_config_commands = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    description="Check queue configs, and show those of a log and their changes.",
)
_config_commands.command()(config.check)
_config_commands.command()(config.show)
_config_commands.command()(config.history)
app.add_typer(_config_commands, name="config")

_key_commands = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    description="Trust, revoke and list the keys that may sign a log's requests.",
)
_key_commands.command()(keys.trust)
_key_commands.command()(keys.revoke)
_key_commands.command("list")(keys.list_keys)
app.add_typer(_key_commands, name="keys")
_COMMAND = typer.main.get_command(app)


def dispatch(arguments: list[str]) -> int:
    # Not typer's own main(), which exits 1 on a closed pipe and prints arguments to the terminal as they came.
    try:
        _require_utf8(arguments)
        with on_command_line(), _COMMAND.make_context("schedlog", arguments) as context:
            _COMMAND.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as misuse:
        _explain_usage(cast(Any, misuse))
        return BAD_INPUT
    except api.SchedlogError as error:
        print_error(str(error))
        return BAD_INPUT
    return 0


def _require_utf8(arguments: list[str]) -> None:
    """Any argument may end up in a log, a query or JSON, all of which are UTF-8."""
    for before, argument in pairwise(["", *arguments]):
        try:
            argument.encode()
        except UnicodeEncodeError:
            place = f"after {before}" if before else "at the start"
            shown = escape_stray_bytes(argument)
            raise api.SchedlogError(f"The argument {place} is not UTF-8 text: {shown[:200]}") from None


def _explain_usage(misuse: Any) -> None:
    context = getattr(misuse, "ctx", None)
    if type(misuse).__name__ == "NoArgsIsHelpError":
        typer.echo(misuse.format_message(), err=True)
        return
    print_error(misuse.format_message())
    if context:
        typer.echo(f"{context.get_usage()}\nTry '{context.command_path} --help'.", err=True)
