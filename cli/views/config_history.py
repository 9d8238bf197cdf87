"""One change of the configuration."""

import json
from typing import Any, Final

from ... import api
from ..output import print_line, print_lines

_HEADINGS: Final = {
    "loaded": "loaded",
    "built-in": "set with no file",
    "tags": "set by the tags of",
    "rejected": "REJECTED",
    "ignored": "ignored",
}


def print_change(change: "api.ConfigChange") -> None:
    what = " ".join(filter(None, [_HEADINGS[change.kind], change.app]))
    actor = f", claimed actor {change.actor}" if change.actor else "" if change.kind == "built-in" else ", no actor"
    print_line(f"#{change.seq}  {api.any_time(change.time)}  {what}{actor}", "bold")
    if change.comment:
        print_line(f"  comment: {change.comment}")
    if change.reason:
        code, text = f"[{change.reason}]", change.text or ""
        print_lines(f"  {line}" for line in (text if code in text else f"{code} {text}").rstrip().split("\n"))
    elif not change.differences:
        print_line("  no effective setting changed")
    print_lines(f"  {_difference_line(difference)}" for difference in change.differences)


def _difference_line(difference: "api.Difference") -> str:
    of, queue, name, resource = difference.of, difference.queue, difference.name, difference.resource
    subject = f"limit of {of} {name} in {queue}" if name else f"{of} {queue}" if queue else of
    if difference.setting == "exists":
        return f"{subject}: {'added' if difference.after else 'removed'}"
    values = [difference.before, difference.after]
    if difference.setting == "placement_rules":
        values = [rules and ", then ".join(" under ".join(map(_rule_text, rule)) for rule in rules) for rules in values]
    before, after = (_value_text(value, resource) for value in values)
    return f"{subject}: {' '.join(filter(None, [difference.setting, resource]))} {before} -> {after}"


def _rule_text(rule: dict[str, Any]) -> str:
    """Only what is set, so that a change stands out."""
    options = [
        name if value is True else f"{name} {json.dumps(value, ensure_ascii=False)}"
        for name, value in rule.items()
        if value and name != "name"
    ]
    return f"{rule['name']}({', '.join(options)})" if options else rule["name"]


def _value_text(value: object, resource: str | None) -> str:
    if value is None:
        return "none"
    if resource is not None and isinstance(value, int):
        return api.format_amount(resource, value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
