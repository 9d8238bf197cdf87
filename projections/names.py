"""Finds the queue or application that a report was asked about, so that a misspelling is not an empty report."""

from difflib import get_close_matches

from ..schemas.errors import SchedlogError
from .database import Connection, rows


def all_queues(connection: Connection) -> list[str]:
    return [queue for (queue,) in rows(connection, "queues")]


def find_queue(queues: list[str], wanted: str) -> str:
    """Queue names have no case, and `root.` may be left out."""
    by_name = {queue.lower(): queue for queue in queues}
    full_name = f"root.{wanted.lower().removeprefix('root.')}"
    if found := by_name.get(wanted.lower()) or by_name.get(full_name):
        return found
    nearest = get_close_matches(full_name[:200], by_name, n=5, cutoff=0)
    hint = f"; nearest: {', '.join(nearest)}" if nearest else ""
    raise SchedlogError(f"The log has no queue {wanted[:200]!r}{hint}.")


def check_app(connection: Connection, app: str) -> None:
    if not rows(connection, "app_exists", app=app.encode(errors="replace").decode()):
        raise SchedlogError(f"The log has no application {app[:200]!r}.")


def check_labels(connection: Connection, wanted: list[str]) -> None:
    known: list[str] = [label for (label,) in rows(connection, "node_labels")] if wanted else []
    for label in wanted:
        if label not in known:
            hint = f"; nearest: {', '.join(get_close_matches(label[:200], known, n=5, cutoff=0))}" if known else ""
            raise SchedlogError(f"No node ever had the label {label[:200]!r}{hint}.")
