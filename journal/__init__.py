"""Where events are kept: a hash chain of cycles, in a directory or on Kafka."""

from .cycle import Cycle, Position
from .errors import DamagedLog, NewerFormat, NoSuchLog, OtherWriter, StoreFailure, StoreUnavailable
from .live import Candidacy, Follower, Inbox, Outbox
from .store import Store, open_store, opening_of, read_cycles, require_known_format
from .writer import Journal

__all__ = [
    "Candidacy",
    "Cycle",
    "DamagedLog",
    "Follower",
    "Inbox",
    "Journal",
    "NewerFormat",
    "NoSuchLog",
    "OtherWriter",
    "Outbox",
    "Position",
    "Store",
    "StoreFailure",
    "StoreUnavailable",
    "open_store",
    "opening_of",
    "read_cycles",
    "require_known_format",
]
