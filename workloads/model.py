"""A workload: what reaches a cluster and when, with nothing in it that depends on the scheduler's answers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Final, Self, TypeAlias

from msgspec import Struct

from ..schemas.events import (
    AppRemoved,
    AppSubmitted,
    AskResized,
    AskSubmitted,
    AskUpdated,
    Input,
    ProtectionChanged,
    ReleaseReported,
)

# A time, and the turn within it: the scheduler comes to rest after each turn's inputs.
SimTime: TypeAlias = tuple[int, int]
AskInput: TypeAlias = AskResized | AskUpdated | ProtectionChanged | AskSubmitted | ReleaseReported

# Within one turn, a traced job's asks are sent first, then releases, and then new arrivals, whose order is 0.
ASKS: Final = -2
RELEASES: Final = -1

APART_TAG: Final = "trace/apart"  # It marks a batch job whose members each need a node of their own.
POOL: Final = "unknown-nodes"  # The node that stands for all those that a Slurm export does not name.


class RelativeDelay(Struct, frozen=True, gc=False):
    """Says how long after some earlier event an input comes.

    With no delay, `turn` counts on from that event's turn. Keeping delays and not times lets a what-if move an input
    when the event that it answers moves.
    """

    delay_ms: int
    turn: int
    order: int  # Among the inputs of one turn.

    @classmethod
    def between(cls, anchor: SimTime, moment: SimTime, order: int) -> Self:
        delay_ms = max(0, moment[0] - anchor[0])
        return cls(delay_ms, moment[1] if delay_ms else moment[1] - anchor[1], order)

    @classmethod
    def of(cls, delay_ms: int, order: int) -> Self:
        """Returns the first turn at that delay, which with no delay is the next one."""
        return cls(delay_ms, 0 if delay_ms else 1, order)

    def after(self, anchor: SimTime) -> SimTime:
        return (anchor[0] + self.delay_ms, self.turn) if self.delay_ms else (anchor[0], anchor[1] + self.turn)


@dataclass(slots=True)
class Change:
    """An input that comes at its time whatever was decided before: a node joins, a configuration is loaded."""

    at_ms: int
    request: Input
    turn: int = 0
    order: int = 0


class ReleaseAll(Struct, eq=False):
    """An input that ends all of an application's asks. It waits for those that still have to run."""

    request: AppRemoved | ReleaseReported
    order: int
    delay: RelativeDelay | None = None  # None if it ended running asks: it comes when they have run for their time.


class AskUpdate(Struct):
    """A later input about an ask: a change to it, a placement from outside, or its withdrawal."""

    request: AskInput
    delay: RelativeDelay
    from_allocation: bool  # Otherwise from the ask's submission.


class ScriptedAsk(Struct, eq=False, gc=False):
    """An ask, with what its owner did about it. `shape` holds all fields but the names, and is shared."""

    key: str
    shape: AskSubmitted
    delay: RelativeDelay
    ran: bool = False  # In the record.
    end: RelativeDelay | None = None  # From its allocation; None if it runs on.
    ending: ReleaseAll | str | None = None  # What ends it, or the reason given.
    asked_back: str | None = None  # The reason of the scheduler's request, which `confirmation` answers.
    confirmation: RelativeDelay | None = None
    answer: str | None = None  # The reason that the confirmation gives.
    lost: bool = False  # A placeholder that was lost while its gang gathered.
    substitute: "ScriptedAsk | None" = None  # What was asked for then, with its delay from the loss.
    updates: tuple[AskUpdate, ...] = ()


Step: TypeAlias = ScriptedAsk | ReleaseAll


@dataclass(slots=True)
class Application:
    """Any application, ask by ask. The delays of `opening` count from its submission.

    Those of `once_whole` count from when its gang is whole, or goes on without its placeholders; those of
    `if_started` only from the former. Those of each of the `stages` count from the end of all earlier asks.

    An application with `members` is a batch job, which is presented to the scheduler as the policy calls for.
    """

    at_ms: int
    turn: int
    order: int
    request: AppSubmitted
    opening: list[Step]
    once_whole: Sequence[Step] = ()
    if_started: Sequence[Step] = ()
    stages: Sequence[Sequence[Step]] = ()
    partitions: Collection[str] = ()  # The Slurm partitions of the machine on which it is played.
    members: int = 0  # Into how many parts its `gang_total` may be split: its nodes, or its cores.
    rank: int = 0  # A batch job's place in order of age, if the log shows it.
    started_whole: bool = False  # It is a gang that had no placeholders, since the policy needed none.
    recorded_wait_ms: int | None = None  # In a trace.

    def asks(self) -> list[ScriptedAsk]:
        steps = chain(self.opening, self.once_whole, self.if_started, *self.stages)
        return [step for step in steps if isinstance(step, ScriptedAsk)]


Arrival: TypeAlias = Application | Change
