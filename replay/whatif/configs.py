"""Changes the configs that a what-if loads: another file in place of them, or one quota on top of each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Final, TypeAlias

from msgspec import structs

from ...common.errors import SchedlogError
from ...common.names import find_queue, queue_path
from ...common.options import option
from ...common.times import iso_time
from ...common.wording import some
from ...scheduler.core import ROOT
from ...scheduler.core.config import ConfigError, parse_config, plain_config
from ...schemas import events as ev
from ...schemas.quantities import parse_quantity
from ...workloads.model import Application, Change
from ..shrink.configs import write_config
from .baseline import written_amount
from .options import Quota, named

Entry: TypeAlias = dict[str, Any]

_BUILT_IN: Final = """
partitions:
  - name: default
    placementrules: [{name: fixed, value: root.default}]
    queues: [{name: root, submitacl: "*", queues: [{name: default}]}]
"""


def texts_in(changes: list[Change]) -> list[str]:
    return [change.request.text for change in changes if isinstance(change.request, ev.ConfigLoaded)]


def replaced(changes: list[Change], from_ms: int, text: str) -> list[Change]:
    """Loads one config at `from_ms`, and none after it."""
    earlier = [change for change in changes if change.at_ms < from_ms]
    later = (change for change in changes[len(earlier) :] if not isinstance(change.request, ev.ConfigLoaded))
    return [*earlier, Change(from_ms, ev.ConfigLoaded(text)), *later]


def edited(changes: list[Change], from_ms: int, edit: Callable[[str, int], str]) -> list[Change]:
    """Edits the config that is in force at `from_ms`, and each later one. `edit` is also told the time of the load."""
    earlier = [change for change in changes if change.at_ms < from_ms]
    later = changes[len(earlier) :]
    if not texts_in([change for change in later if change.at_ms == from_ms and not change.turn]):
        in_force = [_BUILT_IN, *texts_in(earlier)][-1]
        if (text := edit(in_force, from_ms)) != in_force:
            earlier.append(Change(from_ms, ev.ConfigLoaded(text)))
    return earlier + [
        replace(change, request=structs.replace(change.request, text=edit(change.request.text, change.at_ms)))
        if isinstance(change.request, ev.ConfigLoaded)
        else change
        for change in later
    ]


class QuotaEditor:
    """Sets quotas in any config. `seen` has the first settings of each queue of the unchanged run."""

    def __init__(
        self, quotas: list[Quota], partition: str | None, texts: list[str], seen: Mapping[str, ev.QueueConfigured]
    ) -> None:
        self._partition = partition
        self._seen = {each.queue: each for text in texts for each in parse_config(text, partition).queues} | {**seen}
        self._quotas = quotas
        for quota in quotas:
            if find_queue(quota.queue, self._seen, f"{named(quota.keyword)}: the log has no queue") == ROOT:
                raise SchedlogError(f"{named(quota.keyword)}: root always has the whole cluster. Change the nodes.")

    def __call__(self, text: str, time_ms: int) -> str:
        config, document = parse_config(text, self._partition), plain_config(text)
        may_create = any(chain[0]["create"] for chain in config.settings.placement_rules)
        paths = {queue.queue for queue in config.queues}
        quotas = [quota for quota in self._quotas if may_create or quota.queue in paths]
        if not quotas or document is None:
            return text
        name = config.settings.partition
        partition = next(each for each in document["partitions"] if (each.get("name") or "default").lower() == name)
        tops = partition.setdefault("queues", [])
        root = tops[0] if len(tops) == 1 and tops[0]["name"].lower() == ROOT else partition
        for quota in quotas:
            _set_quota(self._entry(root, quota.queue), quota)
        try:
            parse_config(text := write_config(document), self._partition)
        except ConfigError as error:
            options = " and ".join(dict.fromkeys(named(quota.keyword) for quota in quotas))
            raise SchedlogError(
                f"With {options}, the config of {iso_time(time_ms)} is not valid: {error.problems[0].message}."
            ) from None
        return text

    def _entry(self, root: Entry, path: str) -> Entry:
        """Finds a queue's entry. One that placement made on demand gets an entry, with the settings that it had."""
        if path == ROOT:
            return root
        above, _, name = path.rpartition(".")
        parent = self._entry(root, above)
        children: list[Entry] = parent.setdefault("queues", [])
        if found := next((child for child in children if child["name"].lower() == name), None):
            return found
        seen = self._seen[path]
        entry: Entry = {"name": name, "parent": not seen.leaf, "maxapplications": parent.get("maxapplications", 0)}
        if seen.dynamic:
            amounts = {"max": seen.max, "guaranteed": seen.guaranteed}
            entry["resources"] = {key: {r: written_amount(r, n) for r, n in of.items()} for key, of in amounts.items()}
            entry.update(maxapplications=seen.max_apps or entry["maxapplications"], properties=dict(seen.properties))
        children.append(entry)
        return entry


def refuse_accounts(quotas: list[Quota], apps: list[Application]) -> None:
    """Explains a quota that names a Slurm account of an import, if the account has no queue of that name."""
    queues = {app.request.queue or "" for app in apps}
    for quota in quotas:
        if any(f"{queue}.".startswith(f"{quota.queue}.") for queue in queues):
            continue
        accounts = ((app.request.queue or "", (app.request.tags or {}).get("slurm/account")) for app in apps)
        if used := sorted({queue for queue, account in accounts if account and queue_path(account) == quota.queue}):
            raise SchedlogError(
                f"{named(quota.keyword)} takes a queue, and the jobs of that Slurm account are in {some(used)}. "
                f"An import with {option('queue', 'root.{Account}')} has a queue for each account."
            )


def _upper_bounds(entry: Entry) -> Iterator[Entry]:
    """Yields the maxes and limits of a queue and of all below it."""
    yield entry.get("resources", {}).get("max", {})
    for limit in entry.get("limits", ()):
        yield limit.get("maxresources", {})
    for child in entry.get("queues", ()):
        yield from _upper_bounds(child)


def _set_quota(entry: Entry, quota: Quota) -> None:
    resource, written = quota.resource, written_amount(quota.resource, quota.amount)
    key = "max" if quota.keyword == "max" else "guaranteed"
    entry.setdefault("resources", {}).setdefault(key, {})[resource] = written
    if key == "max":  # A config may not allow more below the queue, and nothing there could get more anyway.
        for bound in _upper_bounds(entry):
            if resource in bound and parse_quantity(resource, str(bound[resource])) > quota.amount:
                bound[resource] = written


def with_placement_tags(apps: list[Application], texts: list[str], partition: str | None) -> list[Application]:
    """Gives an import's applications the tags by which these configs place, where the source did not record them.

    Such a source tells only where an application ran. A rule that placed it there by a tag, such as its namespace,
    found the name of that queue in the tag, and a parent rule found the path of the queue above.
    """
    chains = [chain for text in texts for chain in parse_config(text, partition).settings.placement_rules]
    levels = {rule["value"]: level for chain in chains for level, rule in enumerate(chain) if rule["name"] == "tag"}
    if not levels:
        return apps

    def tagged(app: Application) -> Application:
        request = app.request
        parts, known = (request.queue or "").split("."), {name.lower() for name in request.tags or ()}
        tags = {
            name: ".".join(parts[:-level]) if level else parts[-1]
            for name, level in levels.items()
            if name not in known and level < len(parts) - 1
        }
        return replace(app, request=structs.replace(request, tags=(request.tags or {}) | tags)) if tags else app

    return [*map(tagged, apps)]
