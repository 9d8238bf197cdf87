"""A job that is no gang in the simulated cluster: each of its pods or containers starts as soon as it has room."""

from dataclasses import replace
from typing import Final

from ...schemas import events as ev
from ...schemas.quantities import VCORE
from ..model import Job, Task
from .run import JobRun, SimulationContext, setback_of

_ASKS: Final = -2
_RELEASES: Final = -1


class TaskRun(JobRun):
    """Submits a job's tasks stage by stage, and ends each when it has run for its time."""

    __slots__ = (
        "asked",
        "completed",
        "live",
        "stages",
        "to_end",
        "told",
    )

    def __init__(self, context: SimulationContext, job: Job) -> None:
        super().__init__(context, job)
        self.stages = sorted({task.stage for task in job.tasks}, reverse=True)  # Those still to begin.
        self.live: dict[str, Task] = {}  # Each ask that has not ended.
        self.told: set[str] = set()  # Those whose end is reported.
        self.asked = 0
        self.to_end = 0  # In this stage.
        self.completed = False  # The scheduler has closed it for being idle, though more asks are to come.

    def submission(self) -> ev.Input:
        job = self.job
        return ev.AppSubmitted(job.app, job.user, job.queue, job.groups)

    def on_accepted(self, event: ev.AppAccepted) -> None:
        if not self.to_end:
            self._begin_stage(event.time)

    def _begin_stage(self, time_ms: int) -> None:
        input_queue, stage = self.context.input_queue, self.stages.pop()
        for task in self.job.tasks:
            if task.stage == stage:
                self.to_end += task.count
                input_queue.items(input_queue.at(time_ms + task.delay_ms), _ASKS, self._ask).append(task)

    def _ask(self, _: None, tasks: list[Task]) -> list[ev.Input]:
        if self.context.runs.get(self.app) is not self:
            return []
        inputs = [self.submission()] if self.completed else []
        self.completed = False
        for task in tasks:
            for _number in range(task.count):
                self.asked += 1
                key = self.app if self.job.size == 1 else f"{self.app}-c{self.asked}"
                self.live[key] = task
                inputs.append(
                    ev.AskSubmitted(
                        self.app,
                        key,
                        task.resources,
                        priority=task.priority,
                        node_selector=task.node_selector,
                        tolerations=task.tolerations,
                    )
                )
        return inputs

    def on_allocated(self, event: ev.Allocated) -> None:
        task = self.live[event.key]
        # Its release adds the later time.
        self.context.outcomes.vcore_ms -= event.time * task.resources.get(VCORE, 0)
        self._release_at(event.time + task.run_ms, None, event.key)
        self.started += 1

    def _release_at(self, time_ms: int, reason: str | None, key: str) -> None:
        input_queue = self.context.input_queue
        input_queue.items(input_queue.at(time_ms), _RELEASES, self._release, reason).append(key)

    def _release(self, reason: str | None, keys: list[str]) -> list[ev.Input]:
        # An ask may have been evicted before its end, or have ended before its eviction was confirmed.
        keys = [key for key in keys if key in self.live and key not in self.told]
        self.told.update(keys)
        return [ev.ReleaseReported(self.app, key, reason) for key in keys]

    def on_release_requested(self, event: ev.ReleaseRequested) -> None:
        self._release_at(event.time + self.context.confirm_delay_ms, event.reason, event.key)

    def on_released(self, event: ev.Released) -> None:
        task = self.live.pop(event.key)
        self.told.discard(event.key)
        self.context.outcomes.vcore_ms += event.time * task.resources.get(VCORE, 0)
        self.setback = self.setback or setback_of(event)
        self._count_end(event.time)

    def _count_end(self, time_ms: int) -> None:
        self.to_end -= 1
        if not self.to_end and self.stages:
            self._begin_stage(time_ms)

    def on_rejected(self, event: ev.Rejected) -> None:
        if event.request_type == ev.AppSubmitted.__name__ and not self.asked:
            self.reject(event)
        elif event.request_type == ev.AskSubmitted.__name__ and (asked := self.live.pop(event.key or "", None)):
            if event.reason == "unknown-app" and self.completed:  # It was closed at the very time of asking.
                input_queue = self.context.input_queue
                input_queue.items(input_queue.next_turn(), _ASKS, self._ask).append(replace(asked, count=1))
            else:
                self.setback = f"an ask was rejected ({event.reason})"
                self._count_end(event.time)

    def on_state_changed(self, event: ev.AppStateChanged) -> None:
        if event.state == "Completed" and self.to_end:
            self.completed = True
        else:
            super().on_state_changed(event)
