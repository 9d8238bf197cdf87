"""Keeps the cycle collector's pauses short in a writer that runs for months."""

import gc
import sys
from typing import Final, Self

_YOUNG_ONLY: Final = (5_000, 2, 2**31 - 1)
_GROWTH: Final = 1.5
_BLOCKS_PER_ENTITY: Final = 8  # A plain allocation holds about five.


class Sweeper:
    """Leaves Python the young objects, and walks the whole heap only when it is half as large again as the
    state accounts for.

    Python's own rule counts objects that grew old, also those freed since, so a busy cluster of steady size would
    pause for a full walk again and again. Freezing the heap instead would keep ended applications for ever.
    """

    def __init__(self, entities: int) -> None:
        self._entities = entities

    def __enter__(self) -> Self:
        self._thresholds = gc.get_threshold()
        gc.set_threshold(*_YOUNG_ONLY)
        self._sweep(self._entities)
        return self

    def __exit__(self, *_: object) -> None:
        gc.set_threshold(*self._thresholds)

    def _sweep(self, entities: int) -> None:
        gc.collect()
        self._blocks, self._entities = sys.getallocatedblocks(), entities

    def sweep_if_due(self, entities: int) -> None:
        """`entities` counts the live asks, applications and nodes. A heap that grows with them holds no garbage."""
        expected = self._blocks + _BLOCKS_PER_ENTITY * max(0, entities - self._entities)
        if sys.getallocatedblocks() > _GROWTH * expected:
            self._sweep(entities)
