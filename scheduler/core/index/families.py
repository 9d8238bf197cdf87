"""Sorts many kinds of ask into families that differ only in size, so that one test can rule out a whole family."""

from collections.abc import Hashable, Iterable, Iterator
from functools import reduce

from msgspec import structs

from ..vectors import Lanes
from .epochs import PAST
from .kinds import Kind


class Family:
    def __init__(self) -> None:
        self.kinds: dict[Kind, None] = {}
        self.untested: list[Kind] = []  # Members not known to be stuck,
        self.tested_in = PAST  # in this epoch.
        self._floor: Kind | None = None

    def floor(self, lanes: Lanes) -> Kind:
        """A kind no larger than any member. If it cannot move, none can."""
        if self._floor is None:
            self._floor = member = next(iter(self.kinds))
            if len(self.kinds) > 1:
                least = reduce(lanes.smaller, (kind.size.packed for kind in self.kinds))
                size = lanes.vector(lanes.unpack(least))
                self._floor = structs.replace(member, size=size, stuck=PAST, judged_in=None)
        return self._floor

    def witnesses(self) -> Iterable[Kind]:
        """The kinds whose being stuck shows that all members are."""
        return (self._floor,) if self._floor is not None and self._floor.stuck.is_current else self.kinds

    def note(self, lanes: Lanes, kind: Kind) -> None:
        """Of a kind that joins or leaves: one that is above the floor in every type does not move it."""
        mask = kind.size.mask
        if self._floor is not None and lanes.positive(kind.size.packed - self._floor.size.packed) != mask:
            self._floor = None


class Families:
    def __init__(self, lanes: Lanes, kinds: Iterable[Kind]) -> None:
        self._lanes = lanes
        self.by_key: dict[Hashable, Family] = {}
        for kind in kinds:
            self.add(kind)

    def add(self, kind: Kind) -> None:
        if kind.family is None:
            return
        family = self.by_key.get(kind.family) or self.by_key.setdefault(kind.family, Family())
        family.kinds[kind] = None
        family.tested_in = PAST
        family.note(self._lanes, kind)

    def drop(self, kind: Kind) -> None:
        if kind.family is None:
            return
        family = self.by_key[kind.family]
        del family.kinds[kind]
        family.note(self._lanes, kind)
        if not family.kinds:
            del self.by_key[kind.family]

    def witnesses(self) -> Iterator[Kind]:
        for family in self.by_key.values():
            yield from family.witnesses()
