"""Records that we pack are read by the plain library, and the other way round, through a real broker."""

import random
from contextlib import closing

import kafka
import pytest
from kafka.admin import ConfigResource
from schedlog.journal import Journal, StoreFailure, open_store
from schedlog.journal.kafka import clients
from schedlog.journal.kafka.batches import produce
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.journal.kafka.tail import Tail
from schedlog.schemas.events import ConfigLoaded
from support.journals import append, asks, read_events, write
from support.live import wait_until


@pytest.fixture
def where(kafka_location):
    write(kafka_location)
    return KafkaLocation.parse(kafka_location)


def values():
    """Lengths on both sides of each varint's limit and of a batch's, and more than 8,192 records in one batch."""
    seeded = random.Random(1)
    sizes = [*range(130), *range(8_180, 8_200), 262_100, 262_200, 900_000, *[1] * 30_000, 0]
    return [seeded.randbytes(size) for size in sizes]


def test_the_library_reads_what_we_pack(where):
    sent, received = values(), []
    with closing(clients.new_plain_producer(where)) as producer:
        assert produce(producer, where.requests_topic, sent[:1], 30) == 0
        assert produce(producer, where.requests_topic, sent[1:], 30) == len(sent) - 1
    with kafka.KafkaConsumer(bootstrap_servers=where.servers[0], max_poll_records=10**5) as consumer:
        consumer.assign([partition := kafka.TopicPartition(where.requests_topic, 0)])
        consumer.seek(partition, 0)
        wait_until(lambda: received.extend(consumer.poll(100).get(partition, ())) or len(received) >= len(sent))
    assert [(record.offset, record.key, record.value) for record in received] == [
        (offset, None, value) for offset, value in enumerate(sent)
    ]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_we_read_what_the_library_packs_from_any_offset(where, compression):
    sent, received = [*values()[:500], None], []
    settings = {"compression_type": compression, "linger_ms": 50, "batch_size": 2**16}
    with kafka.KafkaProducer(bootstrap_servers=where.servers[0], **settings) as producer:
        for index, value in enumerate(sent):
            key = b"k" * (index % 100) if index % 3 or value is None else None
            headers = [("trace", b"1")] * (index % 2)
            producer.send(where.requests_topic, value, key, headers, 0, 10**12 - index % 5 * 1000)
    with closing(Tail(where, where.requests_topic, pytest.fail)) as tail:
        tail.seek(7)
        wait_until(lambda: received.extend(tail.take(100, 2**20, 0.1)) or len(received) >= len(sent) - 7)
    assert received == [(offset, value or b"") for offset, value in enumerate(sent)][7:]


def test_a_batch_that_the_broker_finds_too_large_is_not_committed_in_part(where):
    def limit(size):
        with clients.new_admin(where) as admin:
            topic = ConfigResource("TOPIC", where.journal_topic)
            admin.alter_configs([ConfigResource("TOPIC", where.journal_topic, {"max.message.bytes": str(size)})])
            configs = lambda: admin.describe_configs([topic], config_filter="all")["topic"][where.journal_topic]  # noqa: E731
            wait_until(lambda: configs()["max.message.bytes"]["value"] == str(size))

    written, seeded = write(str(where), asks(1)), random.Random(1)
    with pytest.raises(StoreFailure, match="TooLarge"), Journal(open_store(str(where))) as journal:
        limit(20_000)
        append(journal, [ConfigLoaded(seeded.randbytes(1_000).hex()) for _ in range(100)])
    limit(clients.MAX_BATCH_BYTES)
    written += write(str(where), asks(1))
    assert read_events(str(where)) == written
