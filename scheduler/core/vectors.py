"""Resource vectors packed into one integer, so that adding or comparing them is one operation.

Each resource type has a lane of bits. Packed vectors add and subtract as plain integers, and a lane may be negative.
Adding a guard bit to each lane stops borrows between lanes; the bit survives exactly where the lane is not negative.

For example, with lanes of four bits, the room (5, 2) less the size (3, 4) is (2, -2). Adding the guard 8 to each
lane gives (10, 6). The first lane still has its guard bit and the second has lost it, so the size fits in the first
type only. One addition and one mask thus compare every type at once, where a dict would need a loop.

A mask is a set of resource types, written as their guard bits.
"""

from typing import Final

from msgspec import Struct

from ...schemas.events import Resources
from ...schemas.quantities import MAX_AMOUNT

MAX_RESOURCE_TYPES: Final = 512  # In the whole life of a log.

_GUARD_BIT: Final = 66  # Room for a few 63-bit totals in one sum.
_LANE_BITS: Final = 68
AMOUNT: Final = (1 << _GUARD_BIT) - 1  # `packed >> shift & AMOUNT` reads a lane, if no lane is negative.
_BIAS: Final = 1 << _GUARD_BIT
_BIASED: Final = _BIAS | AMOUNT
_MAX_INTERNED: Final = 100_000


class Vector(Struct, eq=False, gc=False):
    """Amounts that do not change: an ask's size, a node's capacity, a max."""

    amounts: Resources
    packed: int
    mask: int  # The guard bits of the types that it names.
    need: int  # It fits `room` where `room + need` has guard bits.
    lanes: tuple[tuple[int, int], ...]  # (shift, amount) of the types that it names.

    def fits(self, room: int) -> bool:
        """Says whether `room` has enough of each type that this vector names. Other types may even be negative."""
        return (room + self.need) & self.mask == self.mask

    def lacking(self, room: int) -> list[str]:
        """Names the types in which it does not fit `room`."""
        lanes = zip(self.amounts, self.lanes, strict=True)
        return [name for name, (shift, _) in lanes if not room + self.need >> shift + _GUARD_BIT & 1]

    def fits_under(self, cap: "Vector", used: int) -> bool:
        """Says whether it fits under a cap with `used` taken. A type that the cap does not name is unlimited."""
        mask = self.mask & cap.mask
        return (cap.packed - used + self.need) & mask == mask


NOTHING: Final = Vector({}, 0, 0, 0, ())


def only(packed: int, mask: int) -> int:
    """Returns the lanes that `mask` guards, of a vector with no negative lane.

    Subtracting a lane's lowest bit from its guard bit sets all the bits between, which selects the lane's amount.
    """
    return packed & mask - (mask >> _GUARD_BIT)


class ResourceLayout:
    """Gives each resource type its lane, and does the arithmetic that needs to know them all.

    A type keeps its lane for ever, so packed totals stay valid when a new type appears.
    """

    def __init__(self) -> None:
        self.shifts: dict[str, int] = {}  # In name order.
        self.sort_by_name = True  # Whether packed vectors compare as their amounts in name order do.
        self._guards = 0
        self._overflows = 0  # The bits of amounts past 64 bits.
        self._interned: dict[tuple[tuple[str, int], ...], Vector] = {}

    def __getstate__(self) -> dict[str, object]:
        """Leaves the shared vectors out of a snapshot, since they are only a cache."""
        return {**vars(self), "_interned": {}}

    def vector(self, amounts: Resources) -> Vector:
        """Returns the vector of these amounts. Equal amounts share one, which saves memory and packing.

        A new type gets a lane, and that changes the state. So only `apply` may pass a type that the log has not
        seen.
        """
        key = tuple(amounts.items())
        vector = self._interned.get(key)
        if vector is None:
            if len(self._interned) >= _MAX_INTERNED:
                self._interned.clear()
            vector = self._interned[key] = self._pack(dict(sorted(key)))
        return vector

    def of_packed(self, packed: int) -> Vector:
        """Returns a vector that names the types that are not zero."""
        return self.vector(self.unpack(packed))

    def _pack(self, amounts: Resources) -> Vector:
        """Packs amounts that are in name order.

        New types get their lanes in reverse, so the first name has the highest bits and packed vectors usually sort
        by name. `need` has a guard for every lane up to its highest, so that a negative lane below cannot borrow
        from it.
        """
        for name in reversed(amounts):
            if name not in self.shifts:
                self._add_lane(name)
        packed = mask = 0
        lanes: list[tuple[int, int]] = []
        for name, amount in amounts.items():
            shift = self.shifts[name]
            packed += amount << shift
            mask |= 1 << shift + _GUARD_BIT
            lanes.append((shift, amount))
        guards_below = self._guards & (1 << mask.bit_length()) - 1
        return Vector(amounts, packed, mask, guards_below - packed, tuple(lanes))

    def _add_lane(self, name: str) -> None:
        shift = len(self.shifts) * _LANE_BITS
        self._guards |= 1 << shift + _GUARD_BIT
        self._overflows |= AMOUNT - MAX_AMOUNT << shift
        self.shifts = dict(sorted([*self.shifts.items(), (name, shift)]))
        self.sort_by_name &= next(iter(self.shifts)) == name

    def unpack(self, packed: int) -> Resources:
        """Returns the amounts by name, without the zeros.

        The guards are added first, so that a negative lane does not take one from the lane above it.
        """
        amounts: Resources = {}
        if packed:
            biased = packed + self._guards
            for name, shift in self.shifts.items():
                if amount := (biased >> shift & _BIASED) - _BIAS:
                    amounts[name] = amount
        return amounts

    def amount(self, packed: int, name: str) -> int:
        """Reads one type from a vector with no negative lane."""
        return packed >> self.shifts[name] & AMOUNT if name in self.shifts else 0

    def by_name(self, packed: int) -> int:
        """Returns a number that compares as the amounts do in name order, of a vector with no negative lane."""
        key = 0
        for shift in self.shifts.values():
            key = key << _LANE_BITS | packed >> shift & AMOUNT
        return key

    def not_negative(self, packed: int) -> int:
        """Returns the guard bits of the lanes that are 0 or more."""
        return packed + self._guards & self._guards

    def positive(self, packed: int) -> int:
        """Returns the guard bits of the lanes that are above 0."""
        return self.not_negative(packed - (self._guards >> _GUARD_BIT))

    def at_least_zero(self, packed: int) -> int:
        """Replaces each negative amount with zero, by keeping only the lanes whose guard bit survives."""
        biased = packed + self._guards
        kept = biased & self._guards
        return biased & kept - (kept >> _GUARD_BIT)

    def larger(self, first: int, second: int) -> int:
        """Returns the larger amount of each type."""
        if first == second:
            return first
        biased = first - second + self._guards  # This is `at_least_zero`, without the cost of a call.
        kept = biased & self._guards
        return second + (biased & kept - (kept >> _GUARD_BIT))

    def smaller(self, first: int, second: int) -> int:
        """Returns the smaller amount of each type."""
        return first - self.at_least_zero(first - second)

    def shortfall(self, size: Vector, room: int) -> int:
        """Returns what `room` lacks, in the types of `size`."""
        return only(self.at_least_zero(size.packed - room), size.mask)

    def is_familiar(self, amounts: Resources, total: int) -> bool:
        """Says whether the same amounts were taken before, and adding them keeps a total within 64 bits.

        Most requests repeat an earlier size, so this spares them the checks that go through each type.
        """
        vector = self._interned.get(tuple(amounts.items()))
        return vector is not None and not total + vector.packed & self._overflows

    def overflowing(self, total: int, amounts: Resources) -> str | None:
        """Returns a type in which adding `amounts` would take a total past 64 bits."""
        first = None  # In name order, since equal maps must get equal answers.
        for name, amount in amounts.items():
            shift = self.shifts.get(name)
            if shift is not None and (total >> shift & AMOUNT) + amount > MAX_AMOUNT:
                first = min(name, first or name)
        return first

    def has_room_for(self, names: "Resources | set[str]") -> bool:
        """Says whether these types can all get a lane. Each lane makes every total longer, so they are limited."""
        shifts = self.shifts
        if len(shifts) + len(names) <= MAX_RESOURCE_TYPES:
            return True
        return len(shifts) + sum(name not in shifts for name in names) <= MAX_RESOURCE_TYPES
