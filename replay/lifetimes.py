"""When an application was submitted, started and ended, as `diff` and `whatif` count it."""

from dataclasses import dataclass

from ..scheduler.core import COMPLETED, FAILED, RUNNING
from ..schemas.events import AppLeft, AppStateChanged, Released


def ended_with_node(event: Released) -> bool:
    """Whether a real ask was still running when its node was removed, or its drain timed out."""
    return not event.placeholder and event.detail in ("node-removed", "drain-timeout")


@dataclass(slots=True)
class Lifetime:
    """It starts when it is first Running: its gang is whole, or its first real ask is placed."""

    submitted_ms: int
    started_ms: int | None = None
    ended_ms: int | None = None

    def follow(self, event: AppStateChanged | AppLeft) -> None:
        if isinstance(event, AppLeft) or event.state in (COMPLETED, FAILED):
            self.ended_ms = event.time
        elif event.state == RUNNING and self.started_ms is None:
            self.started_ms = event.time

    @property
    def wait_ms(self) -> int | None:
        return None if self.started_ms is None else self.started_ms - self.submitted_ms
