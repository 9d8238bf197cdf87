"""Finds the queue or application that a report was asked about, so that a misspelling is not an empty report."""

from ..common.names import find_queue, unknown
from .database import Connection, rows


def all_queues(connection: Connection) -> list[str]:
    return [queue for (queue,) in rows(connection, "queues")]


def queue_filter(connection: Connection, wanted: str | None) -> str | None:
    """Returns the queue's path as a query parameter, where None lets every queue pass."""
    return None if wanted is None else find_queue(wanted, all_queues(connection))


def check_app(connection: Connection, app: str) -> None:
    if not rows(connection, "app_exists", app=app.encode(errors="replace").decode()):
        raise unknown("The log has no application", app, (name for (name,) in rows(connection, "app_names")))


def check_labels(connection: Connection, wanted: list[str]) -> None:
    _check_known(connection, "node_labels", wanted, "No node ever had the label")


def check_tags(connection: Connection, wanted: list[str]) -> None:
    _check_known(connection, "app_tags", wanted, "No application ever had the tag")


def _check_known(connection: Connection, query: str, wanted: list[str], problem: str) -> None:
    known: list[str] = [name for (name,) in rows(connection, query)] if wanted else []
    for name in wanted:
        if name not in known:
            raise unknown(problem, name, known)
