"""Turn JSON from outside into typed inputs, or say which field is wrong.

Only form is checked here. Whether a well-formed request can be granted is the scheduler's question.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Final, cast

from msgspec import structs
from pydantic_core import ErrorDetails, SchemaValidator, ValidationError, from_json
from pydantic_core import core_schema as core

from ..common.errors import BadRequest
from ..common.times import parse_time
from .events import EVENT_TYPES, RELEASE_REASONS, AskSubmitted, Input, Resources
from .quantities import MAX_AMOUNT, parse_amount

MAX_REQUEST_BYTES: Final = 768 * 1024  # With its stamps, an accepted request still fits one Kafka record.
MAX_NAME_CHARS: Final = 1024
MAX_REQUEST_ID_CHARS: Final = 256
MAX_RESOURCE_TYPES: Final = 100  # In one vector.
MAX_TIMEOUT_S: Final = 10**11

REQUIRED_NODE_TAG: Final = "yunikorn.apache.org/requiredNode"
CREATION_TIME_TAG: Final = "creationTime"

INPUT_TYPES: Final = {name.lower(): cls for name, cls in EVENT_TYPES.items() if issubclass(cls, Input)}
_KNOWN_NAMES: Final = frozenset({"type", "at"}).union(*(cls.__struct_fields__ for cls in INPUT_TYPES.values()))


def _amounts(value: object) -> Resources:
    if not isinstance(value, dict):
        raise ValueError('expected amounts by resource, such as {"vcore": 2, "memory": "8Gi"}')
    written = cast("dict[str, object]", value)
    if len(written) > MAX_RESOURCE_TYPES:
        raise ValueError(f"names {len(written)} resource types; the most is {MAX_RESOURCE_TYPES}")
    try:
        return _shared_amounts(*written, *written.values())
    except TypeError:  # A list or an object cannot be looked up, and is no amount either.
        return _stored_amounts(*written, *written.values())


def _stored_amounts(*names_then_amounts: Any) -> Resources:
    count = len(names_then_amounts) // 2
    amounts: Resources = {}
    for resource, amount in zip(names_then_amounts[:count], names_then_amounts[count:], strict=True):
        if not 0 < len(resource) <= 256:
            raise ValueError("the name of a resource type has 1 to 256 characters")
        try:
            if stored := parse_amount(resource, amount):
                amounts[resource] = stored
        except ValueError as error:
            raise ValueError(f"{resource}: {error}") from None
    return amounts


# Sizes repeat, so their asks share one map. Typed, since true is no amount although it equals 1.
_shared_amounts: Final = lru_cache(maxsize=1024, typed=True)(_stored_amounts)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_taints(value: object) -> object:
    if isinstance(value, dict):
        return [f"{key}={text}" if text else key for key, text in cast(dict[str, object], value).items()]
    return _as_list(value)


def _release_reason(reason: str) -> str | None:
    if reason and reason.upper() not in RELEASE_REASONS:
        raise ValueError(f"{reason[:60]!r} is none of {', '.join(RELEASE_REASONS)}")
    return reason.upper() or None


# pydantic's core alone: its front end would take longer to load than a short scenario takes to play.
_before, _after = core.no_info_before_validator_function, core.no_info_after_validator_function
_NAME: Final = core.str_schema(min_length=1, max_length=MAX_NAME_CHARS)
_MAYBE_EMPTY: Final = core.str_schema(max_length=MAX_NAME_CHARS)
_OPTIONAL_NAME: Final = _after(lambda name: name or None, _MAYBE_EMPTY)
_TAINTS: Final = _before(_as_taints, core.list_schema(_NAME))
_AMOUNTS: Final = core.no_info_plain_validator_function(_amounts)
_TIME: Final = core.no_info_plain_validator_function(parse_time)
_SECONDS: Final = _after(lambda seconds: seconds + 0.0, core.float_schema(ge=-MAX_TIMEOUT_S, le=MAX_TIMEOUT_S))

# Any other field is a name, or the bool that its class says.
_FORMS: Final[dict[str, core.CoreSchema]] = {
    "text": core.str_schema(),
    "user": _MAYBE_EMPTY,
    "comment": core.str_schema(max_length=8 * MAX_NAME_CHARS),
    "request_id": core.str_schema(min_length=1, max_length=MAX_REQUEST_ID_CHARS),
    "resources": _AMOUNTS,
    "gang_total": _AMOUNTS,
    "labels": core.dict_schema(_NAME, _MAYBE_EMPTY),
    "tags": core.dict_schema(_NAME, core.str_schema()),
    "node_selector": core.dict_schema(_NAME, _before(_as_list, core.list_schema(_MAYBE_EMPTY))),
    "groups": _before(_as_list, core.list_schema(_MAYBE_EMPTY, max_length=10_000)),
    "taints": _TAINTS,
    "tolerations": _TAINTS,
    "priority": core.int_schema(ge=-(2**31), lt=2**31),
    "ask_seq": core.int_schema(ge=1, le=MAX_AMOUNT),
    "timeout_s": _SECONDS,
    "placeholder_timeout_s": _SECONDS,
    "sent_at": _TIME,
    "created_at": _TIME,
    "reason": _after(_release_reason, core.str_schema()),
}


def _field_names(input_type: type[Input]) -> list[str]:
    stamped = ("seq", "time", "inferred", *(["ask_seq"] if input_type is AskSubmitted else []))
    return [name for name in input_type.__struct_fields__ if name not in stamped]


@cache
def _validator(input_type: type[Input]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    forms: dict[str, core.TypedDictField] = {}
    for field in structs.fields(input_type):
        if field.name in _field_names(input_type):
            plain = core.bool_schema() if field.type is bool else _NAME if field.required else _OPTIONAL_NAME
            forms[field.name] = core.typed_dict_field(_FORMS.get(field.name, plain), required=field.required)
    config = core.CoreConfig(extra_fields_behavior="forbid", strict=True)
    return SchemaValidator(core.typed_dict_schema(forms, config=config)).validate_python


def _suggestion(word: str, choices: list[str]) -> str:
    import difflib

    near = difflib.get_close_matches(word[:60], choices, n=1)
    return f"did you mean {near[0]}?" if near else f"expected one of {', '.join(choices)}"


def _explain(input_type: type[Input], problem: ErrorDetails) -> str:
    place = ".".join(str(part)[:60] for part in problem["loc"])
    if problem["type"] == "missing":
        return f"{place}: {input_type.__name__} needs this field"
    if problem["type"] == "extra_forbidden":
        return f"{place}: {input_type.__name__} has no such field; {_suggestion(place, _field_names(input_type))}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message[0].lower()}{message[1:]}"


def _honour_tags(ask: AskSubmitted, tags: dict[str, str]) -> None:
    """YuniKorn passes these two as tags. They become fields here, so that folding a log parses nothing."""
    ask.required_node = ask.required_node or tags.get(REQUIRED_NODE_TAG, "")[:MAX_NAME_CHARS] or None
    if ask.created_at is None and re.fullmatch(r"[0-9]{1,11}", tags.get(CREATION_TIME_TAG, "")):
        ask.created_at = int(tags[CREATION_TIME_TAG]) * 1000


def check_size(raw: bytes | str) -> None:
    if len(raw) > MAX_REQUEST_BYTES:
        raise BadRequest(f"the request has {len(raw):,} bytes; the most is {MAX_REQUEST_BYTES:,}")


def parse_object(raw: bytes | str) -> dict[str, Any]:
    """The JSON object in `raw`, with field names in lower case and null fields left out."""
    check_size(raw)
    try:
        document = from_json(raw, allow_inf_nan=False)
    except (ValueError, TypeError) as error:
        raise BadRequest(f"not JSON: {error}") from None
    if not isinstance(document, dict):
        raise BadRequest('a request is a JSON object such as {"type": "NodeRemoved", "node": "n1"}')
    fields = cast("dict[str, Any]", document)
    if _KNOWN_NAMES.issuperset(fields) and None not in fields.values():
        return fields
    return {name.lower(): value for name, value in fields.items() if value is not None}


def build_request(fields: dict[str, Any]) -> Input:
    """The input that a parsed JSON object describes. Takes `type` out of `fields`."""
    name = fields.pop("type", None)
    input_type = INPUT_TYPES.get(name.lower()) if isinstance(name, str) else None
    if input_type is None:
        known = _suggestion(str(name), [cls.__name__ for cls in INPUT_TYPES.values()])
        raise BadRequest(f"type: {'missing' if name is None else f'unknown input {str(name)[:60]!r}'}; {known}")
    try:
        request = input_type(**_validator(input_type)(fields))
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[:5]
        raise BadRequest("; ".join(_explain(input_type, problem) for problem in problems)) from None
    if isinstance(request, AskSubmitted) and request.tags:
        _honour_tags(request, request.tags)
    return request


def parse_request(raw: bytes | str) -> Input:
    return build_request(parse_object(raw))
