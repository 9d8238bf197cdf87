"""Slurm's partitions as node labels, and the selector that keeps a job within its own."""

from collections.abc import Collection, Iterable
from typing import Final

from ..schemas.events import Input, NodeAdded, NodeUpdated

PARTITION: Final = "slurm/partition"  # An application's tag, and the label that lists all of a node's partitions.
_MEMBER: Final = f"{PARTITION}-"


def partition_labels(partitions: Collection[str]) -> dict[str, str] | None:
    """A label has one value and a node may be in several partitions, so each also gets a label of its own."""
    names = sorted(partitions)
    return {PARTITION: ",".join(names)} | {_MEMBER + name: "true" for name in names} if names else None


def partitions_of(requests: Iterable[Input]) -> set[str]:
    labels = (request.labels or () for request in requests if isinstance(request, NodeAdded | NodeUpdated))
    return {label.removeprefix(_MEMBER) for each in labels for label in each if label.startswith(_MEMBER)}


def selector_for(
    partition: str, known: Collection[str], given: dict[str, list[str]] | None = None
) -> dict[str, list[str]] | None:
    """Returns `given` with the job's partition in place of any other. A partition that is not `known` sets no limit.

    A job that has not started may name several, and then takes the first.
    """
    selector = {label: allowed for label, allowed in (given or {}).items() if not label.startswith(_MEMBER)}
    if name := next((name for name in partition.split(",") if name in known), None):
        selector[_MEMBER + name] = ["true"]
    return selector or None
