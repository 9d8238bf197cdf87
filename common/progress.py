"""How long work tells its caller where it is."""

from collections.abc import Callable
from typing import TypeAlias

# How much is done and, if that is known, of how much.
Progress: TypeAlias = Callable[[int, int | None], None]
