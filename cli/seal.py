"""`schedlog seal`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from .options import JsonOption, LogArgument
from .output import print_fields, print_json, progress_bar


def seal(
    log: LogArgument,
    key: Annotated[Path, typer.Option("--key", metavar="FILE", help="An Ed25519 private key, as openssl writes it.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The seal to write. It must not exist yet.")],
    as_json: JsonOption = False,
) -> None:
    """Check the hash chain and sign the log's head.

    Give the seal to someone who cannot write the log. `verify --seal` then shows that the log has only grown.
    A seal says nothing about the decisions; `verify` checks those.
    """
    with api.open_log(log) as opened, progress_bar("Checking") as progress:
        sealed = opened.seal(key, out, progress=progress)
    if as_json:
        print_json(sealed)
    else:
        print_fields([("seal", out), ("covers", f"#1 to #{sealed.seq}"), ("head", sealed.head), ("key", sealed.key)])
