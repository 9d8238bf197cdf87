"""Defines the base classes of events. No class here is an event type itself.

A field of an event class is stored in the Avro field of the same name, at the top of the record or in one of its
sub-records. Times are milliseconds since 1970 and amounts are in stored units. Maps and lists are shared between
events, so nothing may change one.
"""

from typing import Final, TypeAlias

from msgspec import Struct

from .fields import Comment, OptionalName, RequestId, Timestamp

Resources: TypeAlias = dict[str, int]

EVENT_TYPES: Final[dict[str, "type[Event]"]] = {}


class Event(Struct, kw_only=True, gc=False):
    """One record of the log. `seq` counts from 1, and `time` is in milliseconds since 1970."""

    seq: int = 0
    time: int = 0
    inferred: bool | None = None  # In an imported log: a guess, not something that the source recorded.

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:
            EVENT_TYPES[cls.__name__] = cls

    @property
    def type(self) -> str:
        return self.__class__.__name__


class Input(Event, kw_only=True):
    """A request that was accepted. Its id, actor, comment and send time are the sender's claims.

    The writer stamps `signer`: the name of the trusted key that signed the request, if one did.
    """

    request_id: RequestId | None = None
    actor: OptionalName | None = None
    comment: Comment | None = None
    sent_at: Timestamp | None = None
    signer: str | None = None


class WriterEvent(Event):
    """A note by the writer about itself or its store. The engine logs it unchanged."""


class Decision(Event, kw_only=True):
    """Something that the scheduler decided. `cause_seq` is the input or timer that caused it, if there is one."""

    cause_seq: int | None = None


class Refusal(Decision):
    """An input that changed nothing. `reason` is a code and `text` a sentence.

    `original` holds the request, up to 769 KiB, or 64 KiB in format 1. Its length and SHA-256 cover all of it. `signer`
    names the trusted key that signed it, if one did.
    """

    reason: str
    text: str
    original: bytes
    original_length: int
    original_sha256: str
    request_type: str | None = None
    request_id: str | None = None
    app: str | None = None
    key: str | None = None
    node: str | None = None
    signer: str | None = None


class AllocationStep(Decision):
    """A change to an allocation. It repeats the allocation's details, so that usage can be summed without a join."""

    app: str
    key: str
    ask_seq: int
    queue: str
    user: str
    node: str
    resources: Resources
    placeholder: bool
    task_group: str | None
    reason: str


class SwapStep(Decision):
    """A step in replacing a placeholder by a real ask. The `partner_` fields name the placeholder."""

    app: str
    key: str
    ask_seq: int
    queue: str
    node: str
    resources: Resources
    task_group: str
    partner_key: str
    partner_seq: int
    partner_node: str


class TimerStep(Decision):
    """A change to a timer of one application, node or queue. `reason` names the timer."""

    reason: str
    deadline: int
    app: str | None = None
    node: str | None = None
    queue: str | None = None
