"""Imports files of YuniKorn's events and state dumps, in any mix and order."""

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

from ....common.errors import SchedlogError
from ....common.progress import Progress
from ...importing.import_writer import ImportWriter
from ...importing.options import Imported, ImportOptions
from .documents import Documents
from .dumps import Dump
from .history import RangeImporter
from .ranges import RecordRange, join


def import_yunikorn(
    files: Sequence[Path], writer: ImportWriter, options: ImportOptions, progress: Progress | None = None
) -> Imported:
    imported = Imported()
    spans, dumps, newest = _read(files, options.partition, imported)
    if not spans and not dumps:
        raise SchedlogError(
            f"{', '.join(map(str, files))}: this looks like YuniKorn's events, but holds no records. Once its buffer "
            "has overflowed, ask for /ws/v1/events/batch?start= with the reply's LowestID, or import from the URL."
        )
    history = RangeImporter(writer, imported)
    history.progress = progress
    history.total = imported.rows + sum(len(span.records) for span in spans) + len(dumps)
    apps = [app for dump in dumps for app in dump.all_apps]
    starts = [span.records[0].nanos for span in spans]
    for number, span in enumerate([RecordRange(None, None, []), *spans]):
        history.play(span, [dump for dump in dumps if bisect_right(starts, dump.nanos) == number], apps)
    if not dumps:
        imported.notes.append("With a state dump too, the log would have quotas, priorities and exact task groups.")
    writer.commit(_last_record(spans, newest))
    return imported


def _read(
    files: Sequence[Path], partition: str | None, imported: Imported
) -> tuple[list[RecordRange], list[Dump], dict[str, int]]:
    """Returns only what is played, so that the rest is freed first."""
    documents = Documents(partition, imported)
    for path in files:
        documents.read(path)
    dumps = sorted({dump.nanos: dump for dump in documents.dumps}.values(), key=lambda dump: dump.nanos)
    return join(documents.chunks, documents.newest, imported), dumps, documents.newest


def _last_record(spans: list[RecordRange], newest: dict[str, int]) -> tuple[str, int] | None:
    """Returns the instance and id from which a live import can carry on, if they are certain."""
    last = spans[-1] if spans else None
    if last is None or last.instance is None or last.first_id is None:
        return None
    last_id = last.first_id + len(last.records) - 1
    return (last.instance, last_id) if last_id >= newest.get(last.instance, 0) else None
