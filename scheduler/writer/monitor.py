"""Tells an operator what a writer is doing, through JSON log lines, Prometheus metrics and its health."""

import time
from collections import Counter as Tally
from collections.abc import Sequence
from typing import Any, Final, Literal, TypeAlias, get_args

from prometheus_client import CollectorRegistry, Counter, Enum, Gauge, Histogram, Info, ProcessCollector

from ...common.errors import SchedlogError
from ...common.json_log import json_logger
from ...common.wording import duration_s
from ...journal import Store
from ...schemas.events import Event, Refusal
from ..core import State
from .cluster_metrics import ClusterMetrics

Role: TypeAlias = Literal["starting", "standby", "writing", "reconnecting", "stopped"]

STALL_S: Final = 10
_QUIET_S: Final = 5
_SECONDS: Final = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Monitor:
    """The writer's thread sets everything here, and the endpoint's threads only read."""

    def __init__(self, store: Store, release: str) -> None:
        self._store, location = store, store.location
        self.log = json_logger(log=location)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "schedlog", "registry": self.registry}
        Info("writer", "This writer's release and log.", **ours).info({"release": release, "log": location})
        self._roles = Enum("role", "What this process is doing.", states=list(get_args(Role)), **ours)
        self.requests = Counter("requests", "Requests from the inbox that were answered.", **ours)
        self._events = Counter("events", "Events made durable.", ["type"], **ours)
        self._refusals = Counter("refusals", "Rejected and Ignored requests.", ["type", "reason"], **ours)
        self.store_failures = Counter("store_failures", "Failed attempts to use the log.", **ours)
        self.engine_faults = Counter("engine_faults", "Times that the engine raised an exception.", **ours)
        self.checkpoint_failures = Counter("checkpoint_failures", "Failed attempts to take a checkpoint.", **ours)
        self.checkpoint_seq = Gauge("checkpoint_seq", "The commit that the latest checkpoint follows.", **ours)
        self.deciding = Histogram("decide_seconds", "Time to decide and encode a batch.", buckets=_SECONDS, **ours)
        self.syncing = Histogram("sync_seconds", "Time to make a batch durable.", buckets=_SECONDS, **ours)
        self.inbox_lag = Gauge("inbox_lag", "Requests that wait in the inbox.", **ours)
        self._seq = Gauge("seq", "The last durable event.", **ours)
        self._time = Gauge("last_event_timestamp_seconds", "The time of the last durable event.", **ours)
        self._live = Gauge("live", "What the cluster holds.", ["kind"], **ours)
        self._beat = self._moved = time.monotonic()
        loop_age = Gauge("loop_age_seconds", "The time since the writer's loop last ran.", **ours)
        loop_age.set_function(lambda: time.monotonic() - self._beat)
        self.cluster = ClusterMetrics()
        self.registry.register(self.cluster)
        self.role: Role = "starting"
        self.seq = 0
        self.problem: str | None = None

    def become(self, role: Role, problem: str | None = None) -> None:
        """Records the role of this process, and any problem that makes it unhealthy."""
        is_new = problem and role != "reconnecting" and not self.problem
        self.role, self.problem = role, problem
        self._roles.state(role)
        self.beat()
        if is_new:  # Logged last, so that whoever reads the line finds /healthz in agreement.
            self.log.warning("unhealthy", problem=problem)

    def beat(self) -> None:
        """Notes that the writer's loop is running. Without this for `STALL_S` seconds, the writer is unhealthy."""
        self._beat = time.monotonic()

    def count(self, events: Sequence[Event]) -> None:
        for kind, number in Tally(map(type, events)).items():
            self._events.labels(kind.__name__).inc(number)
            if issubclass(kind, Refusal):
                for reason, times in Tally(event.reason for event in events if isinstance(event, kind)).items():
                    self._refusals.labels(kind.__name__, reason).inc(times)

    def show(self, state: State) -> None:
        """Sets the gauges from a state, all of whose events must be durable."""
        if state.seq != self.seq:
            self.seq, self._moved = state.seq, time.monotonic()
        self._seq.set(state.seq)
        self._time.set(state.time / 1000)
        for kind in ("nodes", "queues", "apps", "asks", "timers"):
            self._live.labels(kind).set(len(getattr(state, kind)))

    def health(self) -> dict[str, Any]:
        """Returns the body of /healthz."""
        role, problem, silence_s = self.role, self.problem, time.monotonic() - self._beat
        working = role in ("writing", "standby")
        if working and silence_s > STALL_S:
            problem = f"No progress for {duration_s(round(silence_s))}."
        elif working and time.monotonic() - self._moved > _QUIET_S:
            problem = problem or self._store_problem()
        return {"ok": working and problem is None, "role": role, "seq": self.seq, "problem": problem}

    def _store_problem(self) -> str | None:
        """Asks the store whether it is there, because to an idle writer a dead broker looks like an empty inbox."""
        try:
            return None if self._store.exists() else "The log is gone."
        except SchedlogError as error:
            return str(error)
