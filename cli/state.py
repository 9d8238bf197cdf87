"""`schedlog state`."""

from typing import Annotated

import typer

from .. import api
from .options import AtOption, JsonOption, LogArgument, named_option
from .output import print_json, progress_bar
from .views.state import print_state


def state(
    log: LogArgument,
    at: AtOption = None,
    queue: Annotated[list[str] | None, named_option("queue", "Only this queue and those below it.")] = None,
    app: Annotated[list[str] | None, named_option("app", "Only this application, with its asks and nodes.")] = None,
    node: Annotated[list[str] | None, named_option("node", "Only this node, with what runs or waits on it.")] = None,
    user: Annotated[list[str] | None, named_option("user", "Only this user's applications.")] = None,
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
