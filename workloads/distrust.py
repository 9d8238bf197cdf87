"""Judges whether simulated waits are close to the record, and lets a simulated log carry that verdict.

The verdict is known only when a simulation is over, so it is the log's last input. A slice may leave that out. Each
application is therefore marked as simulated, and a log that has such applications but no verdict is not trusted.
"""

from dataclasses import dataclass
from typing import Final

from ..common.wording import counted, hours_and_minutes
from ..schemas.events import Input, TimePassed
from .model import Application

SIMULATED: Final = "schedlog/simulated"  # The actor that submits the applications.
_CLOSE: Final = "schedlog/close-to-record"
_FAR: Final = "schedlog/far-from-record"
VERDICT_ACTORS: Final = (_CLOSE, _FAR)
NO_VERDICT: Final = "This log is a simulation without its end, so how close it came to the record is not known."

_CLOSE_SHARE: Final = 0.1
_CLOSE_MS: Final = 1000
# A real scheduler starts work only at its next pass, which Slurm makes at least once a minute by default. That delay is
# overlooked where it is small beside the job's run time.
_MOST_LATENCY_MS: Final = 60_000
_LATENCY_SHARE: Final = 0.01
_TRUSTED_SHARE: Final = 0.9


def _slack_ms(job: Application) -> float:
    run_ms = max((ask.end.delay_ms for ask in job.asks() if ask.end and not ask.shape.placeholder), default=0)
    return max(_CLOSE_MS, min(run_ms * _LATENCY_SHARE, _MOST_LATENCY_MS))


def _is_close(recorded_ms: float, simulated_ms: float, slack_ms: float) -> bool:
    return abs(recorded_ms - simulated_ms) <= max(slack_ms, recorded_ms * _CLOSE_SHARE)


@dataclass(slots=True)
class Closeness:
    """The one rule by which `simulate` and `whatif` compare their waits with the record."""

    compared: int = 0
    close: int = 0
    unrecorded: int = 0  # The jobs of which the source does not say when they started.
    _started: int = 0
    _recorded_ms: int = 0
    _simulated_ms: int = 0
    _slack_ms: float = 0

    def add(self, job: Application, recorded_ms: int | None, simulated_ms: int | None) -> None:
        """Takes in one job's waits. None means that it did not start."""
        self.compared += 1
        if recorded_ms is None or simulated_ms is None:
            self.close += recorded_ms == simulated_ms
            return
        self.close += _is_close(recorded_ms, simulated_ms, slack_ms := _slack_ms(job))
        self._slack_ms += slack_ms
        self._started += 1
        self._recorded_ms += recorded_ms
        self._simulated_ms += simulated_ms

    def means_s(self) -> tuple[float, float] | None:
        """Returns the recorded and the simulated mean wait of the jobs that started in both."""
        scale = 1000 * self._started
        return (self._recorded_ms / scale, self._simulated_ms / scale) if scale else None

    def far_because(self) -> str | None:
        means = self.means_s()
        if means and not _is_close(means[0] * 1000, means[1] * 1000, self._slack_ms / self._started):
            recorded, simulated = map(hours_and_minutes, means)
            return f"the simulated mean wait is {simulated}, the recorded one {recorded}."
        if self.close < _TRUSTED_SHARE * self.compared:
            return f"only {self.close:,} of {counted(self.compared, 'simulated wait')} are close to the record."
        return None

    def distrust(self) -> str | None:
        """Says why the simulation is not to be trusted: it is far from the record, or there is too little record."""
        if self.unrecorded <= self.compared:
            return self.far_because()
        missing = f"{self.unrecorded:,} of {self.unrecorded + self.compared:,} jobs" if self.compared else "its jobs"
        return f"there is no record to compare with, since the trace does not say when {missing} started."


def verdict(distrust: str | None) -> TimePassed:
    """Returns the input that ends a simulated log. Its comment says why the log is not to be trusted."""
    return TimePassed(actor=_FAR if distrust else _CLOSE, comment=distrust)


def is_verdict(request: Input) -> bool:
    return isinstance(request, TimePassed) and request.actor in VERDICT_ACTORS
