"""Replace every name in an event by a keyed pseudonym, and drop its free text.

Each field that can hold text has a rule here, and an event with a field that has none is refused. Words are kept only
if they are on a list, so an unforeseen one becomes a pseudonym.
"""

import hmac
import re
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache, partial
from hashlib import sha256
from itertools import chain
from types import UnionType
from typing import Annotated, Any, Final, TypeAlias, Union, cast, get_args, get_origin

from msgspec import structs

from ..common.errors import SchedlogError
from ..common.options import option
from ..journal import Cycle, Journal, Position
from ..journal.checkpoint import Checkpoint
from ..journal.copying import Transfer
from ..scheduler.core import FORCE_TAG, is_forced, scoped_id
from ..scheduler.core.config import PROPERTIES, property_value
from ..schemas import events as ev
from ..schemas.codec import codec_for
from ..schemas.rendering import AMOUNT_FIELDS
from .state_redaction import redacted_records

Rule: TypeAlias = Callable[[Any], Any]

STANDARD_RESOURCES: Final = frozenset(
    {"vcore", "cpu", "memory", "pods", "gpu", "nvidia.com/gpu", "amd.com/gpu"}
    | {"ephemeral-storage", "hugepages-2Mi", "hugepages-1Gi"}
)
_VOCABULARY: Final = (
    "New Accepted Running Completing Resuming Failing Completed Failed Hard Soft wall virtual "
    "scheduled swap restored external incompatible placeholder-timeout leftover guarantee required-node quota "
    "priority reported app-removed node-removed drain-timeout ask-withdrawn placeholder-released no-room preemption "
    "placed withdrawn node-changed ask-changed port-taken outgrown displaced moved expired removed drained timed-out "
    "placeholder completing backoff decommission fifo fair binpacking default fence disabled "
    "provided user tag fixed recovery time-limit planned earlier reserved "
    "job-ahead node-lost quota-lowered overrun no-known-end started no-progress policy-changed cannot-run"
)
_WORDS: Final = frozenset({*_VOCABULARY.split(), *ev.RELEASE_REASONS, *ev.POLICIES, *ev.ROLES, *ev.EVENT_TYPES})
_REFUSAL_CODE: Final = re.compile("[a-z]+(-[a-z]+)*")  # Always the writer's own word, never the sender's.
_RELEASE: Final = re.compile(r"[0-9]+(\.[0-9]+)*")
_INTEGER: Final = re.compile("[+-]?[0-9]+")
_COMPARISONS: Final = ("Gt", "Lt")
_EFFECTS: Final = ("NoSchedule", "NoExecute", "PreferNoSchedule")
_NAME_LABEL: Final = ":name"  # Its value is the node's name.
_RECOVERY_QUEUE: Final = "@recovery@"
_HEX_DIGITS: Final = 20  # Among a billion names, two share a pseudonym less than once in a million logs.
_REMEMBERED_NAMES: Final = 2**15


def _each(rule: Rule) -> Rule:
    return lambda values: list(map(rule, values))


def _always(value: object) -> Rule:
    return lambda _: value


def _holds_text(annotation: object) -> bool:
    if get_origin(annotation) is Annotated:
        return _holds_text(get_args(annotation)[0])
    arguments = get_args(annotation)
    if get_origin(annotation) in (Union, UnionType):
        return any(map(_holds_text, arguments))
    return not set(arguments or [annotation]) <= {int, float, bool, type(None)}


def _tags(tags: dict[str, str]) -> dict[str, str] | None:
    """Keeps only the force tag. What the others meant to the scheduler is in its decisions."""
    return {FORCE_TAG: "true"} if is_forced(tags) else None


def compared_labels(events: Iterable[ev.Event]) -> set[str]:
    """Returns the labels that these events test with Gt or Lt."""
    asks = (event for event in events if isinstance(event, ev.AskSubmitted | ev.AskUpdated))
    tests = (test for ask in asks for group in ask.node_terms or () for term in group for test in term)
    return {test["label"] for test in tests if test["operator"] in _COMPARISONS}


def compared_in_log(retained: Iterable[ev.Event], cycles: Iterable[Cycle]) -> set[str]:
    """Works like `compared_labels`, and decodes only the cycles that may hold such a test."""
    later = (event for cycle in cycles if cycle.may_contain(_COMPARISONS) for event in cycle.events())
    return compared_labels(chain(retained, later))


class Redaction(Transfer):
    """`compared` has the labels that some ask tests with Gt or Lt. Their integer values stay, as amounts do."""

    def __init__(self, key: bytes, parent_head: str, compared: Collection[str] = ()) -> None:
        # The option is worded here and not on import, since only now is it known whether a command is running.
        self.remedy = (
            f"Only a copy redacted from this log with the same {option('key')} can be continued. Name a new log."
        )
        self._key, self._parent_head = key, parent_head
        self._user, self._group = self._namer("user", "*"), self._namer("group", "*")
        self._label, self._value = self._namer("label", _NAME_LABEL), self._namer("value")
        self._node, self._compared = self._namer("node"), compared
        self._effect, self._address = self._namer("effect", *_EFFECTS), self._namer("address", "0.0.0.0")
        self._level = self._namer("q", _RECOVERY_QUEUE)
        self._resource = self._namer("resource", *STANDARD_RESOURCES)
        self._word = self._namer("word", *_WORDS)
        self.rules = self._name_rules() | self._text_rules()
        self._rules_by_type: dict[type[ev.Event], dict[str, Rule]] = {
            **{kind: {"text": str} for kind in (ev.LogOpened, ev.FormatChanged)},  # This text is the schema, and stays.
            # The copy has none of the checkpoints that these name, so they must name none.
            ev.CheckpointTaken: {"checkpoint_seq": _always(-1)},
            ev.AppSubmitted: {"queue": lambda path: self._queue(path.lower())},
            **{kind: {"reason": partial(self._if_shaped, _REFUSAL_CODE)} for kind in (ev.Rejected, ev.Gap, ev.Ignored)},
        }
        self._plans: dict[type[ev.Event], list[tuple[str, Rule]]] = {}

    def _namer(self, kind: str, *kept: str) -> Callable[[str], str]:
        exempt: Collection[str] = {"", *kept}

        @lru_cache(maxsize=_REMEMBERED_NAMES)
        def pseudonym(name: str) -> str:
            if name in exempt:
                return name
            return f"{kind}-{hmac.digest(self._key, f'{kind}:{name}'.encode(), 'sha256').hex()[:_HEX_DIGITS]}"

        return pseudonym

    def _name_rules(self) -> dict[str, Rule]:
        fields_by_rule: list[tuple[Rule, Collection[str]]] = [
            (self._namer("app"), ["app"]),
            (self._namer("key"), ["key", "partner_key"]),
            (self._node, ["node", "partner_node", "required_node"]),
            (_each(self._node), ["nodes"]),
            (lru_cache(_REMEMBERED_NAMES)(self._queue), ["queue", "partner_queue"]),
            (self._user, ["user", "actor", "key_name"]),
            (_each(self._user), ["submit_users", "admin_users", "filter_users"]),
            (self._group, ["charged_group"]),
            (_each(self._group), ["groups", "submit_groups", "admin_groups", "filter_groups"]),
            (self._namer("tasks"), ["task_group"]),
            (self._namer("partition"), ["partition"]),
            (self._namer("id"), ["request_id", "log_id", "inbox_id", "producer"]),
            (self._namer("pattern"), ["user_pattern", "group_pattern"]),
            (self._amounts, [*AMOUNT_FIELDS, "node_weights"]),
            (_each(self._taint), ["taints", "tolerations"]),
            (_each(self._effect), ["tolerated_effects"]),
            (self._labels, ["labels"]),
            (self._selector, ["node_selector"]),
            (_each(_each(_each(self._label_test))), ["node_terms"]),
            (_each(lambda port: port | {"address": self._address(port["address"])}), ["ports"]),
            (self._word, ["reason", "detail", "state", "gang_style", "request_type", "clock", "name"]),
            (self._word, ["sort_policy", "preemption_policy", "node_sort", "policy", "role"]),
            (_each(_each(self._placement_rule)), ["placement_rules"]),
            (self._value, ["value"]),
        ]
        return {name: rule for rule, names in fields_by_rule for name in names}

    def _text_rules(self) -> dict[str, Rule]:
        return {
            "text": _always(""),
            "comment": _always(None),
            "held": _always("redacted"),
            "tags": _tags,
            "properties": self._properties,
            "release": partial(self._if_shaped, _RELEASE),
            # With the length or the hash of a request, a guess at its names could be confirmed.
            "original": _always(b""),
            "original_length": _always(0),
            "original_sha256": _always(sha256().hexdigest()),
            "digests": _always([]),
            "signature": _always(""),
            "signer": _always(None),  # Readers show a signer as proven, and the copy has no signature to prove it.
            "public_key": _always(""),
            "length": _always(0),
            "sha256": _always(""),
            "lost_head": _always(""),
            "checkpoint_sha256": _always(""),
            "archive": self._namer("archive"),
            "origin": _always("derived"),
            "parent_head": _always(self._parent_head),
            # Names break ties, so no engine would decide these events from these inputs. The budget stays, and
            # tells a reader that this scheduler decided the parent.
            "engine": _always(None),
        }

    def _if_shaped(self, shape: re.Pattern[str], text: str) -> str:
        return text if shape.fullmatch(text) else self._word(text)

    def _queue(self, path: str) -> str:
        first, *rest = path.split(".")
        return ".".join([first if first == "root" else self._level(first), *map(self._level, rest)])

    def _amounts(self, amounts: ev.Resources) -> ev.Resources:
        if amounts.keys() <= STANDARD_RESOURCES:
            return amounts
        return {self._resource(name): amount for name, amount in amounts.items()}

    def _taint(self, taint: str) -> str:
        key, equals, value = taint.partition("=")
        effect, colon, rest = key.partition(":")
        key = f"{self._effect(effect)}:{self._label(rest)}" if colon else self._label(key)
        return taint if taint == "*" else key + equals + self._value(value)

    def _value_of(self, label: str, value: str) -> str:
        if label in self._compared and _INTEGER.fullmatch(value):
            return value
        return self._node(value) if label == _NAME_LABEL else self._value(value)

    def _labels(self, labels: dict[str, str]) -> dict[str, str]:
        return {self._label(label): self._value_of(label, value) for label, value in labels.items()}

    def _selector(self, selector: dict[str, list[str]]) -> dict[str, list[str]]:
        return {self._label(label): [self._value_of(label, each) for each in selector[label]] for label in selector}

    def _label_test(self, test: ev.LabelTest) -> ev.LabelTest:
        ((label, values),) = self._selector({test["label"]: test["values"]}).items()
        return {"label": label, "operator": test["operator"], "values": values}

    def _properties(self, properties: dict[str, str]) -> dict[str, str]:
        return dict(
            (name, text)
            if name in PROPERTIES and property_value(name, text) is not None
            else (self._label(name), self._value(text))
            for name, text in properties.items()
        )

    def _placement_rule(self, rule: dict[str, Any]) -> dict[str, Any]:
        redacted = {
            name: value if value is None or isinstance(value, bool) else self._rule_for(name)(value)
            for name, value in rule.items()
        }
        return redacted | ({"value": self._queue(rule["value"].lower())} if rule["name"] == "fixed" else {})

    def _rule_for(self, name: str) -> Rule:
        if name not in self.rules:
            raise SchedlogError(f"There is no rule for redacting the field {name}, so this log cannot be redacted.")
        return self.rules[name]

    def plan(self, event_type: type[ev.Event]) -> list[tuple[str, Rule]]:
        """Returns the fields that change, each with its rule."""
        own = self._rules_by_type.get(event_type, {})
        return [
            (field.name, own.get(field.name) or self._rule_for(field.name))
            for field in structs.fields(event_type)
            if field.name in own or field.name in self.rules or _holds_text(field.type)
        ]

    def redact(self, event: ev.Event) -> None:
        if (plan := self._plans.get(type(event))) is None:
            plan = self._plans[type(event)] = self.plan(type(event))
        if isinstance(event, ev.Input | ev.Refusal) and event.signer is not None:
            # Two keys may use the same id, which must not look like a repeat once the signers are gone.
            event.request_id = event.request_id and scoped_id(event.signer, event.request_id)
            if isinstance(event, ev.Input):
                event.actor = event.signer
        for name, rule in plan:
            if (value := getattr(event, name)) is not None:
                setattr(event, name, rule(value))

    def start(self, checkpoint: Checkpoint) -> Checkpoint:
        """Returns the checkpoint at which the copy begins. Its commit starts a new chain."""
        header = checkpoint.header
        self.redact(commit := header.position().commit)
        position = Position.of(codec_for(header.log_schema).encode(commit), (), header.log_schema)
        events, records = self._redacted(checkpoint), redacted_records(checkpoint.state_records(), self.rules)
        return Checkpoint.of(position, header.latest_ms, position.head, events, records, header.format)

    def _redacted(self, source: Cycle | Checkpoint) -> list[ev.Event]:
        events = source.events()
        for event in events:
            self.redact(event)
        if isinstance(events[0], ev.LogOpened):
            events[0].parent_head = self._parent_head
        return events

    def matches(self, cycle: Cycle, copy: Cycle) -> bool:
        events, stored = self._redacted(cycle), copy.commit
        commit = cast(ev.CycleCommitted, events[-1])
        commit.length, commit.sha256 = stored.length, stored.sha256
        return b"".join(map(cycle.codec.encode, events)) == copy.data

    def append(self, cycle: Cycle, journal: Journal) -> None:
        journal.append(self._redacted(cycle))
