"""Spaces out the attempts at anything that keeps failing."""

import time
from collections.abc import Hashable
from typing import NamedTuple


class _Pause(NamedTuple):
    length_s: float
    ends: float


class BackOff:
    """Each pause for a key is twice the last. A key is forgotten once it has long been quiet."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s, self._longest_s = first_s, longest_s
        self._pauses: dict[Hashable, _Pause] = {}
        self._swept = time.monotonic()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._pauses

    def start(self, key: Hashable) -> float:
        """Starts the key's next pause, and returns its length."""
        now = time.monotonic()
        if now - self._swept > self._longest_s:
            self._pauses = {key: each for key, each in self._pauses.items() if now - each.ends < self._longest_s}
            self._swept = now
        last = self._pauses.get(key)
        length_s = min(2 * last.length_s, self._longest_s) if last else self._first_s
        self._pauses[key] = _Pause(length_s, now + length_s)
        return length_s

    def remaining_s(self, key: Hashable) -> float:
        return max(0, pause.ends - time.monotonic()) if (pause := self._pauses.get(key)) else 0
