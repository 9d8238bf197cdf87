"""Defines the events that give a log its structure: its beginning, its format and the end of each cycle."""

from typing import Literal, TypeAlias

from .base import Event, WriterEvent

Clock: TypeAlias = Literal["wall", "virtual"]
Origin: TypeAlias = Literal["decided", "imported", "derived"]


class LogOpened(Event):
    """Event 1. `text` is the full Avro schema. Only a wall-clock log has a `log_id`, which is random.

    `partition` is set if the log was told which one to take from a configuration.
    """

    text: str
    format: int
    clock: Clock
    origin: Origin
    log_id: str | None = None
    partition: str | None = None
    parent_head: str | None = None


class FormatChanged(Event):
    """The cycles after this one are written with the schema in `text`."""

    text: str
    format: int


class WriterStarted(WriterEvent):
    """A live writer of this release took the log over."""

    release: str


class LossAccepted(WriterEvent):
    """The store lost the last `lost` events that had been synced, and an operator chose to go on without them.

    They began at `first_lost_seq`, and `lost_head` is the head that the log had with them.
    """

    first_lost_seq: int
    lost: int
    lost_head: str


class InboxChanged(WriterEvent):
    """The writer reads another inbox from here on. This cycle's commit names it, and the last position to skip."""


class ClockShifted(WriterEvent):
    """The log was dated ahead, so from here on its time is the wall clock's plus `clock_offset_ms`."""

    clock_offset_ms: int


class CheckpointTaken(WriterEvent):
    """The checkpoint of the state after the commit `checkpoint_seq` is stored, and has this hash."""

    checkpoint_seq: int
    checkpoint_sha256: str


class Gap(Event):
    """In an imported log: history is missing here. `reason` is a code, and `lost` counts the source's records."""

    reason: str
    text: str
    lost: int | None = None


class Discrepancy(Event):
    """In an imported log: the source contradicts itself. Inferred events that reconcile the two follow."""

    text: str
    app: str | None = None
    key: str | None = None
    node: str | None = None
    queue: str | None = None


class AppTagsChanged(Event):
    """In an imported log: the source has told more of a live application. `tags` replaces all that it had."""

    app: str
    tags: dict[str, str] | None = None


class CycleCommitted(Event):
    """Ends a cycle. `length` and `sha256` cover all event bytes from the start of the previous commit up to this one.

    The SHA-256 of this record's own bytes is the log's head. An imported log has no `engine` or `budget`.
    `clock_offset_ms` repeats the last `ClockShifted`, so that the log's end tells a reader what time it is there.
    """

    length: int = 0
    sha256: str = ""
    engine: int | None = None
    budget: int | None = None
    at_rest: bool = True
    inbox_id: str | None = None
    inbox_position: int | None = None
    clock_offset_ms: int | None = None
