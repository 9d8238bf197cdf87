"""Things that come due at a time, earliest first."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from sortedcontainers import SortedList

Item = TypeVar("Item", bound=Hashable)


class Alarms(Generic[Item]):
    def __init__(self) -> None:
        self._entries: dict[Item, tuple[int, int, Item]] = {}
        self._ordered: SortedList[tuple[int, int, Item]] = SortedList()
        self.earliest: int | None = None

    def set(self, item: Item, time: int, seq: int) -> None:
        """`seq` settles ties, and is different for each item."""
        self.cancel(item)
        entry = self._entries[item] = (time, seq, item)
        self._ordered.add(entry)
        if self.earliest is None or time < self.earliest:
            self.earliest = time

    def cancel(self, item: Item) -> None:
        entry = self._entries.pop(item, None)
        if entry is not None:
            self._ordered.remove(entry)
            if entry[0] == self.earliest:
                self.earliest = self._ordered[0][0] if self._entries else None

    def due(self, now: int) -> list[Item]:
        """They stay set."""
        if self.earliest is None or self.earliest > now:
            return []
        return [item for _, _, item in self._ordered.islice(0, self._ordered.bisect_left((now + 1,)))]  # pyright: ignore[reportArgumentType]
