"""Compares a log with its export, in the same reading that checks its chain."""

from os.path import expanduser
from pathlib import Path

from ..common.errors import SchedlogError
from ..journal import Cycle, Fingerprint, Store
from ..projections.cache import CachedLog
from ..projections.database import connect, define_views
from ..projections.export_check import file_fault, list_export
from ..projections.export_tables import EXPORT_VIEWS, TABLES_FOLDER, list_tables
from ..projections.loading import PART_BYTES, load, load_start
from ..projections.manifest import Manifest
from ..replay.verdict import ExportOutcome, Finding, Outcome, Verdict


class ExportCheck:
    """Decodes the log afresh into `scratch`, because the cache that an export is made from may be what was altered."""

    def __init__(self, directory: str | Path, scratch: Path, store: Store) -> None:
        self._directory, self._scratch, self._store = str(directory), scratch, store
        self._start_seq, path = store.start_seq(), Path(expanduser(directory))
        try:
            self._files, self._faults = list_export(path, self._start_seq)
            tables, faults = list_tables(path, self._files, self._start_seq)
        except OSError as error:
            raise SchedlogError(f"Cannot read the export {directory}: {error.strerror}.") from None
        self._faults += faults
        self._tables = tables if (path / TABLES_FOLDER).exists() else []
        self._end = max((file.last for file in self._files), default=0)
        self._needed = max([self._end, *(table.end for table in self._tables)])
        self._loaded: Manifest | None = None
        self._held: list[Cycle] = []
        self._held_bytes = self._seen = 0

    def see(self, cycle: Cycle) -> None:
        if not self._seen < cycle.first_seq <= self._needed:  # A log may be read a second time.
            return
        if self._held_bytes >= PART_BYTES:
            self._write_part()
        self._held.append(cycle)
        self._held_bytes += cycle.size
        self._seen = cycle.last_seq

    def _write_part(self) -> Manifest:
        if not self._loaded and (start := self._store.start()):
            self._loaded = load_start(start, start.header.position(), self._scratch, Fingerprint())
        self._loaded = load(self._held, self._scratch, self._loaded, Fingerprint(), lambda _: None)
        self._held, self._held_bytes = [], 0
        return self._loaded

    def _file_faults(self, log_end: int) -> list[str]:
        if self._files and self._needed <= self._start_seq:  # Nothing is left to compare it with.
            return []
        if not (self._held and self._files):
            return ["it holds none of the log's events"]
        log = CachedLog.of(self._store, self._scratch, self._write_part())
        with connect(self._scratch) as connection:
            define_views(connection, EXPORT_VIEWS, log.event_files, log.usage_files)
            faults = [file_fault(connection, file, self._start_seq + 1, log_end) for file in self._files]
            for table in self._tables:
                table.compute(connection)
                faults += table.faults(connection, self._start_seq, log_end)
            return list(filter(None, faults))

    def conclude(self, verdict: Verdict) -> None:
        outcome: Outcome = "passed"
        if verdict.chain == "failed":
            outcome = "not checked"
        elif faults := [*self._faults, *self._file_faults(verdict.last_seq)]:
            outcome = "failed"
            verdict.findings += [Finding("export", f"The export {self._directory} is wrong: {why}.") for why in faults]
        elif self._end < verdict.last_seq:
            outcome = "not checkable"
            verdict.notes.append(
                f"The export is right as far as it goes, but lacks #{self._end + 1} to #{verdict.last_seq}. "
                "Either it is behind, or its last files were removed; `schedlog export` adds them."
            )
        elif behind := [f"{each.name} ends at #{each.end}" for each in self._tables if each.end < verdict.last_seq]:
            outcome = "not checkable"
            verdict.notes.append(
                f"The export is right as far as it goes, but its tables are behind its events: {', '.join(behind)}. "
                "`schedlog export` adds the rest."
            )
        if self._files and not self._tables:
            verdict.notes.append("The export has only events. `schedlog export` adds the tables.")
        if self._files and self._files[0].first <= self._start_seq:
            verdict.notes.append(
                f"The export was compared from #{self._start_seq + 1} on, where the log begins. "
                "Its earlier rows were not checked."
            )
        verdict.export = ExportOutcome(self._directory, outcome, self._end)
