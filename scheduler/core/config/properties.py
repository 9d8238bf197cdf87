"""Queue properties: which are known, which are inherited, and the setting that each one gives."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Final, NamedTuple

from ....schemas.base import Resources
from ....schemas.quantities import MAX_AMOUNT
from ....schemas.settings import QueueConfigured
from .bounds import MIN_BACKOFF_MS

_NANOSECONDS: Final = {
    "ns": 1,
    **dict.fromkeys(["us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"], 10**3),
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_DURATION_PART: Final = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
_LONGEST_VALUE: Final = 100


def _duration_ms(text: str) -> int | None:
    parts = _DURATION_PART.findall(text)
    if "".join(number + unit for number, unit in parts) != text.removeprefix("+"):
        return None
    nanoseconds = sum(math.floor(Fraction(number) * _NANOSECONDS[unit]) for number, unit in parts)
    return -(-nanoseconds // 10**6) if 0 < nanoseconds <= MAX_AMOUNT else None


def _offset(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[-+]?[0-9]+", text) and -(2**31) <= int(text) < 2**31 else None


def parse_count(text: str) -> int | None:
    """Returns a decimal number from 0 to 2^63-1, or None."""
    return int(text) if re.fullmatch(r"[0-9]{1,40}", text) and int(text) <= MAX_AMOUNT else None


def _any_case(**meanings: object) -> Callable[[str], object]:
    return lambda text: meanings.get(text.lower())


class Property(NamedTuple):
    """A queue property that the scheduler understands."""

    setting: str
    parse: Callable[[str], object]  # None for a bad value.
    expected: str


_BACKOFF_DELAY: Final = "application.unschedasks.backoff.delay"
_DURATION: Final = "a duration above zero, such as 30s or 1m30s"
PROPERTIES: Final = {
    "application.sort.policy": Property(
        "sort_policy", {"fifo": "fifo", "fair": "fair", "stateaware": "fifo"}.get, "fifo or fair, in lower case"
    ),
    "application.sort.priority": Property(
        "sort_by_priority", _any_case(enabled=True, disabled=False), "enabled or disabled"
    ),
    "priority.policy": Property("priority_fence", _any_case(default=False, fence=True), "default or fence"),
    "priority.offset": Property("priority_offset", _offset, "a whole number that fits 32 bits"),
    "preemption.policy": Property(
        "preemption_policy",
        _any_case(default="default", fence="fence", disabled="disabled"),
        "default, fence or disabled",
    ),
    "preemption.delay": Property("preemption_delay_ms", _duration_ms, _DURATION),
    "quota.preemption.delay": Property("quota_delay_ms", _duration_ms, _DURATION),
    "application.unschedasks.backoff": Property("backoff_asks", parse_count, "a whole number, 0 or more"),
    _BACKOFF_DELAY: Property("backoff_delay_ms", _duration_ms, _DURATION),
}


@lru_cache(maxsize=256)
def property_value(key: str, text: str) -> object:
    """Returns what a known property's text means, or None if it means nothing."""
    return PROPERTIES[key].parse(text) if len(text) <= _LONGEST_VALUE else None


def floods_log(key: str, text: str) -> bool:
    """A back-off is the only timer that sets itself again with no request in between."""
    return key == _BACKOFF_DELAY and (_duration_ms(text) or MIN_BACKOFF_MS) < MIN_BACKOFF_MS


def inheritable(properties: dict[str, str]) -> dict[str, str]:
    """Returns the properties that a configured child starts from."""
    kept_back = ["priority.policy", "priority.offset"]
    if properties.get("preemption.policy", "").lower() != "disabled":
        kept_back.append("preemption.policy")
    return {key: text for key, text in properties.items() if key not in kept_back}


def set_properties(queue: QueueConfigured, properties: dict[str, str]) -> None:
    """Gives a new event its properties and the settings that follow from them. A bad value leaves the default."""
    queue.properties = properties
    for key, text in properties.items():
        if key in PROPERTIES and (value := property_value(key, text)) is not None:
            setattr(queue, PROPERTIES[key].setting, value)


def unless_all_zero(amounts: Resources) -> Resources:
    return amounts if any(amounts.values()) else {}
