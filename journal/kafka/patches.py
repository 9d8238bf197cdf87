"""Holds every use of kafka-python's private parts, each with its reason.

These uses are why the library is pinned to one version. To upgrade it, check each function here against the new
source, and delete those that it makes needless. A test fails if any other module reaches into the library.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Final, TypeAlias

if TYPE_CHECKING:
    from .diagnosis import ConnectionMonitor

Address: TypeAlias = tuple[str, int]

_errors: Final[Any] = import_module("kafka.errors")
_DefaultRecord: Final[Any] = import_module("kafka.record.default_records").DefaultRecord
_PartitionRecords: Final[Any] = import_module("kafka.consumer.fetcher").Fetcher.PartitionRecords
# A client takes a factory of these, which is the only way to reach its connections before it bootstraps.
NetClient: Final[Any] = import_module("kafka.net.compat").KafkaNetClient
# The admin client takes this module's isolation levels when it lists offsets.
offset_protocol: Final[Any] = import_module("kafka.protocol.consumer")
# A partition assignor must return this module's messages.
group_protocol: Final[Any] = import_module("kafka.protocol.consumer.metadata")


# Fencing and transactions


def forbid_epoch_bump(producer: Any) -> None:
    """Keeps a fenced producer fenced. The library would ask for a new epoch, and so fence the writer that took over."""
    producer._transaction_manager._supports_epoch_bump = lambda: False


def producer_id_and_epoch(producer: Any) -> tuple[int, int]:
    """Returns what the broker gave this producer. A writer needs it to tell a takeover from a timeout."""
    given = producer._transaction_manager.producer_id_and_epoch
    return given.producer_id, given.epoch


def first_transaction_error(producer: Any) -> Exception | None:
    """Returns the error that ended a transaction. Later calls raise a bare KafkaError that holds only its text."""
    return producer._transaction_manager._last_error


class ProducerNetClient(NetClient):
    """Keeps a commit from being lost when the coordinator cannot be reached."""

    def await_ready(self, node_id: int, timeout_ms: int = 30_000) -> bool:
        # On this exception the producer forgets the commit that it was about to send. On False it tries again.
        try:
            return NetClient.await_ready(self, node_id, timeout_ms)
        except _errors.KafkaConnectionError:
            return False


def drop_producer(producer: Any) -> None:
    """Closes a producer at once. Its own `close` first sends what is left, and leaks its thread if that fails."""
    producer._sender.force_close()
    with suppress(_errors.KafkaError):
        producer.close(timeout=1)
    producer._closed = True


# Metadata and groups


def forbid_topic_creation(client: Any) -> None:
    """Stops a client from recreating a deleted topic with the broker's retention. The public setting has no effect."""
    cluster = client._cluster if hasattr(client, "_cluster") else client._metadata  # A consumer's, or a producer's.
    cluster.config["allow_auto_create_topics"] = False


def known_topic_id(consumer: Any, topic: str) -> str | None:
    """Returns the id in the consumer's metadata, which shows that a topic was replaced without another request."""
    topic_id = consumer._cluster.topic_id(topic)
    return str(topic_id) if topic_id else None


def pass_on_retry_backoff(consumer: Any) -> None:
    """Applies `retry_backoff_ms` to metadata too. Otherwise each new consumer waits 100 ms before its first request."""
    consumer._client._manager.cluster.config["retry_backoff_ms"] = consumer.config["retry_backoff_ms"]


def poll_group(consumer: Any, timeout_ms: float) -> bool:
    """Keeps up group membership and says whether the consumer has joined. The public `poll` would fetch records too."""
    return consumer._coordinator.poll(timeout_ms)


# Producing whole batches. The library's work for each record costs more than scheduling it.


def fill_open_batch(producer: Any, partition: Any, future: Any, pack: Callable[[int, int], list[bytes]]) -> int:
    """Adds packed records to the batch that ends with this future's record, and returns how many.

    `pack` takes the batch's count of records and its free bytes. Nothing is added once the sender has taken the batch.
    """
    accumulator = producer._accumulator
    with accumulator._tp_lock(partition):
        waiting = accumulator._batches[partition]
        if not waiting or future not in waiting[-1]._record_futures[-1:] or waiting[-1].records._closed:
            return 0
        records = waiting[-1].records
        builder = records._builder
        packed = pack(records._next_offset, builder._batch_size - builder.size())
        count = records._next_offset + len(packed)
        builder._buffer += b"".join(packed)
        builder._num_records, builder._last_offset, records._next_offset = count, count - 1, count
    return len(packed)


def never_split(producer: Any) -> None:
    """Makes a batch that is too large fail whole. Its halves would have no future to report that they were lost."""

    def can_split(*_: object) -> bool:
        return False

    producer._sender._can_split = can_split


# Fetching whole batches. The library raises for ever on a batch that it cannot read, which would stop the writer.


def fetch_whole_batches(consumer: Any, new_batch: Callable[[bytes, int], Any]) -> None:
    """Makes a consumer use `new_batch(data, fetch_offset)` in place of its own class for a record batch."""

    def partition_records(fetch_offset: int, partition: Any, records: Any, **options: Any) -> Any:
        options["check_crcs"] = False  # Our batch checks its own.
        return _PartitionRecords(fetch_offset, partition, _FetchedBatches(records, fetch_offset, new_batch), **options)

    consumer._fetcher.PartitionRecords = partition_records


def has_fetched_ahead(consumer: Any) -> bool:
    """Says whether a response is waiting. A `poll` with no timeout cannot tell: it may fetch, and get the answer."""
    return bool(consumer._fetcher._completed_fetches)


def as_record(value: object, offset: int, size: int) -> Any:
    """Wraps a batch as one of the library's records, so that `poll` hands it over unopened."""
    return _DefaultRecord(size, offset, 0, 0, None, value, [])


class _FetchedBatches:
    """Stands in for the library's iterator over the batches in one fetch response."""

    def __init__(self, records: Any, fetch_offset: int, new_batch: Callable[[bytes, int], Any]) -> None:
        self._records, self._fetch_offset, self._new_batch = records, fetch_offset, new_batch
        self._in_doubt = False

    def next_batch(self) -> Any:
        if self._in_doubt or not self._records.has_next():
            return None
        batch = self._new_batch(bytes(self._records._next_slice), self._fetch_offset)
        self._records._cache_next()
        # A damaged batch may be wrong about its length too, so the broker is asked where the next one starts.
        self._in_doubt = batch.damaged and batch.last_offset >= self._fetch_offset
        return batch


# Connections. The library only logs why one failed, so a wrong password or certificate would look like an outage.


def is_bootstrapped(net_client: Any) -> bool:
    """Says whether any bootstrap server has answered. Until one has, a hang-up points to wrong settings."""
    return net_client._manager.bootstrapped


def observe_connections(net_client: Any, observer: "ConnectionMonitor", timeout_s: float) -> None:
    """Reports each connection to the observer, and ends the bootstrap once every server has refused the client."""
    manager = net_client._manager
    connect, get_connection = manager._connect, manager.get_connection

    def unless_refused(*arguments: Any, **options: Any) -> Any:
        servers = () if manager.bootstrapped else manager.cluster.bootstrap_brokers()
        if servers and all(observer.is_refused_by((node.host, node.port)) for node in servers):
            raise _errors.KafkaConnectionError("every server turned the client away")
        return get_connection(*arguments, **options)

    async def observed(node: Any, connection: Any, **options: Any) -> None:
        address = (node.host, node.port)

        def opened(_: object) -> None:
            observer.opened(address)

        def failed(error: BaseException) -> None:
            handshake = error.__context__ if "Handshake failed" in str(error) else None
            dropped = bool(handshake or connection.parser) and not manager.bootstrapped
            observer.failed(address, handshake or error, dropped, manager.closed)

        def give_up() -> None:
            if connection.initializing:
                connection.close(_errors.KafkaConnectionError("no answer"))

        connection.init_future.add_callback(opened)
        connection.close_future.add_errback(failed)
        timer = manager._net.call_later(timeout_s, give_up)  # The library's TLS handshake has no timeout.
        await connect(node, connection, **options)
        manager._net.cancel(timer)

    manager._connect, manager.get_connection = observed, unless_refused
    if "SASL" in manager.config["security_protocol"]:
        manager._build_transport = partial(_delivering_data_before_eof, manager._build_transport)


async def _delivering_data_before_eof(build_transport: Any, *arguments: Any, **options: Any) -> Any:
    """Keeps a broker's refusal of a login. If one read finds both it and the hang-up, the library throws it away."""
    transport = await build_transport(*arguments, **options)
    receive = transport._sock_recv

    def data_first() -> tuple[bytes, Exception | None]:
        data, error = receive()
        return data, None if data else error  # The next read finds the end again.

    transport._sock_recv = data_first
    return transport
