"""A trace's job in the simulated cluster: it gathers its placeholders, swaps them, and runs for its time."""

from typing import Final

from ...scheduler.core import tags_for_user
from ...schemas import events as ev
from ...schemas.quantities import VCORE
from ..model import Job
from ..partitions import PARTITION
from .run import ASKS, JobRun, SimulationContext, verbatim

GANG_TIMEOUT_S: Final = 100 * 365.25 * 86_400
_TASK_GROUP: Final = "members"
_LEAD_PRIORITY: Final = 2**30


class GangRun(JobRun):
    """Asks for a placeholder for each member and, once it has them all, for the real members.

    A job in a trace needs all its processors at once. The placeholders hold them while the gang gathers, and their
    timeout is a century, because such a job waits for as long as it takes.
    """

    __slots__ = ("gathered", "held_at_lead", "lost")

    def __init__(self, context: SimulationContext, job: Job) -> None:
        super().__init__(context, job)
        self.gathered: set[str] | None = set()  # Usable placeholders; None once the real asks are out.
        self.lost: set[str] = set()  # Placeholders that were made up for.
        self.held_at_lead = 0  # Placeholders, when it last went first after a deadlock.

    def submission(self) -> ev.Input:
        """Its asks follow once it is accepted, so a rejected job costs the log one event."""
        job = self.job
        tags = tags_for_user(job.user, {PARTITION: job.partition} if job.partition else None)
        return ev.AppSubmitted(
            job.app,
            job.user,
            job.queue,
            job.groups,
            tags=tags,
            gang_total=job.total,
            placeholder_timeout_s=GANG_TIMEOUT_S,
        )

    def on_accepted(self, event: ev.AppAccepted) -> None:
        self._ask_placeholders(self.job.size)

    def _reply(self, requests: list[ev.Input]) -> None:
        input_queue = self.context.input_queue
        input_queue.items(input_queue.next_turn(), ASKS, verbatim).extend(requests)

    def _ask_placeholders(self, count: int) -> None:
        app, member, priority, selector = self.app, self.job.member, self.job.priority, self.job.node_selector
        numbers = range(self.asked + 1, self.asked + count + 1)
        self._reply(
            [
                ev.AskSubmitted(app, f"{app}-p{number}", member, _TASK_GROUP, True, priority, node_selector=selector)
                for number in numbers
            ]
        )
        self.asked += count

    def on_allocated(self, event: ev.Allocated) -> None:
        """Starts a member, or counts a placeholder. The last placeholder brings the real asks."""
        job = self.job
        self.held.add(event.key)
        if not event.placeholder:
            self._start(event, job.run_ms)
        elif self.gathered is not None:
            self.gathered.add(event.key)
            if len(self.gathered) < job.size:
                self.context.gathering[self] = None
            else:
                self.context.gathering.pop(self, None)
                self.gathered = None
                app, member, numbers = job.app, job.member, range(1, job.size + 1)
                self._reply(
                    [
                        ev.AskSubmitted(app, f"{app}-r{number}", member, _TASK_GROUP, node_selector=job.node_selector)
                        for number in numbers
                    ]
                )

    def _reports(self, reason: str | None, keys: list[str]) -> list[ev.Input]:
        """Ends the whole gang with one input if all its members ran to their end, which keeps the log small."""
        whole = reason is None and len(keys) == self.job.size
        return [ev.ReleaseReported(self.app)] if whole else super()._reports(reason, keys)

    def on_release_requested(self, event: ev.ReleaseRequested) -> None:
        super().on_release_requested(event)
        if event.reason != ev.PLACEHOLDER_REPLACED:
            self._lose_placeholder(event)

    def on_released(self, event: ev.Released) -> None:
        super().on_released(event)
        if event.placeholder:
            self._lose_placeholder(event)

    def _lose_placeholder(self, event: ev.Released | ev.ReleaseRequested) -> None:
        """Asks for another placeholder while the gang gathers, since the scheduler never replaces a lost one."""
        if self.gathered is None or event.key not in self.gathered:
            return
        if event.reason == ev.TIMEOUT:
            self._give_up("its placeholders timed out")
        else:
            self.gathered.remove(event.key)
            self.lost.add(event.key)
            self._ask_placeholders(1)

    def may_lead(self) -> bool:
        """Tells whether the gang may go first after a deadlock. It may not if that got it no further the last time."""
        return len(self.gathered or ()) > self.held_at_lead

    def lead(self) -> None:
        """Asks anew for the placeholders that it lacks, ahead of all other work."""
        gathered = self.gathered or set[str]()
        keys = (f"{self.app}-p{number}" for number in range(1, self.asked + 1))
        pending = [key for key in keys if key not in gathered and key not in self.lost]
        self._reply([ev.ReleaseReported(self.app, key) for key in pending])
        self.lost.update(pending)
        self.held_at_lead, self.job.priority = len(gathered), _LEAD_PRIORITY
        self._ask_placeholders(len(pending))

    def make_way(self) -> None:
        """Gives back its placeholders, and so asks for them again as it does for any that are lost."""
        self._reply([ev.ReleaseReported(self.app, key) for key in sorted(self.gathered or ())])

    def _give_up(self, why: str) -> None:
        """Removes the application, so that what it holds goes to other jobs."""
        if self.setback is None:
            self.setback, self.gathered = why, None
            self.held.clear()
            self._reply([ev.AppRemoved(self.app)])

    def on_rejected(self, event: ev.Rejected) -> None:
        if event.request_type == ev.AppSubmitted.__name__:
            self.reject(event)
        else:
            self._give_up(f"an ask was rejected ({event.reason})")

    def abandon(self) -> None:
        """Counts the cores that a stuck gang still holds, since they explain why other jobs never started."""
        self.context.outcomes.vcore_stuck += len(self.gathered or ()) * self.job.member.get(VCORE, 0)
        self.close()

    def why_not_started(self) -> tuple[str, str]:
        if self.gathered is None:
            return self.setback or "some members found no room", f"started {self.started:,}"
        cause = "holds part of its gang and cannot get the rest" if self.gathered else "got no room at all"
        return cause, f"holds {len(self.gathered):,}"
