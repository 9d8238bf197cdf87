"""Imports what Apache YuniKorn recorded: its events and its state dumps, from files or from a running scheduler."""

from .documents import looks_like_yunikorn
from .from_files import import_yunikorn
from .live import follow_yunikorn

__all__ = ["follow_yunikorn", "import_yunikorn", "looks_like_yunikorn"]
