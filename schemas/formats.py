"""The history of the Avro record: one `.avsc` file for each format version, never changed once released."""

from functools import cache
from pathlib import Path
from typing import Final

from .structure import Clock, LogOpened, Origin

FORMAT: Final = 2


@cache
def schema_text(version: int = FORMAT) -> str:
    return Path(__file__).with_name(f"event-{version}.avsc").read_text(encoding="utf-8")


def opening(
    clock: Clock,
    origin: Origin = "decided",
    *,
    log_id: str | None = None,
    partition: str | None = None,
    parent_head: str | None = None,
) -> LogOpened:
    """The first event of a new log, not yet stamped."""
    return LogOpened(schema_text(), FORMAT, clock, origin, log_id, partition, parent_head)
