"""YuniKorn's event records, and the codes that they use."""

from typing import Annotated, Final, TypeAlias

from msgspec import Meta, Struct, field

from ....common.errors import SchedlogError
from ....schemas.events import Resources

Amount: TypeAlias = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Nanos: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
EventCode: TypeAlias = tuple[int, int, int]  # Type, change and detail.

NANOS_PER_MS: Final = 1_000_000

REQUEST, APP, NODE, QUEUE, USER = 1, 2, 3, 4, 5
NONE, SET, ADD, REMOVE = 0, 1, 2, 3

NOTE: Final = (REQUEST, NONE, 0)
APP_NEW: Final = (APP, ADD, 203)
APP_REJECTED: Final = (APP, SET, 202)
APP_NEW_UNTIL_1_5: Final = (APP, ADD, 0)
APP_REJECTED_IN_1_4: Final = (APP, REMOVE, 202)
APP_ACCEPTED: Final = (APP, SET, 204)
APP_STARTING: Final = (APP, SET, 205)  # Up to 1.5.
APP_EXPIRED: Final = (APP, SET, 212)
APP_GONE: Final = (APP, REMOVE, 0)
ASKED: Final = (APP, ADD, 201)
ALLOCATED: Final = (APP, ADD, 200)
ASK_CANCELLED: Final = (APP, REMOVE, 100)
ASK_TIMED_OUT: Final = (APP, REMOVE, 102)
STOPPED: Final = (APP, REMOVE, 500)
PREEMPTED: Final = (APP, REMOVE, 501)
TIMED_OUT: Final = (APP, REMOVE, 502)
REPLACED: Final = (APP, REMOVE, 503)
LOST_WITH_NODE: Final = (APP, REMOVE, 504)
NODE_NEW: Final = (NODE, ADD, 0)
NODE_GONE: Final = (NODE, REMOVE, 300)
NODE_SCHEDULABLE: Final = (NODE, SET, 302)
NODE_CAPACITY: Final = (NODE, SET, 304)
NODE_OCCUPIED: Final = (NODE, SET, 305)
PLACED: Final = (NODE, ADD, 303)
FREED: Final = (NODE, REMOVE, 303)
RESERVED: Final = (NODE, ADD, 306)
UNRESERVED: Final = (NODE, REMOVE, 306)
QUEUE_NEW: Final = (QUEUE, ADD, 0)
DYNAMIC_QUEUE_NEW: Final = (QUEUE, ADD, 401)
QUEUE_GONE: Final = (QUEUE, REMOVE, 0)
DYNAMIC_QUEUE_GONE: Final = (QUEUE, REMOVE, 401)
QUEUE_TYPE: Final = (QUEUE, SET, 402)
QUEUE_MAX: Final = (QUEUE, SET, 403)
QUEUE_GUARANTEED: Final = (QUEUE, SET, 404)
JOINED: Final = (QUEUE, ADD, 405)
LEFT: Final = (QUEUE, REMOVE, 405)
USAGE_UP: Final = (USER, ADD, 603)
USAGE_DOWN: Final = (USER, REMOVE, 603)

RELEASES: Final = frozenset({STOPPED, PREEMPTED, TIMED_OUT, REPLACED, LOST_WITH_NODE})
APP_STATES: Final[dict[EventCode, str]] = {
    APP_ACCEPTED: "Accepted",
    APP_STARTING: "Running",
    (APP, SET, 206): "Running",
    (APP, SET, 207): "Completing",
    (APP, SET, 208): "Completed",
    (APP, SET, 209): "Failing",
    (APP, SET, 210): "Failed",
    (APP, SET, 211): "Resuming",
}


def occupied_key(node: str) -> str:
    """Up to 1.6 other schedulers' pods are only a total for each node. A log holds it as one foreign allocation."""
    return f"occupied:{node}"


class _Quantity(Struct, gc=False):
    value: Amount = 0


class _Resource(Struct, gc=False):
    resources: dict[str, _Quantity] | None = None


class EventRecord(Struct, frozen=True, gc=False, array_like=True):
    """Records carry no id, so equal ones in two files are one record."""

    nanos: int
    kind: EventCode
    name: str
    reference: str
    message: str
    amounts: tuple[tuple[str, int], ...]

    @property
    def size(self) -> Resources:
        return {name: amount for name, amount in self.amounts if amount > 0}

    @property
    def key(self) -> str:
        """Gives the key of the ask that the record is about, or ""."""
        if self.kind == NODE_OCCUPIED:
            return occupied_key(self.name)
        subject = self.kind[0]
        return self.name if subject == REQUEST else self.reference if subject in (APP, NODE) else ""

    @property
    def app(self) -> str:
        if self.kind[0] == APP:
            return self.name
        return self.reference if self.kind in (JOINED, LEFT) else ""

    @property
    def says_true(self) -> bool:
        return self.message.rstrip().endswith("true")


class WireRecord(Struct, gc=False):
    """An event record as YuniKorn sends it."""

    nanos: Nanos = field(name="timestampNano")
    type: int = 0
    change: int = field(name="eventChangeType", default=0)
    detail: int = field(name="eventChangeDetail", default=0)
    name: str = field(name="objectID", default="")
    reference: str = field(name="referenceID", default="")
    message: str = ""
    resource: _Resource | None = None

    def compact(self) -> EventRecord:
        given = (self.resource and self.resource.resources) or {}
        amounts = tuple(sorted((name, quantity.value) for name, quantity in given.items()))
        kind = (self.type, self.change, self.detail)
        return EventRecord(self.nanos, kind, self.name, self.reference, self.message, amounts)


class Batch(Struct):
    """A reply from /ws/v1/events/batch. `lowest` and `highest` are the ids that the buffer holds, not the reply."""

    instance: str = field(name="InstanceUUID")
    lowest: Nanos = field(name="LowestID")
    highest: Nanos = field(name="HighestID")
    records: list[WireRecord] | None = field(name="EventRecords", default=None)

    @property
    def held(self) -> int:
        return self.highest - self.lowest + 1

    @property
    def stray(self) -> int:
        """How many of its newest records a wrapped buffer may append to a reply that should have stopped short."""
        return (self.highest + 1) % self.held if self.lowest and self.held > 0 else 0


def events_of_1_4(evidence: str) -> SchedlogError:
    return SchedlogError(
        f"The events of YuniKorn 1.4 cannot be imported ({evidence}). That release names each allocation by a random "
        "UUID, which no event links to its ask or its node. Import a file with a state dump alone, or the events of "
        "YuniKorn 1.5 or later."
    )


def repeated_ask(app: str, key: str) -> SchedlogError:
    return SchedlogError(
        f"The ask {key} of {app} is for several allocations, which YuniKorn allowed up to 1.5. It cannot be imported, "
        "because a log has one allocation for each ask, and YuniKorn's events do not say how many were asked for."
    )
