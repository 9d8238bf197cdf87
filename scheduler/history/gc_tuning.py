"""Keeps Python's cycle collector out of the way of long runs."""

import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def infrequent_gc() -> Generator[None]:
    """Left alone, it walks the whole growing state again and again, and finds next to nothing to free."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 10, 10)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
