"""Keeps the log's queues, limits and partition settings in step with what YuniKorn's dumps show."""

import json
from collections import defaultdict
from functools import lru_cache
from typing import Any, Final, TypeVar, cast

from msgspec import structs

from ....scheduler.core import ROOT, Limit
from ....scheduler.core.config import ConfigError, PartitionConfig, parse_config
from ....schemas import events as ev
from ...importing.import_writer import ImportWriter
from ...importing.options import Imported
from .dumps import Dump, positive

E = TypeVar("E", bound=ev.Decision)

_USERS_OWN_KEYS: Final = ("properties", "max", "guaranteed", "maxresources", "resourceweights")


def _as_written(value: Any) -> Any:
    """Turns a dump's config back into queues.yaml. A dump spells the keys as Go does, and fills in empty ones."""
    if isinstance(value, list):
        return [_as_written(item) for item in cast("list[Any]", value)]
    if not isinstance(value, dict):
        return value
    fields = {key.lower(): item for key, item in cast("dict[str, Any]", value).items()}
    fields = {key: item if key in _USERS_OWN_KEYS else _as_written(item) for key, item in fields.items()}
    return {key: item for key, item in fields.items() if item not in (None, "", {}, [])}


@lru_cache(maxsize=4)
def _parsed(text: str, partition: str) -> PartitionConfig | str:
    try:
        return parse_config(text, partition)
    except ConfigError as error:
        return str(error)


def _bare(event: E) -> E:
    return structs.replace(event, seq=0, time=0, cause_seq=None, inferred=None)


class Queues:
    """Records a queue's settings, template and limits whenever they differ from those in the log."""

    def __init__(self, writer: ImportWriter, imported: Imported) -> None:
        self._writer, self._state, self._imported = writer, writer.state, imported
        self._dump: Dump | None = None
        self._config: PartitionConfig | None = None
        self._configured: dict[str, ev.QueueConfigured] = {}
        self._templates: dict[str, ev.TemplateSet] = {}
        self._limits = defaultdict[str, list[ev.LimitSet]](list)

    def _read_config(self, dump: Dump) -> PartitionConfig | None:
        if dump is not self._dump:
            self._dump, self._config = dump, None
            if partitions := (dump.config or {}).get("Partitions"):
                text = json.dumps({"partitions": _as_written(partitions)}, sort_keys=True, ensure_ascii=False)
                parsed = _parsed(text, dump.partition)
                if isinstance(parsed, PartitionConfig):
                    self._config = parsed
                else:
                    self._imported.adjusted.add("a dump's configuration was not understood; quotas kept", parsed)
            self._configured = {each.queue: each for each in self._config.queues} if self._config else {}
            self._templates = {each.queue: each for each in self._config.templates} if self._config else {}
            self._limits.clear()
            for limit in self._config.limits if self._config else ():
                self._limits[limit.queue].append(limit)
        return self._config

    def described(self, path: str, dump: Dump) -> ev.QueueConfigured:
        self._read_config(dump)
        queue = dump.queues[path]
        settings = self._configured.get(path) or ev.QueueConfigured(path, properties=queue.properties or {})
        return structs.replace(
            settings,
            leaf=queue.is_leaf and path != ROOT,
            dynamic=not queue.is_managed,
            draining=queue.status == "Draining",
            # The root's is the cluster's capacity. A zero elsewhere forbids the type.
            max={} if path == ROOT else {name: max(0, n) for name, n in sorted((queue.max_resource or {}).items())},
            guaranteed=positive(queue.guaranteed_resource),
            max_apps=queue.max_running_apps,
        )

    def put(self, settings: ev.QueueConfigured, dump: Dump | None = None, inferred: bool | None = None) -> None:
        """Records the queue's settings. A dump adds its template, its limits and the partition's settings."""
        path, state = settings.queue, self._state
        config = self._read_config(dump) if dump else None
        if parent := path.rpartition(".")[0]:
            self._writer.ensure_queue(parent, leaf=False, inferred=True)
            self.change(parent, inferred=True, leaf=False)
        elif config is None:
            self._writer.ensure_queue(path, inferred=inferred)
        if path not in state.queues or _bare(state.queues[path].settings) != _bare(settings):
            self._record(settings, inferred)
        if config is not None:
            self._put_rules(path, inferred)
            if state.partition is None or (path == ROOT and _bare(state.partition) != config.settings):
                self._record(config.settings, inferred)

    def change(self, path: str, inferred: bool | None = None, **changes: Any) -> None:
        settings = _bare(self._state.queues[path].settings)
        if (changed := structs.replace(settings, **changes)) != settings:
            self._record(changed, inferred)

    def _put_rules(self, path: str, inferred: bool | None) -> None:
        queue = self._state.queues[path]
        template = self._templates.get(path)
        if (queue.template and _bare(queue.template)) != template:
            self._record(template or ev.TemplateSet(path), inferred)
        held: dict[tuple[str | None, str | None], Limit] = {}
        held.update({(user, None): limit for user, limit in queue.user_limits.items()})
        held.update({(None, group): limit for group, limit in queue.group_limits.items()})
        for wanted in self._limits[path]:
            limit = held.pop((wanted.user, wanted.charged_group), None)
            if limit is None or (limit.max.amounts, limit.max_apps) != (wanted.max, wanted.max_apps):
                self._record(wanted, inferred)
        for user, group in held:
            self._record(ev.LimitRemoved(path, user, group), inferred)

    def remove(self, path: str, inferred: bool | None = None) -> bool:
        queue = self._state.queues.get(path)
        if queue is None or queue.parent is None or queue.apps or queue.children:
            return False
        self._record(ev.QueueRemoved(path), inferred)
        return True

    def _record(self, event: ev.Decision, inferred: bool | None) -> None:
        self._writer.record(structs.replace(event, inferred=inferred))
