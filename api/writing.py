"""Write a log in virtual time: play a scenario file, simulate a trace, or tell the demo's story."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final, TypeAlias

from ..journal import Cycle, DamagedLog, Store, open_store, read_cycles
from ..scheduler.writer.virtual import open_virtual
from ..schemas.errors import SchedlogError
from ..schemas.events import ConfigLoaded, Input, LogOpened
from ..schemas.quantities import VCORE
from ..workloads.demo import DRAINED_NODE, STUCK_GANG, Scene, play_story
from ..workloads.files import BadLine, TextFile
from ..workloads.importing.options import ImportOptions
from ..workloads.playing import Player, Written
from ..workloads.queue_config import open_config
from ..workloads.readers.formats import format_of
from ..workloads.scenario import group_cycles, read_entries
from ..workloads.simulator.arrivals import oldest_first, sped_up
from ..workloads.simulator.cluster import SimulatedCluster
from ..workloads.simulator.machine import HOW_TO_GIVE_NODES, equal_nodes, read_machine
from ..workloads.simulator.simulation import Simulation, arrivals_of, simulate_workload, summarise
from .drafts import is_vacant

Progress: TypeAlias = Callable[[int, int | None], None]

DEMO_LOG: Final = "demo-log"
MAX_SPEEDUP: Final = 1_000_000
MAX_CONFIRM_DELAY_S: Final = 365 * 86_400


@dataclass(frozen=True, slots=True)
class Demo:
    """`reused` says that the log was there already, with exactly this head."""

    log: str
    head: str | None
    events: int
    reused: bool
    scenes: list[Scene]
    stuck_gang: str = STUCK_GANG
    drained_node: str = DRAINED_NODE


def run_scenario(
    file: str | Path,
    log: str | Path,
    *,
    config: str | Path | None = None,
    partition: str | None = None,
    from_line: int = 1,
    progress: Progress | None = None,
) -> Written:
    """Plays a scenario file (`-` is standard input) into a new log, or on from the end of an existing one.

    A bad line raises a SchedlogError once everything before it is in the log.
    """
    with TextFile(file) as source, open_store(log) as store:
        loading = _config_inputs(config, partition or (_partition_of(store) if config else None))
        entries = read_entries(source, from_line)
        first = list(islice(entries, 1))  # Read before a log is made, in case this is no scenario at all.
        if not first and not loading and not store.exists():
            raise SchedlogError(f"{source.name} has no inputs{f' from line {from_line} on' * (from_line > 1)}.")
        line, at_ms = first[0][:2] if first else (from_line, None)
        entries = chain(((line, at_ms, request) for request in loading), first, entries)
        with open_virtual(store, partition) as writer:
            player = Player(writer)
            try:
                for time_ms, inputs in group_cycles(source.name, entries, writer.state.time):
                    player.feed(time_ms, inputs)
                    if progress:
                        progress(source.bytes_read(), source.size)
            except BadLine as error:
                raise SchedlogError(f"{error}\n{_how_to_carry_on(error, player, store, bool(loading))}") from None
        return player.written(store.location)


def _how_to_carry_on(error: BadLine, player: Player, store: Store, had_config: bool) -> str:
    if not player.inputs:
        return f"Nothing was added. {store.location} already holds a log; a scenario carries on from its end."
    return (
        f"Everything before that line is in {store.location}, up to event #{player.writer.state.seq}. Fix the line, "
        f"then carry on by running the same command with --from-line {error.line}{' and no --config' * had_config}."
    )


def _config_inputs(config: str | Path | None, partition: str | None) -> list[Input]:
    if config is None:
        return []
    from .config import read_config

    return [ConfigLoaded(read_config(config, partition))]


def _partition_of(store: Store) -> str | None:
    opening = next((cycle.events()[0] for cycle in _cycles(store)), None)
    return opening.partition if isinstance(opening, LogOpened) else None


def _cycles(store: Store) -> Iterator[Cycle]:
    return read_cycles(store) if store.exists() else iter(())


def simulate(
    trace: str | Path,
    log: str | Path,
    *,
    nodes: str | Path | None = None,
    config: str | Path | None = None,
    partition: str | None = None,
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

    `nodes` is a scenario file of NodeAdded lines, or COUNTxRESOURCES. All inputs are checked before the log is made.
    """
    if limit is not None and limit < 1:
        raise SchedlogError(f"--limit must be at least 1, not {limit}.")
    if not 0 <= confirm_delay_s <= MAX_CONFIRM_DELAY_S:
        raise SchedlogError(f"--confirm-delay must be between 0 and {MAX_CONFIRM_DELAY_S:,} seconds (a year).")
    if not 1 / MAX_SPEEDUP <= speedup <= MAX_SPEEDUP:
        raise SchedlogError(
            f"--speedup must be above 0 and at most {MAX_SPEEDUP:,}; 2 halves the time between arrivals."
        )
    loading = _config_inputs(config, partition)
    machine = None if nodes is None else read_machine(nodes)
    options = ImportOptions(queue, columns, delimiter, tz, nodes, limit, partition)
    chosen = format_of([Path(trace)], format, options, "simulate")
    workload = chosen.reader()(Path(trace), options)
    if not loading and (queue or chosen.name == "sls"):  # The built-in config would put them all in one queue.
        loading.append(ConfigLoaded(open_config(partition=partition)))
        workload.jobs = oldest_first(workload.jobs)
    if speedup != 1:
        workload.jobs = sped_up(workload.jobs, workload.start_ms, speedup)
    if machine is None:
        if workload.machine is None:
            raise SchedlogError(f"{trace} names no machine. {HOW_TO_GIVE_NODES}")
        machine = equal_nodes(1, workload.machine)
    if not machine.room_for({VCORE: 1000}):
        raise SchedlogError("--nodes: no job could run: no node without cordon or taints has a whole vcore.")
    cluster = SimulatedCluster(round(confirm_delay_s * 1000))

    def report() -> None:
        if progress:
            progress(cluster.jobs_over + workload.skipped.total, workload.rows)

    with open_store(log) as store:
        if next(_cycles(store), None):
            raise SchedlogError(f"{store.location} already holds a log. A simulation needs a new one: change --log.")
        with _noting_partial_log(store), open_virtual(store, partition) as writer:
            player = Player(writer)
            simulate_workload(player, cluster, arrivals_of(workload, machine, loading), report if progress else None)
        return summarise(workload, machine, cluster, player.written(store.location))


@contextmanager
def _noting_partial_log(store: Store) -> Generator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(
            f"A partial log remains in {store.location}. It can be read, but a simulation cannot carry on from it: "
            "delete it or change --log to start again."
        )
        raise


def demo(log: str | Path | None = None) -> Demo:
    """Writes the demo's log, or finds it there from an earlier run. It never deletes or adds to anything.

    Without `log` it takes ./demo-log or, if something else has that name, demo-log-2 and so on.
    """
    with TemporaryDirectory() as scratch, open_store(Path(scratch, DEMO_LOG)) as store:
        scenes, written = _tell_story(store)
    names = chain([DEMO_LOG], (f"{DEMO_LOG}-{number}" for number in count(2))) if log is None else [str(log)]
    for name in names:
        with open_store(name) as store:
            if is_vacant(name, store):
                _tell_story(store)
                return Demo(name, written.head, written.events, False, scenes)
            if _head_of(store) == written.head:
                return Demo(name, written.head, written.events, True, scenes)
    raise SchedlogError(f"{log} holds something other than the demo's log, and is left as it is. Change --log.")


def _tell_story(store: Store) -> tuple[list[Scene], Written]:
    with open_virtual(store) as writer:
        player = Player(writer)
        scenes = play_story(player)
    return scenes, player.written(store.location)


def _head_of(store: Store) -> str | None:
    """None unless the store holds a whole, undamaged log."""
    try:
        heads = [cycle.position.head for cycle in islice(_cycles(store), 1000)]  # Far more than the story has.
    except DamagedLog:
        return None
    return heads[-1] if heads and not store.uncommitted_tail() else None
