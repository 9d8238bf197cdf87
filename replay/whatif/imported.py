"""The set-up of an imported log, as far as its source recorded it."""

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
        self._latest: Change | None = None
        self._text = ""
        self._superseded = False

    def see(self, event: ev.Event) -> None:
        if isinstance(event, ev.ConfigLoaded):
            self._superseded = True
        elif isinstance(event, ev.PartitionConfigured):
            self._node_sort = event.node_sort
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
            self._load(event.time)

    def _load(self, time_ms: int) -> None:
        """One load a moment, before all else of that moment."""
        limited = {path: self._plain[path] for path, _, _ in self._limits if path in self._plain}
        text = open_config((limited | self._queues).values(), self._partition, self._node_sort, self._limits.values())
        if text == self._text:
            return
        self._text = text
        if self._latest and self._latest.at_ms == time_ms:
            self._latest.request = ev.ConfigLoaded(text)
        else:
            self._latest = Change(time_ms, ev.ConfigLoaded(text))
            self._changes.append(self._latest)
