"""Defines the types of the request fields that limit where an ask may run: tests of labels, effects and host ports."""

from typing import Annotated, Any, Final, NotRequired, TypeAlias, cast

from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from .fields import MAX_NAME_CHARS, Constraint, LabelValues, Name, ShortText, one_of

MAX_TERMS: Final = 256  # Groups of an ask, terms of a group, and tests of a term.
MAX_PORTS: Final = 1024
OPERATORS: Final = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
PROTOCOLS: Final = ("TCP", "UDP", "SCTP")


class LabelTest(TypedDict):
    """A test of one of a node's labels. A request may leave out `values` for Exists and DoesNotExist."""

    label: Name
    operator: Annotated[str, one_of(OPERATORS)]
    values: LabelValues


class HostPort(TypedDict):
    """A port of the node. A request may leave out `protocol` for TCP, and `address` for every address."""

    protocol: Annotated[str, one_of(PROTOCOLS)]
    address: ShortText
    port: Annotated[int, Constraint(ge=1, le=65_535)]


def _defaults(record: Any, **defaults: object) -> Constraint:
    """Lets a request leave keys out, although a stored record has them all."""

    def fill(value: object) -> object:
        return defaults | cast("dict[str, object]", value) if isinstance(value, dict) else value

    keys = {name: NotRequired[hint] if name in defaults else hint for name, hint in record.__annotations__.items()}
    return Constraint(before=fill, written=cast(Any, TypedDict)(record.__name__, keys))


def _counted(test: LabelTest) -> LabelTest:
    count = {"Exists": 0, "DoesNotExist": 0, "Gt": 1, "Lt": 1}.get(test["operator"])
    if count not in (None, len(test["values"])):
        raise ValueError(f"the operator {test['operator']} takes {'one value' if count else 'no values'}")
    return test


_Test: TypeAlias = Annotated[LabelTest, Constraint(after=_counted), _defaults(LabelTest, values=[])]
_Term: TypeAlias = Annotated[list[_Test], Constraint(max_length=MAX_TERMS)]
_Group: TypeAlias = Annotated[list[_Term], Constraint(max_length=MAX_TERMS)]
NodeTerms: TypeAlias = Annotated[list[_Group], Constraint(max_length=MAX_TERMS)]

_Port: TypeAlias = Annotated[HostPort, _defaults(HostPort, protocol="TCP", address="")]
Ports: TypeAlias = Annotated[list[_Port], Constraint(max_length=MAX_PORTS)]

_Effect: TypeAlias = Annotated[str, Constraint(max_length=MAX_NAME_CHARS, pattern="^[^:=]+$")]
Effects: TypeAlias = Annotated[list[_Effect], Constraint(max_length=MAX_TERMS)]
HoldReason: TypeAlias = Annotated[str, Constraint(max_length=8 * MAX_NAME_CHARS, after=lambda text: text or None)]
