"""Defines the types of request fields, each with its constraints.

Every command imports the event classes, and most parse no request. So nothing here imports pydantic: a `Constraint`
works on pydantic's core schemas, which are plain dicts.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Final, TypeAlias, cast

from ..common.times import MAX_TIME_MS, parse_time
from .quantities import AMOUNT_PATTERN, MAX_AMOUNT, parse_amount

MAX_NAME_CHARS: Final = 1024
MAX_REQUEST_ID_CHARS: Final = 256
MAX_RESOURCE_TYPES: Final = 100  # In one vector.
MAX_TIMEOUT_S: Final = 10**11
BATCH_DIGESTS: Final = 500  # The most requests under one signature. A refusal can quote such a batch whole.

CoreSchema: TypeAlias = dict[str, Any]


class Constraint:
    """Says, inside `Annotated`, what a request may give for a field.

    `limits` are pydantic's, such as `max_length` or `ge`. A function runs `before` or `after` they are checked, or
    as a `plain` validator in place of any check. `written` is the type that the JSON Schema shows for its input.
    """

    def __init__(
        self,
        *,
        before: Callable[[Any], object] | None = None,
        after: Callable[[Any], object] | None = None,
        plain: Callable[[Any], object] | None = None,
        written: Any = None,
        **limits: object,
    ) -> None:
        self._mode = "before" if before else "after" if after else "plain"
        self._function, self._written, self._limits = before or after or plain, written, limits

    def apply(self, schema: CoreSchema) -> CoreSchema:
        """Adds this constraint to the core schema of the annotated type."""
        schema = schema | self._limits
        if self._function is None:
            return schema
        validator = {"type": f"function-{self._mode}", "function": {"type": "no-info", "function": self._function}}
        return validator if self._mode == "plain" else validator | {"schema": schema}

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        schema = self.apply(handler(source))
        if self._written is not None:
            schema["json_schema_input_schema"] = handler.generate_schema(self._written)
        return schema


def one_of(choices: tuple[str, ...]) -> Constraint:
    def check(word: str) -> str:
        if word not in choices:
            raise ValueError(f"{word[:60]!r} is none of {', '.join(choices)}")
        return word

    return Constraint(after=check, metadata={"pydantic_js_updates": {"enum": list(choices)}})


def _amounts(value: object) -> dict[str, int]:
    if not isinstance(value, dict):
        raise ValueError('expected amounts by resource, such as {"vcore": 2, "memory": "8Gi"}')
    written = cast("dict[str, object]", value)
    if len(written) > MAX_RESOURCE_TYPES:
        raise ValueError(f"names {len(written)} resource types; the most is {MAX_RESOURCE_TYPES}")
    try:
        return _shared_amounts(*written, *written.values())
    except TypeError:  # A list or an object cannot be looked up, and is no amount either.
        return _stored_amounts(*written, *written.values())


def _stored_amounts(*names_then_amounts: Any) -> dict[str, int]:
    """Converts amounts to stored units and drops zeros. The arguments are flat so that they can be a cache key."""
    count = len(names_then_amounts) // 2
    amounts: dict[str, int] = {}
    for resource, amount in zip(names_then_amounts[:count], names_then_amounts[count:], strict=True):
        if not 0 < len(resource) <= 256:
            raise ValueError("the name of a resource type has 1 to 256 characters")
        try:
            if stored := parse_amount(resource, amount):
                amounts[resource] = stored
        except ValueError as error:
            raise ValueError(f"{resource}: {error}") from None
    return amounts


# Asks of the same size share one map. The cache is typed because true equals 1 but is not an amount.
_shared_amounts: Final = lru_cache(maxsize=1024, typed=True)(_stored_amounts)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_taints(value: object) -> object:
    if isinstance(value, dict):
        return [f"{key}={text}" if text else key for key, text in cast(dict[str, object], value).items()]
    return _as_list(value)


Text: TypeAlias = Annotated[str, Constraint()]  # Only the size of the request limits it.
ShortText: TypeAlias = Annotated[str, Constraint(max_length=MAX_NAME_CHARS)]
Name: TypeAlias = Annotated[str, Constraint(min_length=1, max_length=MAX_NAME_CHARS)]
OptionalName: TypeAlias = Annotated[str, Constraint(max_length=MAX_NAME_CHARS, after=lambda name: name or None)]
RequestId: TypeAlias = Annotated[str, Constraint(min_length=1, max_length=MAX_REQUEST_ID_CHARS)]
KeyName: TypeAlias = Annotated[str, Constraint(pattern="^[A-Za-z0-9_][A-Za-z0-9_:#/@.$-]{0,255}$")]
Hex32: TypeAlias = Annotated[str, Constraint(pattern="^[0-9a-f]{64}$")]
Hex64: TypeAlias = Annotated[str, Constraint(pattern="^[0-9a-f]{128}$")]
Digests: TypeAlias = Annotated[list[Hex32], Constraint(min_length=1, max_length=BATCH_DIGESTS)]
Comment: TypeAlias = Annotated[str, Constraint(max_length=8 * MAX_NAME_CHARS)]
Priority: TypeAlias = Annotated[int, Constraint(ge=-(2**31), lt=2**31)]
Seq: TypeAlias = Annotated[int, Constraint(ge=1, le=MAX_AMOUNT)]
# Adding 0.0 turns -0.0 into 0.0, so that equal requests have equal bytes.
Seconds: TypeAlias = Annotated[float, Constraint(ge=-MAX_TIMEOUT_S, le=MAX_TIMEOUT_S, after=lambda value: value + 0.0)]
TimeLimit: TypeAlias = Annotated[float, Constraint(gt=0, le=MAX_TIMEOUT_S)]

_EpochSeconds: TypeAlias = Annotated[float, Constraint(ge=0, le=MAX_TIME_MS / 1000)]
Timestamp: TypeAlias = Annotated[int, Constraint(plain=parse_time, written=_EpochSeconds | str)]

_ResourceName: TypeAlias = Annotated[str, Constraint(min_length=1, max_length=256)]
_Quantity: TypeAlias = float | Annotated[str, Constraint(pattern=AMOUNT_PATTERN)]
_Quantities: TypeAlias = Annotated[dict[_ResourceName, _Quantity], Constraint(max_length=MAX_RESOURCE_TYPES)]
Amounts: TypeAlias = Annotated[dict[str, int], Constraint(plain=_amounts, written=_Quantities)]

# A list of one string may be written as that string.
_GroupList: TypeAlias = Annotated[list[ShortText], Constraint(max_length=10_000)]
Groups: TypeAlias = Annotated[_GroupList, Constraint(before=_as_list, written=_GroupList | ShortText)]
LabelValues: TypeAlias = Annotated[list[ShortText], Constraint(before=_as_list, written=list[ShortText] | ShortText)]
Taints: TypeAlias = Annotated[list[Name], Constraint(before=_as_taints, written=list[Name] | Name | dict[str, Any])]
