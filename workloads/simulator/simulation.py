"""The closed loop: a workload arrives, the scheduler decides, the simulated cluster answers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Final

from ...common.errors import SchedlogError
from ...common.times import MAX_TIME_MS
from ...scheduler.core import BACKOFF_TIMER, PLACEHOLDER_TIMER, RESERVATION_EXPIRY_MS, State, constraints_of
from ...schemas.quantities import VCORE
from ..distrust import verdict
from ..jobs import Job, Workload
from ..model import Application, Arrival
from ..partitions import selector_for
from ..playing import Player, Written
from ..tally import CountsByCause
from .cluster import SimulatedCluster
from .machine import Machine
from .outcomes import Outcomes, Waits
from .presentation import MAX_GANG_SIZE

_NO_TIMEOUT_MS: Final = 365 * 86_400_000  # A gang's timeout that is further off stands for none.
_READ_AHEAD: Final = 100


@dataclass(frozen=True, slots=True)
class Simulation:
    """`rows` is the sum of the four counts after `jobs`, which leaves out the rows that are no job of their own.

    `jobs_cut_short` are among `jobs_run`. `deadlocks` counts how often gangs had to make way for another.
    """

    policy: str
    rows: int
    jobs: int
    jobs_run: int
    jobs_never_started: int
    jobs_rejected: int
    rows_skipped: int
    jobs_cut_short: int
    core_seconds: float
    mean_wait_s: float | None
    recorded_mean_wait_s: float | None
    far_from_record: bool
    waits: Waits | None
    recorded_waits: Waits | None
    deadlocks: int
    cores_stuck: float
    never_started: CountsByCause
    rejected: CountsByCause
    skipped: CountsByCause
    cut_short: CountsByCause
    adjusted: CountsByCause
    nodes: int
    cores: float
    written: Written


def simulate_workload(
    player: Player,
    cluster: SimulatedCluster,
    arrivals: Iterator[Arrival],
    after_step: Callable[[], None] | None = None,
    until_ms: int | None = None,
) -> None:
    """Runs until nothing is left to arrive or to end, and no waiting job can still get anywhere; or to `until_ms`."""
    writer = player.writer
    arrival = next(arrivals, None)
    now_ms = active_ms = 0
    while True:
        due_ms, wakeup_ms = cluster.next_due(now_ms), writer.engine.next_wakeup()
        if due_ms != now_ms:
            # One step to each wake-up, since what is decided there may need an answer before the next input.
            if arrival is not None and (due_ms is None or arrival.at_ms < due_ms):
                due_ms = arrival.at_ms
            if due_ms is None and (wakeup_ms is None or _only_waiting(writer.state, wakeup_ms, active_ms)):
                return
            due_ms = min(time_ms for time_ms in (due_ms, wakeup_ms) if time_ms is not None)
        assert due_ms is not None
        now_ms = max(now_ms, due_ms)
        if until_ms is not None and now_ms > until_ms:
            return
        if now_ms > MAX_TIME_MS:
            raise SchedlogError("The simulation has reached the year 9000, where log time ends. Check the run times.")
        while arrival is not None and arrival.at_ms <= now_ms:
            cluster.admit(arrival)
            arrival = next(arrivals, None)
        inputs = player.inputs
        cluster.play_turn(player, now_ms, wakes_up=wakeup_ms is not None and wakeup_ms <= now_ms)
        if player.inputs > inputs:
            active_ms = now_ms
        if after_step:
            after_step()


def _only_waiting(state: State, wakeup_ms: int, active_ms: int) -> bool:
    """With nothing running or to come: is the next wake-up a far-off timeout, or a back-off that changes nothing?

    Back-offs re-arm for ever, so they are followed only until every other delay since the last input has run out.
    """
    deadlines: dict[str, list[int]] = {PLACEHOLDER_TIMER: [], BACKOFF_TIMER: []}
    for (kind, _), timer in state.timers.items():
        deadlines.setdefault(kind, []).append(timer.deadline)
    if any(active_ms + _NO_TIMEOUT_MS < deadline <= wakeup_ms for deadline in deadlines.pop(PLACEHOLDER_TIMER)):
        return True
    if not deadlines.pop(BACKOFF_TIMER) or deadlines:
        return False
    settings = [queue.settings for queue in state.queues.values()]
    delay_ms = max(RESERVATION_EXPIRY_MS, *(max(s.preemption_delay_ms, s.quota_delay_ms or 0) for s in settings))
    return wakeup_ms > active_ms + delay_ms + 2 * max(s.backoff_delay_ms for s in settings)


def applications_of(workload: Workload, machine: Machine) -> Iterator[Application]:
    """Yields the jobs that the machine could hold, and counts the others."""
    for place in machine.nameless:
        workload.adjusted.add("an entry of the node file names no node, so it is left out", place)
    for job in workload.jobs:
        selector = selector_for(job.partition, machine.partitions) if job.partition else None
        if job.partition and machine.partitions and selector is None:
            workload.adjusted.add("no node is in its partition, so it may run on any", f"{job.app} ({job.partition})")
        constraints = constraints_of(selector, None)
        if cause := next(filter(None, map(machine.why_unfit, job.tasks)), None):
            workload.skipped.add(cause, job.app)
        elif not job.tasks and (short := machine.shortfall(job.total, job.size, constraints, job.apart)):
            lack = f"needs {short[0]:,} of {short[1]:,}" if short[1] else "no node has all that one member asks for"
            workload.skipped.add(f"larger than {'its partition' if selector else 'the machine'}", f"{job.app} ({lack})")
        elif job.size > MAX_GANG_SIZE:
            workload.skipped.add(f"over the limit of {MAX_GANG_SIZE:,} members", f"{job.app} ({job.size:,})")
        else:
            app = job.application()
            app.partitions = machine.partitions
            yield app


def read_ahead(apps: Iterator[Application]) -> Iterator[Application]:
    """Reads many jobs at a time. Between two cycles of the engine, a single row takes several times as long."""
    while batch := list(islice(apps, _READ_AHEAD)):
        yield from batch


def note_distrust(player: Player, outcomes: Outcomes) -> None:
    """Ends the log with the verdict on its waits, which a what-if on it inherits."""
    cause = outcomes.closeness.distrust()
    player.play(player.writer.state.time, [verdict(cause and f"In the simulation that wrote this log, {cause}")])


def summarise(workload: Workload, machine: Machine, policy: str, outcomes: Outcomes, written: Written) -> Simulation:
    waits, recorded = Waits.of(outcomes.waits_ms), Waits.of(outcomes.recorded_waits_ms)
    return Simulation(
        policy=policy,
        rows=workload.rows,
        jobs=workload.rows - sum(each.count for cause, each in workload.skipped.items() if cause in workload.no_job),
        jobs_run=outcomes.jobs_run,
        jobs_never_started=outcomes.never_started.total,
        jobs_rejected=outcomes.rejected.total,
        rows_skipped=workload.skipped.total,
        jobs_cut_short=outcomes.cut_short.total,
        core_seconds=_exact(outcomes.vcore_ms, 1_000_000),
        mean_wait_s=waits.mean_s if waits else None,
        recorded_mean_wait_s=recorded.mean_s if recorded else None,
        far_from_record=outcomes.closeness.far_because() is not None,
        waits=waits,
        recorded_waits=recorded,
        deadlocks=outcomes.deadlocks,
        cores_stuck=_exact(outcomes.vcore_stuck, 1000),
        never_started=outcomes.never_started,
        rejected=outcomes.rejected,
        skipped=workload.skipped,
        cut_short=outcomes.cut_short,
        adjusted=workload.adjusted,
        nodes=len(machine),
        cores=_exact(machine.total().get(VCORE, 0), 1000),
        written=written,
    )


def _exact(amount: int, per_unit: int) -> float:
    return amount / per_unit if amount % per_unit else amount // per_unit


def sped_up(jobs: Iterable[Job], start_ms: int, factor: float) -> Iterator[Job]:
    """Divides the time from the start to each job's arrival by `factor`."""
    for job in jobs:
        job.at_ms = start_ms + round((job.at_ms - start_ms) / factor)
        yield job
