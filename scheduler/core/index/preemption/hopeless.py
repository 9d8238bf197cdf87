"""Keeps a preemptor blocked until some node could hold it, however much other tenants' work comes and goes."""

from collections.abc import Hashable, Iterable

from ...state import Node, Queue, State
from ...vectors import Vector
from ..tokens import LastingTokens, Token, Tokens
from .victims import Level, Victims

_Needs = LastingTokens[tuple[Vector, int]]  # By size, and by priority at one level.


class HopelessAsks:
    """The classes for which no node has room, even without all the victims that they may take from it."""

    def __init__(self, state: State, tokens: Tokens, victims: Victims) -> None:
        self._state, self._tokens, self._victims = state, tokens, victims
        self.classes = LastingTokens[Hashable]()
        self._sizes = LastingTokens[Vector]()
        self._needs: dict[Queue, dict[Level, _Needs]] = {}
        self._added = 0

    def add(self, key: Hashable, size: Vector, priorities: dict[Level, int], quotas: Iterable[Queue]) -> Token:
        """Returns a token that ends when a node could hold the size, or one of the queues has more quota."""
        self._added += 1
        causes = [self._sizes[size], *map(self._tokens.of, quotas)]
        for level, priority in priorities.items():
            causes.append(self._needs.setdefault(level.queue, {}).setdefault(level, _Needs())[size, priority])
        for cause in causes:
            cause.wake_at_end(key, self._wake)
        return self.classes[key]

    def _wake(self, key: Hashable) -> None:
        self.classes.end([key])
        self._tokens.rearranged = True  # Cursors may have passed the class.

    def clear(self) -> None:
        for key in list(self.classes):
            self._wake(key)
        self._sizes, self._needs, self._added = LastingTokens[Vector](), {}, 0

    def check(self, node: Node, guests: Iterable[Queue]) -> None:
        """Wakes the classes that a changed node could hold. `guests` are the queues that have work on it."""
        if self._added > 4 * len(self._state.asks):  # Most of what it holds is then of asks that have gone.
            self.clear()
        free = node.free
        self._sizes.end([size for size in self._sizes if size.fits(free)])
        for queue in guests:
            for level, needs in self._needs.get(queue, {}).items():
                if needs and (victims := self._victims.on(node, level)):
                    most = free + sum([ask.size.packed for _, ask in victims])
                    for size, priority in [need for need in needs if need[0].fits(most)]:
                        if size.fits(free + sum([ask.size.packed for rank, ask in victims if rank <= priority])):
                            needs.end([(size, priority)])
