"""Batches that no producer should send. A broker refuses most, so they are written into its files."""

import gzip
import random
import struct
import tracemalloc
import zlib
from contextlib import closing

import cramjam
import kafka
import lz4.frame
import pytest
import zstandard
from crc32c import crc32c
from schedlog.journal import StoreFailure, open_store
from schedlog.journal.kafka import clients
from schedlog.journal.kafka.batches import MAX_UNPACKED_BYTES, decompress, produce
from schedlog.journal.kafka.location import KafkaLocation
from support.journals import asks, read, write
from support.live import Writer, answer_to, assert_verifies, logged_events, send_raw, wait_until

# Where a batch keeps these.
MAGIC, CHECKSUM, ATTRIBUTES, LAST_OFFSET, COUNT, RECORDS = 16, 17, 21, 23, 57, 61


def xerial(data):
    blocks = (cramjam.snappy.compress_raw(data[at : at + 2**15]) for at in range(0, len(data), 2**15))
    return b"\x82SNAPPY\0\0\0\0\1\0\0\0\1" + b"".join(len(block).to_bytes(4) + bytes(block) for block in blocks)


CODECS = {
    "gzip": (1, lambda data: gzip.compress(data, 1)),
    "snappy": (2, lambda data: bytes(cramjam.snappy.compress_raw(data))),
    "xerial": (2, xerial),
    "lz4": (3, lz4.frame.compress),
    "zstd": (4, zstandard.compress),
}


def put(at, data, checksum=True):
    def damage(batch):
        batch[at : at + len(data)] = data
        if checksum:
            batch[CHECKSUM:ATTRIBUTES] = crc32c(batch[ATTRIBUTES:]).to_bytes(4)

    return damage


def legacy(magic):
    def damage(batch):
        start = bytes([magic, 0]) + bytes(8 * magic) + b"\xff" * 4  # No codec, a time from format 1 on, and no key.
        size = len(batch) - MAGIC - len(start) - 4
        message = start + size.to_bytes(4) + bytes(size)
        batch[MAGIC - 4 :] = zlib.crc32(message).to_bytes(4) + message

    return damage


DAMAGE = [
    (put(RECORDS + 9, b"!", checksum=False), "checksum is wrong"),
    (put(LAST_OFFSET, (1000).to_bytes(4), checksum=False), "checksum is wrong"),
    (put(COUNT, (1000).to_bytes(4), checksum=False), "checksum is wrong"),
    (put(ATTRIBUTES, b"\0\x20", checksum=False), "checksum is wrong"),
    (put(ATTRIBUTES, b"\0\1"), "not valid gzip"),
    (put(ATTRIBUTES, b"\0\2"), "not valid snappy"),
    (put(ATTRIBUTES, b"\0\3"), "not valid lz4"),
    (put(ATTRIBUTES, b"\0\4"), "not valid zstd"),
    (put(ATTRIBUTES, b"\0\7"), "compression type, 7, is unknown"),
    (put(COUNT, (2**31 - 1).to_bytes(4)), "malformed"),
    (put(RECORDS, b"\xff" * 12), "malformed"),
    (put(RECORDS + 4, b"\x7e"), "malformed"),
    (legacy(0), "Kafka 0.10"),
    (legacy(1), "Kafka 0.10"),
]


@pytest.fixture
def where(kafka_location):
    write(kafka_location, asks(1))
    return KafkaLocation.parse(kafka_location)


@pytest.fixture
def spoil(broker_directory):
    def spoil(topic, offset, damage):
        with (broker_directory / "data" / f"{topic}-0" / f"{0:020}.log").open("r+b") as segment:
            while (header := struct.unpack(">qi", segment.read(12)))[0] != offset:
                segment.seek(header[1], 1)
            start = segment.seek(-12, 1)
            damage(batch := bytearray(segment.read(12 + header[1])))
            segment.seek(start)
            segment.write(batch)

    return spoil


def take_until(where, last, position=None):
    taken = []
    with open_store(str(where)).open_inbox() as inbox:
        inbox.start(position)
        wait_until(lambda: taken.extend(inbox.take(100, 2**20, 0.1)) or (taken and taken[-1][1] == last), 20)
    return taken


@pytest.mark.parametrize("name", CODECS)
def test_a_codec_gives_its_data_or_a_cause_and_never_more_than_the_bound(name):
    (codec, compress), seeded = CODECS[name], random.Random(1)
    packed = compress(data := seeded.randbytes(100) * 1000)
    assert decompress(codec, packed) == data
    for _ in range(300):
        damaged = bytearray(packed[: seeded.choice([len(packed), seeded.randrange(1, len(packed))])])
        damaged[seeded.randrange(min(len(damaged), seeded.choice([24, 10**6])))] = seeded.randrange(256)
        try:
            assert len(decompress(codec, bytes(damaged))) <= MAX_UNPACKED_BYTES
        except ValueError as error:
            assert str(error).startswith(("it is not valid", "it unpacks to more"))
    bomb = compress(bytes(4 * MAX_UNPACKED_BYTES))
    tracemalloc.start()
    with pytest.raises(ValueError, match="more than 32 MiB"):
        decompress(codec, bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * MAX_UNPACKED_BYTES


def test_no_record_stops_the_writer_or_the_next(kafka_location, spoil):
    where, spoilt = KafkaLocation.parse(kafka_location), {}
    topic = where.requests_topic

    def request(name):
        return b'{"type": "NodeAdded", "node": "%s", "resources": {"vcore": 1}, "request_id": "%s"}' % (name, name)

    with Writer(kafka_location) as writer:
        assert writer.stop() == 0
    with closing(clients.new_plain_producer(where, compression_type=None)) as producer:
        for index, (damage, _) in enumerate(DAMAGE):
            spoilt[produce(producer, topic, [request(b"lost")], 30)] = damage
            produce(producer, topic, [request(b"n%d" % index)], 30)
        producer.send(topic, None, b"key")
        producer.send(topic, request(b"headers"), headers=[("h", bytes(900_000))])
    with closing(clients.new_plain_producer(where, compression_type="zstd", max_request_size=2**27)) as producer:
        producer.send(topic, bytes(MAX_UNPACKED_BYTES + 1)).get(30)
    for offset, damage in spoilt.items():
        spoil(topic, offset, damage)
    for name in (b"first", b"second"):
        with Writer(kafka_location) as writer:
            if name == b"first":  # The next one starts right after a batch that cannot be read.
                wait_until(lambda: len(logged_events(kafka_location, "Rejected")) >= len(DAMAGE) + 2)
            else:
                send_raw(kafka_location, request(name))
                answer_to(kafka_location, "second")
            assert writer.get("/healthz")[0] == 200 and writer.stop() == 0
    nodes = [event.node for event in logged_events(kafka_location, "NodeAdded")]
    assert nodes == [*(f"n{index}" for index in range(len(DAMAGE))), "headers", "second"]
    *damaged, null, bomb = (event.original.decode() for event in logged_events(kafka_location, "Rejected", "Ignored"))
    for quoted, offset, (_, cause) in zip(damaged, spoilt, DAMAGE, strict=True):
        assert f"offset {offset} cannot be read" in quoted and cause in quoted
    assert null == "" and "more than 32 MiB" in bomb
    assert_verifies(kafka_location)


@pytest.mark.parametrize("damage", [damage for damage, _ in DAMAGE[:5]])
def test_a_batch_of_many_is_stepped_over_once_from_any_position(where, spoil, damage):
    with closing(clients.new_plain_producer(where, compression_type=None, linger_ms=1000)) as producer:
        for values in ([b"before"], [b"a" * 20, b"b", b"c"], [b"after"], [b"last"]):
            produce(producer, where.requests_topic, values, 30)
    spoil(where.requests_topic, 1, damage)
    taken = take_until(where, b"last")
    assert [offset for offset, _ in taken] == [0, 3, 4, 5] and b"offsets 1 to 3 cannot" in taken[1][1]
    assert b"offsets 2 to 3 cannot" in take_until(where, b"last", 1)[0][1]
    assert take_until(where, b"last", 3) == taken[2:]


def test_a_damaged_marker_neither_hides_a_request_nor_revives_an_aborted_one(where, spoil):
    with closing(clients.new_producer(where, transactional_id=f"client-{where.name}")) as producer:
        producer.init_transactions()
        for value in (b"aborted", b"committed", b"last"):
            producer.begin_transaction()
            produce(producer, where.requests_topic, [value], 30)
            (producer.abort_transaction if value == b"aborted" else producer.commit_transaction)()
    for offset in (1, 3):
        spoil(where.requests_topic, offset, put(RECORDS, b"\xff" * 10, checksum=False))
    assert take_until(where, b"last") == [(2, b"committed"), (4, b"last")]


def test_the_journal_is_never_read_past_such_a_batch(where, spoil):
    store = open_store(str(where))
    offset = store.size_hint() + 1
    write(str(where), asks(2))
    wait_until(lambda: store.size_hint() > offset)
    spoil(where.journal_topic, offset, DAMAGE[0][0])
    with pytest.raises(StoreFailure, match=f"offsets {offset} to .* checksum is wrong"):
        read(str(where))
    with store.follow(None) as follower:
        assert len(follower.poll(10)) == 1
        with pytest.raises(StoreFailure, match="checksum is wrong"):
            follower.poll(10)


@pytest.mark.parametrize("compression", ["uncompressed", "gzip", "snappy", "lz4", "zstd"])
def test_topics_that_the_broker_compresses_are_read(kafka_location, compression):
    where, sent = KafkaLocation.parse(kafka_location), [b"%d" % index * 100 for index in range(1000)]
    configs = {"retention.ms": "-1", "compression.type": compression}
    with clients.new_admin(where) as admin:
        topics = {
            name: {"num_partitions": 1, "configs": configs} for name in (where.journal_topic, where.requests_topic)
        }
        admin.create_topics(topics, wait_for_metadata=True)
    written = write(kafka_location, asks(1000)) + write(kafka_location, asks(1))
    assert [cycle.events() for cycle in read(kafka_location)] == written
    send_raw(kafka_location, *sent)
    assert take_until(where, sent[-1]) == list(enumerate(sent))


@pytest.mark.parametrize("framing", ["snappy", "xerial"])
def test_a_clients_snappy_is_read_in_either_framing(where, monkeypatch, framing):
    monkeypatch.setattr(kafka.record.default_records, "snappy_encode", lambda data: CODECS[framing][1](bytes(data)))
    monkeypatch.setattr(kafka.codec, "snappy", cramjam.snappy)  # The library only asks whether it has one.
    with closing(clients.new_plain_producer(where, compression_type="snappy")) as producer:
        produce(producer, where.requests_topic, sent := [b"a" * 100_000, b"last"], 30)
    assert take_until(where, b"last") == list(enumerate(sent))
