"""Checks the refusals that cannot simply be put to the engine again, since each could hide a valid request."""

import codecs
import hashlib
from contextlib import suppress
from typing import Any, Final, cast

from msgspec import structs
from pydantic_core import from_json

from ..common.errors import BadRequest
from ..journal.chain import record_pattern
from ..scheduler.core import DEFAULT_BUDGET, Engine, State, names_in
from ..scheduler.driver.admission import ENGINE_FAULT, SET_ASIDE_PREFIX, admit
from ..scheduler.driver.livelock import LivelockGuard
from ..scheduler.history.serialization import deserialize, serialize
from ..schemas.codec import codec_for, format_codecs
from ..schemas.events import ConfigLoaded, CycleCommitted, Event, Ignored, Input, Refusal, Rejected
from ..schemas.framing import CONFLUENT_BYTES, CONFLUENT_MARKER, single_object_frame
from ..schemas.rendering import quoting, request_bytes
from ..schemas.requests import INPUT_TYPES, MAX_REQUEST_BYTES, build_request, parse_request
from .inputs import inbox_of, is_cut
from .verdict import Finding, FindingError, Remark

_INPUT_RECORD: Final = record_pattern(INPUT_TYPES.values())


def check_refusal(
    refusal: Refusal, state: State, commit: CycleCommitted, log_format: int
) -> tuple[Event, Remark | None]:
    """Returns what a writer in this state gives the engine for the quoted bytes, and what there is to say about that.

    The engine journals what it is given, so a refusal that no writer would make shows up as a difference.
    """
    if refusal.reason == ENGINE_FAULT and not is_cut(refusal):
        return _try_again(refusal, state, commit)
    if is_cut(refusal) or len(refusal.original) > MAX_REQUEST_BYTES:
        return _check_long(refusal, state)
    if refusal.original.startswith(tuple(map(single_object_frame, format_codecs()[log_format:]))):
        # A writer moves a log on to its own format, so this one knew no later schema.
        return quoting(Rejected, refusal.original, "unknown-schema", refusal.text), None
    answers = _answers(refusal, state)
    request = next((answer for answer in answers if isinstance(answer, Input)), None)
    if refusal not in answers:
        return request or answers[0], None
    if request is None:
        return refusal, None
    # Anyone can send a request under an id that no writer knows, so that alone must not take a log's proof away.
    return refusal, Remark.REGISTRY_ID if log_format == 1 else Remark.UNKNOWN_ID


def _answers(refusal: Refusal, state: State) -> list[Input | Refusal]:
    """The log does not say which schema a registry's id stood for, so there is an answer for none and for each."""
    raw = refusal.original
    known = format_codecs() if raw.startswith(CONFLUENT_MARKER) else []
    answers = [admit(raw, lambda _, codec=codec: codec, state.request_seqs) for codec in (None, *known)]
    for answer in answers:
        if isinstance(answer, Rejected) and answer.reason == "malformed":
            answer.text = refusal.text  # A library words it, and its next version may do so differently.
    return answers


def _try_again(refusal: Refusal, state: State, commit: CycleCommitted) -> tuple[Event, Remark]:
    try:
        request = parse_request(refusal.original[len(SET_ASIDE_PREFIX) : -1])
    except BadRequest:
        message = f"Event #{state.seq + 1} says that the engine failed on a request, but holds none."
        raise FindingError(Finding("malformed", message, state.seq + 1)) from None
    wrapped = SET_ASIDE_PREFIX + request_bytes(request) + b"}"
    expected = quoting(Rejected, wrapped, ENGINE_FAULT, refusal.text, **names_in(request))
    engine = Engine(deserialize(serialize(state)))  # A copy, since the request changed nothing in the log.
    try:
        events = engine.cycle(commit.time, [request], min(commit.budget or 0, DEFAULT_BUDGET), inbox_of(commit))
        LivelockGuard().check(events, had_inputs=True)
        codec_for().encode_joined(events)
    except Exception:  # Whatever the writer would have caught.
        return expected, Remark.FAULT_REPEATED
    return expected, Remark.FAULT_NOT_REPEATED


def _check_long(refusal: Refusal, state: State) -> tuple[Event, Remark | None]:
    """The stated length is only a claim, so a request is too large only if the quoted bytes are.

    A refusal with a request type came after admission. Only the writer's own config gets that far at this size.
    """
    is_too_large = len(refusal.original) > MAX_REQUEST_BYTES and refusal.request_type is None
    fields = None if is_too_large else _fields_so_far(refusal.original)
    if fields is None:
        answers = [_with_stated_length(cast(Refusal, answer), refusal) for answer in _answers(refusal, state)]
        return refusal if refusal in answers else answers[0], None
    if config := _config_in_force(refusal, fields, state):
        return config, None
    return refusal, None if _is_repeat(refusal, fields, state) else Remark.CUT_SHORT


def _fields_so_far(start: bytes) -> dict[str, Any] | None:
    """The JSON fields that are whole in these first bytes. None if no valid request starts with them."""
    for frame in map(single_object_frame, format_codecs()):
        if start.startswith(frame):
            return {} if _INPUT_RECORD.match(start, len(frame)) else None
    if start.startswith(CONFLUENT_MARKER):
        return {} if _INPUT_RECORD.match(start, CONFLUENT_BYTES) else None
    text = start.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n") or b"{"
    try:
        return from_json(text, allow_partial=True) if text.startswith(b"{") else None
    except ValueError:
        return None


def _with_stated_length(answer: Refusal, refusal: Refusal) -> Refusal:
    return structs.replace(
        answer,
        reason="too-large" if refusal.original_length > MAX_REQUEST_BYTES else answer.reason,
        text=refusal.text,
        original_length=refusal.original_length,
        original_sha256=refusal.original_sha256,
    )


def _config_in_force(refusal: Refusal, fields: dict[str, Any], state: State) -> Input | None:
    """The log has the rest of a long config that was loaded twice, and the hash shows whether this is that."""
    with suppress(BadRequest):
        request = build_request(fields | {"type": ConfigLoaded.__name__, "text": state.config_text})
        if hashlib.sha256(request_bytes(request)).hexdigest() == refusal.original_sha256:
            return request
    return None


def _is_repeat(refusal: Refusal, fields: dict[str, Any], state: State) -> bool:
    """A request whose id has been answered changes nothing, whatever the rest of it says."""
    first = state.request_seqs.get(refusal.request_id or "")
    stated = (type(refusal), refusal.reason, refusal.request_id, refusal.cause_seq, refusal.signer)
    return first is not None and stated == (Ignored, "duplicate-request", fields.get("request_id"), first, None)
