"""A writer whose transaction fails is told whether it has a successor."""

import time
from contextlib import closing

import kafka
import pytest
from schedlog.journal import Journal, OtherWriter, open_store
from schedlog.journal.errors import StoreUnavailable
from schedlog.journal.kafka import clients
from schedlog.journal.kafka.location import KafkaLocation
from support.journals import append, asks, read_events, write
from support.live import wait_until


def before_the_next_commit(monkeypatch, happening):
    real_commit = kafka.KafkaProducer.commit_transaction

    def commit(producer):
        monkeypatch.setattr(kafka.KafkaProducer, "commit_transaction", real_commit)
        happening()
        real_commit(producer)

    monkeypatch.setattr(kafka.KafkaProducer, "commit_transaction", commit)


def wait_for_expiry(location):
    where = KafkaLocation.parse(location)
    with clients.new_admin(where) as admin:

        def state():
            time.sleep(0.1)
            return admin.describe_transactions([where.transactional_id])[where.transactional_id].state

        wait_until(lambda: state().name == "COMPLETE_ABORT")


def test_fencing_is_seen_inside_another_error():
    with pytest.raises(OtherWriter), clients.reporting("write to", KafkaLocation.parse("kafka://127.0.0.1/log")):
        raise kafka.errors.KafkaError("Cannot perform send", kafka.errors.ProducerFencedError())


def test_an_expired_transaction_is_not_a_takeover(kafka_location, monkeypatch):
    written = write(kafka_location, asks(1))
    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable, match="open for over 1 s"):
        patch.setattr(clients, "TRANSACTION_TIMEOUT_S", 1)
        before_the_next_commit(patch, lambda: wait_for_expiry(kafka_location))
        write(kafka_location, asks(2))
    written += write(kafka_location, asks(3))
    assert read_events(kafka_location) == written


def test_an_expiry_and_then_a_successor_is_a_takeover(kafka_location, monkeypatch):
    def expire_and_replace():
        wait_for_expiry(kafka_location)
        Journal(open_store(kafka_location)).close()

    monkeypatch.setattr(clients, "TRANSACTION_TIMEOUT_S", 1)
    before_the_next_commit(monkeypatch, expire_and_replace)
    with pytest.raises(OtherWriter):
        write(kafka_location, asks(1))


def test_a_replaced_writer_that_only_sees_a_timeout_is_told_of_its_successor(kafka_location, monkeypatch):
    def replace_and_time_out():
        Journal(open_store(kafka_location)).close()
        raise TimeoutError

    with closing(Journal(open_store(kafka_location))) as old, pytest.raises(OtherWriter):
        before_the_next_commit(monkeypatch, replace_and_time_out)
        append(old, asks(1))
        old.sync()
