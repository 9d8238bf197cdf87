"""One change of the configuration."""

import json
from typing import Final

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
        print_lines(f"  {line}" for line in f"[{change.reason}] {change.text}".rstrip().split("\n"))
    elif not change.differences:
        print_line("  no effective setting changed")
    print_lines(f"  {_difference_line(difference)}" for difference in change.differences)


def _difference_line(difference: "api.Difference") -> str:
    of, queue, name, resource = difference.of, difference.queue, difference.name, difference.resource
    subject = f"limit of {of} {name} in {queue}" if name else f"{of} {queue}" if queue else of
    if difference.setting == "exists":
        return f"{subject}: {'added' if difference.after else 'removed'}"
    before, after = (_value_text(value, resource) for value in (difference.before, difference.after))
    return f"{subject}: {' '.join(filter(None, [difference.setting, resource]))} {before} -> {after}"


def _value_text(value: object, resource: str | None) -> str:
    if value is None:
        return "none"
    if resource is not None and isinstance(value, int):
        return api.format_amount(resource, value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
