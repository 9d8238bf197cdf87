"""Imports files of YuniKorn's events and state dumps, in any mix and order."""

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

from ....common.errors import SchedlogError
from ....common.progress import Progress
from ...importing.options import Imported, ImportOptions
from ...importing.scribe import Scribe
from .documents import Documents
from .dumps import Dump
from .history import History
from .stretches import Stretch, join


def import_yunikorn(
    files: Sequence[Path], scribe: Scribe, options: ImportOptions, progress: Progress | None = None
) -> Imported:
    imported = Imported()
    stretches, dumps, newest = _read(files, options.partition, imported)
    if not stretches and not dumps:
        raise SchedlogError(
            f"{', '.join(map(str, files))}: this looks like YuniKorn's events, but holds no records. Once its buffer "
            "has overflowed, ask for /ws/v1/events/batch?start= with the reply's LowestID, or import from the URL."
        )
    if options.limit is not None:
        stretches, dumps = _cut(stretches, dumps, options.limit)
    history = History(scribe, imported)
    history.progress = progress
    history.total = imported.rows + sum(len(stretch.records) for stretch in stretches) + len(dumps)
    apps = [app for dump in dumps for app in dump.all_apps]
    starts = [stretch.records[0].nanos for stretch in stretches]
    for number, stretch in enumerate([Stretch(None, None, []), *stretches]):
        history.play(stretch, [dump for dump in dumps if bisect_right(starts, dump.nanos) == number], apps)
    if not dumps:
        imported.notes.append("With a state dump too, the log would have quotas, priorities and exact task groups.")
    scribe.commit(_last_record(stretches, newest))
    return imported


def _read(
    files: Sequence[Path], partition: str | None, imported: Imported
) -> tuple[list[Stretch], list[Dump], dict[str, int]]:
    """Returns only what is played, so that the rest is freed first."""
    documents = Documents(partition, imported)
    for path in files:
        documents.read(path)
    dumps = sorted({dump.nanos: dump for dump in documents.dumps}.values(), key=lambda dump: dump.nanos)
    return join(documents.runs, documents.newest, imported), dumps, documents.newest


def _cut(stretches: list[Stretch], dumps: list[Dump], limit: int) -> tuple[list[Stretch], list[Dump]]:
    for number, stretch in enumerate(stretches):
        if len(stretch.records) >= limit:
            stretch.records, stretch.missing = stretch.records[: max(limit, 1)], None
            return stretches[: number + 1], [dump for dump in dumps if dump.nanos <= stretch.records[-1].nanos]
        limit -= len(stretch.records)
    return stretches, dumps


def _last_record(stretches: list[Stretch], newest: dict[str, int]) -> tuple[str, int] | None:
    """Where following can take over, if the ids are certain."""
    last = stretches[-1] if stretches else None
    if last is None or last.instance is None or last.first_id is None:
        return None
    last_id = last.first_id + len(last.records) - 1
    return (last.instance, last_id) if last_id >= newest.get(last.instance, 0) else None
