"""A job that is no gang in the simulated cluster: each of its pods or containers starts as soon as it has room."""

from dataclasses import replace

from ...scheduler.core import tags_for_user
from ...schemas import events as ev
from ..model import Job, Task
from .run import ASKS, JobRun, SimulationContext


class TaskRun(JobRun):
    """Submits a job's tasks stage by stage, and ends each when it has run for its time.

    The scheduler completes an application that has been idle for a while, and the delay before a task may be longer.
    The job is then submitted again under the same name.
    """

    __slots__ = ("completed", "live", "stages", "to_end")

    def __init__(self, context: SimulationContext, job: Job) -> None:
        super().__init__(context, job)
        self.stages = sorted({task.stage for task in job.tasks}, reverse=True)  # Those still to begin.
        self.live: dict[str, Task] = {}  # Each ask that has not ended.
        self.to_end = 0  # In this stage.
        self.completed = False  # The scheduler has closed it for being idle, though more asks are to come.

    def submission(self) -> ev.Input:
        job = self.job
        return ev.AppSubmitted(job.app, job.user, job.queue, job.groups, tags=tags_for_user(job.user, None))

    def on_accepted(self, event: ev.AppAccepted) -> None:
        if not self.to_end:
            self._begin_stage(event.time)

    def _begin_stage(self, time_ms: int) -> None:
        """Plans the asks of the next stage, each at its own delay."""
        input_queue, stage = self.context.input_queue, self.stages.pop()
        for task in self.job.tasks:
            if task.stage == stage:
                self.to_end += task.count
                input_queue.items(input_queue.at(time_ms + task.delay_ms), ASKS, self._ask).append(task)

    def _ask(self, _: None, tasks: list[Task]) -> list[ev.Input]:
        """Makes the asks that are due, unless the job has ended since they were planned."""
        if self.context.runs.get(self.app) is not self:
            return []
        inputs = [self.submission()] if self.completed else []
        self.completed = False
        for task in tasks:
            for _number in range(task.count):
                self.asked += 1
                key = self.app if self.job.size == 1 else f"{self.app}-c{self.asked}"
                self.live[key] = task
                ask = ev.AskSubmitted(self.app, key, task.resources, priority=task.priority)
                ask.node_selector, ask.tolerations = task.node_selector, task.tolerations
                inputs.append(ask)
        return inputs

    def on_allocated(self, event: ev.Allocated) -> None:
        self.held.add(event.key)
        self._start(event, self.live[event.key].run_ms)

    def on_released(self, event: ev.Released) -> None:
        super().on_released(event)
        del self.live[event.key]
        self._count_end(event.time)

    def _count_end(self, time_ms: int) -> None:
        self.to_end -= 1
        if not self.to_end and self.stages:
            self._begin_stage(time_ms)

    def on_rejected(self, event: ev.Rejected) -> None:
        """Gives up on a job that is refused. A refused ask counts as ended, so that the later stages still run."""
        if event.request_type == ev.AppSubmitted.__name__ and not self.asked:
            self.reject(event)
        elif event.request_type == ev.AskSubmitted.__name__ and (asked := self.live.pop(event.key or "", None)):
            if event.reason == "unknown-app" and self.completed:  # It was closed at the very time of asking.
                input_queue = self.context.input_queue
                input_queue.items(input_queue.next_turn(), ASKS, self._ask).append(replace(asked, count=1))
            else:
                self.setback = f"an ask was rejected ({event.reason})"
                self._count_end(event.time)

    def on_state_changed(self, event: ev.AppStateChanged) -> None:
        if event.state == "Completed" and self.to_end:
            self.completed = True
        else:
            super().on_state_changed(event)
