"""Signs a log's head."""

import time
from pathlib import Path

from ..common.errors import SchedlogError
from ..common.progress import Progress
from ..common.times import iso_time
from ..journal import Store, read_cycles
from ..journal.seals import Seal, fingerprint, read_private_key, require_vacant, write_seal
from ..replay.timeline import Timeline
from ..replay.verify import verify


def seal_log(store: Store, key: str | Path, out: str | Path, progress: Progress | None) -> Seal:
    private_key = read_private_key(key)
    require_vacant(Path(out))
    verdict = verify(Timeline(store, progress), chain_only=True)
    if verdict.findings or verdict.head is None:
        raise SchedlogError(f"Nothing was sealed. {verdict.findings[0].message}")
    first_head = next(read_cycles(store)).position.head
    now = iso_time(int(time.time()) * 1000)
    seal = Seal(verdict.events, verdict.head, first_head, now, fingerprint(private_key.public_key()))
    write_seal(Path(out), seal, private_key)
    return seal
