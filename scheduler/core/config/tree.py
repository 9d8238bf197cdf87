"""The queue tree of one partition: each queue's effective settings, and the checks between parents and children."""

from typing import Final

from msgspec import Struct

from ....schemas.base import Resources
from ....schemas.settings import LimitSet, QueueConfigured, TemplateSet
from .bounds import MAX_ACL_CHARS, MAX_EFFECTIVE_CHARS, MAX_LEVELS, MAX_PROPERTY_CHARS, MAX_QUEUES, MIN_BACKOFF_MS
from .document import Mapping, Node, Scalar, Sequence
from .limits import Allowances, Entry, allowances_of, read_entries
from .names import EVERYONE, IS_NAME_OF, NAME_FORMS, RECOVERY_NAME, ROOT, is_queue_name
from .problems import SHORT_BACKOFF, quoted
from .properties import PROPERTIES, floods_log, inheritable, property_value, set_properties, unless_all_zero
from .reader import Reader, chars_of, excess

_KEYS: Final = (
    *("name", "parent", "resources", "maxapplications", "properties"),
    *("adminacl", "submitacl", "childtemplate", "queues", "limits"),
)
_RESOURCE_KEYS: Final = ("max", "guaranteed")
_TEMPLATE_KEYS: Final = ("maxapplications", "properties", "resources")


class _Above(Struct):
    """What a queue's ancestors, root first, hold it to."""

    queues: list[QueueConfigured] = []
    allowances: list[Allowances] = []
    properties: dict[str, str] = {}


class Tree:
    """Reads the queues of one partition."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.queues: dict[str, QueueConfigured] = {}
        self.templates: list[TemplateSet] = []
        self.limits: list[LimitSet] = []

    def read(self, partition: Node, queues: Node | None, limits: Node | None) -> None:
        tops = self.reader.items(queues, "queues")
        name = tops[0].values.get("name") if len(tops) == 1 and isinstance(tops[0], Mapping) else None
        if isinstance(name, Scalar) and name.text.lower() == ROOT:
            place, fields = tops[0], self.reader.fields(tops[0], "a queue", _KEYS)
        else:
            place, fields = partition, dict[str, Node](queues=queues) if isinstance(queues, Sequence) else {}
        shared, own = read_entries(self.reader, limits), read_entries(self.reader, fields.get("limits"))
        if shared and own and [entry.content() for entry in shared] != [entry.content() for entry in own]:
            message = "root's limits differ from the partition's, which are root's too; keep one list"
            self.reader.error(fields["limits"], "limit-partition", message)
        self._queue(ROOT, place, fields, own or shared, _Above())

    def _queue(self, path: str, place: Node, fields: dict[str, Node], limits: list[Entry], above: _Above) -> Resources:
        """Reads a queue and all below it. Returns what it adds to its parent's sum of guarantees."""
        reader = self.reader
        children = reader.items(fields.get("queues"), "queues")
        is_parent = reader.flag(fields.get("parent"), "parent") or bool(children) or path == ROOT
        queue = QueueConfigured(path, leaf=not is_parent, max_apps=reader.max_apps(fields))
        self.queues.setdefault(path, queue)
        self._resources(queue, fields.get("resources"), above)
        self._check_max_apps(queue, place, fields, above)
        set_properties(queue, self._properties(fields.get("properties"), above.properties))
        queue.submit_users, queue.submit_groups = self._acl(fields.get("submitacl"), "submitacl")
        queue.admin_users, queue.admin_groups = self._acl(fields.get("adminacl"), "adminacl")
        if template := fields.get("childtemplate"):
            self._template(queue, template)
        reader.spend(place, 1, MAX_QUEUES, "queues")
        size = len(path) + chars_of(queue.properties, queue.max, queue.guaranteed) + 8 * len(queue.properties)
        reader.spend(place, size, MAX_EFFECTIVE_CHARS, "characters of effective settings")
        allowances = allowances_of(reader, limits, queue, above.allowances)
        self.limits += allowances.values()
        if not children:
            return queue.guaranteed
        below = _Above([*above.queues, queue], [*above.allowances, allowances], inheritable(queue.properties))
        promised = self._children(children, below)
        self._check_promised(promised, place, below)
        return queue.guaranteed or promised

    def _children(self, nodes: list[Node], above: _Above) -> Resources:
        reader = self.reader
        promised: Resources = {}
        if len(above.queues) == MAX_LEVELS:
            reader.error(nodes[0], "too-large", f"the queue tree has over {MAX_LEVELS} levels; flatten it")
            return promised
        for node in nodes:
            fields = reader.fields(node, "a queue", _KEYS)
            if isinstance(node, Mapping):
                path = self._path(above.queues[-1].queue, fields.get("name"), node)
                limits = read_entries(reader, fields.get("limits"))
                for name, amount in self._queue(path, node, fields, limits, above).items():
                    promised[name] = promised.get(name, 0) + amount
        return promised

    def _path(self, parent: str, node: Node | None, queue: Node) -> str:
        name = self.reader.text(node, "a queue's name")
        path = f"{parent}.{name[:65].lower()}"
        if node is None:
            self.reader.error(queue, "queue-name", "this queue has no name; add one")
        elif not isinstance(node, Scalar):
            pass
        elif not is_queue_name(name):
            nest = "; for levels, nest queues" if "." in name else ""
            self.reader.error(node, "queue-name", f"{quoted(name)} is not allowed: {NAME_FORMS['queue']}{nest}")
        elif name.lower() == RECOVERY_NAME:
            self.reader.error(node, "queue-name", f"the name {RECOVERY_NAME} is reserved; choose another")
        elif path in self.queues:
            self.reader.error(node, "dup-queue", f"{quoted(path)} is defined twice (case is ignored); rename one")
        return path

    def _resources(self, queue: QueueConfigured, node: Node | None, above: _Above) -> None:
        reader = self.reader
        fields = reader.fields(node, "resources", _RESOURCE_KEYS)
        most, guaranteed = (reader.resources(fields.get(key), key) for key in _RESOURCE_KEYS)
        if queue.queue == ROOT:
            for key, place in fields.items():
                reader.error(place, "root-resources", f"root always has the whole cluster; remove its {key}")
            return
        queue.max, queue.guaranteed = most, unless_all_zero(guaranteed)
        if over := excess(guaranteed, most):
            message = f"{quoted(queue.queue)} is guaranteed more than its max ({over}); lower it, or raise the max"
            reader.error(fields["guaranteed"], "guaranteed-over-max", message)
        for ancestor in reversed(above.queues):
            if over := excess(most, ancestor.max):
                message = f"this max exceeds that of {quoted(ancestor.queue)} ({over}); lower it, or raise that one"
                reader.error(fields["max"], "max-over-parent", message)
                break

    def _check_promised(self, promised: Resources, place: Node, above: _Above) -> None:
        queue = above.queues[-1]
        bounds = [(queue, "guaranteed", queue.guaranteed), *((each, "max", each.max) for each in above.queues[::-1])]
        for owner, key, most in bounds:
            if over := excess({name: promised[name] for name in most if name in promised}, most):
                message = (
                    f"the guarantees below {quoted(queue.queue)} add up to more than the {key} of "
                    f"{quoted(owner.queue)} ({over}); lower them, or raise that"
                )
                self.reader.error(place, "children-guaranteed", message)
                return

    def _check_max_apps(self, queue: QueueConfigured, place: Node, fields: dict[str, Node], above: _Above) -> None:
        most = above.queues[-1].max_apps if above.queues else 0
        if most and not 0 < queue.max_apps <= most:
            message = f"the parent of {quoted(queue.queue)} has maxapplications {most}; set it here too, and no higher"
            self.reader.error(fields.get("maxapplications", place), "maxapps", message)

    def _properties(self, node: Node | None, inherited: dict[str, str]) -> dict[str, str]:
        reader = self.reader
        mapping = reader.mapping(node, "properties", "{application.sort.policy: fair}")
        properties = dict(inherited)
        for key, value in mapping.values.items():
            text = properties[key] = reader.text(value, "a property's value", MAX_PROPERTY_CHARS)
            if key not in PROPERTIES:
                message = f"the property {quoted(key)} does nothing; {reader.advice(key, PROPERTIES)}"
                reader.warn(mapping.keys[key], "unknown-property", message)
            elif property_value(key, text) is None:
                message = f"{key} cannot be {quoted(text)}, so its default applies; write {PROPERTIES[key].expected}"
                reader.warn(value, "bad-property", message)
            elif floods_log(key, text):
                message = (
                    f"{key} cannot be {quoted(text)}: every back-off is journaled, so one stuck application would "
                    f"flood the log; write {MIN_BACKOFF_MS // 1000}s or more"
                )
                reader.error_if_new(value, SHORT_BACKOFF, message)
        if node and chars_of(properties) > MAX_PROPERTY_CHARS:
            message = f"these properties and the inherited ones have over {MAX_PROPERTY_CHARS:,} characters; drop some"
            reader.error(node, "too-large", message)
            return {}
        return properties

    def _acl(self, node: Node | None, what: str) -> tuple[list[str], list[str]]:
        if node is None:
            return [], []
        text = self.reader.text(node, what, MAX_ACL_CHARS)
        users, _, groups = text.partition(" ")
        if " " in groups:
            self.reader.error(node, "acl", f'{what} has more than one space; write it like "ann,bo ops,ml"')
            return [], []
        if EVERYONE in (users, groups, text.strip()):
            return [EVERYONE], []
        if users.endswith(",") and groups:
            self.reader.warn(node, "acl-entry", f"{quoted(groups)} comes after the space, so it names groups")
        return self._acl_names(node, "user", users), self._acl_names(node, "group", groups)

    def _acl_names(self, node: Node, kind: str, text: str) -> list[str]:
        names = dict.fromkeys(filter(None, text.split(",")))
        if skipped := [name for name in names if not IS_NAME_OF[kind](name)]:
            more = f" and {len(skipped) - 1} more" if skipped[1:] else ""
            self.reader.warn(node, "acl-entry", f"this ACL skips {quoted(skipped[0])}{more}: {NAME_FORMS[kind]}")
        return [name for name in names if IS_NAME_OF[kind](name)]

    def _template(self, queue: QueueConfigured, node: Node) -> None:
        reader = self.reader
        fields = reader.fields(node, "childtemplate", _TEMPLATE_KEYS)
        resources = reader.fields(fields.get("resources"), "resources", _RESOURCE_KEYS)
        most, guaranteed = (reader.resources(resources.get(key), key, ignored=queue.leaf) for key in _RESOURCE_KEYS)
        properties = {key: text for key, text in self._properties(fields.get("properties"), {}).items() if text}
        template = TemplateSet(queue.queue, most, guaranteed, reader.max_apps(fields), properties)
        if queue.leaf:
            reader.warn(node, "leaf-template", "a leaf's childtemplate does nothing; add `parent: true`, or remove it")
        elif template != TemplateSet(queue.queue):
            self.templates.append(template)
