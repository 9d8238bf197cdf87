"""Writes what Slurm did as a new log, or adds it to the log of the earlier exports."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

import msgspec

from ....common.errors import SchedlogError
from ....common.options import option
from ....common.progress import Progress
from ....journal import Store
from ....scheduler.core import ROOT, State
from ....scheduler.core.config import DEFAULT_QUEUE
from ....schemas.events import AppTagsChanged, NodeAdded
from ...importing.import_writer import ImportWriter
from ...importing.options import Imported, ImportOptions
from ...model import POOL
from ...simulator.machine import Machine
from .capacities import Capacities
from .columns import IDEAL_EXPORT
from .continuing import Continuation
from .history import JobHistory
from .jobs import SlurmJob
from .recording import Recorder
from .sizes import placements
from .suspensions import place_suspensions

_NEW_LOG: Final = "Nothing was added. Import the exports into a new log."


class _Source(msgspec.Struct, tag="sacct", tag_field="format"):
    """What every export of one log has in common. The log's commits name it as their source."""

    queue: str
    cluster: str | None = None


def _template(text: str | None) -> str:
    return f"{ROOT}.{(text or DEFAULT_QUEUE).strip().lower().removeprefix(f'{ROOT}.')}"


def _logged_source(log: Store, state: State, options: ImportOptions) -> _Source:
    try:
        source = msgspec.json.decode(state.inbox_id or "", type=_Source)
    except msgspec.DecodeError:
        raise SchedlogError(
            f"{log.location} is not from sacct, or is a redacted copy, or was imported by schedlog 0.1.0, which "
            f"charged suspended and running jobs in a way that later exports contradict. {_NEW_LOG}"
        ) from None
    if options.queue is not None and _template(options.queue) != source.queue:
        raise SchedlogError(
            f"{log.location} was imported with {option('queue', source.queue)}, and a log has one template. "
            "Nothing was added. Give that one, or none."
        )
    return source


def _machine(options: ImportOptions) -> Machine:
    from ..nodes import read_machine  # It imports this package, for the output of sinfo.

    return Machine([]) if options.nodes is None else read_machine(options.nodes)


def import_sacct(
    files: Sequence[Path], writer: ImportWriter, options: ImportOptions, progress: Progress | None = None
) -> Imported:
    """Every refusal comes before the first event. A log that was cut short is continued like any other."""
    log, state = writer.log, writer.state
    source = _logged_source(log, state, options) if log else _Source(_template(options.queue))
    machine = _machine(options)
    history = JobHistory(files, replace(options, queue=source.queue) if log else options, progress)
    if log and source.cluster and (others := history.clusters - {source.cluster}):
        raise SchedlogError(f"{log.location} is of the cluster {source.cluster!r}, not {min(others)!r}. {_NEW_LOG}")
    if len(history.clusters) > 1:
        names = " and ".join(map(repr, sorted(history.clusters)[:2]))
        raise SchedlogError(f"The jobs are of several clusters, such as {names}. Import each into a log of its own.")
    source.cluster = source.cluster or min(history.clusters, default=None)
    continuation = Continuation(log, state, history) if log else None
    nodes = [each.request for each in machine.changes(0) if isinstance(each.request, NodeAdded)]
    capacities = Capacities(writer, nodes)
    placed = place_suspensions(history.jobs(), lambda _, part: placements(part.size), capacities.known)
    machine.require({name for node in nodes for name in placed.peaks.get(node.node, ())})
    report, source_id = history.report, msgspec.json.encode(source).decode()
    last_ms = max(history.last_ms, state.time)

    if continuation:
        for app, tags in sorted(continuation.new_tags.items()):
            writer.record(AppTagsChanged(app, tags))
        for app in sorted(continuation.vanished | continuation.moved):
            writer.end_app(app, inferred=True)
        if continuation.vanished:
            report.notes.append(
                f"Jobs that were live at the log's end and are not in the export: {len(continuation.vanished):,}, "
                f"such as {min(continuation.vanished)}. They end there. Check that no export was left out."
            )
    else:
        writer.at(next(history.jobs()).submit_ms)
        writer.ensure_queue(ROOT, inferred=True)
    capacities.add_nodes(placed.peaks)
    if not log:
        writer.mark(source_id, 0)
    resized = continuation.resized if continuation else ()
    Recorder(writer, capacities, placed.running, resized, last_ms).record(_jobs(history, progress))
    # The log goes on to the moment of the export, so that a running job counts until then.
    writer.at(last_ms)
    writer.mark(source_id, writer.now)

    report.notes += capacities.notes()
    if POOL in placed.peaks:
        report.notes.append(f"Jobs with no NodeList ran on one node, {POOL}. {IDEAL_EXPORT}")
    if options.tz is None:
        report.notes.append(
            f"Times without a zone were read as UTC. If sacct ran in another zone, give {option('tz')}."
        )
    return report


def _jobs(history: JobHistory, progress: Progress | None) -> Iterator[SlurmJob]:
    for done, job in enumerate(history.jobs(), 1):
        if progress and not done % 1000:
            progress(done, history.size)
        yield job
