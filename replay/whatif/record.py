"""Holds the load that was taken out of a log, with what became of it there."""

from array import array
from dataclasses import dataclass, field

from ...schemas import events as ev
from ...workloads.model import Application, Change
from ...workloads.simulator.outcomes import AppOutcome
from .estimates import Unknowns
from .lateness import Lateness


def fingerprint(key: str, event: ev.Allocated) -> int:
    """Returns a number that, within one process, is equal for the same ask on the same node at the same time."""
    return hash((key, event.node, event.time))


@dataclass(slots=True)
class RecordedLoad:
    """`open_ended` says that asks were still live at the end, so that nothing is known of the time after it.

    In a log that begins at a checkpoint, what was live there arrives just before `first_ms`, as `prologue` tells.

    `distrust` says why the log is itself a simulation that is not to be trusted. `guessed_starts` names the
    applications whose start the import made up.

    The policy is a `PolicyChanged` among the `changes`. An import of SWF or sacct gets one for backfill at its start.
    """

    changes: list[Change] = field(default_factory=list[Change])
    apps: list[Application] = field(default_factory=list[Application])
    outcomes: list[AppOutcome] = field(default_factory=list[AppOutcome])  # As recorded, one for each of `apps`.
    allocations: "array[int]" = field(default_factory=lambda: array("q"))
    prologue: list[ev.Event] = field(default_factory=list[ev.Event])
    partition: str | None = None
    distrust: str | None = None
    guessed_starts: set[str] = field(default_factory=set[str])
    head: str = ""
    first_ms: int = 0
    last_ms: int = 0
    open_ended: bool = False
    confirm_delay_ms: int = 0
    lateness: Lateness = field(default_factory=Lateness)
    unknowns: Unknowns = field(default_factory=Unknowns)
