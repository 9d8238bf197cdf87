"""Trims a log: deletes what comes before a checkpoint, once an archive is known to hold it or on purpose."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Final

from msgspec import structs

from ..common.caching import erase_caches
from ..common.errors import SchedlogError
from ..common.moments import AtSeq, When
from ..common.options import option
from ..common.progress import Progress
from ..common.times import any_time
from ..journal import Checkpoint, CheckpointHeader, DamagedLog, Store, open_store, read_cycles, with_progress
from ..journal.joined import joined_cache_name
from ..journal.vouching import checked_start, events_of, latest_vouched, trim_of
from ..replay.timeline import Timeline
from ..scheduler.core import REMEMBERED_REQUESTS
from ..scheduler.history.checkpoints import state_in
from ..schemas.events import CheckpointTaken, CycleCommitted, LogTrimmed
from ._checkpointing import journal_request, require_entitled

_NOT_ERASED: Final = (
    "the earlier events of whatever was still live at the checkpoint, which the checkpoint retains",
    f"the last {REMEMBERED_REQUESTS:,} request ids before the checkpoint, which it holds too",
    "exports, copies, archives and backups",
    "caches on other machines, of other users, or made under another address of the log",
)


@dataclass(frozen=True, slots=True)
class Trimmed:
    """Describes a trim, or one that a dry run would make. The log then begins after the commit `checkpoint_seq`.

    `dropped` counts events. `not_erased` says what outlives a discard.
    """

    log: str
    dry_run: bool
    dropped: int
    checkpoint_seq: int
    checkpoint_time: str
    archive: str | None
    not_erased: list[str]


def trim(
    location: str | Path,
    before: When,
    *,
    archive: str | Path | None = None,
    discard: bool = False,
    dry_run: bool = False,
    registry: str | None = None,
    key: str | Path | None = None,
    progress: Progress | None = None,
) -> Trimmed:
    """Deletes the events up to the last checkpoint at or before a moment, and the requests that they answer.

    Give either `archive`, which must hold them all, or `discard`, which erases them and this machine's caches of the
    log. A writer may be running. If a trim is interrupted, calling it again finishes it. With no live writer,
    `registry` is used as by `serve`. `key` is as for `connect`; the live writer of a log with keys needs an
    administrator's.
    """
    if (archive is not None) == discard:
        raise SchedlogError(
            f"Give exactly one of {option('archive')}, to delete what an archive holds, and "
            f"{option('discard', True)}, to erase history for good."
        )
    with open_store(location, registry) as store:
        store.require_writable()
        start_seq, checkpoint = store.start_seq(), _checkpoint_before(store, before)
        seq, kept_at = checkpoint.header.seq, None
        if archive is not None:
            with open_store(archive) as kept:
                kept_at = kept.location
                _require_another_place(store, kept, str(archive))
                if seq > start_seq:
                    _require_archived(store, kept, checkpoint, progress)
        if dry_run and seq > start_seq:
            require_entitled(store, LogTrimmed(seq, kept_at), key)
        if not dry_run:
            if seq > start_seq:
                journal_request(store, LogTrimmed(seq, kept_at), key=key)
            # With nothing new to drop, this finishes the last trim. A kill or a broker's crash may have left a part.
            if seq > start_seq or trim_of(store):
                store.drop_up_to(seq)
                store.drop_answered(_last_answer(checkpoint))
            if discard:
                erase_caches(store.location)
                erase_caches(joined_cache_name(store.location))
    time = any_time(checkpoint.header.position().time)
    return Trimmed(store.location, dry_run, seq - start_seq, seq, time, kept_at, [*_NOT_ERASED] if discard else [])


def _checkpoint_before(store: Store, before: When) -> Checkpoint:
    """Returns the checkpoint at which the log should begin. That may be the one at which it begins already."""
    store.require_whole()
    timeline = Timeline(store)
    span, moment = timeline.span, timeline.resolve(before)
    assert moment is not None

    def early_enough(header: CheckpointHeader) -> bool:
        return header.seq <= moment.seq if isinstance(moment, AtSeq) else header.latest_ms <= moment.time_ms

    if checkpoint := latest_vouched(store, early_enough) or checked_start(store):
        return checkpoint
    named = f"#{moment.seq}" if isinstance(moment, AtSeq) else any_time(moment.time_ms)
    raise SchedlogError(
        f"{store.location} has no checkpoint at or before {named}, and a log is trimmed only at one. It covers {span}. "
        f"`schedlog checkpoint {quote(store.location)}` takes one at its end, for a trim up to there."
    )


def _require_another_place(store: Store, archive: Store, given: str) -> None:
    """A log would pass every check as its own archive. Two addresses of a Kafka cluster cannot be told apart."""
    if archive.location.startswith("kafka://"):
        raise SchedlogError("An archive is a directory or on object storage, and not on Kafka. Nothing was deleted.")
    with suppress(OSError):
        if store.location == archive.location or os.path.samefile(store.location, given.removeprefix("file://")):
            raise SchedlogError(f"{store.location} cannot be its own archive. Nothing was deleted.")


def _require_archived(store: Store, archive: Store, checkpoint: Checkpoint, progress: Progress | None) -> None:
    """Reads back all that a trim at the checkpoint would drop.

    The log's own copy is not read. If the archive's chain holds and ends in the same commit, the bytes are the same.
    """
    start_seq, seq = store.start_seq(), checkpoint.header.seq

    def refused(problem: str, remedy: str = "") -> SchedlogError:
        remedy = remedy or f"Run `schedlog copy {quote(store.location)} {quote(archive.location)}` first."
        return SchedlogError(f"The archive {archive.location} {problem}. Nothing was deleted. {remedy}")

    elsewhere = "Copy the log to a new archive, and name that."
    if not archive.exists():
        raise refused("does not exist")
    if (archive_start := archive.start_seq()) > start_seq:
        raise refused(f"begins at #{archive_start + 1}, later than the log, at #{start_seq + 1}", elsewhere)
    hashes = {seq: checkpoint.sha256}
    if archive_start == start_seq and (start := store.start()):  # Without it, the archive's events are of no use.
        hashes[start_seq] = start.sha256
    try:
        stored, last = set(archive.checkpoint_seqs()), None
        after = archive.position_before(start_seq + 1) if start_seq > archive_start else None
        for last in with_progress(archive, read_cycles(archive, after), progress):
            for taken in events_of(CheckpointTaken, [last]):
                if taken.checkpoint_seq in stored:
                    hashes.setdefault(taken.checkpoint_seq, taken.checkpoint_sha256)
            if last.last_seq >= seq:
                break
        if last is None or last.last_seq < seq:
            end_seq = end.seq if (end := archive.end_position()) else 0
            # A copy can add only what the log still has.
            raise refused(f"lacks the events from #{end_seq + 1} to #{seq}", elsewhere if end_seq < start_seq else "")
        if last.commit_body != checkpoint.header.commit_body:
            raise refused(f"holds another history: its head at #{seq} is not the log's", elsewhere)
        for each, sha256 in hashes.items():
            if each not in stored:
                raise refused(f"lacks the checkpoint at #{each}")
            if archive.checkpoint(each).sha256 != sha256:
                raise refused(f"holds another checkpoint at #{each} than the log's", elsewhere)
    except DamagedLog as damage:
        raise refused(f"is damaged at {damage.place}: {damage.problem}", elsewhere) from damage


def _last_answer(checkpoint: Checkpoint) -> CycleCommitted:
    """Returns the checkpoint's commit with the inbox's place, which a commit made without a live writer may lack."""
    commit = checkpoint.header.position().commit
    if commit.inbox_id is None and checkpoint.opening.clock == "wall":
        state = state_in(checkpoint)
        return structs.replace(commit, inbox_id=state.inbox_id, inbox_position=state.inbox_position)
    return commit
