"""What a new request must pass before the engine sees it.

These rules are not the engine's, because it must go on deciding the requests of older logs as it did then.
"""

from collections.abc import Mapping
from typing import Final

import msgspec

from ...common.errors import BadRequest
from ...schemas import inbound
from ...schemas.events import AppSubmitted, ConfigLoaded, Ignored, Input, Refusal, Rejected
from ...schemas.rendering import quoting, request_bytes
from ...schemas.requests import MAX_REQUEST_BYTES
from ..core import drop_wrapper, names_in
from ..core.config import SHORT_BACKOFF, ConfigError, parse_new_config

ENGINE_FAULT: Final = "engine-fault"  # Why a writer refuses a request on which the engine has failed.
SET_ASIDE_PREFIX: Final = b'{"set_aside":'  # A refusal for an engine fault quotes its request in this JSON object.
UNKNOWN_GANG_STYLE: Final = "unknown-gang-style"
# The engine never gives these reasons, and would accept the requests that were refused with them.
ADMISSION_REASONS: Final = frozenset({UNKNOWN_GANG_STYLE, SHORT_BACKOFF})
_TOO_LARGE: Final = "too-large"


class Inadmissible(BadRequest):
    """A well-formed request breaks an admission rule. `reason` is the code of its refusal."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def _check_quoted_size(request: Input) -> None:
    """Makes sure that the engine can quote the whole request if it refuses it, since a replay needs all of it.

    It quotes canonical JSON, which may be far longer than the Avro or the wrapped config that was sent.
    """
    is_long = len(msgspec.json.encode(request)) > MAX_REQUEST_BYTES // 2  # This is quicker, and about as long.
    if is_long and (size := len(request_bytes(request))) > MAX_REQUEST_BYTES:
        raise Inadmissible(_TOO_LARGE, f"the request has {size:,} bytes as JSON; the most is {MAX_REQUEST_BYTES:,}")


def vet(request: Input) -> Input:
    """Normalises the request in place and returns it. Raises Inadmissible."""
    if type(request) is ConfigLoaded:
        drop_wrapper(request)
    _check_quoted_size(request)
    if type(request) is AppSubmitted and (style := request.gang_style) is not None:
        if style.lower() not in ("hard", "soft"):
            raise Inadmissible(UNKNOWN_GANG_STYLE, f"gang_style: {style[:60]!r} is neither Hard nor Soft")
        request.gang_style = style.capitalize()
    elif type(request) is ConfigLoaded:
        try:
            parse_new_config(request.text)
        except ConfigError as error:  # The engine answers any other mistake.
            if {problem.code for problem in error.problems} == {SHORT_BACKOFF}:
                raise Inadmissible(SHORT_BACKOFF, str(error)) from None
    return request


def admit(
    raw: bytes, registered_codec: inbound.RegisteredCodec | None = None, answered: Mapping[str, int] | None = None
) -> Input | Refusal:
    """Turns an inbox's bytes into an input or a refusal. `answered` gives the seq that answered each request id."""
    request = inbound.admit(raw, registered_codec)
    first = answered.get(request.request_id or "") if answered else None
    if isinstance(request, Rejected):
        if first is None:
            return request
        # The engine, which sees to repeats, takes a refusal as given.
        names = {"request_id": request.request_id, "request_type": request.request_type, "cause_seq": first}
        return quoting(Ignored, raw, "duplicate-request", f"Event {first} answered this request.", **names)
    try:
        return vet(request)
    except Inadmissible as error:
        if error.reason == _TOO_LARGE:
            return inbound.admit(request_bytes(request))  # As if that JSON had been sent, which a replay can check.
        if first is not None:
            return request  # The engine ignores a repeat, whatever it asks for.
        return quoting(Rejected, request_bytes(request), error.reason, str(error), **names_in(request))
