"""Finds the queue or application that a report was asked about, so that a misspelling is not an empty report."""

from collections.abc import Iterable
from difflib import get_close_matches

from ..common.errors import SchedlogError
from .database import Connection, rows


def all_queues(connection: Connection) -> list[str]:
    return [queue for (queue,) in rows(connection, "queues")]


def find_queue(queues: list[str], wanted: str) -> str:
    """Queue names have no case, and `root.` may be left out."""
    by_name = {queue.lower(): queue for queue in queues}
    full_name = f"root.{wanted.lower().removeprefix('root.')}"
    if found := by_name.get(wanted.lower()) or by_name.get(full_name):
        return found
    raise SchedlogError(f"The log has no queue {wanted[:200]!r}{_nearest(full_name, by_name)}.")


def queue_filter(connection: Connection, wanted: str | None) -> str | None:
    """As the queries' parameter, where None lets every queue pass."""
    return None if wanted is None else find_queue(all_queues(connection), wanted)


def check_app(connection: Connection, app: str) -> None:
    if not rows(connection, "app_exists", app=app.encode(errors="replace").decode()):
        raise SchedlogError(f"The log has no application {app[:200]!r}.")


def check_labels(connection: Connection, wanted: list[str]) -> None:
    _check_known(connection, "node_labels", wanted, "No node ever had the label")


def check_tags(connection: Connection, wanted: list[str]) -> None:
    _check_known(connection, "app_tags", wanted, "No application ever had the tag")


def _check_known(connection: Connection, query: str, wanted: list[str], lack: str) -> None:
    known: list[str] = [name for (name,) in rows(connection, query)] if wanted else []
    for name in wanted:
        if name not in known:
            raise SchedlogError(f"{lack} {name[:200]!r}{_nearest(name, known)}.")


def _nearest(name: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(name[:200], known, n=5, cutoff=0)
    return f"; nearest: {', '.join(nearest)}" if nearest else ""
