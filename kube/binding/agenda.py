"""The things that may differ between the cluster and the log, in the order in which to look at them."""

import asyncio
import heapq
from collections import OrderedDict
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, TypeAlias


class Kind(IntEnum):
    """Work that has or had a node comes first, so that a node opens, and a pod waits, with all usage known."""

    CONFIG = 0
    BUDGETS = 1  # The disruption budgets of a namespace.
    PLACED = 2  # A key that is bound, allocated or gone.
    NODE = 3
    APP = 4
    WAITING = 5  # The key of a pod that has no node yet.


class Item(NamedTuple):
    kind: Kind
    name: str = ""


Rank: TypeAlias = tuple[int, int]


class Agenda:
    """An item is on it at most once. Waiting pods leave it by rank, so a backlog reaches the log in its own order."""

    def __init__(self) -> None:
        self._marked = {kind: OrderedDict[str, None]() for kind in Kind}
        self._ranked: list[tuple[Rank, str]] = []
        self._timers: dict[Item, asyncio.TimerHandle] = {}
        self._last = Kind.WAITING
        self.has_news = asyncio.Event()

    def __len__(self) -> int:
        return sum(map(len, self._marked.values()))

    def mark(self, item: Item, rank: Rank = (0, 0)) -> None:
        names = self._marked[item.kind]
        if item.name not in names:
            names[item.name] = None
            if item.kind is Kind.WAITING:
                heapq.heappush(self._ranked, (rank, item.name))
            self.has_news.set()

    def mark_later(self, item: Item, delay_s: float) -> None:
        """Only the earliest time is kept. Whoever wanted a later one asks again when the item is looked at."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(item):
            if timer.when() <= loop.time() + delay_s:
                return
            timer.cancel()
        self._timers[item] = loop.call_later(delay_s, self._ring, item)

    def _ring(self, item: Item) -> None:
        del self._timers[item]
        self.mark(item)

    def take(self, most: int) -> Iterator[Item]:
        """Removes and yields the items of one round, the most urgent first."""
        self._last = Kind.WAITING
        for _ in range(most):
            kind = next((kind for kind, names in self._marked.items() if names), None)
            if kind is None or kind > self._last:
                return
            names = self._marked[kind]
            name = heapq.heappop(self._ranked)[1] if kind is Kind.WAITING else next(iter(names))
            del names[name]
            yield Item(kind, name)

    def end_round_with(self, kind: Kind) -> None:
        """Keeps later kinds for the next round, when the log will have answered."""
        self._last = min(self._last, kind)
