"""Try a change on a log's own load."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..common.moments import When, parse_moment
from ..common.progress import Progress
from ..journal import Store, open_store
from ..replay.whatif.report import WhatIf
from ..replay.whatif.setup import parse_setup
from ..replay.whatif.trial import partition_of, what_if
from ._staging import staging_log


def try_changes(
    store: Store,
    config: str | Path | None,
    node_options: Sequence[str | Sequence[str]],
    start: When | None,
    log: str | Path | None,
    progress: Progress | None,
) -> WhatIf:
    partition, config_text = partition_of(store), None
    if config is not None:
        from ._config import read_config

        config_text = read_config(config, partition)
    setup = parse_setup(config_text, *([given] if isinstance(given, str) else given for given in node_options))
    if start is not None:
        parse_moment(start)  # A mistake is refused before the log is read.
    if log is None:
        return what_if(store, setup, start, None, progress)
    with open_store(log) as target:
        with staging_log(log, target, "A what-if") as draft:
            result = what_if(store, setup, start, draft, progress)
        return replace(result, written=result.written and replace(result.written, log=target.location))
