"""Plays a log's workload twice: under its own set-up, and under the changed one."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, count, groupby
from operator import attrgetter
from typing import NamedTuple

from ...common.errors import SchedlogError
from ...common.moments import When
from ...common.options import option
from ...common.progress import Progress
from ...common.times import iso_time
from ...journal import Journal, Store, is_redacted
from ...journal.checkpoint import Checkpoint
from ...scheduler.driver.virtual import VirtualWriter
from ...scheduler.history.checkpoints import state_in
from ...scheduler.history.gc_tuning import infrequent_gc
from ...schemas.events import Decision, Event, Input, LogOpened, TimePassed
from ...schemas.formats import opening
from ...workloads.distrust import SIMULATED, verdict
from ...workloads.model import Arrival, Change
from ...workloads.partitions import partitions_of
from ...workloads.playing import Player
from ...workloads.simulator.cluster import SimulatedCluster
from ...workloads.simulator.machine import Machine
from ...workloads.simulator.simulation import simulate_workload
from ..timeline import Timeline
from . import configs
from .baseline import EditedBaseline
from .lateness import LateEngine
from .ledger import Ledger
from .options import Setup
from .provenance import is_simulated
from .record import RecordedLoad
from .report import WhatIf, compare, fidelity_of
from .resumption import begin_derived
from .setup import changed
from .window import Load, read_load


def _opening(record: RecordedLoad) -> LogOpened:
    return opening("virtual", "derived", partition=record.partition, parent_head=record.head)


class _Variant(NamedTuple):
    """The `unedited` changes lack the edits to configs. Jobs are presented by those, so an edit alters nothing else."""

    changes: list[Change]
    unedited: list[Change]
    machine: Machine | None = None
    scaled: Sequence[str] = ()


class _Trial(Player):
    def __init__(self, record: RecordedLoad, from_ms: int, journal: Journal | None, start: Checkpoint | None) -> None:
        adopt_format = journal.adopt_current_format if journal and start else list[Event]
        super().__init__(VirtualWriter(journal, _opening(record), start and state_in(start), adopt_format=adopt_format))
        if record.lateness:
            self.writer.engine = LateEngine(self.writer.state, record.lateness)
        self.ledger = Ledger(from_ms, record.first_ms, record.prologue)
        self._record = record

    def play(self, time_ms: int, inputs: Iterable[Input]) -> list[Event]:
        events = super().play(time_ms, inputs)
        self.ledger.observe(time_ms, events)
        return events

    def run(self, variant: _Variant, progress: Progress | None) -> Ledger:
        """A partition that loses all its nodes still confines its jobs. Only another `machine` has other partitions."""
        record, from_ms, changes, machine = self._record, self.ledger.from_ms, variant.changes, variant.machine
        recorded = partitions_of(change.request for change in record.changes)
        later = recorded if machine is None else machine.partitions
        apps = (replace(app, partitions=recorded if app.at_ms < from_ms else later) for app in record.apps)
        closing = [Change(record.last_ms, TimePassed())] if record.open_ended else []
        arrivals: Iterator[Arrival] = iter(heapq.merge(changes, apps, closing, key=attrgetter("at_ms")))
        cluster = SimulatedCluster(record.confirm_delay_ms, variant.unedited)
        if self.writer.state.seq:
            arrivals = self._skip_prologue(cluster, arrivals)
        simulate_workload(
            self,
            cluster,
            arrivals,
            progress and (lambda: progress(len(self.ledger.outcomes), len(record.apps))),
            record.last_ms if record.open_ended else None,
        )
        for app, known in zip(record.apps, record.outcomes, strict=True):
            if app.at_ms < record.first_ms:  # An import's live work is submitted again, but keeps its true times.
                outcome = self.ledger.outcomes[app.request.app]
                outcome.submitted_ms = known.submitted_ms
                if known.started_ms is not None and known.started_ms < record.first_ms:
                    outcome.started_ms = known.started_ms
                elif outcome.started_ms is not None:  # It was still waiting when the log began.
                    outcome.started_ms = max(outcome.started_ms, record.first_ms)
        return self.ledger

    def _skip_prologue(self, cluster: SimulatedCluster, arrivals: Iterator[Arrival]) -> Iterator[Arrival]:
        """The engine has the live work already. So its inputs are dropped, and the recorded answers stand."""
        record = self._record
        for arrival in arrivals:
            if arrival.at_ms >= record.first_ms:
                arrivals = chain([arrival], arrivals)
                break
            cluster.admit(arrival)
        cluster.take_due(record.first_ms - 1)
        cluster.observe(event for event in record.prologue if isinstance(event, Decision))
        self.ledger.observe(record.first_ms - 1, record.prologue)
        del self.ledger.allocations[:]
        return arrivals


def partition_of(store: Store) -> str | None:
    """Returns the log's partition, and refuses a log whose configuration cannot be loaded again."""
    timeline = Timeline(store)
    if is_redacted(timeline.opening, timeline.first_commit):
        raise SchedlogError(f"{store.location} is a redacted copy, without the text of its configuration.")
    return timeline.opening.partition


def _check_meaning(before: Ledger, after: Ledger, setup: Setup) -> None:
    if (setup.config_text is not None or setup.quotas) and after.refused_config:
        given = option(setup.quotas[0].keyword if setup.config_text is None else "config")
        raise SchedlogError(f"{given} cannot be loaded at {iso_time(after.from_ms)}: {after.refused_config}")
    outcomes = {app: outcome for app, outcome in after.outcomes.items() if outcome.submitted_ms >= after.from_ms}
    if any(outcome.queue for outcome in outcomes.values()):
        return
    if len(outcomes) == len(after.outcomes) or any(before.outcomes[app].queue for app in outcomes):
        app, outcome = next(iter(outcomes.items()))
        raise SchedlogError(
            f"No queue takes the applications ({len(outcomes):,} in all), so there is nothing to compare. "
            f"The first, {app}, is {outcome.setback}"
        )


def _phase(progress: Progress | None, number: int, phases: int) -> Progress | None:
    """Maps one phase's progress onto a bar that covers the reading and all the simulations."""
    if progress is None:
        return None
    return lambda done, total: progress(1000 * number + (1000 * done // total if total else 0), 1000 * phases)


class _Baseline:
    """Holds one window's load and its unchanged run, with which any number of set-ups can be compared."""

    def __init__(self, store: Store, load: Load, setups: Sequence[Setup], progress: Progress | None) -> None:
        self._store, self._load = store, load
        record, from_ms = load.record, load.from_ms
        self._texts = list(dict.fromkeys(filter(None, [*configs.texts_in(record.changes), setups[0].config_text])))
        if load.imported:
            record.apps = configs.with_placement_tags(record.apps, self._texts, record.partition)
            if setups[0].config_text is None:
                configs.refuse_accounts([quota for setup in setups for quota in setup.quotas], record.apps)
        if from_ms == record.first_ms and not record.prologue:
            for setup in setups:  # With no nodes before the start, a bad name is refused before anything is simulated.
                changed(record, setup, from_ms, ())
        self._before = _Trial(record, from_ms, None, load.resumed).run(
            _Variant(record.changes, record.changes), progress
        )
        self._fidelity = fidelity_of(record, self._before)

    def variant_for(self, setup: Setup) -> _Variant:
        record, from_ms = self._load.record, self._load.from_ms
        changes, scaled = changed(record, setup, from_ms, self._before.nodes_at_start)
        unedited = changes
        if (text := setup.config_text) is not None:
            if copy := self._load.imported and EditedBaseline.of(Timeline(self._store), text):
                changes = configs.edited(changes, from_ms, lambda recorded, _: copy.applied_to(recorded))
            else:
                changes = unedited = configs.replaced(changes, from_ms, text)
        if setup.quotas:
            editor = configs.QuotaEditor(setup.quotas, record.partition, self._texts, self._before.settings)
            changes = configs.edited(changes, from_ms, editor)
        return _Variant(changes, unedited, setup.machine, scaled)

    def compared_with(self, setup: Setup, variant: _Variant, target: Store | None, progress: Progress | None) -> WhatIf:
        load, record, cause = self._load, self._load.record, self._fidelity.cause
        if target and cause:  # With the mark, a slice of the kept log cannot pass for a record.
            for app in record.apps:
                app.request.actor = SIMULATED
        if target and load.resumed:
            begin_derived(target, load.resumed, _opening(record))
        with nullcontext() if target is None else Journal(target) as journal:
            trial = _Trial(record, load.from_ms, journal, load.resumed)
            after = trial.run(variant, progress)
            if journal and (cause or is_simulated(record)):
                distrust = record.distrust or (cause and f"In the what-if that wrote this log, {cause}")
                trial.feed(trial.writer.state.time, [verdict(distrust)])
        written = None if target is None else trial.written(target.location)
        # A log that rejected every application has no load to compare, but it can still be repeated.
        if not (setup.changes_nothing and self._fidelity.identical):
            _check_meaning(self._before, after, setup)
        return compare(record, self._fidelity, self._before, after, [*variant.scaled], written)


def what_if(
    store: Store, setups: Sequence[Setup], start: When | None, target: Store | None, progress: Progress | None
) -> list[WhatIf]:
    """Tries each set-up. Those of one window share one reading and one unchanged run.

    With a single set-up, it can write the derived log to `target`, which is not to be kept if this raises.
    """
    groups = [list(group) for _, group in groupby(setups, attrgetter("window"))]
    phases = (_phase(progress, number, len(setups) + 2 * len(groups)) for number in count())
    results: list[WhatIf] = []
    with infrequent_gc():
        for group in groups:
            load = read_load(Timeline(store, next(phases)), group[0].window, start)
            baseline = _Baseline(store, load, group, next(phases))
            # A mistake in the last value is refused before the first is simulated.
            for setup, variant in zip(group, [*map(baseline.variant_for, group)], strict=True):
                results.append(baseline.compared_with(setup, variant, target, next(phases)))
    return results
