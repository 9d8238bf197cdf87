"""Where events are kept: a hash chain of cycles, in a directory, on Kafka or in an archive."""

# The imports below are the package's interface.
# ruff: noqa: F401
# pyright: reportUnusedImport=false
from .checkpoint import Checkpoint, CheckpointHeader, reading_checkpoint
from .cycle import Cycle, Position
from .errors import BeforeStart, DamagedLog, NewerFormat, NoSuchLog, OtherWriter, StoreFailure, StoreUnavailable
from .live import Follower, Inbox, LeaderElection, RequestProducer
from .store import (
    Fingerprint,
    Store,
    commit_at,
    first_cycle,
    is_redacted,
    open_store,
    opening_in,
    opening_of,
    read_cycles,
    require_known_format,
    with_progress,
)
from .writer import Appender, Journal
