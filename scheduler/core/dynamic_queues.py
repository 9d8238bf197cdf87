"""The settings of queues that placement creates: a template's, overwritten by the application's tags."""

from typing import Final

import msgspec
from msgspec import Struct, structs

from ...schemas.base import Resources
from ...schemas.quantities import MAX_AMOUNT
from ...schemas.settings import QueueConfigured
from .config.bounds import MAX_RESOURCE_NAME_CHARS, MAX_RESOURCE_TYPES
from .config.properties import parse_count, set_properties, unless_all_zero
from .state import Queue

MAX_APPS_TAG: Final = "namespace.resourcemaxapps"
MAX_TAG: Final = "namespace.resourcequota"
GUARANTEED_TAG: Final = "namespace.resourceguaranteed"
# Where deep JSON overflows the stack depends on the caller, so it is refused by a count instead.
_MOST_BRACKETS: Final = MAX_RESOURCE_TYPES + 2


class _Quantity(Struct):
    value: int = 0


class _Quota(Struct):
    resources: dict[str, _Quantity]


def tag_quota(text: str | None) -> Resources:
    """Returns the amounts in a tag; nothing if they are malformed, out of range or all zero."""
    if not text or text.count("{") + text.count("[") > _MOST_BRACKETS:
        return {}
    try:
        amounts = {name: each.value for name, each in msgspec.json.decode(text, type=_Quota).resources.items()}
    except (msgspec.DecodeError, UnicodeError):
        return {}
    in_range = all(0 <= value <= MAX_AMOUNT and len(name) <= MAX_RESOURCE_NAME_CHARS for name, value in amounts.items())
    return unless_all_zero(amounts) if in_range else {}


def with_tags(leaf: QueueConfigured, tags: dict[str, str]) -> QueueConfigured | None:
    """Returns a dynamic leaf's settings after these tags (named in lower case), or None if nothing changes."""
    max_apps = (MAX_APPS_TAG in tags and parse_count(tags[MAX_APPS_TAG])) or leaf.max_apps
    quota = tag_quota(tags.get(MAX_TAG)), tag_quota(tags.get(GUARANTEED_TAG))
    most, guaranteed = quota if any(quota) else (leaf.max, leaf.guaranteed)
    if (max_apps, most, guaranteed) == (leaf.max_apps, leaf.max, leaf.guaranteed):
        return None
    return structs.replace(leaf, seq=0, time=0, cause_seq=None, max_apps=max_apps, max=most, guaranteed=guaranteed)


def new_queues(ancestor: Queue, path: str, tags: dict[str, str]) -> list[QueueConfigured]:
    """Returns each missing level from `ancestor`, the deepest that exists, down to the leaf `path`."""
    leaf = QueueConfigured(path, dynamic=True)
    above: Queue | None = ancestor
    while above is not None and above.template is None:
        above = above.parent
    if template := above and above.template:
        leaf.max, leaf.guaranteed, leaf.max_apps = template.max, unless_all_zero(template.guaranteed), template.max_apps
        set_properties(leaf, template.properties)
    queues = [with_tags(leaf, tags) or leaf]
    while (path := path.rpartition(".")[0]) != ancestor.path:
        queues.append(QueueConfigured(path, leaf=False, dynamic=True))
    return queues[::-1]
