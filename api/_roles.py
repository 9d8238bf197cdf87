"""Says, without sending them, which requests a log would refuse for who sends them."""

from collections.abc import Iterable
from pathlib import Path

from ..journal import open_store
from ..scheduler.core import role_refusal
from ..scheduler.history.cursor import StateCursor
from ..schemas.requests import parse_request
from ._requests import Request, pack
from ._signer import Signer, key_needed


def role_refusals(log: str | Path, requests: Iterable[Request], *, key: str | Path | None = None) -> list[str | None]:
    """Returns for each request why the key's role does not allow it, or None if it does. It sends nothing.

    Like a client, it raises SchedlogError if the log needs a key and this one is missing or not trusted.
    """
    signer = None if key is None else Signer(key)
    if not (inputs := [parse_request(pack(request).raw) for request in requests]):
        return []
    with open_store(log) as store:
        cursor = StateCursor(store)
        cursor.catch_up()
    state, name = cursor.state, None
    if signer:
        signer.start_from(state)
        name = signer.required_name(store.location)
    elif state.keys:
        raise key_needed(store.location)
    refusals = (role_refusal(state, name, request) if name else None for request in inputs)
    return [refused.text if refused else None for refused in refusals]
