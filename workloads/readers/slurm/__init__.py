"""Slurm's accounting, as `sacct` exports it: imported as recorded, or played against the scheduler."""

from .importing import import_sacct
from .rows import looks_like_sacct
from .simulating import read_sacct

__all__ = ["import_sacct", "looks_like_sacct", "read_sacct"]
