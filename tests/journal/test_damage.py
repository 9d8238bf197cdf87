"""Damage is reported with its place and never cut; a torn tail is cut, and loses only what was not committed."""

import shutil

import fastavro
import pytest
from schedlog.journal import DamagedLog, open_store, read_cycles
from schedlog.journal.directory import sink
from schedlog.schemas.codec import codec_for
from schedlog.schemas.events import Rejected
from schedlog.schemas.formats import schema_text
from support.journals import asks, read, read_events, rehash, write


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def segments(log, monkeypatch):
    """Three segments of two blocks or more; the last block has two cycles."""
    with monkeypatch.context() as patch:
        patch.setattr(sink, "SEGMENT_BYTES", len(schema_text()) + 400)
        write(log, asks(1), asks(1), asks(1), asks(1), asks(1), sync_each=True)
    write(log, asks(1), asks(2))
    found = sorted(log.glob("*.avro"))
    assert len(found) == 3
    return found


def damage_in(log):
    with pytest.raises(DamagedLog) as caught:
        read(log)
    return caught.value


def offsets_to_try(content):
    """Every byte, except that the long schema texts are sampled."""
    schema, skipped, at = schema_text().encode(), set(), -1
    while (at := content.find(schema, at + 1)) >= 0:
        skipped |= {offset for offset in range(at + 60, at + len(schema) - 10) if offset % 211}
    return [offset for offset in range(len(content)) if offset not in skipped]


def rewrite(segment, change):
    with segment.open("rb") as file:
        reader = fastavro.reader(file)
        records = list(reader)
    change(records)
    with segment.open("wb") as file:
        fastavro.writer(file, reader.writer_schema, records)


@pytest.mark.parametrize("index", range(3))
def test_any_changed_byte_is_found(log, segments, index):
    segment, content = segments[index], segments[index].read_bytes()
    for offset in offsets_to_try(content):
        changed = bytearray(content)
        changed[offset] ^= (0x01, 0x80, 0x04)[offset % 3]
        segment.write_bytes(changed)
        assert segment.name in str(damage_in(log)), offset
        if index == 2 and offset % 5 == 0:
            with pytest.raises(DamagedLog):
                write(log)
            assert segment.read_bytes() == changed


def test_white_space_in_the_headers_schema_counts(log, segments):
    segments[1].write_bytes(segments[1].read_bytes().replace(b" ", b"\t", 1))
    assert "schema in the header" in damage_in(log).problem


def test_a_changed_event_is_placed_within_its_cycle(log, segments):
    cycle, content = read(log)[-1], segments[2].read_bytes()
    segments[2].write_bytes(content.replace(b"key-1", b"key-9"))
    damage = damage_in(log)
    assert damage.place == f"{segments[2]}, byte {content.index(cycle.data)}"
    assert (damage.first_seq, damage.last_seq) == (cycle.first_seq - 1, cycle.commit.seq)


@pytest.mark.parametrize("index", range(3))
def test_a_missing_segment_is_named(log, segments, index):
    segments[index].unlink()
    damage = damage_in(log)
    assert (damage.place, damage.first_seq) == (str(segments[index]), int(segments[index].stem))
    assert "missing" in damage.problem


@pytest.mark.parametrize("move", [shutil.copy, shutil.move])
@pytest.mark.parametrize("name", ["copy.avro", "00000000000000000005.avro", "00000000000000000016.avro"])
def test_a_repeated_or_misnamed_segment_is_named(log, segments, name, move):
    assert not (log / name).exists()
    move(segments[1], log / name)
    assert any(part in damage_in(log).place for part in (name, segments[1].name))


def test_reordered_records_are_placed(log, segments):
    rewrite(segments[2], lambda records: records.insert(-3, records.pop(-2)))
    damage = damage_in(log)
    assert segments[2].name in damage.place and "out of order" in damage.problem and damage.first_seq == 13


def test_a_record_changed_through_fastavro_is_found(log, segments):
    rewrite(segments[1], lambda records: records[0].update(key="other"))
    assert "hash" in damage_in(log).problem


def test_events_must_run_on_even_under_a_valid_hash(log):
    write(log, asks(1), asks(3), sync_each=True)
    (segment,), cycles = log.glob("*.avro"), read(log)
    first, second = (cycle.bodies() for cycle in cycles)
    second[1], second[2] = second[2], second[1]
    forged = b"".join(rehash([first, second], codec_for())[1])
    segment.write_bytes(segment.read_bytes().replace(cycles[1].data, forged))
    with pytest.raises(DamagedLog, match=r"seq 5\).*out of order"):
        read_events(log)


def test_an_earlier_segment_cut_short_is_damage(log, segments):
    content = segments[1].read_bytes()
    for size in (0, 10, len(content) - 200, len(content) - 1):
        segments[1].write_bytes(content[:size])
        assert segments[1].name in damage_in(log).place


@pytest.mark.parametrize("filler", [b"", bytes(4096)], ids=["cut", "zeros"])
def test_a_tail_torn_anywhere_loses_only_the_unfinished_cycle(log, segments, filler):
    segment, content, cycles = segments[2], segments[2].read_bytes(), read(log)
    earlier = segments[1].read_bytes()
    ends = [content.find(cycle.data) + len(cycle.data) for cycle in cycles[3:]]
    for size in offsets_to_try(content):
        segment.write_bytes(content[:size] + filler)
        (log / "durable").unlink(missing_ok=True)  # A crash tears only what was not yet marked as synced.
        store = open_store(log)
        found = [cycle.data for cycle in read_cycles(store)]
        # Zeros that may never have been written are not taken for the nulls that end a commit.
        kept = 3 + sum(end + bool(filler) <= size for end in ends)
        assert found == [cycle.data for cycle in cycles[:kept]], size
        between_blocks = not filler and found[3:] and content[:size].endswith(content[-16:])
        report = store.uncommitted_tail() or ""
        assert ("unfinished write" in report) != bool(between_blocks), size
        assert segment.read_bytes() == content[:size] + filler
        if size % 17 == 0:
            (more,) = write(log, asks(1))
            assert read_events(log) == [*(cycle.events() for cycle in cycles[:kept]), more]
            with max(log.glob("*.avro")).open("rb") as file:
                assert list(fastavro.reader(file))[-1]["seq"] == more[-1].seq
            segments[1].write_bytes(earlier)


@pytest.mark.parametrize("filler", [b"", bytes(4096)], ids=["cut", "zeros"])
def test_a_cut_anywhere_in_what_was_synced_is_damage_before_the_first_cycle(log, segments, filler):
    content = segments[2].read_bytes()
    for size in offsets_to_try(content[:-16]):
        segments[2].write_bytes(content[:size] + filler)
        with pytest.raises(DamagedLog, match=r"cut short.* to #16, which are gone.*accept-loss"):
            next(read_cycles(open_store(log)))


def test_the_writer_keeps_what_it_cuts(log):
    written = write(log, asks(1))
    (segment,) = log.glob("*.avro")
    content = segment.read_bytes()
    segment.write_bytes(content + b"half a block")
    store = open_store(log)
    assert [cycle.events() for cycle in read_cycles(store)] == written
    assert f"12 uncommitted bytes from byte {len(content)}" in store.uncommitted_tail()
    write(log)
    assert segment.read_bytes() == content
    assert [path.read_bytes() for path in (log / "torn").iterdir()] == [b"half a block"]


def test_whole_records_without_a_commit_are_a_tail(log, segments):
    expected = read_events(log)[:-1]
    rewrite(segments[2], list.pop)
    (log / "durable").unlink()
    store = open_store(log)
    assert [cycle.events() for cycle in read_cycles(store)] == expected and store.uncommitted_tail()
    expected += write(log, asks(1))
    assert read_events(log) == expected


def test_a_torn_first_cycle_leaves_a_new_log(log):
    write(log, asks(1))
    (segment,) = log.glob("*.avro")
    segment.write_bytes(segment.read_bytes()[:-3000])
    (log / "durable").unlink()
    assert read(log) == []
    assert write(log, asks(2)) == read_events(log)


def test_a_torn_request_that_quotes_a_commit_does_not_stop_the_writer(log):
    written = write(log, asks(1))
    (segment,), mark = log.glob("*.avro"), (log / "durable").read_bytes()
    quoted = segment.read_bytes()[-200:] + b"padding" * 50
    write(log, [Rejected("BAD", "bad", quoted, len(quoted), "0" * 64)])
    content = segment.read_bytes()
    (log / "durable").write_bytes(mark)
    for size in range(content.index(quoted) + len(quoted), len(content) - 17):
        segment.write_bytes(content[:size])
        assert read_events(log) == written, size
    written += write(log, asks(1))
    assert read_events(log) == written


@pytest.mark.parametrize("mark_kept", [True, False])
def test_damage_before_a_commit_is_not_cut_with_a_torn_tail(log, mark_kept):
    write(log, asks(1))
    mark = (log / "durable").read_bytes()
    write(log, asks(1), asks(1), asks(1))
    (segment,) = log.glob("*.avro")
    before, *after = segment.read_bytes()[:-50].rsplit(b"AskSubmitted", 3)
    content = before + bytes(12) + b"AskSubmitted".join(after)
    segment.write_bytes(content)
    if not mark_kept:  # It is never synced, so a power cut can leave an old one.
        (log / "durable").write_bytes(mark)
    with pytest.raises(DamagedLog):
        write(log)
    assert segment.read_bytes() == content
