"""Plays a trace against a simulated cluster."""

import heapq
from collections.abc import Generator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Final

from ..common.errors import SchedlogError
from ..common.options import option
from ..common.progress import Progress
from ..journal import Store, StoreFailure, open_store, opening_of
from ..scheduler.driver.virtual import open_virtual
from ..schemas.events import YUNIKORN, ConfigLoaded, NodeAdded, PolicyChanged
from ..schemas.quantities import VCORE
from ..workloads.importing.options import ImportOptions
from ..workloads.model import Change
from ..workloads.playing import Player
from ..workloads.queue_config import open_config
from ..workloads.readers.formats import format_of
from ..workloads.readers.nodes import how_to_give_nodes, read_machine
from ..workloads.simulator.cluster import SimulatedCluster
from ..workloads.simulator.machine import Machine
from ..workloads.simulator.simulation import (
    Simulation,
    applications_of,
    note_distrust,
    read_ahead,
    simulate_workload,
    sped_up,
    summarise,
)
from ._config import checked_policy
from ._scenarios import config_inputs

MAX_SPEEDUP: Final = 1_000_000
MAX_CONFIRM_DELAY_S: Final = 365 * 86_400
_BATCH_EVENTS: Final = 1_500


def simulate(
    trace: str | Path,
    log: str | Path,
    *,
    nodes: str | Path | None = None,
    config: str | Path | None = None,
    partition: str | None = None,
    policy: str | None = None,
    limit: int | None = None,
    confirm_delay_s: float = 0,
    format: str | None = None,
    queue: str | None = None,
    speedup: float = 1,
    columns: str | None = None,
    delimiter: str | None = None,
    tz: str | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Plays the first `limit` jobs of a trace against a simulated cluster, into a new log.

    `nodes` is a file, such as the output of sinfo, or COUNTxRESOURCES. The `policy` is backfill for SWF and
    sacct, and otherwise yunikorn, unless it is given. Inputs are checked before the log is made.
    """
    _check_ranges(limit, confirm_delay_s, speedup)
    checked_policy(policy)
    loading = config_inputs(config, partition)
    machine = None if nodes is None else read_machine(nodes)
    options = ImportOptions(queue, columns, delimiter, tz, limit, partition)
    chosen = format_of([Path(trace)], format, options, "simulate")
    workload = chosen.reader()(Path(trace), options)
    if not loading and (queue or chosen.name == "sls"):  # The built-in config would put them all in one queue.
        loading.append(ConfigLoaded(open_config(partition=partition)))
    policy = policy or chosen.policy
    if policy != YUNIKORN:
        loading.append(PolicyChanged(policy))
    if speedup != 1:
        workload.jobs = sped_up(workload.jobs, workload.start_ms, speedup)
    if machine is None:
        if workload.machine is None:
            raise SchedlogError(f"{trace} names no machine. {how_to_give_nodes()}")
        machine = Machine([(0, NodeAdded(workload.node, workload.machine))])
    machine.require(workload.machine or ())
    if not machine.room_for({VCORE: 1000}):
        raise SchedlogError(
            f"{option('nodes')}: no job could run: every node is cordoned, is tainted or has less than a whole vcore."
        )
    changes = [*(Change(workload.start_ms, request) for request in loading), *machine.changes(workload.start_ms)]
    cluster = SimulatedCluster(round(confirm_delay_s * 1000), changes)
    arrivals = iter(heapq.merge(changes, read_ahead(applications_of(workload, machine)), key=attrgetter("at_ms")))

    def report() -> None:
        if progress:
            progress(cluster.jobs_over + workload.skipped.total, workload.rows)

    with open_store(log) as store:
        if store.exists() and opening_of(store):
            raise SchedlogError(
                f"{store.location} already holds a log. A simulation needs a new one: change {option('log')}."
            )
        with _noting_partial_log(store), open_virtual(store, partition, batch=_BATCH_EVENTS) as writer:
            player = Player(writer)
            simulate_workload(player, cluster, arrivals, report if progress else None)
            note_distrust(player, outcomes := cluster.finish())
        return summarise(workload, machine, policy, outcomes, player.written(store.location))


def _check_ranges(limit: int | None, confirm_delay_s: float, speedup: float) -> None:
    if limit is not None and limit < 1:
        raise SchedlogError(f"{option('limit')} must be at least 1, not {limit}.")
    if not 0 <= confirm_delay_s <= MAX_CONFIRM_DELAY_S:
        raise SchedlogError(
            f"{option('confirm_delay_s', flag='confirm-delay')} must be "
            f"between 0 and {MAX_CONFIRM_DELAY_S:,} seconds (a year)."
        )
    if not 1 / MAX_SPEEDUP <= speedup <= MAX_SPEEDUP:
        raise SchedlogError(
            f"{option('speedup')} must be above 0 and at most {MAX_SPEEDUP:,}; 2 halves the time between arrivals."
        )


@contextmanager
def _noting_partial_log(store: Store) -> Generator[None]:
    advice = (
        f"It can be read, but a simulation cannot carry on from it: delete it or change {option('log')} to start again."
    )
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"A partial log remains in {store.location}. {advice}")
        raise
    except StoreFailure as failure:  # The store that failed cannot be asked what it kept.
        raise StoreFailure(f"{failure}\nA partial log may remain in {store.location}. {advice}") from failure
