"""What became of a simulation's jobs, beside what the trace recorded."""

from array import array
from dataclasses import dataclass
from typing import Final, Self

from ..model import Job
from ..tally import CountsByCause

# Mean waits are far apart when one is over this many times the other, and the difference is more than noise.
_FAR_RATIO: Final = 2
_FAR_SECONDS: Final = 60


@dataclass(frozen=True, slots=True)
class Waits:
    """Per job. A percentile is the wait at that rank, never a value between two."""

    jobs: int
    mean_s: float
    median_s: float
    p95_s: float
    max_s: float

    @classmethod
    def of(cls, waits_ms: "array[int]") -> Self | None:
        if not waits_ms:
            return None
        ranked, count = sorted(waits_ms), len(waits_ms)
        median, p95, longest = (ranked[(count * percent - 1) // 100] / 1000 for percent in (50, 95, 100))
        return cls(count, sum(ranked) / (count * 1000), median, p95, longest)


class Outcomes:
    """Every job that is submitted ends up in one of `waits_ms` (it started), `rejected` and `never_started`."""

    def __init__(self) -> None:
        self.waits_ms = array("q")
        self.recorded_waits_ms = array("q")
        self.rejected = CountsByCause()
        self.never_started = CountsByCause()
        self.cut_short = CountsByCause()  # Among those that started.
        self.vcore_ms = 0  # Of real asks, in stored units.
        self.vcore_stuck = 0  # Held at the end by gangs that never became whole.
        self.deadlocks = 0
        self._compared_wait_ms = 0

    def add_start(self, job: Job, time_ms: int) -> None:
        self.waits_ms.append(time_ms - job.at_ms)
        if job.recorded_wait_ms is not None:
            self.recorded_waits_ms.append(job.recorded_wait_ms)
            self._compared_wait_ms += time_ms - job.at_ms

    def far_from_record(self) -> bool:
        """Judged on the jobs that have both waits."""
        less, more = sorted((self._compared_wait_ms, sum(self.recorded_waits_ms)))
        return more > less * _FAR_RATIO and more - less > _FAR_SECONDS * 1000 * len(self.recorded_waits_ms)
