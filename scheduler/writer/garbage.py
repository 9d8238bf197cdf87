"""Keeps the cycle collector's pauses short in a writer that runs for months."""

import gc
import sys
from typing import Final, Self

_YOUNG_ONLY: Final = (5_000, 2, 2**31 - 1)
_GROWTH: Final = 1.5


class Sweeper:
    """Leaves Python the young objects, and walks the whole heap only when it has grown by half.

    Python's own rule counts objects that grew old, also those freed since, so a busy cluster of steady size would
    pause for a full walk again and again. Freezing the heap instead would keep ended applications for ever.
    """

    def __enter__(self) -> Self:
        self._thresholds = gc.get_threshold()
        gc.set_threshold(*_YOUNG_ONLY)
        self.sweep()
        return self

    def __exit__(self, *_: object) -> None:
        gc.set_threshold(*self._thresholds)

    def sweep(self) -> None:
        gc.collect()
        self._blocks = sys.getallocatedblocks()

    def sweep_if_due(self) -> None:
        if sys.getallocatedblocks() > _GROWTH * self._blocks:
            self.sweep()
