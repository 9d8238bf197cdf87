"""Lists who changed which quota, read from the scheduler's logged conclusions. No configuration is parsed."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from msgspec import structs

from ..common.times import any_time
from ..schemas import events as ev
from ..schemas.quantities import json_amount
from .timeline import Timeline

Kind: TypeAlias = Literal["loaded", "built-in", "tags", "rejected", "ignored"]
Values: TypeAlias = dict[tuple[str, str | None], Any]  # By setting and, in a quota, resource.

# Parts of the type names. A refused load has "ConfigLoaded" as its `request_type`.
_MARKERS: Final = ("Config", "QueueRemoved", "LimitSet", "LimitRemoved", "TemplateSet")
_SETTINGS: Final = ev.QueueConfigured | ev.TemplateSet | ev.LimitSet | ev.PartitionConfigured
_NOT_SETTINGS: Final = frozenset({"seq", "time", "cause_seq", "queue", "user", "charged_group"})
_STRING: Final = r'"(?:[^"\\]++|\\.)*+"'
_STRING_OR_MEMBER: Final = re.compile(rf"({_STRING})(?:\s*:\s*({_STRING}))?")


class _Subject(NamedTuple):
    kind: str
    queue: str | None = None
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Difference:
    """`of` is queue, template, user, group or partition. None means not set; amounts are in stored units.

    The setting `exists` says that the subject came or went.
    """

    of: str
    queue: str | None
    name: str | None
    setting: str
    resource: str | None
    before: Any
    after: Any

    def to_json(self) -> dict[str, Any]:
        document = asdict(self)
        for side in ("before", "after"):
            if self.resource is not None and document[side] is not None:
                document[side] = json_amount(self.resource, document[side])
        return document


@dataclass(slots=True)
class ConfigChange:
    """`signer` is proven, while `actor` and `comment` are the sender's claims.

    A refusal has `reason` and `text`; a change by tags has `app`.
    """

    seq: int
    time: int
    kind: Kind
    actor: str | None = None
    comment: str | None = None
    app: str | None = None
    reason: str | None = None
    text: str | None = None
    differences: list[Difference] = field(default_factory=list[Difference])
    signer: str | None = None

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__slots__}
        return fields | {"time": any_time(self.time), "differences": [each.to_json() for each in self.differences]}


def _subject(event: Any) -> _Subject:
    if isinstance(event, ev.PartitionConfigured):
        return _Subject("partition")
    if isinstance(event, ev.LimitSet | ev.LimitRemoved):
        if event.user is not None:
            return _Subject("user", event.queue, event.user)
        return _Subject("group", event.queue, event.charged_group)
    return _Subject("template" if isinstance(event, ev.TemplateSet) else "queue", event.queue)


def _values(event: ev.Event | None) -> Values:
    """Returns an event's settings, without those that are at their defaults."""
    if event is None or not isinstance(event, _SETTINGS):
        return {}
    values: Values = {} if isinstance(event, ev.TemplateSet | ev.PartitionConfigured) else {("exists", None): True}
    for member in structs.fields(event):
        name, value = member.name, getattr(event, member.name)
        if name in ("max", "guaranteed"):
            values.update({(name, resource): amount for resource, amount in value.items()})
        elif name == "properties" and isinstance(event, ev.QueueConfigured):
            continue  # What they mean is in the other fields.
        elif name not in _NOT_SETTINGS and value not in (member.default, [], {}):
            values[name, None] = value
    return values


def _differences(subject: _Subject, old: ev.Event | None, new: ev.Event) -> Iterator[Difference]:
    before, after = _values(old), _values(new)
    for key in before | after:
        if before.get(key) != after.get(key):
            setting, resource = key
            sides = [values.get(key) for values in (before, after)]
            if resource is None and setting != "max_apps" and old is not None and isinstance(new, _SETTINGS):
                sides = [getattr(event, setting) for event in (old, new)]  # A default is shown as its value.
            yield Difference(*subject, setting, resource, sides[0], sides[1])


def _sent(event: ev.Event, kind: Kind, request: ev.Input) -> ConfigChange:
    return ConfigChange(event.seq, event.time, kind, request.actor, request.comment, signer=request.signer)


def _refused(event: ev.Refusal) -> ConfigChange:
    """The quoted request may be cut short or malformed, so its claims are picked out and it is not parsed whole."""
    claims: dict[str, str] = {}
    for name, value in _STRING_OR_MEMBER.findall(event.original.decode(errors="replace")):
        if value and name in ('"actor"', '"comment"'):
            with suppress(ValueError):
                claims[name[1:-1]] = json.loads(value).encode(errors="replace").decode()
    kind = "rejected" if isinstance(event, ev.Rejected) else "ignored"
    actor, comment = claims.get("actor"), claims.get("comment")
    return ConfigChange(
        event.seq, event.time, kind, actor, comment, reason=event.reason, text=event.text, signer=event.signer
    )


def _changes_in(events: list[ev.Event], in_force: dict[_Subject, ev.Event]) -> list[ConfigChange]:
    changes: list[ConfigChange] = []
    load: ConfigChange | None = None
    submission: ev.AppSubmitted | None = None
    for event in events:
        if isinstance(event, ev.ConfigLoaded):
            changes.append(load := _sent(event, "loaded", event))
        elif isinstance(event, ev.AppSubmitted):
            submission = event
        elif isinstance(event, ev.Refusal) and event.request_type == ev.ConfigLoaded.__name__:
            changes.append(_refused(event))
        elif isinstance(event, _SETTINGS | ev.LimitRemoved | ev.QueueRemoved):
            subject = _subject(event)
            old = in_force.pop(subject, None)
            if isinstance(event, _SETTINGS):
                in_force[subject] = event
            elif isinstance(event, ev.QueueRemoved):
                in_force.pop(_Subject("template", event.queue), None)
            if load is None and isinstance(event, ev.QueueConfigured) and event.dynamic:
                if submission and (old or _has_quota_tags(submission)) and (event.leaf or old):
                    change = _sent(event, "tags", submission)
                    change.app, change.differences = submission.app, list(_differences(subject, old, event))
                    changes.append(change)
                continue
            if load is None and not isinstance(event, ev.QueueRemoved):
                changes.append(load := ConfigChange(event.seq, event.time, "built-in"))
            if load is not None:
                load.differences += _differences(subject, old, event)
            if isinstance(event, ev.PartitionConfigured):
                load = None
    return changes


def _has_quota_tags(submission: ev.AppSubmitted) -> bool:
    return any(name.lower().startswith("namespace.resource") for name in submission.tags or ())


def _in_force_at_start(retained: list[ev.Event], in_force: dict[_Subject, ev.Event]) -> Iterator[ConfigChange]:
    """Gives the last load before the log's start. What it replaced is gone, so it lists all the settings in force."""
    _changes_in(retained, in_force)
    if not in_force:
        return
    if load := next((event for event in reversed(retained) if isinstance(event, ev.ConfigLoaded)), None):
        change = _sent(load, "loaded", load)
    else:
        first = next(iter(in_force.values()))
        change = ConfigChange(first.seq, first.time, "built-in")
    for subject, event in in_force.items():
        if not isinstance(event, ev.QueueConfigured) or not event.dynamic:
            change.differences += _differences(subject, None, event)
    yield change


def config_history(timeline: Timeline) -> Iterator[ConfigChange]:
    """Decodes only the cycles that may hold a setting."""
    in_force: dict[_Subject, ev.Event] = {}
    yield from _in_force_at_start(timeline.retained, in_force)
    for cycle in timeline.cycles():
        if any(map(cycle.may_contain_part, _MARKERS)):
            yield from _changes_in(cycle.events(), in_force)
