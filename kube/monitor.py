"""Tells an operator what the binding or the observer is doing, through JSON log lines, metrics and probes."""

import time
from collections.abc import Sequence
from typing import Any, Final, Literal, TypeAlias, get_args

from prometheus_client import CollectorRegistry, Counter, Enum, Gauge, ProcessCollector

from .. import api

Role: TypeAlias = Literal["starting", "standby", "scheduling", "observing", "stopped"]

STALL_S: Final = 60


class Stopped(api.SchedlogError):
    """A binding or an observer that had started cannot go on. It has logged why, and `__cause__` is the error."""


class Monitor:
    """A metric's label takes its values from a short, fixed list, and never from the name of a pod or a node."""

    def __init__(self, location: str = "") -> None:
        self.log = api.json_logger(log=location)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._ours: dict[str, Any] = {"namespace": "schedlog_kube", "registry": self.registry}
        self._roles = Enum("role", "What this process is doing.", states=list(get_args(Role)), **self._ours)
        self._metrics: dict[str, Any] = {}
        self._problems: dict[str, str] = {}
        self._beat = time.monotonic()
        self.role: Role = "starting"

    def counter(self, name: str, meaning: str, labels: Sequence[str] = ()) -> Counter:
        return self._metric(Counter, name, meaning, labels)

    def gauge(self, name: str, meaning: str, labels: Sequence[str] = ()) -> Gauge:
        return self._metric(Gauge, name, meaning, labels)

    def _metric(self, kind: type, name: str, meaning: str, labels: Sequence[str]) -> Any:
        """A binding that takes the Lease a second time asks for its metrics again, and gets the same ones."""
        if name not in self._metrics:
            self._metrics[name] = kind(name, meaning, labels, **self._ours)
        return self._metrics[name]

    def become(self, role: Role) -> None:
        """Call this with `scheduling` or `observing` once the log has caught up with the cluster."""
        if role != self.role:
            self.role = role
            if role == "standby":
                self._problems.clear()  # The parts that had them have stopped.
            self._roles.state(role)
            self.log.info(role)

    def report(self, part: str, problem: str | None) -> None:
        """Records what keeps `part` from working, or with None that it works again. Only changes are logged."""
        if problem is None:
            if self._problems.pop(part, None):
                self.log.info("recovered", part=part)
        elif self._problems.get(part) != problem:
            self._problems[part] = problem
            self.log.warning("problem", part=part, problem=problem)

    def beat(self) -> None:
        """Shows the probes, which are served on other threads, that the event loop is running."""
        self._beat = time.monotonic()

    def liveness(self) -> dict[str, Any]:
        """Returns the body of /healthz. An outage of the cluster or the log does not count: a restart mends neither."""
        silence_s = time.monotonic() - self._beat
        problem = f"No progress for {silence_s:.0f} s." if silence_s > STALL_S else None
        return {"ok": problem is None, "role": self.role, "problem": problem}

    def readiness(self) -> dict[str, Any]:
        """Returns the body of /readyz."""
        role, problems = self.role, self._problems.copy()
        return {"ok": role not in ("starting", "stopped") and not problems, "role": role, "problems": problems}
