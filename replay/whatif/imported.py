"""Recovers the set-up of an imported log, as far as its source recorded it."""

from ...schemas import events as ev
from ...workloads.model import Change
from ...workloads.queue_config import has_settings, open_config


class RecordedQueues:
    """Stands in for the configuration until the log has one of its own."""

    def __init__(self, partition: str | None, changes: list[Change]) -> None:
        self._partition, self._changes = partition, changes
        self._queues: dict[str, ev.QueueConfigured] = {}
        self._plain: dict[str, ev.QueueConfigured] = {}  # With no settings: named only if they have limits.
        self._limits: dict[tuple[str, str | None, str | None], ev.LimitSet] = {}
        self._node_sort = "fair"
        self._preemption: dict[str, bool] | None = None
        self._due: tuple[int, int] | None = None  # The time of a load that is still to be written, and its place.
        self._text = ""
        self._superseded = False

    def see(self, event: ev.Event) -> None:
        if isinstance(event, ev.ConfigLoaded) or (self._due and event.time != self._due[0]):
            self.settle()
        if isinstance(event, ev.ConfigLoaded):
            self._superseded = True
        elif isinstance(event, ev.PartitionConfigured):
            self._node_sort = event.node_sort
            switches = {"enabled": event.preemption_enabled, "quotapreemptionenabled": event.quota_preemption_enabled}
            self._preemption = None if event.preemption_enabled and not event.quota_preemption_enabled else switches
        elif isinstance(event, ev.LimitSet):
            self._limits[event.queue, event.user, event.charged_group] = event
        elif isinstance(event, ev.LimitRemoved):
            self._limits.pop((event.queue, event.user, event.charged_group), None)
        elif isinstance(event, ev.QueueConfigured):
            if has_settings(event):
                self._queues[event.queue] = event
            else:
                self._plain[event.queue] = event
                if not self._queues.pop(event.queue, None):
                    return
        if not self._superseded:
            self._due = self._due or (event.time, len(self._changes))

    def settle(self) -> None:
        """Makes one load for all of a moment's settings, where the first stood. Call it at the log's end too."""
        if self._due is None:
            return
        (time_ms, place), self._due = self._due, None
        limited = {path: self._plain[path] for path, _, _ in self._limits if path in self._plain}
        queues = (limited | self._queues).values()
        text = open_config(queues, self._partition, self._node_sort, self._limits.values(), self._preemption)
        if text != self._text:
            self._text = text
            self._changes.insert(place, Change(time_ms, ev.ConfigLoaded(text)))
