"""Finds who signed a request to a log that has keys, and whether that key's role allows it."""

from typing import Final

from ....schemas import events as ev
from ....schemas.signing import request_digest
from ..apply.keys import scoped_id
from ..placement import privileged_tag
from ..recorder import Recorder
from ..state import PENDING, State
from .checks import Refused, rejected

_UNSIGNED: Final = "unsigned"
_NOT_ENTITLED: Final = "not-entitled"
SENDER_REASONS: Final = (_UNSIGNED, _NOT_ENTITLED)  # These refuse a request for who sent it, not for what it asks.

# A type that is in neither list is for administrators alone.
_OF_SUBMITTERS: Final = (
    *(ev.AppSubmitted, ev.AppRemoved, ev.AskSubmitted, ev.AskUpdated, ev.AskResized),
    *(ev.ReleaseReported, ev.TimePassed),
)
_OF_RESOURCE_MANAGERS: Final = (
    *_OF_SUBMITTERS,
    *(ev.NodeAdded, ev.NodeUpdated, ev.NodeCordoned, ev.NodeUncordoned, ev.NodeRemoved),
    *(ev.NodeDecommissionRequested, ev.NodeRecommissioned),
    *(ev.ForeignAllocationReported, ev.ProtectionChanged, ev.CheckpointRequested),
)
# Each of these takes an ask past a quota, a cordon, or the others that wait.
_PRIVILEGED_FIELDS: Final = ("node", "required_node", "created_at", "protected")


def authorize(recorder: Recorder, request: ev.Input) -> Refused | None:
    """Stamps the request with its signer, if it has one, and returns why it may not be carried out.

    Any key can sign any digest. So a key that may not send the request never stands in the way of one that may.
    """
    state, digest, now = recorder.state, request_digest(request), recorder.now
    refused = None
    for name, unused in state.unused_digests.items():
        if unused.get(digest, 0) > now:
            request.signer = name
            if (refused := role_refusal(state, name, request)) is None:
                return None
    return refused or rejected(
        _UNSIGNED,
        "This log takes only signed requests. This one has no signature, or one that was refused, used or has expired.",
    )


def role_refusal(state: State, key_name: str, request: ev.Input) -> Refused | None:
    """Returns why the role of this trusted key does not allow the request, if it does not."""
    key = state.keys[key_name]
    objection = _objection(state, key, request)
    return None if objection is None else rejected(_NOT_ENTITLED, f"The {key.role} {key_name} may not {objection}.")


def first_answer(state: State, request: ev.Input) -> int | None:
    """Returns the seq that answered this request before. A retry may come with a signature that is used up."""
    if (request_id := request.request_id) is None:
        return None
    signers = [request.signer] if request.signer else state.keys
    ids = (request_id, *(scoped_id(signer, request_id) for signer in signers))
    return max((state.request_seqs[each] for each in ids if each in state.request_seqs), default=None)


def _objection(state: State, key: ev.KeyTrusted, request: ev.Input) -> str | None:
    if key.role == ev.ADMINISTRATOR:
        return None
    if type(request) not in (_OF_SUBMITTERS if key.role == ev.SUBMITTER else _OF_RESOURCE_MANAGERS):
        return f"send {request.type}"
    if key.role != ev.SUBMITTER or type(request) is ev.TimePassed:
        return None
    if type(request) is ev.AppSubmitted:
        return _objection_to_app(key, request)
    return _objection_to_work(state, key, request)


def _objection_to_app(key: ev.KeyTrusted, request: ev.AppSubmitted) -> str | None:
    if request.user != key.key_name:
        return f"submit as the user {request.user!r}"
    if others := set(request.groups or ()).difference(key.groups or ()):
        return f"claim the group {min(others)!r}"
    tag = privileged_tag(request.tags)
    return tag and f"set the tag {tag}"


def _objection_to_work(state: State, key: ev.KeyTrusted, request: ev.Input) -> str | None:
    if (name := getattr(request, "app", None)) is None:
        return "release a foreign allocation"
    if (app := state.apps.get(name)) and app.user != key.key_name:
        return f"act on {name}, which is another user's application"
    for field in _PRIVILEGED_FIELDS:
        if (value := getattr(request, field, None)) is not None and value is not False:
            return f"set {field}"
    if isinstance(request, ev.AskSubmitted | ev.AskResized):
        ask = state.asks.get(request.key)
        if ask and ask.app is app and ask.state != PENDING and request.resources != ask.size.amounts:
            return "resize an allocation, since no quota is checked for that"
    return None
