"""Finds the node that lacks the least for an ask, in k-d trees over the nodes' free room.

A tree does not change shape. New entries make a new one, which absorbs those that are no larger, and an entry that is
out of date is dropped when a search meets it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from itertools import count
from math import lcm
from typing import Final

from ..state import Node
from ..vectors import AMOUNT, ResourceLayout, Vector

Entry = tuple[float, str, int, Node]  # Rank, name and free room: sorts in node order.
_Item = tuple[float, str, int, Entry]  # The number parts the entries of one node.
_Point = tuple[tuple[int, int], list[_Item]]  # Free room and capacity, and all that have them.

_MAX_SIZES: Final = 64
_MAX_ROOMS: Final = 4_096


class _Cell:
    """Two parts, or a list of items with the first last."""

    __slots__ = ("capacity", "first", "free", "items", "parent", "parts")

    def __init__(self, free: int, capacity: int, items: list[_Item], parts: list[_Cell]) -> None:
        self.free, self.capacity = free, capacity  # Nothing below has more.
        self.items, self.parts = items, parts
        self.first: _Item | None = items[-1] if items else None
        self.parent: _Cell | None = None


class _Coverage(dict[int, int]):
    """For a free room, the share of one size that it covers, summed over the size's types, and negated."""

    def __init__(self, size: Vector) -> None:
        self._whole = lcm(*(amount for _, amount in size.lanes))
        self._terms = [(shift, amount, self._whole // amount) for shift, amount in size.lanes]

    def __missing__(self, free: int) -> int:
        share = 0
        for shift, amount, weight in self._terms:
            have = free >> shift & AMOUNT
            share -= have * weight if have < amount else self._whole
        if len(self) >= _MAX_ROOMS:
            self.clear()
        self[free] = share
        return share


class Closest:
    def __init__(self, lanes: ResourceLayout, current: Mapping[Node, Entry]) -> None:
        self._lanes, self._current = lanes, current
        self._trees: list[tuple[int, _Cell]] = []  # With the entries that each was built from, largest first.
        self._numbers = count()
        self._coverages: dict[Vector, _Coverage] = {}

    def add(self, entries: Iterable[Entry]) -> None:
        current, trees = self._current, self._trees
        items = [(*entry[:2], next(self._numbers), entry) for entry in entries if current.get(entry[3]) is entry]
        if not items:
            return
        while trees and trees[-1][0] <= 2 * len(items):
            cells = [trees.pop()[1]]
            for cell in cells:
                cells += cell.parts
                items += [item for item in cell.items if current.get(item[3][3]) is item[3]]
        points: dict[tuple[int, int], list[_Item]] = {}
        for item in sorted(items, reverse=True):
            _, _, free, node = item[3]
            points.setdefault((self._lanes.at_least_zero(free), node.capacity), []).append(item)
        trees.append((len(items), self._build(list(points.items()), list(self._lanes.shifts.values()))))

    def find(self, size: Vector) -> Node:
        """The first of the nodes big enough for `size` that cover the most of it. There must be one."""
        if size not in self._coverages:
            if len(self._coverages) >= _MAX_SIZES:
                self._coverages.clear()
            self._coverages[size] = _Coverage(size)
        coverage, need, mask = self._coverages[size], size.need, size.mask
        heap: list[tuple[int, _Item, _Cell]] = []
        cells = [tree for _, tree in self._trees]
        while True:
            for cell in cells:
                if cell.first is not None and (cell.capacity + need) & mask == mask:
                    heappush(heap, (coverage[cell.free], cell.first, cell))
            _, (_, _, _, entry), cell = heappop(heap)
            if not (cells := cell.parts):
                if self._current.get(entry[3]) is entry:
                    return entry[3]
                self._drop_outdated(cell)
                cells = [cell]

    def _drop_outdated(self, cell: _Cell) -> None:
        items = cell.items
        while items and self._current.get(items[-1][3][3]) is not items[-1][3]:
            items.pop()
        cell.first = items[-1] if items else None
        while cell.parent is not None:
            cell = cell.parent
            self._bound(cell)
        self._trees = [tree for tree in self._trees if tree[1].first is not None]

    def _bound(self, cell: _Cell) -> None:
        left, right = cell.parts
        if left.first is None or right.first is None:
            only = right if left.first is None else left
            cell.first, cell.free, cell.capacity = only.first, only.free, only.capacity
        else:
            cell.first = min(left.first, right.first)
            cell.free = self._lanes.larger(left.free, right.free)
            cell.capacity = self._lanes.larger(left.capacity, right.capacity)

    def _build(self, points: list[_Point], shifts: list[int]) -> _Cell:
        """Halves them by each type in turn, passing over those in which they do not differ."""
        if len(points) == 1:
            return _Cell(*points[0][0], points[0][1], [])
        while shifts:
            shift, *shifts = shifts
            points.sort(key=lambda point, shift=shift: point[0][0] >> shift & AMOUNT)
            if (points[0][0][0] ^ points[-1][0][0]) >> shift & AMOUNT:
                shifts.append(shift)
                break
        half = len(points) // 2
        cell = _Cell(0, 0, [], [self._build(points[:half], shifts), self._build(points[half:], shifts)])
        for part in cell.parts:
            part.parent = cell
        self._bound(cell)
        return cell
