"""Copies a log to another store, as it is or redacted."""

import re
import secrets
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Final

from ..common.errors import SchedlogError
from ..common.progress import Progress
from ..common.text import read_bytes
from ..journal import Store, open_store, opening_of
from ..journal.copying import Copied, Transfer, copy_cycles
from ..replay.timeline import Timeline

MIN_KEY_BYTES: Final = 16
_PUBLISHED: Final = re.compile(rb"BEGIN [A-Z0-9 ]*(PUBLIC KEY|CERTIFICATE)|ssh-(rsa|ed25519) |schedlog seal ")


def copy_log(
    store: Store,
    target: str | Path,
    redact: bool,
    key: str | Path | None,
    registry: str | None,
    progress: Progress | None,
) -> Copied:
    if key is not None and not redact:
        raise SchedlogError("--key is the key of the pseudonyms, so it needs --redact. Nothing was copied.")
    source = Timeline(store, progress)
    with open_store(target, registry) as to:
        if to.location == store.location:
            raise SchedlogError(f"The source and the target are the same log, {to.location}.")
        if redact:
            copied = _copy_redacted(source, to, _redaction_key(key))
        else:
            copied = copy_cycles(source.cycles(), to, Transfer())
    if copied is None:
        raise source.empty()
    return replace(copied, note=store.uncommitted_tail())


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
            "--key takes a secret: `openssl rand -hex -out FILE 32` makes one."
        )
    if len(key) < MIN_KEY_BYTES:
        raise SchedlogError(
            f"The key {path} has {len(key)} bytes. With fewer than {MIN_KEY_BYTES} it could be guessed, and then the "
            "names too: `openssl rand -hex -out FILE 32` makes a good one."
        )
    return key
