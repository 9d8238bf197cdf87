"""Recovers what the engine was given in a logged cycle."""

import hashlib
import re
from typing import Final

from msgspec.structs import replace

from ..common.errors import BadRequest
from ..schemas import events as ev
from ..schemas.rendering import MAX_QUOTED_BYTES
from .verdict import Finding, FindingError

GIVEN_TYPES: Final = frozenset(
    kind
    for kind in ev.EVENT_TYPES.values()
    if issubclass(kind, ev.Input | ev.Refusal | ev.LogOpened | ev.FormatChanged | ev.WriterEvent)
)
SIGNING_TYPES: Final = (ev.KeyTrusted, ev.KeyRevoked, ev.RequestsSigned)
# In the refusal of a config, libyaml's or RE2's words follow these phrases. Which of the two YAML phrases is used
# depends on libyaml's words too.
_LIBRARY_WORDS: Final = re.compile(r"(not YAML: |the YAML is nested over )|is not an RE2 pattern \(")
_QUOTED_IN_FORMAT_1: Final = 64 * 1024


def is_cut(refusal: ev.Refusal) -> bool:
    return refusal.original_length > len(refusal.original)


def _check_quotation(refusal: ev.Refusal) -> None:
    """Checks a refusal's stated length and hash.

    A forger could otherwise call it cut short, to have it taken as given.
    """
    lengths = (min(refusal.original_length, most) for most in (MAX_QUOTED_BYTES, _QUOTED_IN_FORMAT_1))
    if len(refusal.original) not in lengths:
        fault = f"holds {len(refusal.original):,} bytes of a request that it says had {refusal.original_length:,}"
    elif not is_cut(refusal) and hashlib.sha256(refusal.original).hexdigest() != refusal.original_sha256:
        fault = "holds a request that does not have the SHA-256 that it states"
    else:
        return
    raise FindingError(Finding("malformed", f"Event #{refusal.seq} ({refusal.type}) {fault}.", refusal.seq))


def _refused_input(refusal: ev.Refusal) -> ev.Input | None:
    """Returns the refused input, or None if only a part of it is quoted or it never reached the engine."""
    # pydantic is slow to load, and many logs refuse nothing.
    from ..scheduler.driver.admission import ADMISSION_REASONS
    from ..schemas.requests import parse_request

    _check_quotation(refusal)
    if is_cut(refusal) or refusal.reason in ADMISSION_REASONS:
        return None
    try:
        return parse_request(refusal.original)
    except BadRequest:
        return None


def as_given(event: ev.Event) -> ev.Event:
    """Takes off the writer's stamps. A refusal stands for the input that it refused, or failing that for itself."""
    given = (_refused_input(event) if isinstance(event, ev.Refusal) else None) or event
    given.seq = given.time = 0
    if isinstance(given, ev.Input):
        given.signer = None
    if type(given) is ev.AskSubmitted:
        given.ask_seq = None
    return given


def without_signer(event: ev.Event) -> ev.Event:
    """Works like `as_given`, for a log that will have no keys. A signed request's id is unique only to its key."""
    was_signed = getattr(event, "signer", None) is not None
    if isinstance(given := as_given(event), ev.Input) and was_signed:
        given.request_id = None
    return given


def amended(ask: ev.AskSubmitted, change: ev.AskUpdated | ev.ProtectionChanged) -> ev.AskSubmitted:
    """Returns the submission as it would read with the change in it from the start."""
    own = (name for name in change.__struct_fields__ if name not in ev.Input.__struct_fields__)
    return replace(ask, **{name: getattr(change, name) for name in own})


def inbox_of(commit: ev.CycleCommitted) -> tuple[str, int | None] | None:
    """Returns the inbox and the position from which a cycle's inputs came. The writer's own came from none."""
    return None if commit.inbox_id is None else (commit.inbox_id, commit.inbox_position)


def copy_store_fields(recorded: ev.CycleCommitted, replayed: ev.CycleCommitted) -> None:
    """Copies the four fields of a commit that no engine decides. The chain has checked the first two."""
    replayed.length, replayed.sha256 = recorded.length, recorded.sha256
    replayed.inbox_id, replayed.inbox_position = recorded.inbox_id, recorded.inbox_position


def copy_cut_quotes(recorded: list[ev.Event], replayed: list[ev.Event]) -> None:
    """Cuts each quote where the log does, since a writer of format 1 kept less of a request than the engine does."""
    for logged, again in zip(recorded, replayed, strict=False):
        if isinstance(logged, ev.Refusal) and isinstance(again, ev.Refusal):
            again.original = again.original[: len(logged.original)]


def copy_library_wording(recorded: list[ev.Event], replayed: list[ev.Event]) -> None:
    """Gives a refused config its logged text, if the two texts agree up to where the engine quotes a library.

    The library's next version may word its error differently, and the log must still verify. The rest of the text is
    not compared, because a long text is cut at a length that those words shift. The config must still be refused.
    """
    for logged, again in zip(recorded, replayed, strict=False):
        if type(logged) is ev.Rejected and type(again) is ev.Rejected and again.request_type == "ConfigLoaded":
            old, new = _LIBRARY_WORDS.search(logged.text), _LIBRARY_WORDS.search(again.text)
            if old and new and logged.text[: old.start()] == again.text[: new.start()]:
                again.text = logged.text
                if old[1] and new[1] and {logged.reason, again.reason} == {"syntax", "too-large"}:
                    again.reason = logged.reason
