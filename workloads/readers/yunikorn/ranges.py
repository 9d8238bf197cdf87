"""Joins chunks of records, which may overlap and come in any order, into contiguous ranges."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....scheduler.core import ROOT
from ....schemas.events import Gap
from ...importing.options import Imported
from .documents import Chunk
from .records import QUEUE_NEW, EventRecord
from .scratch import RecordFile, RecordSet


@dataclass(slots=True)
class RecordRange:
    """Records that followed one another. `gaps` say what is lost before them, and `missing` among or after them."""

    instance: str | None
    first_id: int | None
    gaps: list[Gap]
    records: Sequence[EventRecord] = ()
    missing: Gap | None = None


def restart_gap() -> Gap:
    return Gap("restart", "YuniKorn restarted. What it had not yet handed over, and what happened meanwhile, is lost.")


def overflow_gap(first: int, end: int) -> Gap:
    return Gap("overflow", f"YuniKorn's buffer no longer held records {first} to {end - 1}.", end - first)


def join(chunks: list[Chunk], newest: dict[str, int], imported: Imported) -> list[RecordRange]:
    """Returns the ranges in order, without repeated records. `newest` is each instance's highest known id."""
    spans: list[RecordRange] = []
    joined, seen, span_start = RecordFile(), RecordSet(), 0
    fresh = joined.since()
    for chunk in sorted((chunk for chunk in chunks if chunk.records), key=_order):
        seen.update(fresh)  # Those of the chunk before, so that the last chunk's are never needed.
        start = len(joined)
        for record in chunk.records:
            if record in seen:
                imported.rows += 1
                imported.skipped.add("repeats a record already read", record.name)
            else:
                joined.append(record)
        fresh = joined.since(start)
        last = spans[-1] if spans else None
        if last is None or (chunk.records[0] not in seen and _breaks(last, chunk)):
            spans.append(last := _begin(last, chunk))
            span_start = start
        last.instance = last.instance or chunk.instance
        if chunk.first_id is not None and last.first_id is None and fresh:
            last.first_id = max(0, chunk.first_id + len(chunk.records) - len(fresh) - len(last.records))
        last.records = joined.since(span_start)
    for span in {span.instance: span for span in spans}.values():
        if span.first_id is not None and span.instance in newest:
            lost = newest[span.instance] + 1 - span.first_id - len(span.records)
            if lost > 0:
                text = f"The files lack {lost:,} of the records up to id {newest[span.instance]}, here or earlier."
                span.missing = Gap("incomplete", text, lost)
    return spans


def _order(chunk: Chunk) -> tuple[int, bool, int, bool]:
    """Sorts chunks by their first record. Within a chunk the order is kept, whatever the clock did."""
    return chunk.records[0].nanos, chunk.first_id is None, -len(chunk.records), chunk.lowest is None


def _is_beginning(chunk: Chunk) -> bool:
    return chunk.records[0].kind == QUEUE_NEW and chunk.records[0].name == ROOT


def _is_restart(last: RecordRange, chunk: Chunk) -> bool:
    return chunk.instance != last.instance if chunk.instance and last.instance else _is_beginning(chunk)


def _breaks(last: RecordRange, chunk: Chunk) -> bool:
    """Tells whether records may be missing between the range and a chunk that does not overlap it."""
    if _is_restart(last, chunk) or chunk.lowest is None:
        return True
    return last.first_id is None or chunk.lowest > last.first_id + len(last.records)


def _begin(last: RecordRange | None, chunk: Chunk) -> RecordRange:
    gaps: list[Gap] = []
    if last and _is_restart(last, chunk):
        gaps, last = [restart_gap()], None
    expected = 0 if last is None else None if last.first_id is None else last.first_id + len(last.records)
    if last is None and _is_beginning(chunk):
        return RecordRange(chunk.instance, 0, gaps)
    if chunk.lowest is None or expected is None:
        gaps.append(Gap("unknown", "A stream has no ids, so any number of records may be missing before this one."))
    elif chunk.lowest > expected:
        gaps.append(overflow_gap(expected, chunk.lowest))
    return RecordRange(chunk.instance, chunk.lowest, gaps)
