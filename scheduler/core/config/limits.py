"""User and group limits: read, checked on their own queue, and checked against the queues above."""

from typing import Final

from msgspec import Struct

from ....schemas.base import Resources
from ....schemas.settings import LimitSet, QueueConfigured
from .bounds import MAX_CONFIG_BYTES, MAX_EFFECTIVE_CHARS, MAX_LIMITS
from .document import Mapping, Node
from .names import EVERYONE, IS_NAME_OF, NAME_FORMS
from .problems import quoted
from .reader import Reader, chars_of, excess

_KEYS: Final = ("users", "groups", "maxresources", "maxapplications", "limit")

Allowances = dict[tuple[str, str], LimitSet]  # One queue's, by "user" or "group" and name.


class Entry(Struct):
    """One item of a `limits` list. It is `sound` if it was read without an error."""

    place: Node
    label: str
    names: list[tuple[str, str, Node]]
    max: Resources
    max_apps: int
    sound: bool

    def content(self) -> object:
        return self.label, [(kind, name) for kind, name, _ in self.names], self.max, self.max_apps


def _read_entry(reader: Reader, node: Node) -> Entry:
    errors = len(reader.errors)
    fields = reader.fields(node, "a limit", _KEYS)
    label = reader.text(fields.get("limit"), "limit", MAX_CONFIG_BYTES)
    names = [(kind, *named) for kind in IS_NAME_OF for named in reader.names(fields.get(f"{kind}s"), f"{kind}s")]
    most, max_apps = reader.resources(fields.get("maxresources"), "maxresources"), reader.max_apps(fields)
    entry = Entry(node, label, names, most, max_apps, sound=len(reader.errors) == errors)
    if isinstance(node, Mapping) and not names:
        reader.error(node, "limit-nobody", "this limit is for nobody; add users or groups")
    if entry.sound and most and not any(most.values()):
        reader.error(fields["maxresources"], "limit-empty", "maxresources is all zeros; raise one, or remove it")
    elif entry.sound and not most and not max_apps:
        reader.error(node, "limit-empty", "this limit sets nothing; add maxresources or maxapplications")
    return entry


def read_entries(reader: Reader, node: Node | None) -> list[Entry]:
    return [_read_entry(reader, item) for item in reader.items(node, "limits")]


def _check_name(reader: Reader, kind: str, name: str, place: Node, earlier: Allowances, groups: int) -> None:
    if name != EVERYONE and not IS_NAME_OF[kind](name):
        reader.error(place, "limit-name", f'{quoted(name)} is neither "*" nor a {kind}: {NAME_FORMS[kind]}')
    if (kind, name) in earlier:
        reader.error(place, "limit-dup", f"{kind} {quoted(name)} already has a limit on this queue; keep one")
    elif (kind, EVERYONE) in earlier:
        reader.error(place, "limit-order", f'{kind} {quoted(name)} comes after {kind} "*"; put "*" last')
    elif kind == "group" and name == EVERYONE and not groups:
        reader.error(place, "limit-lone-wildcard", 'group "*" needs a limit for a named group before it; add one')


def _over_queue(entry: Entry, queue: QueueConfigured) -> str | None:
    if 0 < queue.max_apps < entry.max_apps:
        return f"maxapplications {entry.max_apps} > {queue.max_apps}"
    return excess(entry.max, queue.max)


def _over_ancestor(entry: Entry, kind: str, name: str, above: list[Allowances]) -> str | None:
    for compared in (name, EVERYONE):
        if ancestors := [limit for allowances in reversed(above) if (limit := allowances.get((kind, compared)))]:
            break
    else:
        return None
    for limit in ancestors:
        over = excess(entry.max, limit.max)
        if limit is ancestors[0] and limit.max_apps and entry.sound and not 0 < entry.max_apps <= limit.max_apps:
            over = f"set maxapplications, to at most {limit.max_apps}"
        if over:
            return f"{kind} {quoted(name)} gets more here than {quoted(compared)} has on {quoted(limit.queue)}: {over}"
    return None


def allowances_of(reader: Reader, entries: list[Entry], queue: QueueConfigured, above: list[Allowances]) -> Allowances:
    """Returns the limits of one queue. `above` holds those of its ancestors, root first."""
    allowances: Allowances = {}
    groups = 0
    for entry in entries:
        size = len(entry.names) * (len(queue.queue) + chars_of(entry.max))
        reader.spend(entry.place, size, MAX_EFFECTIVE_CHARS, "characters of effective settings")
        reader.spend(entry.place, len(entry.names), MAX_LIMITS, "user and group limits")
        if over := _over_queue(entry, queue):
            reader.error(entry.place, "limit-over-queue", f"this limit exceeds its queue's own ({over}); lower it")
        for kind, name, place in entry.names:
            _check_name(reader, kind, name, place, allowances, groups)
            if over := _over_ancestor(entry, kind, name, above):
                reader.error(place, "limit-over-ancestor", over)
            limit = LimitSet(queue.queue, max=entry.max, max_apps=entry.max_apps)
            if kind == "user":
                limit.user = name
            else:
                limit.charged_group, limit.rank = name, groups
                groups += 1
            allowances.setdefault((kind, name), limit)
    return allowances
