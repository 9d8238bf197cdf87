"""A directory that lives for years: it begins at a checkpoint, is trimmed, and has its closed segments compressed."""

import os
import random
import shutil
import subprocess
import sys
import threading
from contextlib import closing, suppress
from itertools import count, islice
from pathlib import Path

import fastavro
import pytest
from schedlog.common.errors import SchedlogError
from schedlog.journal import BeforeStart, DamagedLog, Journal, StoreFailure, open_store, read_cycles
from schedlog.journal.accepting import accept_loss
from schedlog.journal.checkpoint import Checkpoint
from schedlog.journal.directory import container, files, retention, sink
from schedlog.journal.errors import LostEvents
from schedlog.journal.store import Fingerprint
from schedlog.schemas.events import AskSubmitted, CycleCommitted, LogTrimmed
from schedlog.schemas.formats import opening
from support.data import REPOSITORY
from support.journals import append, asks, read, write

CYCLES = 12
PER_SEGMENT = 3
# The cycles after which a log is cut: the last of a segment, and one inside a segment.
CUTS = pytest.mark.parametrize("cut", [5, 4], ids=["between segments", "inside a segment"])


@pytest.fixture(autouse=True)
def quick_syncs(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def log(tmp_path):
    with Journal(open_store(tmp_path / "log")) as journal:
        for index in range(CYCLES):
            if not index % PER_SEGMENT:
                journal.end_segment()
            append(journal, [AskSubmitted(f"app-{index}-", "key", {"vcore": 1}), *asks(5)])
            journal.sync()
    return tmp_path / "log"


@pytest.fixture
def cycles(log):
    return read(log)


@pytest.fixture
def store(log):
    return open_store(log)


def checkpoint_of(cycle):
    first = opening("virtual")
    first.seq, first.time = 1, 0
    return Checkpoint.of(cycle.position, cycle.time, "", [first], [])


def take(store, cycle):
    store.put_checkpoint(checkpoint_of(cycle), cycle.position)
    return cycle.last_seq


def trim(store, cycle):
    store.drop_up_to(take(store, cycle))


def data(cycles):
    return [cycle.data for cycle in cycles]


def segments(log):
    return sorted(log.glob("*.avro"))


def records(path):
    with path.open("rb") as file:
        return list(fastavro.reader(file))


def codecs(log):
    return ["deflate" if b"\x0edeflate" in path.read_bytes()[:30] else "null" for path in segments(log)]


def contents(log):
    return {path.relative_to(log): path.read_bytes() for path in log.rglob("*") if path.is_file()}


def killed_at_each_step(original, work):
    """Returns copies of a log in which `work` was ended before its first, second, ... change to a file.

    A kill runs no cleanup, so each copy is taken at that very moment.
    """
    left, busy = [], []

    def step(call):
        def copy_then_call(*arguments, **options):
            if not busy:
                busy.append(True)
                left.append(shutil.copytree(original, original.with_name(f"killed-{len(left)}")))
                busy.clear()
            return call(*arguments, **options)

        return copy_then_call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in [(os, "fsync"), (Path, "replace"), (Path, "unlink"), (Path, "write_bytes")]:
            patch.setattr(owner, name, step(getattr(owner, name)))
        work(open_store(original))
    assert len(left) > 5
    return left


def test_a_log_of_only_a_checkpoint_is_whole_and_can_be_continued(tmp_path, cycles):
    store, start = open_store(tmp_path / "slice"), cycles[4].position
    store.put_checkpoint(checkpoint_of(cycles[4]), None)
    assert (store.start_seq(), store.is_slice(), store.checkpoint_seqs()) == (start.seq, True, [start.seq])
    assert list(read_cycles(store)) == [] and store.position_before(start.seq + 1) is None
    end = store.end_position()
    assert end.head == start.head and end == store.checkpoint_position(start.seq) and store.holds(start)
    held, fingerprint = store.check_cache(Fingerprint(), end)
    assert held
    with store.follow(None) as follower, Journal(store) as journal:
        assert follower.poll(0) == [] and store.end_position() == end
        for cycle in cycles[5:]:
            journal.append_stored(cycle)
        journal.sync()
        assert data(follower.poll(0)) == data(cycles[5:])
    assert data(store.read(end)) == data(cycles[5:]) and store.check_cache(fingerprint, store.end_position())[0]
    with pytest.raises(SchedlogError, match="not empty"):
        store.put_checkpoint(checkpoint_of(cycles[2]), None)


def test_a_torn_first_cycle_after_the_start_is_cut_and_a_lost_one_can_be_accepted(tmp_path, cycles):
    log = tmp_path / "slice"
    (store := open_store(log)).put_checkpoint(checkpoint_of(cycles[4]), None)
    write(log, asks(3))
    (segment,) = segments(log)
    os.truncate(segment, segment.stat().st_size - 150)
    torn = shutil.copytree(log, tmp_path / "torn", ignore=shutil.ignore_patterns("durable"))
    assert read(torn) == []
    written = write(torn, asks(1))
    assert [cycle.events() for cycle in read(torn)] == written
    with pytest.raises(LostEvents):
        store.require_whole()
    assert accept_loss(store).seq == cycles[4].last_seq + 1
    assert len(read(log)) == 1


def test_accepting_a_loss_sets_aside_the_checkpoints_of_lost_commits(log, store, cycles):
    kept = take(store, cycles[5])
    take(store, cycles[10])
    store.compress_closed()
    segments(log)[-1].unlink()
    accept_loss(store)
    assert store.checkpoint_seqs() == [kept] and len(list(log.glob("torn/*.bin"))) == 1
    assert data(read(log)[:-1]) == data(cycles[:9]) and codecs(log) == ["deflate"] * 3 + ["null"]


def test_a_checkpoint_is_found_at_every_commit_without_reading_cycles(log, store, cycles, monkeypatch):
    for _ in range(2):
        expected = [cycle.position for cycle in read(log)]
        with monkeypatch.context() as patch:
            patch.delattr("schedlog.journal.chain.Chain.feed")
            assert [store.checkpoint_position(take(store, cycle)) for cycle in cycles] == expected
        store.compress_closed()


def test_a_checkpoint_of_another_log_cannot_become_the_start(tmp_path, log, store, cycles):
    write(tmp_path / "other", asks(6))
    (other,) = read(tmp_path / "other")
    assert other.last_seq == cycles[0].last_seq
    with pytest.raises(DamagedLog, match="not in the segments"):
        trim(store, other)
    with pytest.raises(DamagedLog, match="checkpoint is missing"):
        store.drop_up_to(cycles[5].last_seq)
    assert data(read(log)) == data(cycles)


def test_a_new_writer_starts_a_segment_after_a_checkpoint(log, store, cycles):
    seq = take(store, cycles[-1])
    write(log, asks(1))
    assert int(segments(log)[-1].stem) == seq + 1


@CUTS
@pytest.mark.parametrize("compressed", [False, True])
def test_a_trim_is_exact_and_keeps_every_later_position(log, store, cycles, cut, compressed):
    take(store, cycles[1])
    later = take(store, cycles[8])
    files.keep_torn(segments(log)[0], 7, b"old")
    files.keep_torn(segments(log)[-1], 7, b"new")
    if compressed:
        store.compress_closed()
    trim(store, cycles[cut])
    start = cycles[cut].last_seq
    assert (store.start_seq(), store.is_slice()) == (start, False)
    assert [int(path.stem) for path in sorted(log.glob("checkpoints/*"))] == store.checkpoint_seqs() == [start, later]
    assert [path.read_bytes() for path in log.glob("torn/*")] == [b"new"]
    stored = [record["seq"] for path in segments(log) for record in records(path)]
    assert stored == list(range(start + 1, cycles[-1].last_seq + 1))
    assert read(log)[-1].progress == store.size_hint() and store.end_position().head == cycles[-1].position.head
    for index, cycle in enumerate(cycles):
        assert store.holds(cycle.position) == (index >= cut)
        if index >= cut:
            assert data(read(log, cycle.position)) == data(cycles[index + 1 :])
            assert cycles[-1].data in data(read(log, store.position_before(cycle.last_seq)))
    for refused in (lambda at: read(log, at), store.follow, lambda at: store.checkpoint(at.seq)):
        with pytest.raises(BeforeStart, match=f"#{start}"):
            refused(cycles[1].position)


@CUTS
def test_a_trim_that_is_killed_leaves_a_log_and_is_finished_by_a_repeat(log, store, cycles, cut):
    take(store, cycles[1])
    seq = take(store, cycles[cut])
    starts = set()
    for killed in killed_at_each_step(log, lambda store: store.drop_up_to(seq)):
        left = open_store(killed)
        starts.add(left.start_seq())
        assert data(read(killed)) == data(cycles[cut + 1 :] if left.start_seq() else cycles)
        assert left.check_cache(Fingerprint(), cycles[-1].position)[0]
        Journal(left).close()
        left.drop_up_to(seq)
        assert contents(killed) == contents(log)
    assert starts == {0, seq}


def test_compression_that_is_killed_leaves_a_log_and_is_finished_by_a_repeat(log, cycles):
    for killed in killed_at_each_step(log, lambda store: store.compress_closed()):
        assert data(read(killed)) == data(cycles)
        open_store(killed).compress_closed()
        assert contents(killed) == contents(log)


def test_a_start_that_is_killed_while_it_is_set_is_finished_by_a_repeat(tmp_path, cycles):
    checkpoint = checkpoint_of(cycles[4])
    (log := tmp_path / "slice").mkdir()
    for killed in killed_at_each_step(log, lambda store: store.put_checkpoint(checkpoint, None)):
        left = open_store(killed)
        assert (left.start_seq(), left.checkpoint_seqs()) in [(0, []), (checkpoint.header.seq, [checkpoint.header.seq])]
        left.put_checkpoint(checkpoint, None)
        assert contents(killed) == contents(log)


@CUTS
def test_a_reader_that_a_trim_overtakes_is_told_so_and_one_ahead_of_it_reads_on(store, cycles, cut):
    behind, ahead = store.read(None), store.read(cycles[cut - 1].position)
    seen = [next(behind)]
    next(ahead)
    with store.follow(None) as idle, store.follow(cycles[cut].position) as at_the_start:
        trim(store, cycles[cut])
        assert data(ahead) == data(at_the_start.poll(0)) == data(cycles[cut + 1 :])
        with pytest.raises(BeforeStart):
            idle.poll(0)
    with pytest.raises(BeforeStart):
        for cycle in behind:
            seen.append(cycle)
    assert data(seen) == data(cycles[:PER_SEGMENT])


def test_a_reader_at_the_new_start_reads_on_although_its_next_segment_is_written_again(store, cycles):
    reader = store.read(None)
    seen = [next(reader) for _ in range(PER_SEGMENT)]
    store.compress_closed()
    trim(store, cycles[PER_SEGMENT - 1])
    assert data([*seen, *reader]) == data(cycles)


def test_a_live_writer_and_its_follower_do_not_notice_a_trim_in_the_open_segment(log, store, cycles):
    with Journal(open_store(log)) as journal, store.follow(cycles[-1].position) as follower:
        seq = take(store, cycles[-2])
        written = [append(journal, [LogTrimmed(seq)])]
        journal.sync()
        store.drop_up_to(seq)
        assert records(segments(log)[0])[0]["seq"] == seq + 1
        written.append(append(journal, asks(1)))
        journal.sync()
        assert [cycle.events() for cycle in follower.poll(0)] == written


def test_a_position_from_before_compression_is_found_whatever_the_sync_marker(tmp_path):
    """The first block moves by three bytes. With one marker in eight, those read as the start of its count."""
    with Journal(store := open_store(tmp_path / "log")) as journal:
        for _ in range(40):
            journal.end_segment()
            for _ in range(3):
                append(journal, asks(1))
                journal.sync()
    cycles = read(tmp_path / "log")
    store.compress_closed()
    for index in range(0, len(cycles), 3):
        with closing(store.read(cycles[index].position)) as reading:
            assert data(islice(reading, 3)) == data(cycles[index + 1 : index + 4])


def test_readers_and_a_writer_run_beside_trims_and_compression(log, store, cycles):
    done, failures = threading.Event(), []

    def look():
        reader, fingerprint = open_store(log), Fingerprint()
        try:
            while not done.is_set():
                end = reader.end_position()
                assert reader.size_hint()
                with suppress(BeforeStart):
                    fingerprint = reader.check_cache(fingerprint, end)[1]
                    assert list(read_cycles(reader))[-1].last_seq >= end.seq
        except BaseException as error:
            failures.append(error)

    (thread := threading.Thread(target=look)).start()
    chance = random.Random(1)
    try:
        with Journal(open_store(log)) as journal:
            for _ in range(int(os.environ.get("SCHEDLOG_TRIMS", "15"))):
                for _ in range(4):
                    if chance.random() < 0.4:
                        journal.end_segment()
                    append(journal, asks(3))
                    journal.sync()
                store.compress_closed()
                trim(store, chance.choice(read(log)[:-1]))
    finally:
        done.set()
        thread.join()
    assert failures == []


@pytest.mark.parametrize("name", ["start", "the first segment", "the checkpoint"])
def test_a_beginning_deleted_by_hand_is_damage(log, store, cycles, name):
    trim(store, cycles[5])
    paths = {"the first segment": segments(log)[0], "the checkpoint": next(log.glob("checkpoints/*"))}
    paths.get(name, log / name).unlink()
    for look in (open_store(log).require_whole, lambda: read(log, cycles[-2].position)):
        with pytest.raises(DamagedLog, match="is missing"):
            look()


def test_a_cache_outlives_a_trim_and_compression_but_not_an_edit(log, store, cycles):
    position, progress = cycles[-1].position, []
    fingerprint = store.check_cache(Fingerprint(), position)[1]
    trim(store, cycles[2])
    held, fingerprint = store.check_cache(fingerprint, position, progress.append)
    assert held and progress == []
    store.compress_closed()
    held, fingerprint = store.check_cache(fingerprint, position)
    assert held
    (last := segments(log)[-1]).write_bytes(last.read_bytes().replace(b"app-9-", b"app-8-"))
    with pytest.raises(DamagedLog):
        store.check_cache(fingerprint, position)


def test_compression_keeps_the_records_the_positions_and_the_files_modes(log, store, cycles):
    before = [records(path) for path in segments(log)]
    (first := segments(log)[0]).chmod(0o600)
    size = first.stat().st_size
    store.compress_closed()
    assert codecs(log) == ["deflate"] * 3 + ["null"] and [records(path) for path in segments(log)] == before
    assert first.stat().st_size < size and first.stat().st_mode & 0o777 == 0o600
    for index, cycle in enumerate(cycles):
        assert data(read(log, cycle.position)) == data(cycles[index + 1 :])
    assert store.position_before(cycles[-1].last_seq) == read(log)[8].position
    output = subprocess.check_output([sys.executable, REPOSITORY / "examples/check_chain.py", log], text=True)
    assert cycles[-1].position.head in output


def test_a_segment_is_not_closed_until_a_later_one_is_synced(log, store, monkeypatch):
    monkeypatch.setattr(sink, "BLOCK_BYTES", 1)
    with Journal(open_store(log)) as journal:
        journal.end_segment()
        append(journal, asks(1))
        store.compress_closed()
        assert codecs(log)[-2:] == ["null", "null"]


def test_a_file_that_does_not_read_back_replaces_nothing(log, store, monkeypatch):
    before, compress = contents(log), retention.compressed_file
    monkeypatch.setattr(retention, "compressed_file", lambda *arguments: compress(*arguments)[:-1])
    with pytest.raises(StoreFailure, match="does not read back"):
        store.compress_closed()
    assert contents(log) == before


def test_a_damaged_segment_is_not_compressed(log, store):
    (first := segments(log)[0]).write_bytes(first.read_bytes().replace(b"app-1-", b"app-2-"))
    with pytest.raises(DamagedLog, match=first.name):
        store.compress_closed()
    assert set(codecs(log)) == {"null"}


def test_a_flipped_bit_or_a_cut_in_a_compressed_segment_is_damage_with_a_place(log, store, cycles):
    store.compress_closed()
    path, chance = segments(log)[1], random.Random(1)
    content = path.read_bytes()
    blocks_at = content.index(content[-16:])
    harmless = 0
    for at in range(blocks_at, len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :])
        try:
            assert data(store.read(None)) == data(cycles)
            harmless += 1  # Deflate has padding, and more than one way to say the same.
        except DamagedLog as damage:
            assert f"{path.name}, byte " in str(damage)
    assert harmless < (len(content) - blocks_at) / 20
    path.write_bytes(content[:-1])
    with pytest.raises(DamagedLog, match=f"{path.name}, byte "):
        open_store(log).require_whole()


def test_a_block_is_inflated_only_up_to_a_limit_and_none_is_written_over_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sink, "SEGMENT_BYTES", 1)
    monkeypatch.setattr(container, "MAX_INFLATED_BYTES", 300_000)
    written = write(tmp_path, asks(1), [AskSubmitted("a" * 1000, str(key), {}) for key in range(400)], asks(1))
    open_store(tmp_path).compress_closed()
    assert [cycle.events() for cycle in read(tmp_path)] == written
    monkeypatch.setattr(container, "MAX_INFLATED_BYTES", 100_000)
    with pytest.raises(DamagedLog, match="inflates to more than 100,000 bytes"):
        read(tmp_path)


def test_two_atomic_writes_into_one_folder_keep_apart(tmp_path):
    (tmp_path / ".incomplete-of-a-killed-process").touch()
    files.write_atomically(tmp_path / "a", b"first", lambda _: files.write_atomically(tmp_path / "b", b"second"))
    assert contents(tmp_path) == {Path("a"): b"first", Path("b"): b"second"}


def test_answered_requests_leave_no_byte_in_the_inbox_and_positions_go_on(log, store):
    numbers = count(1)
    with store.open_inbox() as inbox, closing(store.open_request_producer()) as producer:
        inbox._database.attempt(lambda connection: connection.execute("PRAGMA secure_delete = OFF").fetchall())
        inbox.start(None)
        producer.send([b"secret-%d" % next(numbers) * size for size in (1, 2000, 1, 2000)] + [b"waiting"])
        assert len(inbox.take(4, 10**6, 0)) == 4
        inbox._database.delete_through(2)
        store.drop_answered(CycleCommitted(inbox_id="another", inbox_position=5))
        assert inbox.waiting() == range(3, 6)
        store.drop_answered(CycleCommitted(inbox_id=inbox.id, inbox_position=4))
        found = subprocess.run(["grep", "-rl", "secret", log], capture_output=True, check=False)
        assert (found.returncode, found.stdout) == (1, b"")
        producer.send([b"later"])
        assert inbox.take(9, 10**6, 0) == [(5, b"waiting"), (6, b"later")]
