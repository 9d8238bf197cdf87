"""Where events are kept: a hash chain of cycles, in a directory or on Kafka."""

from .cycle import Cycle, Position
from .errors import DamagedLog, NewerFormat, NoSuchLog, OtherWriter, StoreFailure
from .store import Store, open_store, read_cycles
from .writer import Journal

__all__ = [
    "Cycle",
    "DamagedLog",
    "Journal",
    "NewerFormat",
    "NoSuchLog",
    "OtherWriter",
    "Position",
    "Store",
    "StoreFailure",
    "open_store",
    "read_cycles",
]
