"""Works out what the running work leaves free at any later time, on the nodes and under the quotas.

Each allocation is taken to end at its limit, or now if that has passed.
"""

from bisect import bisect_left
from itertools import accumulate
from operator import itemgetter
from typing import Final

from ....common.times import MAX_DEADLINE_MS
from ..state import ROOT, Ask, Holder, Node
from .backfill_jobs import Job
from .backfill_packing import NAME, Cluster, Ending

NEVER: Final = 1 << 63
_NODE: Final = itemgetter(2)  # Of an opening.
_SIZE: Final = itemgetter(2)  # Of an ending.


def end_of(job: Job, start: int) -> int:
    if job.limit_ms is None:
        return NEVER
    end = start + job.limit_ms
    return end if end <= MAX_DEADLINE_MS else min(end, max(MAX_DEADLINE_MS, start + 1))


class Outlook:
    """What the running work leaves free as it ends. It holds for one state and one time."""

    def __init__(self, cluster: Cluster, now: int) -> None:
        state = cluster.state
        self.cluster, self.state, self.now = cluster, state, now
        self.root = state.queues[ROOT]
        self._freed_by: dict[tuple[Holder, int], int] = {}
        self._with_room: dict[tuple[Ask, int], list[Node]] = {}

    def nodes_with_room(self, ask: Ask, time: int) -> list[Node]:
        """Returns the suitable nodes that would have room for the ask then if there were no plans, in name order."""
        if (in_order := self._with_room.get((ask, time))) is None:
            openings, suitable = self.cluster.openings(ask.size), self.cluster.suitable(ask)
            nodes = set(map(_NODE, openings[: bisect_left(openings, (time + 1,))]))
            nodes = nodes if len(suitable) == len(self.state.nodes) else suitable.keys() & nodes
            in_order = self._with_room[ask, time] = sorted(nodes, key=NAME)
        return in_order

    def quotas(self, job: Job) -> list[tuple[Holder, int, int]]:
        """Returns each quota that limits the job, with its room now and the mask of the types that count."""
        mask, state = job.size.mask, self.state
        quotas: list[tuple[Holder, int, int]] = [
            (self.root, state.capacity - self.root.allocated, mask & state.capacity_mask)
        ]
        for queue in job.app.queue.capped:
            assert queue.max is not None
            quotas.append((queue, queue.max.packed - queue.allocated - queue.waiting, mask & queue.max.mask))
        for tracker in job.app.trackers:
            quotas.append((tracker, tracker.limit.max.packed - tracker.allocated, mask & tracker.limit.max.mask))
        return quotas

    def _endings(self, holder: Holder) -> tuple[list[Ending], list[int]]:
        """Returns a quota's endings and their running sum. No sum is kept for one without any, as it may go."""
        endings = self.cluster.endings.get(holder)
        return (endings, self.cluster.sums.setdefault(holder, [0])) if endings else ([], [0])

    def freed(self, holder: Holder, time: int) -> int:
        """Returns how much of a quota the allocations that end by then give back."""
        if (freed := self._freed_by.get((holder, time))) is None:
            endings, sums = self._endings(holder)
            ended = bisect_left(endings, (time + 1,))
            if ended >= len(sums):
                sums[-1:] = accumulate(map(_SIZE, endings[len(sums) - 1 : ended]), initial=sums[-1])
            freed = self._freed_by[holder, time] = sums[ended]
        return freed

    def time_to_free(self, holder: Holder, short: int, mask: int) -> int:
        """Returns when a quota has got enough back. `short` is its room plus the `need` of a size."""
        endings, sums = self._endings(holder)
        while (short + sums[-1]) & mask != mask:
            if len(sums) > len(endings):
                return NEVER
            sums.append(sums[-1] + endings[len(sums) - 1][2])
        ended = bisect_left(sums, True, key=lambda freed: (short + freed) & mask == mask)
        return endings[ended - 1][0] if ended else self.now
