"""What a trace's rows say, and the application that each job is."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Self

from ..scheduler.core import tags_for_user
from ..schemas.events import AppSubmitted, AskSubmitted, Resources
from .distrust import SIMULATED
from .model import APART_TAG, ASKS, RELEASES, Application, RelativeDelay, ScriptedAsk, Step
from .partitions import PARTITION
from .tally import CountsByCause


@dataclass(frozen=True, slots=True)
class Task:
    """`count` equal asks that need not run together. They are made `delay_ms` after all earlier stages have ended."""

    resources: Resources
    run_ms: int
    count: int = 1
    delay_ms: int = 0
    stage: int = 0
    priority: int = 0
    node_selector: dict[str, list[str]] | None = None
    tolerations: list[str] | None = None


@dataclass(slots=True)
class Job:
    """A batch job that holds `total` for `run_ms`, in up to `size` parts; or else a job of `tasks`.

    Jobs share their `total` amounts, so nothing may change them.
    """

    at_ms: int
    app: str
    user: str
    groups: list[str] | None
    queue: str
    size: int
    total: Resources
    run_ms: int
    recorded_wait_ms: int | None
    time_limit_s: float | None = field(default=None, kw_only=True)
    failed: bool = field(default=False, kw_only=True)  # In the record.
    partition: str = field(default="", kw_only=True)  # Slurm's.
    apart: bool = field(default=False, kw_only=True)  # Its `size` counts nodes, so no two parts may share one.
    tasks: tuple[Task, ...] = ()

    @classmethod
    def of_tasks(cls, at_ms: int, app: str, user: str, queue: str, tasks: tuple[Task, ...]) -> Self:
        return cls(at_ms, app, user, None, queue, sum(task.count for task in tasks), {}, 0, None, tasks)

    def application(self) -> Application:
        tags = {PARTITION: self.partition} if self.partition else None
        tags = tags_for_user(self.user, (tags or {}) | {APART_TAG: "true"} if self.apart else tags)
        request = AppSubmitted(self.app, self.user, self.queue, self.groups, tags, actor=SIMULATED)
        if self.tasks:
            first, *later = self._stages()
            return Application(self.at_ms, 0, 0, request, first, stages=later, recorded_wait_ms=self.recorded_wait_ms)
        request.gang_total, request.time_limit_s = self.total, self.time_limit_s
        whole = _ask(f"{self.app}-r1", AskSubmitted("", "", self.total), 0, self.run_ms)
        return Application(
            self.at_ms, 0, 0, request, [whole], members=self.size, recorded_wait_ms=self.recorded_wait_ms
        )

    def _stages(self) -> list[list[Step]]:
        """Returns the asks of each stage, numbered in the order in which they are made."""
        stages: list[list[Step]] = []
        keys = iter([self.app] if self.size == 1 else (f"{self.app}-c{n}" for n in range(1, self.size + 1)))
        in_order = sorted(self.tasks, key=lambda task: (task.stage, task.delay_ms))
        for _, tasks in groupby(in_order, lambda task: task.stage):
            stages.append([])
            for task in tasks:
                shape = AskSubmitted("", "", task.resources, priority=task.priority)
                shape.node_selector, shape.tolerations = task.node_selector, task.tolerations
                stages[-1] += (_ask(next(keys), shape, task.delay_ms, task.run_ms) for _ in range(task.count))
        return stages


def _ask(key: str, shape: AskSubmitted, delay_ms: int, run_ms: int) -> ScriptedAsk:
    return ScriptedAsk(key, shape, RelativeDelay.of(delay_ms, ASKS), ran=True, end=RelativeDelay.of(run_ms, RELEASES))


@dataclass(slots=True)
class Workload:
    """What a trace reader yields. `jobs` is a stream in order of time, and the tallies fill as it is read."""

    start_ms: int
    machine: Resources | None  # The trace's own machine, if it names one.
    rows: int
    jobs: Iterable[Job]
    skipped: CountsByCause  # Rows that cannot run.
    adjusted: CountsByCause  # Rows that run, but not quite as written.
    no_job: tuple[str, ...] = ()  # The causes in `skipped` of rows that are no job of their own.
    node: str = "node-1"  # The name of the one node that `machine` is.
