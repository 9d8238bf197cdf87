"""Every setting of the Kafka clients, and the cures that kafka-python 3.0.13 needs."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any, Final, TypeVar

from ..errors import OtherWriter, StoreFailure
from .location import KafkaLocation

# The library has no type annotations.
kafka: Final[Any] = import_module("kafka")
errors: Final[Any] = import_module("kafka.errors")
_NetClient: Final[Any] = import_module("kafka.net.compat").KafkaNetClient

CONNECT_TIMEOUT_S: Final = 5
ANSWER_TIMEOUT_S: Final = 8
WRITE_TIMEOUT_S: Final = 45  # Long enough for a broker to restart.
MAX_RECORD_BYTES: Final = 1_000_000
MAX_BATCH_BYTES: Final = 1_048_588  # Kafka's default limit.

Result = TypeVar("Result")


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Several calls in the library have no timeout. On a daemon thread, one that hangs holds up nothing."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="schedlog-kafka", daemon=True).start()
    return future


@contextmanager
def reporting(action: str, location: KafkaLocation) -> Generator[None]:
    try:
        yield
    except (errors.ProducerFencedError, errors.InvalidProducerEpochError) as error:
        raise OtherWriter(f"Another writer has taken over {location}, or this one's transaction expired.") from error
    except (TimeoutError, errors.KafkaTimeoutError, errors.KafkaConnectionError) as error:
        raise StoreFailure(
            f"Cannot {action} {location}: no answer from Kafka at {', '.join(location.servers)}. "
            "Check the address, and that the broker is running."
        ) from error
    except errors.KafkaError as error:
        raise StoreFailure(f"Cannot {action} {location}: {error}") from error


class _ProducerNetClient(_NetClient):
    def await_ready(self, node_id: int, timeout_ms: int = 30_000) -> bool:
        # On this exception the producer forgets the commit that it was about to send. On False it tries again.
        try:
            return _NetClient.await_ready(self, node_id, timeout_ms)
        except errors.KafkaConnectionError:
            return False


def _connect(client_type: Any, location: KafkaLocation, net_type: Any = _NetClient, **settings: Any) -> Any:
    with ExitStack() as on_failure:

        def net_client(**configs: Any) -> Any:
            client = net_type(**configs)
            on_failure.callback(client.close)  # A constructor that fails leaves its network thread running.
            return client

        client = client_type(
            bootstrap_servers=list(location.servers),
            bootstrap_timeout_ms=CONNECT_TIMEOUT_S * 1000,
            client_id="schedlog",
            kafka_client=net_client,
            reconnect_backoff_max_ms=500,
            retry_backoff_ms=5,  # Back-to-back transactions are often told to retry.
            **settings,
        )
        on_failure.pop_all()
        return client


def new_admin(location: KafkaLocation) -> Any:
    return _connect(kafka.KafkaAdminClient, location)


def new_consumer(location: KafkaLocation, committed_only: bool = True) -> Any:
    """Only for topics known to exist: asking a consumer about any other creates it, whatever its settings."""
    return _connect(
        kafka.KafkaConsumer,
        location,
        isolation_level="read_committed" if committed_only else "read_uncommitted",
        auto_offset_reset="none",  # Any other value would hide a deleted beginning.
        enable_auto_commit=False,
        fetch_max_wait_ms=20,
        max_poll_records=5000,
        metrics_enabled=False,
    )


def new_producer(location: KafkaLocation) -> Any:
    return _connect(
        kafka.KafkaProducer,
        location,
        _ProducerNetClient,
        transactional_id=f"schedlog.{location.name}",
        compression_type="lz4",
        batch_size=256 * 1024,
        linger_ms=20,  # A flush does not wait for it.
        max_block_ms=WRITE_TIMEOUT_S * 1000,
        metrics_enabled=False,
    )


def drop_producer(producer: Any) -> None:
    """Its own `close` first tries to send what is left, and leaves its thread running if that fails."""
    producer._sender.force_close()
    with suppress(errors.KafkaError):
        producer.close(timeout=1)
    producer._closed = True
