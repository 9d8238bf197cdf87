"""Finds the queue, application or resource that a report names, so that a misspelling is not an empty report."""

from ..common.names import find_queue, unknown
from .database import Connection, rows


def all_queues(connection: Connection) -> list[str]:
    return [queue for (queue,) in rows(connection, "queues")]


def queue_filter(connection: Connection, wanted: str | None) -> str | None:
    """Returns the queue's path as a query parameter, where None lets every queue pass."""
    return None if wanted is None else find_queue(wanted, all_queues(connection))


def has_resource(connection: Connection, name: str) -> bool:
    return bool(rows(connection, "resource_exists", name=name))


def check_app(connection: Connection, app: str) -> None:
    if not rows(connection, "app_exists", app=app.encode(errors="replace").decode()):
        raise unknown("The log has no application", app, (name for (name,) in rows(connection, "app_names")))
