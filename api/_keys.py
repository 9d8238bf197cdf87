"""Lists and changes the keys that a live log trusts."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ..common.errors import SchedlogError
from ..common.options import option
from ..common.times import any_time
from ..journal import open_store, opening_of
from ..journal.seals import fingerprint, read_public_key
from ..scheduler.history.cursor import StateCursor
from ..schemas.events import SUBMITTER, Input, KeyRevoked, KeyTrusted, Refusal
from ._client import DEFAULT_TIMEOUT_S, Client


@dataclass(frozen=True, slots=True)
class TrustedKey:
    """`fingerprint` is as in a seal. `seq` and `time` say when it was trusted, and `signer` by whom."""

    name: str
    role: str
    groups: list[str]
    fingerprint: str
    seq: int
    time: str
    signer: str | None


def read_keys(log: str | Path) -> list[TrustedKey]:
    """Returns the keys that the log trusts now, by name. If there are any, it takes only signed requests."""
    with open_store(log) as store:
        opening_of(store)  # Raises if there is no log.
        cursor = StateCursor(store)
        cursor.catch_up()
    return [_described(event) for _, event in sorted(cursor.state.keys.items())]


def trust_key(
    log: str | Path,
    name: str,
    public_key: str | Path,
    role: str,
    *,
    groups: Iterable[str] = (),
    comment: str | None = None,
    key: str | Path | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> TrustedKey:
    """Trusts the key in the PEM file `public_key`, in place of any with that name.

    The first key must be an administrator's. After that, `key` must be an administrator's private key. A writer
    must be alive.
    """
    if (groups := list(groups)) and role != SUBMITTER:
        raise SchedlogError(f"{option('groups', flag='group')} is for a submitter. Other roles may claim any group.")
    public = read_public_key(public_key).public_bytes_raw().hex()
    # A client finds its name by its key, so a key with two names would sign under either.
    digest = _fingerprint(public)
    if other := next((each.name for each in read_keys(log) if each.fingerprint == digest and each.name != name), None):
        raise SchedlogError(f"The key in {public_key} is already trusted as {other}. Give each name a key of its own.")
    fields = {"key_name": name, "public_key": public, "role": role, "groups": groups or None}
    _change(log, KeyTrusted, fields | {"comment": comment}, key, timeout_s)
    return next(each for each in read_keys(log) if each.name == name)


def revoke_key(
    log: str | Path,
    name: str,
    *,
    comment: str | None = None,
    key: str | Path | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> int:
    """Stops trusting a key, and returns the seq of that. The last administrator's stays. See `trust_key`."""
    return _change(log, KeyRevoked, {"key_name": name, "comment": comment}, key, timeout_s)


def _change(
    log: str | Path, kind: type[Input], fields: dict[str, Any], key: str | Path | None, timeout_s: float
) -> int:
    with Client(log, key=key) as client:
        client.require_writer()  # Left in the inbox, a change of keys would take effect at a time that nobody chose.
        answer = client.submit({"type": kind.__name__, **fields}, timeout_s)
    if isinstance(answer.event, Refusal) and not answer.ok:
        raise SchedlogError(f"The request was refused at #{answer.event.seq}: {answer.event.text}")
    return answer.event.seq


def _fingerprint(public_key: str) -> str:
    return fingerprint(Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)))


def _described(event: KeyTrusted) -> TrustedKey:
    digest = event.public_key and _fingerprint(event.public_key)  # A redacted log has no public keys.
    groups = list(event.groups or ())
    return TrustedKey(event.key_name, event.role, groups, digest, event.seq, any_time(event.time), event.signer)
