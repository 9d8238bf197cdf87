"""A queues.yaml for work that names its own queues: each is made on demand, unless its settings are known."""

import json
from collections.abc import Iterable
from typing import Any

from ..scheduler.core.config.names import DEFAULT_PARTITION, ROOT
from ..schemas.events import QueueConfigured, Resources
from ..schemas.quantities import VCORE


def has_settings(queue: QueueConfigured) -> bool:
    """The root's max is only the size of the cluster."""
    return bool(queue.max_apps or queue.properties or (queue.queue != ROOT and (queue.max or queue.guaranteed)))


def _amounts(amounts: Resources) -> dict[str, str]:
    return {name: f"{amount}m" if name == VCORE else str(amount) for name, amount in amounts.items()}


def open_config(queues: Iterable[QueueConfigured] = (), partition: str | None = None, node_sort: str = "fair") -> str:
    """JSON, which is YAML too. Anyone may submit anywhere."""
    entries: dict[str, dict[str, Any]] = {ROOT: {"name": ROOT, "submitacl": "*"}}

    def entry_of(path: str) -> dict[str, Any]:
        if path not in entries:
            parent, _, name = path.rpartition(".")
            entries[path] = {"name": name}
            entry_of(parent or ROOT).setdefault("queues", []).append(entries[path])
        return entries[path]

    for queue in queues:
        entry = entry_of(queue.queue)
        entry.update(parent=not queue.leaf, maxapplications=queue.max_apps, properties=queue.properties)
        if queue.queue != ROOT:
            entry["resources"] = {"max": _amounts(queue.max), "guaranteed": _amounts(queue.guaranteed)}
    settings = {
        "name": partition or DEFAULT_PARTITION,
        "nodesortpolicy": {"type": node_sort},
        "placementrules": [{"name": "provided", "create": True}],
        "queues": [entries[ROOT]],
    }
    return json.dumps({"partitions": [settings]})
