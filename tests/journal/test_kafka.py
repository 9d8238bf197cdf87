"""What is particular to Kafka, on a real broker."""

import io
import json
import threading
import time
from contextlib import closing

import fastavro
import kafka
import pytest
from kafka.net.compat import KafkaNetClient
from schedlog.common.errors import SchedlogError
from schedlog.journal import DamagedLog, Journal, OtherWriter, StoreFailure, open_store, read_cycles
from schedlog.journal.kafka import clients, patches, reader
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.journal.kafka.topics import PERMANENT
from schedlog.schemas.codec import codec_for
from schedlog.schemas.events import ConfigLoaded
from schedlog.schemas.formats import schema_text
from schedlog.schemas.framing import single_object_frame
from support.journals import append, asks, read, read_events, stamp, write
from support.kafka_broker import tool


@pytest.fixture
def where(kafka_location):
    return KafkaLocation.parse(kafka_location)


@pytest.fixture
def admin(kafka_broker):
    with kafka.KafkaAdminClient(bootstrap_servers=kafka_broker) as client:
        yield client


def framed(events):
    return [single_object_frame(codec_for()) + codec_for().encode(event) for event in events]


def send(producer, where, values):
    for value in values:
        producer.send(where.journal_topic, value)
    producer.flush(30)


def test_a_plain_consumer_gets_one_single_object_record_an_event(where, admin):
    (cycle,) = write(str(where), asks(2))
    with kafka.KafkaConsumer(bootstrap_servers=where.servers[0], isolation_level="read_committed") as consumer:
        consumer.assign([kafka.TopicPartition(where.journal_topic, 0)])
        consumer.seek_to_beginning()
        values = [next(consumer).value for _ in cycle]
    assert {value[:10].hex() for value in values} == {single_object_frame(codec_for()).hex()}
    records = [fastavro.schemaless_reader(io.BytesIO(value[10:]), json.loads(schema_text())) for value in values]
    assert [(record["seq"], record["type"]) for record in records] == [(event.seq, event.type) for event in cycle]
    for topic in (where.journal_topic, where.requests_topic):
        configs = admin.describe_configs([kafka.admin.ConfigResource("TOPIC", topic)], config_filter="all")["topic"]
        assert (configs[topic]["retention.ms"]["value"], configs[topic]["cleanup.policy"]["value"]) == ("-1", "delete")


def test_the_fingerprint_is_in_the_specifications_byte_order():
    class IntSchema:
        schema_text = '"int"'

    assert single_object_frame(IntSchema).hex() == "c3018f5c393f1ad57572"


def test_a_topic_that_would_lose_history_is_refused(where, admin):
    configs = {"retention.bytes": "1000000", "cleanup.policy": "compact", "max.message.bytes": "1000"}
    configs["unclean.leader.election.enable"] = "true"
    admin.create_topics({where.journal_topic: {"num_partitions": 2, "configs": configs}}, wait_for_metadata=True)
    with pytest.raises(SchedlogError, match="could lose history") as caught:
        write(str(where), [])
    assert all(fault in str(caught.value) for fault in [*PERMANENT, "max.message.bytes is 1000", "2 partitions"])
    assert where.requests_topic not in admin.list_topics()


@pytest.mark.parametrize("omitted", [*PERMANENT, "min.insync.replicas", "max.message.bytes"])
def test_a_broker_may_omit_only_the_settings_of_kafkas_own_replication(where, monkeypatch, omitted):
    real_describe = kafka.KafkaAdminClient.describe_configs

    def describe(*arguments, **options):
        described = real_describe(*arguments, **options)
        for configs in described["topic"].values():
            configs.pop(omitted, None)
        return described

    monkeypatch.setattr(kafka.KafkaAdminClient, "describe_configs", describe)
    if omitted in ("min.insync.replicas", "unclean.leader.election.enable"):
        assert write(str(where), asks(1)) == read_events(str(where))
    else:
        with pytest.raises(SchedlogError, match=f"does not tell its {omitted}"):
            write(str(where), [])


def test_a_deleted_beginning_is_damage(where, admin):
    write(str(where), asks(2), asks(2))
    admin.delete_records({kafka.TopicPartition(where.journal_topic, 0): 4})
    for use in (read, write):
        with pytest.raises(DamagedLog, match="beginning is missing"):
            use(str(where))


def test_a_new_writer_fences_the_old(kafka_location):
    with closing(Journal(open_store(kafka_location))) as old:
        written = [append(old, asks(1))]
        old.sync()
        written += write(kafka_location, asks(2))
        append(old, asks(3))
        for _ in range(2):
            with pytest.raises(OtherWriter, match="taken over"):
                old.sync()
    assert read_events(kafka_location) == written


def test_a_dead_writers_transaction_is_never_read(where, monkeypatch):
    monkeypatch.setattr(reader, "_SETTLE_S", 0.1)
    written = write(str(where), asks(1))
    dead = clients.new_producer(where)
    dead.init_transactions()
    dead.begin_transaction()
    send(dead, where, framed(stamp(asks(400), 3)))
    patches.drop_producer(dead)
    assert read_events(str(where)) == written
    written += write(str(where), asks(2))
    assert read_events(str(where)) == written


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ([b"hello"], "offset 4.*fingerprint"),
        (framed(stamp(asks(1), 3)), "offset 4.*hash.*offset 5"),
        (framed(stamp(asks(2), 3))[::2], "offset 5.*out of order"),
    ],
    ids=["foreign", "unhashed", "gap"],
)
def test_records_from_another_producer_are_placed(where, values, problem):
    write(str(where), asks(1))
    with kafka.KafkaProducer(bootstrap_servers=where.servers[0]) as stranger:
        send(stranger, where, values)
    with pytest.raises(DamagedLog, match=problem):
        read(str(where))


def test_records_without_a_commit_are_reported(where):
    written = write(str(where), asks(1))
    with kafka.KafkaProducer(bootstrap_servers=where.servers[0]) as stranger:
        send(stranger, where, framed(stamp(asks(2), 3)[:-1]))
    store = open_store(str(where))
    assert [cycle.events() for cycle in read_cycles(store)] == written
    assert "offset 4 starts 2 records" in store.uncommitted_tail()
    with pytest.raises(DamagedLog, match="no commit follows"):
        write(str(where))


def test_an_oversize_event_is_refused_and_the_writer_goes_on(kafka_location):
    with Journal(open_store(kafka_location)) as journal:
        written = [append(journal, [ConfigLoaded("x" * 990_000)])]
        with pytest.raises(SchedlogError, match="seq 4 has 1,100,"):
            append(journal, [ConfigLoaded("x" * 1_100_000)])
        written.append(append(journal, asks(1)))
    assert read_events(kafka_location) == written


def test_a_lost_record_is_never_committed(kafka_location, monkeypatch):
    written, real_send = write(kafka_location, asks(1)), kafka.KafkaProducer.send

    def lose_one(producer, topic, value, **options):
        if b"key-0" in value:
            return kafka.future.Future().failure(kafka.errors.KafkaTimeoutError("expired"))
        return real_send(producer, topic, value, **options)

    with monkeypatch.context() as outage, pytest.raises(StoreFailure):
        outage.setattr(kafka.KafkaProducer, "send", lose_one)
        write(kafka_location, asks(3))
    written += write(kafka_location, asks(1))
    assert read_events(kafka_location) == written


def test_a_commit_outlasts_an_unreachable_coordinator(kafka_location, monkeypatch):
    monkeypatch.setattr(clients, "WRITE_TIMEOUT_S", 10)
    real_commit, real_await = kafka.KafkaProducer.commit_transaction, KafkaNetClient.await_ready
    failures = []

    def commit(producer):
        failures.append(kafka.errors.KafkaConnectionError("down"))
        real_commit(producer)

    def await_ready(client, *arguments, **options):
        if failures:
            raise failures.pop()
        return real_await(client, *arguments, **options)

    monkeypatch.setattr(kafka.KafkaProducer, "commit_transaction", commit)
    monkeypatch.setattr(KafkaNetClient, "await_ready", await_ready)
    assert write(kafka_location, asks(1)) == read_events(kafka_location) and not failures


def test_a_commit_that_hangs_times_out(kafka_location, monkeypatch):
    released = threading.Event()
    with pytest.raises(StoreFailure, match="no answer"), Journal(open_store(kafka_location)) as journal:
        monkeypatch.setattr(clients, "WRITE_TIMEOUT_S", 0.5)
        monkeypatch.setattr(kafka.KafkaProducer, "commit_transaction", lambda _: released.wait())
        append(journal, [])
    released.set()


def test_one_live_server_among_several_is_enough(where):
    (closed,) = tool.free_ports(1)
    location = f"kafka://127.0.0.1:{closed},{where.servers[0]}/{where.name}"
    assert write(location, asks(1)) == read_events(location)


def test_an_unreachable_broker_is_named_quickly():
    (closed,), started, threads = tool.free_ports(1), time.monotonic(), set(threading.enumerate())
    with pytest.raises(StoreFailure, match=f"no answer from Kafka at 127.0.0.1:{closed}"):
        read(f"kafka://127.0.0.1:{closed}/log")
    assert time.monotonic() - started < 10
    assert set(threading.enumerate()) <= threads
