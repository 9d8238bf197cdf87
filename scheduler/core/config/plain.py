"""Turns a parsed config into plain dicts and lists, which can be changed and written as YAML again."""

from typing import Any, Final, cast

import yaml

from .document import Mapping, Node, Null, Scalar, Sequence

_UNQUOTED: Final = ("maxapplications", "create", "parent", "enabled", "quotapreemptionenabled", "resourceweights")


def plain(node: Node, typed: bool = False) -> Any:
    """Everything stays text, but for the numbers and flags that may not be quoted."""
    if isinstance(node, Mapping):
        values = ((key, value) for key, value in node.values.items() if not isinstance(value, Null))
        weights = typed and all(isinstance(value, Scalar | Null) for value in node.values.values())
        return {
            key: plain(value, key in _UNQUOTED or (weights and key not in ("name", "value"))) for key, value in values
        }
    if isinstance(node, Sequence):
        return [plain(item) for item in node.items if not isinstance(item, Null)]
    text = cast(Scalar, node).text
    return yaml.safe_load(text) if typed else text
