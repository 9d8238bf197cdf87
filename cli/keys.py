"""Holds `schedlog keys trust`, `revoke` and `list`."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from .. import api
from .options import JsonOption, KeyOption, LogArgument, named_option
from .output import print_filled_columns, print_json, print_line

_Name: TypeAlias = Annotated[
    str, typer.Argument(metavar="NAME", description="The key's name. A submitter's is its user.", show_default=False)
]
_Comment: TypeAlias = Annotated[str | None, named_option("comment", "Why, for the log.", "TEXT")]


def trust(
    log: LogArgument,
    name: _Name,
    public_key: Annotated[
        Path,
        typer.Argument(metavar="PUBLIC_KEY", description="An Ed25519 public key, as a PEM file.", show_default=False),
    ],
    role: Annotated[str, named_option("role", "administrator, resource-manager or submitter.")],
    group: Annotated[
        list[str] | None, named_option("group", "A group that a submitter may claim. Repeatable.", "NAME")
    ] = None,
    comment: _Comment = None,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Trust a key to sign requests, in place of any with that name.

    The first key must be an administrator's. From then on the log takes only signed requests, so --key must give an
    administrator's private key. A writer must be alive.
    """
    done = api.trust_key(log, name, public_key, role, groups=group or (), comment=comment, key=key)
    if as_json:
        print_json(done)
    else:
        print_line(f"{done.name} is trusted as {done.role} since #{done.seq}. The log takes only signed requests.")


def revoke(
    log: LogArgument,
    name: _Name,
    comment: _Comment = None,
    key: KeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop trusting a key.

    --key must give an administrator's private key. The last administrator cannot be revoked. What the key has already
    done stays, and its work keeps running.
    """
    seq = api.revoke_key(log, name, comment=comment, key=key)
    if as_json:
        print_json({"name": name, "seq": seq})
    else:
        print_line(f"{name} was revoked at #{seq}.")


def list_keys(log: LogArgument, as_json: JsonOption = False) -> None:
    """List the keys that a log trusts."""
    keys = api.read_keys(log)
    if as_json:
        print_json(keys)
    elif keys:
        rows = [
            (each.name, each.role, ", ".join(each.groups) or None, f"#{each.seq}", each.signer, each.fingerprint)
            for each in keys
        ]
        print_line("The log takes only signed requests.")
        print_filled_columns("Trusted keys", ("name", "role", "groups", "since", "trusted by", "fingerprint"), rows)
    else:
        print_line("The log trusts no keys, so it takes unsigned requests from anyone who can write to its inbox.")
