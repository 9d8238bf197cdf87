"""Sorts many kinds of ask into families that differ only in size, so that one test can rule out a whole family."""

from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from typing import Final

from msgspec import structs

from ..vectors import ResourceLayout
from .epochs import PAST
from .kinds import Kind

# Past this many, testing each after every change costs more than putting those that are stuck aside.
MANY_FAMILIES: Final = 32


class Family:
    def __init__(self) -> None:
        self.kinds: dict[Kind, None] = {}
        self.untested: list[Kind] = []  # Members not known to be stuck,
        self.tested_in = PAST  # in this epoch.
        self._floor: Kind | None = None
        self.has_lost = False  # A member has left since the floor was found, so it may be lower than need be.

    def floor(self, lanes: ResourceLayout) -> Kind:
        """A kind no larger than any member. If it cannot move, none can."""
        if len(self.kinds) == 1:
            return next(iter(self.kinds))
        if self._floor is None:
            least = reduce(lanes.smaller, (kind.size.packed for kind in self.kinds))
            size, member = lanes.of_packed(least), next(iter(self.kinds))
            self._floor = structs.replace(member, size=size, is_floor=True, stuck=PAST, judged_in=None)
            self.has_lost = False
        return self._floor

    def witnesses(self) -> Iterable[Kind]:
        """The kinds whose being stuck shows that all members are."""
        return (self._floor,) if self._floor is not None and self._floor.stuck.is_current else self.kinds

    def note(self, kind: Kind) -> None:
        """Of a kind that joins."""
        if self._floor is not None and not self._floor.size.fits(kind.size.packed):
            self._floor = None

    def raise_floor(self) -> None:
        """Worth its cost once the floor could move and no member could."""
        if self.has_lost:
            self._floor = None


class Families:
    def __init__(self, kinds: Iterable[Kind]) -> None:
        self.by_key: dict[Hashable, Family] = {}
        for kind in kinds:
            self.add(kind)

    def add(self, kind: Kind) -> None:
        if kind.family is None:
            return
        family = self.by_key.get(kind.family) or self.by_key.setdefault(kind.family, Family())
        family.kinds[kind] = None
        family.tested_in = PAST
        family.note(kind)

    def drop(self, kind: Kind) -> None:
        if kind.family is None:
            return
        family = self.by_key[kind.family]
        del family.kinds[kind]
        family.has_lost = True
        if not family.kinds:
            del self.by_key[kind.family]

    def witnesses(self) -> Iterator[Kind]:
        for family in self.by_key.values():
            yield from family.witnesses()
