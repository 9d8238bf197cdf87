"""Starts a replay again when its engine has decided something that the log lacks, since that cannot be undone."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class Unconfirmed(Exception):
    """The engine's events are not the stored bytes. Only a comparison of their values can tell if that is a fault."""


class WokeLate(Exception):
    """A derived log lacks a cycle that was due before the event `seq`."""

    def __init__(self, seq: int) -> None:
        super().__init__(seq)
        self.seq = seq


class Mode(NamedTuple):
    """Says how to replay. `late_at` is where an earlier attempt found that the log woke late."""

    by_bytes: bool = True
    late_at: int | None = None


def with_retries(attempt: Callable[[Mode], Result]) -> Result:
    """Calls `attempt` at most three times, since each exception turns off the check that raised it."""
    mode = Mode()
    while True:
        try:
            return attempt(mode)
        except Unconfirmed:
            mode = mode._replace(by_bytes=False)
        except WokeLate as late:
            mode = mode._replace(late_at=late.seq)
