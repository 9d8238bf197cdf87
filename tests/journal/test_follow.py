"""Following a log as it grows, on both stores, and what readers see of a write that failed."""

import errno
import gc
import os
import threading
from contextlib import closing

import pytest
from schedlog.journal import DamagedLog, Journal, Position, StoreFailure, open_store
from schedlog.journal.chain import Chain
from schedlog.journal.directory import sink
from schedlog.journal.kafka.clients import new_producer
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.journal.kafka.patches import drop_producer
from schedlog.journal.live import FOLLOW_BATCH_BYTES
from schedlog.schemas.events import ConfigLoaded, FormatChanged
from schedlog.schemas.formats import FORMAT
from support.journals import append, asks, read, read_events, wider_schema, write


def follow(follower, count):
    cycles = []
    while len(cycles) < count:
        batch = follower.poll(10)
        assert batch, f"only {len(cycles)} of {count} cycles came"
        cycles += batch
    return [cycle.events() for cycle in cycles]


def test_a_follower_sees_each_cycle_once_across_writers_segments_and_formats(log_location, monkeypatch):
    monkeypatch.setattr(sink, "SEGMENT_BYTES", 12_000)
    store = open_store(log_location)
    with Journal(store) as journal, store.follow(None) as follower:
        assert store.end_position() is None and follower.poll(0.05) == [] and follower.caught_up
        for events in (asks(200), [FormatChanged(wider_schema(), FORMAT)], asks(2)):
            cycle = append(journal, events)
            assert follower.poll(0) == []
            syncing = threading.Timer(0.02, journal.sync)
            syncing.start()
            assert follow(follower, 1) == [cycle]
            syncing.join()
            assert store.end_position() == read(log_location)[-1].position
    with store.follow(journal.position) as follower:
        for _ in range(2):
            assert write(log_location, asks(3), asks(1)) == follow(follower, 2) and follower.caught_up


def test_a_follower_keeps_nothing_of_what_it_has_read(log_location):
    def chains():
        gc.collect()
        return sum(type(each) is Chain for each in gc.get_objects())

    store, before = open_store(log_location), chains()
    with Journal(store) as journal, store.follow(None) as follower:
        for _ in range(10):
            cycle = append(journal, asks(1))
            journal.sync()
            assert follow(follower, 1) == [cycle]
        assert chains() <= before + 2


def test_a_backlog_comes_in_bounded_batches(log_location):
    written = write(log_location, *([ConfigLoaded("x" * 200_000)] for _ in range(20)), asks(12_000))
    with open_store(log_location).follow(None) as follower:
        first = follower.poll(10)
        assert sum(len(cycle.data) for cycle in first) < 1.5 * FOLLOW_BATCH_BYTES and not follower.caught_up
        assert [cycle.events() for cycle in first] + follow(follower, 21 - len(first)) == written
        assert follower.poll(0) == [] and follower.caught_up


def test_a_position_of_another_log_is_refused(log_location):
    write(log_location, asks(1))
    store = open_store(log_location)
    end = store.end_position()
    with pytest.raises(DamagedLog, match="no longer there"):
        store.follow(Position.of(end.commit_body[:-1] + b"?", end.place, end.schema_text))


def test_an_open_transaction_holds_up_no_standby_and_is_never_seen(kafka_location):
    written, where = write(kafka_location, asks(1)), KafkaLocation.parse(kafka_location)
    dying = new_producer(where)
    dying.init_transactions()
    dying.begin_transaction()
    for _ in range(5):
        dying.send(where.journal_topic, b"never committed")
    dying.flush()
    drop_producer(dying)
    with open_store(kafka_location).follow(None) as follower:
        assert follow(follower, 1) == written and follower.poll(0.05) == [] and follower.caught_up
        assert write(kafka_location, asks(2)) == follow(follower, 1)


def test_cycles_before_damage_are_given_and_then_it_is_reported(tmp_path):
    written = write(tmp_path, asks(1), [ConfigLoaded("a marker")], asks(1), sync_each=True)
    (segment,) = tmp_path.glob("*.avro")
    segment.write_bytes(segment.read_bytes().replace(b"a marker", b"a m4rker"))
    with open_store(tmp_path).follow(None) as follower:
        assert follow(follower, 1) == written[:1]
        with pytest.raises(DamagedLog):
            follower.poll(0)


def test_the_end_of_a_directory_is_found_without_its_beginning(tmp_path, monkeypatch):
    monkeypatch.setattr(sink, "SEGMENT_BYTES", 12_000)
    write(tmp_path, *(asks(40) for _ in range(12)), sync_each=True)
    end = read(tmp_path)[-1].position
    min(tmp_path.glob("*.avro")).write_bytes(b"never read")
    assert open_store(tmp_path).end_position() == end
    (tmp_path / "durable").unlink()
    assert open_store(tmp_path).end_position() == end


def break_disk(patch, call, after_calls):
    """From that call on, each fails. The first failing write still gets most of its bytes out."""
    real, calls = getattr(os, call), []

    def failing(descriptor, *arguments):
        calls.append(1)
        if len(calls) <= after_calls:
            return real(descriptor, *arguments)
        if call == "pwrite" and len(calls) == after_calls + 1 and len(arguments[0]) > 256:
            return real(descriptor, arguments[0][:-3], arguments[1])
        code = errno.ENOSPC if call == "pwrite" else errno.EIO
        raise OSError(code, os.strerror(code))

    patch.setattr(os, call, failing)


@pytest.mark.parametrize(
    ("call", "after_calls", "new_segment"),
    [("fsync", 0, False), ("fsync", 0, True), ("fsync", 1, True)]
    + [("pwrite", after_calls, new_segment) for after_calls in range(3) for new_segment in (False, True)],
)
def test_a_failed_write_leaves_the_log_as_it_was(tmp_path, monkeypatch, call, after_calls, new_segment):
    written, store = write(tmp_path, asks(1)), open_store(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(sink, "BLOCK_BYTES", 1)
    if new_segment:
        monkeypatch.setattr(sink, "SEGMENT_BYTES", 1)
    with store.follow(store.end_position()) as follower:
        with closing(Journal(store)) as journal:
            with monkeypatch.context() as disk, pytest.raises(StoreFailure, match="synced before is safe"):
                break_disk(disk, call, after_calls)
                append(journal, asks(20))
                disk.setattr(sink, "SEGMENT_BYTES", 10**9)
                append(journal, asks(20))
                journal.sync()
            assert follower.poll(0) == []
        assert follower.poll(0) == [] and read_events(tmp_path) == written
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
        assert write(tmp_path, asks(2)) == follow(follower, 1)


def test_a_dead_writers_last_cycle_is_read_only_once_it_is_synced(tmp_path, monkeypatch):
    monkeypatch.setattr(sink, "BLOCK_BYTES", 1)
    write(tmp_path, asks(1))
    store = open_store(tmp_path)
    with store.follow(store.end_position()) as follower:
        with closing(Journal(store)) as journal:
            unsynced = append(journal, asks(1))
            assert follower.poll(0) == []
        with monkeypatch.context() as disk:
            break_disk(disk, "fsync", 0)
            for call in (lambda: follower.poll(0), store.end_position, lambda: Journal(store)):
                with pytest.raises(StoreFailure, match="Input/output error"):
                    call()
        assert follow(follower, 1) == [unsynced]


def test_a_writer_that_cannot_start_keeps_the_mark(tmp_path, monkeypatch):
    write(tmp_path, asks(1))
    mark = (tmp_path / "durable").read_bytes()
    break_disk(monkeypatch, "fsync", 0)
    with pytest.raises(StoreFailure):
        Journal(open_store(tmp_path))
    assert (tmp_path / "durable").read_bytes() == mark
