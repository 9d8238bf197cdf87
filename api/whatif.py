"""Try a change on a log's own load."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..journal import Store, open_store, read_cycles
from ..journal.copying import Transfer, copy_cycles
from ..replay.timeline import Progress
from ..replay.whatif.report import WhatIf
from ..replay.whatif.setup import parse_setup
from ..replay.whatif.trial import partition_of, what_if
from ..schemas.errors import SchedlogError
from ..schemas.moments import When, parse_moment
from .writing import is_vacant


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
        from .config import read_config

        config_text = read_config(config, partition)
    setup = parse_setup(config_text, *([given] if isinstance(given, str) else given for given in node_options))
    if start is not None:
        parse_moment(start)
    if log is None:
        return what_if(store, setup, start, None, progress)
    with open_store(log) as target:
        if not is_vacant(str(log), target):
            raise SchedlogError(f"{target.location} is not empty. A what-if needs a new log: change --log.")
        # Written aside and then moved, so that a refusal or Ctrl-C leaves nothing.
        path = None if "://" in str(log) else Path(log).resolve()
        beside = path and next(parent for parent in path.parents if parent.exists())
        with TemporaryDirectory(prefix=".whatif-", dir=beside) as scratch:
            with open_store(Path(scratch, "log")) as draft:
                result = what_if(store, setup, start, draft, progress)
                if path is None:
                    copy_cycles(read_cycles(draft), target, Transfer())
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, "log").rename(path)
        return replace(result, written=result.written and replace(result.written, log=target.location))
