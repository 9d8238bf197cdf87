"""Reads from a pod when things happened to it. Such times are in whole seconds, rounded down."""

from typing import Final

from ..objects import Pod
from ..objects.base import epoch_ms

ROUNDING_MS: Final = 1000


def bound_ms(pod: Pod) -> int:
    """The server sets this condition when it binds a pod. One that was created with a node may lack it."""
    scheduled = pod.condition("PodScheduled")
    return epoch_ms(scheduled.last_transition_time) if scheduled and scheduled.status == "True" else 0


def preempted_ms(pod: Pod) -> int | None:
    """The mark alone does not count, since Kubernetes takes it back if the deletion never follows."""
    mark = pod.condition("DisruptionTarget")
    if mark and mark.status == "True" and mark.reason == "PreemptionByScheduler":
        return epoch_ms(mark.last_transition_time) if pod.metadata.deletion_timestamp else None
    return None


def ended_ms(pod: Pod) -> int:
    """Returns when its last container stopped, or else the last time at which it is known to have changed."""
    statuses = (*pod.status.container_statuses, *pod.status.init_container_statuses)
    stops = [each.state and each.state.terminated for each in statuses]
    times = [epoch_ms(stop and stop.finished_at) for stop in stops]
    if not (times and all(times)):
        times += [epoch_ms(each.last_transition_time) for each in pod.status.conditions]
        times.append(epoch_ms(pod.metadata.deletion_timestamp))
    return max(times)
