"""Copies a log to another store, as it is or redacted."""

import re
import secrets
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Final

from ..common.errors import SchedlogError
from ..common.options import option
from ..common.text import read_bytes
from ..journal import Store, opening_of
from ..journal.copying import Copied, Transfer, copy_cycles
from ..replay.timeline import Timeline

MIN_KEY_BYTES: Final = 16
_PUBLISHED: Final = re.compile(rb"BEGIN [A-Z0-9 ]*(PUBLIC KEY|CERTIFICATE)|ssh-(rsa|ed25519) |schedlog seal ")


def copy_log(source: Timeline, target: Store, redact: bool, key: str | Path | None) -> Copied:
    """Adds to `target` the cycles that it lacks. A redacted copy without a `key` uses a random one."""
    if target.location == source.store.location:
        raise SchedlogError(f"The source and the target are the same log, {target.location}.")
    copied = (
        _copy_redacted(source, target, _redaction_key(key))
        if redact
        else copy_cycles(source.cycles(), target, Transfer())
    )
    if copied is None:
        raise source.empty()
    return replace(copied, note=source.store.uncommitted_tail())


def _copy_redacted(source: Timeline, target: Store, key: bytes) -> Copied | None:
    from ..replay.redaction import Redaction

    if (end := source.store.end_position()) is None:
        return None
    opening = opening_of(target) if target.exists() else None
    parent_head = (opening and opening.parent_head) or end.head  # A copy that is continued keeps its first event.
    cycles = takewhile(lambda cycle: cycle.last_seq <= end.seq, source.cycles())
    copied = copy_cycles(cycles, target, Redaction(key, parent_head))
    return replace(copied, parent_head=parent_head) if copied else None


def _redaction_key(path: str | Path | None) -> bytes:
    if path is None:
        return secrets.token_bytes(32)
    key = read_bytes(path, "key").rstrip(b"\r\n")  # An editor's line end must not change every pseudonym.
    if _PUBLISHED.search(key):
        raise SchedlogError(
            f"{path} is a public key, a certificate or a seal, and whoever has it could test guesses at the names. "
            f"{option('key')} takes a secret: `openssl rand -hex -out FILE 32` makes one."
        )
    if len(key) < MIN_KEY_BYTES:
        raise SchedlogError(
            f"The key {path} has {len(key)} bytes. With fewer than {MIN_KEY_BYTES} it could be guessed, and then the "
            "names too: `openssl rand -hex -out FILE 32` makes a good one."
        )
    return key
