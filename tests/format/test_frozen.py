"""What a release stored, every later one must read. A failure here is a fault in the code, never in the files."""

import json
import os
from contextlib import closing
from itertools import groupby

import fastavro
import kafka
import pytest
from schedlog.journal import open_store
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.journal.kafka.topics import delete_before, describe_topic, ensure_topics
from support.frozen import (
    EXPECTED,
    NEW_NODE,
    added_to,
    assert_audits_as_it_did,
    assert_reads_as_it_did,
    assert_verifies,
    verify,
)
from support.releases import FROZEN, TODAY

LOGS = [(release, name) for release, expected in EXPECTED.items() for name in expected["logs"]]
SAMPLE = [*(log for log in LOGS if log[0] == "0.1.0"), ("0.2.0", "upgraded"), ("0.2.0", "slice")]


@pytest.mark.parametrize("release, name", LOGS)
def test_a_log_verifies_folds_and_answers_as_it_did(release, name):
    assert_reads_as_it_did(FROZEN / release / "logs" / name, release, EXPECTED[release]["logs"][name])


@pytest.mark.parametrize("release, name", LOGS if os.environ.get("AUDIT_ALL") else SAMPLE)
def test_a_log_audits_as_it_did(release, name):
    assert_audits_as_it_did(FROZEN / release / "logs" / name, EXPECTED[release]["logs"][name])


@pytest.mark.parametrize(
    "name, status, outcome",
    [("0.1.0/logs/wall", 0, "passed"), ("0.1.0/logs/redacted", 1, "failed"), ("0.2.0/logs/upgraded", 0, "passed")],
)
def test_a_seal_holds_for_its_log_alone_and_across_a_change_of_format(name, status, outcome):
    sealed = ["--seal", FROZEN / "0.1.0/wall.seal", "--public-key", FROZEN / "0.1.0/seal-key.pub"]
    (seal,) = TODAY.cli("verify", FROZEN / name, *sealed, "--json", expect=status).json["seals"]
    assert (seal["outcome"], seal["seq"], seal["sealed_at"]) == (outcome, 47, "2025-06-15T15:06:50Z")


@pytest.mark.parametrize("name, whole", [("trimmed", "archive"), ("slice", "logs/crowded")])
def test_a_log_that_begins_at_a_checkpoint_is_read_through_its_archive(name, whole):
    log, archive = FROZEN / "0.2.0/logs" / name, ["--archive", FROZEN / "0.2.0" / whole]
    expected = EXPECTED["0.2.0"]["logs"][name]
    verdict = verify(log, expected, *archive)
    assert (verdict["head"], verdict["events"]) == (expected["head"], expected["state"]["seq"])
    assert TODAY.events(log)[0]["seq"] > 1 == TODAY.events(log, *archive)[0]["seq"]


def test_a_simulated_log_keeps_its_verdict():
    result = TODAY.cli("whatif", FROZEN / "0.2.0/logs/simulated", "--scale-nodes", "+100%", "--json", expect=3).json
    assert result["fidelity"]["inherited"] and "the simulated mean wait is 14 min" in result["warning"]


@pytest.mark.parametrize("release, name", SAMPLE)
def test_a_log_keeps_its_head_on_kafka(kafka_location, release, name):
    TODAY.cli("copy", FROZEN / release / "logs" / name, kafka_location)
    assert_verifies(kafka_location, EXPECTED[release]["logs"][name])


def kafka_records(release, name):
    with (FROZEN / release / "kafka" / f"{name}.avro").open("rb") as file:
        return list(fastavro.reader(file))


def assert_is_continued(location, expected):
    with TODAY.serving(location, checkpoint_hours=10**6) as client:
        client.submit(NEW_NODE)
    assert "new" in [event.get("node") for event in added_to(location, expected)]


@pytest.mark.parametrize("framing", ["single-object", "confluent"])
def test_records_on_kafka_are_read_and_continued(kafka_location, framing):
    where = KafkaLocation.parse(kafka_location)
    with open_store(kafka_location) as store:
        store.open_inbox().close()  # Makes the topics.
    producer = kafka.KafkaProducer(bootstrap_servers=where.servers[0])
    for value in kafka_records("0.1.0", framing):
        producer.send(where.journal_topic, value)
    producer.close()
    assert_verifies(kafka_location, EXPECTED["0.1.0"]["logs"]["wall"])
    assert_is_continued(kafka_location, EXPECTED["0.1.0"]["logs"]["wall"])


def restore_topics(where, records):
    """Puts each record back at its offset, since the index of checkpoints names offsets.

    Blank records stand in for those that were trimmed. Each gap in the journal was the marker that ends a transaction.
    """

    def values_of(topic, partition):
        return {
            each["offset"]: each["value"]
            for each in records
            if (each["topic"], each["partition"]) == (topic, partition)
        }

    def send(producer, topic, partition, values):
        sent = [producer.send(topic, value, partition=partition) for value in values.values()]
        assert [each.get(30).offset for each in sent] == list(values)

    with (
        closing(kafka.KafkaAdminClient(bootstrap_servers=where.servers[0])) as admin,
        closing(kafka.KafkaProducer(bootstrap_servers=where.servers[0])) as plain,
        closing(kafka.KafkaProducer(bootstrap_servers=where.servers[0], transactional_id=where.name)) as writer,
    ):
        ensure_topics(admin, [where.journal_topic])
        ensure_topics(admin, [where.checkpoints_topic], partitions=2)
        events = values_of("journal", 0)
        trimmed = dict.fromkeys(range(min(events) - 1), b"")
        writer.init_transactions()
        for _, run in groupby(enumerate((trimmed | events).items()), lambda pair: pair[1][0] - pair[0]):
            writer.begin_transaction()
            send(writer, where.journal_topic, 0, dict(record for _, record in run))
            writer.commit_transaction()
        delete_before(admin, where.journal_topic, len(trimmed))

        new_id = {"journal_id": str(describe_topic(admin, where.journal_topic)["topic_id"])}  # Kafka chooses it.
        index = {
            at: json.dumps(json.loads(entry) | new_id).encode() for at, entry in values_of("checkpoints", 1).items()
        }
        for partition, values in enumerate([values_of("checkpoints", 0), index]):
            send(plain, where.checkpoints_topic, partition, dict.fromkeys(range(min(values)), b"") | values)
            delete_before(admin, where.checkpoints_topic, min(values), partition)


def test_the_topics_of_a_trimmed_log_are_read_and_continued(kafka_location):
    restore_topics(KafkaLocation.parse(kafka_location), kafka_records("0.2.0", "topics"))
    assert_reads_as_it_did(kafka_location, "0.2.0", EXPECTED["0.2.0"]["kafka"])
    assert_audits_as_it_did(kafka_location, EXPECTED["0.2.0"]["kafka"])
    assert_is_continued(kafka_location, EXPECTED["0.2.0"]["kafka"])
