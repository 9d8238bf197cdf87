"""Accepts that a log has lost events."""

from pathlib import Path

from ..journal import accepting, open_store
from ..journal.accepting import AcceptedLoss


def accept_loss(location: str | Path) -> AcceptedLoss:
    """Records in the log that its last synced events are gone, so that readers and writers can use it again."""
    with open_store(location) as store:
        return accepting.accept_loss(store)
