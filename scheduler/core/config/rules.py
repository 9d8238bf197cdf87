"""Placement rules as written, normalised and checked against the queue tree. placement.py runs them."""

import re
from typing import Final

from ....schemas.settings import PlacementRule, QueueConfigured
from .bounds import MAX_LEVELS, MAX_RULE_BYTES, MAX_RULES
from .document import Mapping, Node
from .meaning import plain_rule
from .names import IS_NAME_OF, NAME_FORMS, ROOT, is_qualified, is_queue_name, pattern_search
from .problems import quoted
from .reader import Reader

_NAMES: Final = ("provided", "user", "fixed", "tag")
_PATTERN_SIGN: Final = re.compile(r"[$^*+?()\[{}|]")


def _filter_side(reader: Reader, kind: str, entries: list[tuple[str, Node]]) -> tuple[list[str], str | None]:
    """Reads the users or the groups of a filter, which are exact names or a pattern."""
    if len(entries) == 1 and _PATTERN_SIGN.search(entries[0][0]):
        pattern, place = entries[0]
        try:
            pattern_search(pattern)
        except ValueError as error:
            message = f'{quoted(pattern)} is not an RE2 pattern ({error}); ".*" matches every {kind}'
            reader.error(place, "rule-filter", message)
        return [], pattern
    for name, place in entries:
        if IS_NAME_OF[kind](name):
            continue
        if len(entries) == 1:
            reader.error(place, "rule-filter", f"{quoted(name)} is neither a pattern nor a name: {NAME_FORMS[kind]}")
        else:
            reader.warn(
                place, "filter-entry", f"{quoted(name)} is skipped: it is no {kind}, and a pattern stands alone"
            )
    return [name for name, _ in entries if IS_NAME_OF[kind](name)], None


def _value_problem(name: str, value: str, has_parent: bool) -> str | None:
    if name in ("fixed", "tag") and not value:
        return f"a {name} rule needs a value: the name of a {'tag' if name == 'tag' else 'queue'}"
    if name != "fixed":
        return None
    if not all(map(is_queue_name, value.split("."))):
        return f"{quoted(value)} is not a queue path: {NAME_FORMS['queue']}"
    if has_parent and is_qualified(value.lower()):
        return f"{quoted(value)} starts at root, so this rule cannot have a parent rule; remove one or the other"
    return None


def _read_rule(reader: Reader, node: Node, fields: dict[str, Node]) -> PlacementRule:
    name = reader.text(fields.get("name"), "a rule's name").lower()
    value = reader.text(fields.get("value"), "a rule's value")
    if name not in _NAMES and isinstance(node, Mapping):
        message = f"there is no rule named {quoted(name)}; {reader.advice(name, _NAMES)}"
        reader.error(fields.get("name", node), "rule-name", message)
    if message := _value_problem(name, value, "parent" in fields):
        reader.error(fields.get("value", node), "rule-value", message)
    screen = reader.fields(fields.get("filter"), "a filter", ("type", "users", "groups"))
    mode = reader.text(screen.get("type"), "a filter's type").lower()
    if mode not in ("", "allow", "deny"):
        reader.error(screen["type"], "rule-filter", f"a filter's type cannot be {quoted(mode)}; write allow or deny")
    users, groups = reader.names(screen.get("users"), "users"), reader.names(screen.get("groups"), "groups")
    reader.spend(node, 1, MAX_RULES, "placement rules")
    size = sum(len(text.encode()) + 2 for text in (value, *(entry for entry, _ in users + groups)))
    reader.spend(node, size, MAX_RULE_BYTES, "bytes of rule values and filters")
    user_names, user_pattern = _filter_side(reader, "user", users)
    group_names, group_pattern = _filter_side(reader, "group", groups)
    return PlacementRule(
        name=name,
        value=value.lower() if name in ("fixed", "tag") else "",
        create=reader.flag(fields.get("create"), "create"),
        deny=mode == "deny",
        filtered=bool(users or groups),
        filter_users=user_names,
        filter_groups=group_names,
        user_pattern=user_pattern,
        group_pattern=group_pattern,
    )


def _target_problem(chain: list[PlacementRule], queues: dict[str, QueueConfigured]) -> str | None:
    """Says what is wrong with the path that the innermost `fixed` rules spell."""
    path, rest = ROOT, list(chain)
    while rest and rest[-1]["name"] == "fixed":
        value = rest.pop()["value"]
        path = value if is_qualified(value) else f"{path}.{value}"
    if len(rest) == len(chain):
        return None
    if path.count(".") + 1 + len(rest) > MAX_LEVELS:
        return f"this rule leads to a queue over {MAX_LEVELS} levels deep; shorten its path"
    if queue := queues.get(path):
        if rest and queue.leaf:
            return f"this rule places below {quoted(path)}, which is a leaf; give that queue `parent: true`"
        if not rest and not queue.leaf:
            return f"this rule places in {quoted(path)}, which is a parent; name a leaf"
        return None
    if not chain[0]["create"]:
        return f"this rule leads to {quoted(path)}, which is not configured; add that queue, or `create: true`"
    while path not in queues:
        path = path.rpartition(".")[0]
    if queues[path].leaf:
        return f"this rule creates queues below {quoted(path)}, which is a leaf; give that queue `parent: true`"
    return None


def _read_chain(reader: Reader, start: Node, queues: dict[str, QueueConfigured]) -> list[PlacementRule]:
    errors = len(reader.errors)
    chain: list[PlacementRule] = []
    node: Node | None = start
    while node:
        fields = reader.fields(node, "a rule", ("name", "create", "value", "parent", "filter"))
        chain.append(_read_rule(reader, node, fields))
        node = fields.get("parent")
    unreadable = any(error.code != "rule-filter" for error in reader.errors[errors:])
    if not unreadable and (message := _target_problem(chain, queues)):
        reader.error(start, "rule-target", message)
    return chain


def read_rules(reader: Reader, node: Node | None, queues: dict[str, QueueConfigured]) -> list[list[PlacementRule]]:
    """With no rules written, an application gets the queue that it asks for, if that exists."""
    chains = [_read_chain(reader, item, queues) for item in reader.items(node, "placementrules")]
    return chains or [[plain_rule("provided")]]
