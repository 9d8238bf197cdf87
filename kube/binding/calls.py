"""Makes changes to the cluster in the background, so that a slow one delays no other."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Final, NamedTuple

from ..actions import Denied, Outcome, Unknown
from ..monitor import Monitor
from .agenda import Agenda, Item, Kind
from .back_off import BackOff

_AT_ONCE: Final = 16


class _Call(NamedTuple):
    key: str
    purpose: str
    make: Callable[[], Awaitable[Outcome]]


class Calls:
    """Even a call that worked is followed by a pause, since the watch shows its effect only a little later."""

    def __init__(self, agenda: Agenda, monitor: Monitor) -> None:
        self._agenda, self._monitor = agenda, monitor
        self._queue = asyncio.Queue[_Call]()
        self._under_way: set[tuple[str, str]] = set()
        self._back_off = BackOff(first_s=0.5, longest_s=30)

    def start(self, key: str, purpose: str, make: Callable[[], Awaitable[Outcome]]) -> None:
        """Makes a call, unless the same one is under way or was made lately. The key is looked at again afterwards."""
        if pause_s := self._back_off.remaining_s((key, purpose)):
            self._agenda.mark_later(Item(Kind.PLACED, key), pause_s)
        elif not self.is_under_way(key, purpose):
            self._under_way.add((key, purpose))
            self._queue.put_nowait(_Call(key, purpose, make))

    def is_under_way(self, key: str, purpose: str) -> bool:
        return (key, purpose) in self._under_way

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_AT_ONCE)))

    async def _work(self) -> None:
        while True:
            key, purpose, make = await self._queue.get()
            try:
                if isinstance(outcome := await make(), Denied | Unknown):
                    self._monitor.log.warning("call failed", purpose=purpose, key=key, problem=outcome.message)
            except Exception as error:  # One bad object must not stop the rest.
                self._monitor.log.error("call failed", purpose=purpose, key=key, problem=repr(error))
            self._under_way.remove((key, purpose))
            self._back_off.start((key, purpose))
            self._agenda.mark(Item(Kind.PLACED, key))
