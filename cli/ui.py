"""Holds the command that serves the page: `ui`."""

import sys
from typing import Annotated

import typer

from .options import LogArgument
from .output import print_line, print_note


def ui(
    log: LogArgument,
    port: Annotated[
        int | None,
        typer.Option("--port", metavar="N", ge=0, le=65535, help="By default 8470, or any free one if that is taken."),
    ] = None,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Where to listen. Any but loopback needs a token.")
    ] = "127.0.0.1",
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

    serve_page(log, host, port, ready)
